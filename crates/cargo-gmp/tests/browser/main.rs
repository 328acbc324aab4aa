//! The page of `cargo gmp view`, with real traces in a real browser.
//!
//! `cargo test --release -p cargo-gmp --test browser -- --nocapture --include-ignored` also
//! prints what it costs.

#![cfg(unix)]

mod chromium;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use chromium::Chromium;
use gmp::runtime::{Builder, Runtime};
use gmp::task::{self, yield_now};
use serde_json::json;
use tempfile::TempDir;

const NAME: &str = "\"a\"\n</script><img src=x onerror=\"throw 1\"><!--";

fn record(workers: usize, work: impl FnOnce(&Runtime, &Path)) -> TempDir {
    let folder = TempDir::new().unwrap();
    let runtime = (Builder::new_multi_thread().worker_threads(workers))
        .retake_from(gmp::runtime::Retake::All)
        .thread_name("<i>")
        .build()
        .unwrap();
    let path = folder.path().join("out.json");
    runtime.handle().start_trace(&path).unwrap();
    work(&runtime, &path);
    folder
}

fn open(folder: &Path) -> Chromium {
    let began = Instant::now();
    let mut view = Command::new(env!("CARGO_BIN_EXE_cargo-gmp"));
    let output = view.args(["view", "out.json"]).current_dir(folder).output();
    assert!(output.unwrap().status.success());
    let [trace, page] =
        ["out.json", "out.html"].map(|it| fs::metadata(folder.join(it)).unwrap().len());
    println!("view: {trace} bytes to {page} in {:.1?}", began.elapsed());
    Chromium::open(&folder.join("out.html"))
}

/// Where `time` is in the first band that `filter` lets through.
fn point(browser: &mut Chromium, filter: &str, time: &str) -> (f64, f64) {
    let corner = "canvas.getBoundingClientRect()";
    let band = format!("bands.find((band) => {filter})");
    let x = browser.number(&format!("{corner}.x + xOf({time})"));
    (x, browser.number(&format!("{corner}.y + {band}.top + 5")))
}

fn hover(browser: &mut Chromium, point: (f64, f64)) -> String {
    browser.mouse("Moved", point, "none");
    assert_eq!(browser.ask("tip.hidden"), false);
    browser.text("#tip")
}

/// Stacks are taken only there.
const HAS_STACKS: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// It goes on until the trace has its stack, however busy the machine is.
#[inline(never)]
fn query_the_database(trace: &Path) {
    let began = Instant::now();
    loop {
        thread::sleep(Duration::from_millis(200));
        if !HAS_STACKS
            || fs::read_to_string(trace)
                .unwrap()
                .contains("query_the_database")
        {
            break;
        }
        assert!(began.elapsed() < Duration::from_secs(120));
    }
}

#[test]
fn a_task_that_blocks_can_be_found_hovered_and_zoomed() {
    let folder = record(1, |runtime, path| {
        let ((ran, has_run), path) = (mpsc::channel(), path.to_owned());
        let began = Instant::now();
        let blocks = async move {
            gmp::spawn(async move { ran.send(()) });
            query_the_database(&path);
            has_run.recv().unwrap();
        };
        let task = task::Builder::new()
            .name(NAME)
            .spawn_on(blocks, runtime.handle());
        runtime.block_on(task.unwrap()).unwrap();
        thread::sleep(began.elapsed().min(Duration::from_secs(2)));
    });
    let browser = &mut open(folder.path());
    let summary = browser.text("#summary");
    assert!(
        summary.contains("2 polls · 1 P · ") && summary.contains(" retake"),
        "{summary}"
    );
    assert_eq!(browser.text("#sites .name"), NAME);
    let place = if HAS_STACKS {
        "query_the_database"
    } else {
        file!()
    };
    assert!(browser.text("#sites button").contains(place));
    assert!(browser.text("#percentiles").starts_with('2'));
    assert_eq!(browser.text("#notes"), "");

    let middle = "(trace.sites[0].start + trace.sites[0].end) / 2";
    let its_lane = "band.lane === lanes[trace.sites[0].lane]";
    let (x, y) = point(browser, its_lane, middle);
    let tip = hover(browser, (x, y));
    assert!(
        tip.contains(NAME) && tip.contains(" on P0") && tip.contains("woke it"),
        "{tip}"
    );
    assert!(tip.contains(&format!("{}:", file!())));
    assert_eq!(
        browser
            .text("#tip :last-child")
            .contains("query_the_database at "),
        HAS_STACKS
    );
    assert_eq!(
        browser.ask("document.querySelectorAll('img, #tip div *').length"),
        0
    );
    let pixel = format!(
        "[...pen.getImageData(xOf({middle}) + 2, lanes[trace.sites[0].lane].middle - 8, 1, 1).data]"
    );
    assert_eq!(browser.ask(&pixel), json!([0xf5, 0x9e, 0x8b, 0xff]));
    let retake = point(browser, "band.type === 'marks'", "lanes[0].marks.start[0]");
    assert!(hover(browser, (retake.0.ceil(), retake.1)).contains("P0: taken from an M that was"));

    let length = |browser: &mut Chromium| browser.number("view.to - view.from");
    let whole = length(browser);
    browser.wheel((x, y), -500.0);
    assert!(length(browser) < whole / 2.0);
    assert!((point(browser, its_lane, middle).0 - x).abs() < 5.0);
    browser.mouse("Pressed", (x, y), "left");
    browser.mouse("Moved", (x + 100.0, y), "left");
    browser.mouse("Released", (x + 100.0, y), "left");
    assert!((point(browser, its_lane, middle).0 - x - 100.0).abs() < 5.0);
    browser.click("#all");
    assert_eq!(length(browser), whole);
    browser.key("w");
    assert_eq!(length(browser), whole / 2.0);
    browser.click("#sites button");
    let fits = "view.from <= trace.sites[0].start && trace.sites[0].end <= view.to";
    assert_eq!(browser.ask(fits), true);
}

#[test]
fn a_trace_that_was_cut_off_before_any_poll_opens_and_says_so() {
    let folder = record(1, |_, _| {});
    let path = folder.path().join("out.json");
    fs::write(&path, &fs::read(&path).unwrap()[..150]).unwrap();
    let browser = &mut open(folder.path());
    assert!(browser.text(".note").contains("The trace is cut off"));
    assert_eq!(browser.text("#more"), "No task ran during this trace.");
    browser.key("w");
    browser.ask("0");
}

#[test]
fn a_trace_of_the_first_release_is_drawn() {
    let folder = TempDir::new().unwrap();
    let old = include_str!("../fixtures/version-1.json");
    fs::write(folder.path().join("out.json"), old).unwrap();
    let browser = &mut open(folder.path());
    assert!(browser.text("#summary").contains(" polls · 2 Ps · "));
    assert!(
        browser
            .text("#sites button")
            .starts_with("examples/record.rs:")
    );
    assert_eq!(browser.text("#notes"), "");
}

#[test]
#[ignore = "it writes 300 MB, and takes minutes without --release"]
fn a_million_polls_open_and_a_frame_draws_no_more_than_its_pixels() {
    let folder = record(2, |runtime, path| {
        let mut lines = BufReader::new(File::open(path).unwrap()).lines();
        for _ in 0..20 {
            let spawn = |_| {
                runtime.spawn(async {
                    for _ in 1..1000 {
                        yield_now().await;
                    }
                })
            };
            let tasks: Vec<_> = (0..50).map(spawn).collect();
            tasks
                .into_iter()
                .for_each(|task| runtime.block_on(task).unwrap());
            // So that no event is dropped, the next round waits until this one is in the file.
            let (began, mut wakes) = (Instant::now(), 0);
            while wakes < 49_000 {
                assert!(began.elapsed() < Duration::from_secs(120));
                match lines.next() {
                    Some(line) => wakes += usize::from(line.unwrap().contains("flow_out")),
                    None => thread::sleep(Duration::from_millis(1)),
                }
            }
        }
    });
    let browser = &mut open(folder.path());
    println!("open: {:.0} ms", browser.number("performance.now()"));
    let summary = browser.text("#summary");
    assert!(summary.contains("1,000,000 polls"), "{summary}");

    browser.ask("pen.fillRect = function (...box) { boxes++; this.__proto__.fillRect.apply(this, box); }, boxes = 0");
    let a_poll = point(
        browser,
        "band.type === 'slices'",
        "lanes[0].rows[0].start[5000]",
    );
    let most = browser.number("2 * view.width * bands.length");
    let mut slowest = 0.0_f64;
    while browser.number("view.to - view.from") > 1000.0 {
        let frame = "(boxes = 0, began = performance.now(), draw(), pen.getImageData(0, 0, 1, 1), performance.now() - began)";
        slowest = slowest.max(browser.number(frame));
        assert!(browser.number("boxes") < most);
        browser.wheel(a_poll, -250.0);
    }
    println!("slowest frame: {slowest:.1} ms");
}
