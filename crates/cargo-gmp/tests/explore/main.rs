//! The search for races. The program that it explores is this one.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod races;
mod sound;

use std::env;
use std::process::Command;

use serde_json::{Value, json};

/// Whether all have passed, and the report.
fn explore(seeds: [u64; 2], changes: Value, arguments: &[&str]) -> (bool, String) {
    let mut plan = json!({
        "seeds": { "start": seeds[0], "end": seeds[1] },
        "replays": false,
        "time_limit": { "secs": 60, "nanos": 0 },
        "lists": {},
        "root": "/nowhere",
        "options": ["--features=a b"],
    });
    (plan.as_object_mut().unwrap()).extend(changes.as_object().cloned().unwrap_or_default());
    let output = Command::new(env!("CARGO_BIN_EXE_cargo-gmp"))
        .args(["explore-program", &plan.to_string()])
        .arg(env::current_exe().unwrap())
        .args(arguments)
        .env("RUST_BACKTRACE", "0")
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("{text}");
    (output.status.success(), text)
}

fn report_on(test: &str) -> String {
    let (passed, report) = explore([1, 500], Value::Null, &[test, "--ignored", "--exact"]);
    assert!(!passed);
    report
}

/// The place of the line in `races.rs` that ends with this comment.
fn line_of(comment: &str) -> String {
    let index = (include_str!("races.rs").lines()).position(|it| it.ends_with(comment));
    format!("races.rs:{}", index.unwrap() + 1)
}

#[test]
fn each_race_is_found() {
    let (passed, report) = explore([1, 500], Value::Null, &["::racy", "--ignored"]);
    assert!(!passed);
    for name in races::NAMES {
        // A few fail on one thread too, by chance.
        assert!(
            report.contains(&format!("races::{name}::racy fails")),
            "{name}"
        );
    }
}

#[test]
fn no_mended_race_is_reported() {
    let (passed, report) = explore([1, 20], Value::Null, &["::mended", "--ignored"]);
    assert!(passed && report.contains(&format!("{} passed", races::NAMES.len())));
}

#[test]
fn no_sound_program_is_reported() {
    let (passed, report) = explore([1, 20], Value::Null, &["sound::"]);
    assert!(passed && report.contains(" 0 ran once"));
}

#[test]
fn a_hang_is_shrunk_to_its_two_lines_and_comes_back_from_its_seed() {
    let name = "races::lost_notification::racy";
    let report = report_on(name);
    let story = Vec::from_iter(report.lines().filter(|it| it.contains(" was paused at ")));
    let [pause] = story[..] else { panic!() };
    let (paused, ran) = pause.split_once(", while ").unwrap();
    assert!(paused.ends_with(&line_of("// the waiter's line")));
    assert!(ran.ends_with(&line_of("// the notifier's line")));
    assert!(report.contains("of 500: no task can run") && report.contains("on a notification"));
    assert!(report.contains("It needs several workers"));

    let again = report
        .split_once("again: cargo gmp test --seed ")
        .unwrap()
        .1;
    let (seed, rest) = again.split_once(' ').unwrap();
    assert!(rest.starts_with(&format!("'--features=a b' {name}\n")));
    let seeds = [seed.parse().unwrap(); 2];
    let (passed, report) = explore(seeds, json!({ "replays": true }), &[name, "--ignored"]);
    assert!(!passed && report.contains(pause) && report.contains("again 10 times in 10"));
}

#[test]
fn a_test_with_workers_of_its_own_gets_no_label_and_its_deadlock_is_named() {
    let report = report_on("races::late_in_a_long_test::racy");
    assert!(!report.contains("several workers") && report.contains("a cycle of 2 tasks"));
}

#[test]
fn listed_tests_run_once_or_on_one_thread() {
    let lists = json!({ "lists": { "skip": ["lock_order"], "one-thread": ["lost_update"] } });
    let tests = [
        "::lock_order::racy",
        "lost_update::racy",
        "plain::no_runtime",
        "--include-ignored",
    ];
    let (passed, report) = explore([1, 50], lists, &tests);
    assert!(passed && report.contains("1 passed, 0 failed, 2 ran once"));
}

#[test]
fn a_wait_that_a_timer_could_end_runs_into_the_time_limit() {
    let limit = json!({ "time_limit": { "secs": 1, "nanos": 0 } });
    let (passed, report) = explore([1, 1], limit, &["plain::waits_when_explored", "--ignored"]);
    assert!(!passed && report.contains("has not ended after 1s"));
}

#[test]
fn the_explorers_slowness_expires_no_timeout() {
    let (passed, report) = explore([1, 2], Value::Null, &["plain::many_tasks", "--ignored"]);
    assert!(passed && report.contains("1 passed"));
}

#[test]
fn a_test_that_always_fails_is_not_blamed_on_a_seed() {
    let report = report_on("plain::always_fails");
    assert!(
        report.contains("fails without exploring: a panic at") && report.contains("on purpose")
    );
}

mod plain {
    use std::time::Duration;

    use gmp::time::{sleep, timeout};

    fn is_explored() -> bool {
        std::env::var("GMP_EXPLORE").is_ok_and(|it| it.contains("seed"))
    }

    #[test]
    #[ignore = "it is explored by another test"]
    fn no_runtime() {
        assert!(!is_explored());
    }

    #[gmp::test]
    #[ignore = "it is explored by another test"]
    async fn waits_when_explored() {
        if is_explored() {
            sleep(Duration::from_secs(3600)).await;
        }
    }

    #[gmp::test]
    #[ignore = "it is explored by another test"]
    async fn many_tasks() {
        let tasks = gmp::task::JoinSet::from_iter((0..5000).map(|_| async {}));
        let work = async {
            tasks.join_all().await;
            sleep(Duration::from_millis(1)).await;
        };
        let limit = Duration::from_millis(if is_explored() { 80 } else { 60_000 });
        timeout(limit, work).await.unwrap();
    }

    #[gmp::test]
    #[ignore = "it is explored by another test"]
    async fn always_fails() {
        panic!("on purpose");
    }
}
