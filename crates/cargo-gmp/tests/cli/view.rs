//! `cargo gmp view`, up to the data in the page. `tests/browser` takes it from there.

use std::fs::{self, File};

use gmp::runtime::Builder;
use gmp::task::{self, yield_now};
use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox};

const NAME: &str = "\"a\"\n</script><!--<script>{data}";

const HEAD: &str = r#"[{"ph":"M","name":"gmp_trace","args":{"version":1}}"#;

/// Holds `out.json`, with five polls of a task called [`NAME`].
fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    let runtime = Builder::new_multi_thread().build().unwrap();
    runtime
        .handle()
        .start_trace(sandbox.path("out.json"))
        .unwrap();
    let polls = async {
        for _ in 1..5 {
            yield_now().await;
        }
    };
    let task = task::Builder::new()
        .name(NAME)
        .spawn_on(polls, runtime.handle());
    runtime.block_on(task.unwrap()).unwrap();
    sandbox
}

fn view(sandbox: &Sandbox, arguments: &[&str]) -> Outcome {
    sandbox.outcome(sandbox.bare("", &["view"]).args(arguments))
}

/// What the page's script gets, cut out where a browser would cut it.
fn data(page: &str) -> Value {
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once('<').unwrap().0).unwrap()
}

#[test]
fn a_trace_becomes_a_page_in_which_names_stay_text() {
    let sandbox = recorded();
    assert_eq!(
        view(&sandbox, &["out.json"]).succeeds_with(&[]).text,
        "out.html\n"
    );
    let data = data(&sandbox.read("out.html"));
    let site = &data["sites"][0];
    let label = &data["labels"][site["label"].as_u64().unwrap() as usize];
    assert_eq!((&label["name"], &site["count"]), (&json!(NAME), &json!(5)));
    assert!(label["site"].as_str().unwrap().starts_with(file!()));
    assert_eq!(data["notes"], json!([]));
}

#[test]
fn a_site_is_not_blamed_for_what_is_nested_in_it() {
    let sandbox = Sandbox::new();
    let events = [
        r#"{"ph":"X","pid":2,"cat":"in_place","name":"inner","ts":2,"dur":90}"#,
        r#"{"ph":"X","pid":2,"cat":"poll","name":"outer","ts":1,"dur":100}"#,
        r#"{"ph":"X","pid":2,"cat":"poll","name":"outer","ts":200,"dur":3}"#,
        r#"{"ph":"B","pid":2,"cat":"poll","name":"stuck","ts":300}"#,
        r#"{"ph":"C","pid":1,"name":"dropped","ts":800,"args":{"events":7}}"#,
    ];
    sandbox.write("out.json", &format!("{HEAD},{}]", events.join(",")));
    view(&sandbox, &["out.json", "--output", "page"]).succeeds_with(&["7 events were dropped"]);
    let data = data(&sandbox.read("page"));
    let times = |site: &Value| ["longest", "total", "count"].map(|key| site[key].as_u64().unwrap());
    let table: Vec<_> = data["sites"]
        .as_array()
        .unwrap()
        .iter()
        .map(times)
        .collect();
    assert_eq!(
        table,
        [
            [500_000, 500_000, 1],
            [90_000, 90_000, 1],
            [10_000, 13_000, 2]
        ]
    );
}

#[test]
fn a_trace_that_is_cut_off_anywhere_shows_what_it_has_and_says_so() {
    let sandbox = recorded();
    let whole = sandbox.read("out.json");
    let line_of_last_poll = whole[..whole.rfind("\"cat\":\"poll\"").unwrap()]
        .rfind('\n')
        .unwrap();
    let length = whole[line_of_last_poll..].find("},\n").unwrap();
    for cut in (line_of_last_poll - 1..line_of_last_poll + length).step_by(3) {
        sandbox.write("cut.json", &whole[..cut]);
        view(&sandbox, &["cut.json"]).succeeds_with(&["is cut off after"]);
        let data = data(&sandbox.read("cut.html"));
        assert_eq!(data["sites"][0]["count"], 4);
        assert!(data["notes"][0].as_str().unwrap().contains("is cut off"));
    }
    sandbox.write(
        "cut.json",
        &format!("{}\0\0\0", &whole[..line_of_last_poll]),
    );
    view(&sandbox, &["cut.json"]).succeeds_with(&["is damaged at line"]);
    assert_eq!(data(&sandbox.read("cut.html"))["sites"][0]["count"], 4);
}

#[test]
fn events_that_make_no_sense_do_no_harm() {
    let sandbox = Sandbox::new();
    let overlapping = r#"{"ph":"X","ts":1e300,"dur":1e300,"bind_id":1},{"ph":"B","ts":-5},"#;
    let others = r#"{"ph":"E","tid":9},{"ph":"?"},{},{"ph":"i","args":{"p":4294967295}}"#;
    sandbox.write(
        "out.json",
        &format!("{HEAD},{}{others}]", overlapping.repeat(20)),
    );
    view(&sandbox, &["out.json"]).succeeds_with(&["out.html"]);
}

#[test]
fn any_other_file_is_refused_with_the_reason() {
    let sandbox = recorded();
    for (text, reason) in [
        ("", "it is empty"),
        ("\u{7f}ELF\0\0", "not a trace from gmp"),
        ("[]", "not a trace from gmp"),
        (r#"{"traceEvents":[]}"#, "not a trace from gmp"),
        (r#"[{"ph":"X","name":"other"}]"#, "GMP_TRACE=out.json"),
        (&"[".repeat(100_000), "not a trace from gmp"),
        (&HEAD.replace('1', "2"), "version 2 of the format"),
    ] {
        sandbox.write("bad.json", text);
        view(&sandbox, &["bad.json"]).fails_with(&["cannot view \"bad.json\"", reason]);
        assert!(!sandbox.path("bad.html").exists());
    }
    view(&sandbox, &["missing.json"]).fails_with(&["missing.json", "No such file"]);
    view(&sandbox, &["app"]).fails_with(&["not a regular file"]);
    (sandbox.outcome(sandbox.command("mkfifo", "").arg("pipe"))).succeeds_with(&[]);
    view(&sandbox, &["pipe"]).fails_with(&["not a regular file"]);
    view(&sandbox, &[]).fails_with(&["not provided:\n  <TRACE>"]);
    view(&sandbox, &["out.json", "--output", "no/page"]).fails_with(&["cannot write"]);
}

#[test]
fn a_file_above_the_limit_is_refused_without_being_read() {
    let sandbox = recorded();
    let file = File::options().write(true).open(sandbox.path("out.json"));
    // It is all hole, and far more than a machine could read.
    file.unwrap().set_len(1 << 40).unwrap();
    view(&sandbox, &["out.json"]).fails_with(&["1048576 MiB", "the limit is 1024 MiB"]);
    view(&sandbox, &["--help"]).succeeds_with(&["at most 1 GiB"]);
}

#[test]
fn the_page_never_overwrites_the_trace() {
    let sandbox = recorded();
    let trace = sandbox.read("out.json");
    fs::hard_link(sandbox.path("out.json"), sandbox.path("out.html")).unwrap();
    view(&sandbox, &["out.json"]).fails_with(&["would overwrite the trace"]);
    assert_eq!(sandbox.read("out.json"), trace);
}

/// It was written by gmp at commit 2d6acec.
#[test]
fn a_trace_of_the_first_release_opens_whole() {
    let (sandbox, text) = (Sandbox::new(), include_str!("../fixtures/version-1.json"));
    sandbox.write("old.json", text);
    view(&sandbox, &["old.json"]).succeeds_with(&[]);
    let data = data(&sandbox.read("old.html"));
    let events: Vec<Value> = serde_json::from_str(text).unwrap();
    let count = |wanted: &dyn Fn(&Value) -> bool| events.iter().filter(|it| wanted(it)).count();
    let is_slice = |it: &Value| (it["ph"] == "X" || it["ph"] == "B") && it["cat"] != "wake";
    let sum = |key: &str| {
        let lanes = data["lanes"].as_array().unwrap().iter();
        let sizes =
            lanes.flat_map(|it| it[key].as_array().cloned().unwrap_or(vec![it[key].clone()]));
        sizes.map(|it| it.as_u64().unwrap() as usize).sum::<usize>()
    };
    assert_eq!(sum("rows"), count(&is_slice));
    assert_eq!(sum("marks"), count(&|it| it["ph"] == "i"));
    assert!(sum("marks") > 0 && data["notes"] == json!([]));
    let woken_polls = count(&|it| it["flow_in"] == true && it["cat"] != "blocking");
    assert_eq!(data["delays"]["count"], woken_polls);
}

#[test]
fn long_polls_of_one_site_are_ranked_by_the_function_that_they_stayed_in() {
    let sandbox = Sandbox::new();
    let site = "/home/a/.cargo/registry/src/index-1f/axum-0.8.1/src/serve.rs:9:1";
    let mut events = Vec::new();
    for (at, length) in [(0, 10), (100, 30), (200, 50), (300, 1)] {
        events.push(
            json!({"ph": "X", "pid": 2, "cat": "poll", "name": site, "ts": at, "dur": length}),
        );
    }
    for (at, function, held) in [
        (5, "hash", 5),
        (105, "lock", 5),
        (125, "hash", 20),
        (240, "load", 9),
        (999, "none", 1),
    ] {
        let details = json!({"stack": format!("{function} at a.rs:1"), "held": held});
        events.push(json!({"ph": "i", "pid": 2, "cat": "stack", "name": function, "ts": at, "args": details}));
    }
    let events = Vec::from_iter(events.iter().map(Value::to_string)).join(",");
    sandbox.write("out.json", &format!("{HEAD},{events}]"));
    view(&sandbox, &["out.json"]).succeeds_with(&[]);
    let data = data(&sandbox.read("out.html"));
    let row = |site: &Value| {
        let label = &data["labels"][site["label"].as_u64().unwrap() as usize];
        assert_eq!(label["site"], "axum-0.8.1/src/serve.rs:9:1");
        json!([label["function"], site["count"], site["total"]])
    };
    let table = Value::from_iter(data["sites"].as_array().unwrap().iter().map(row));
    assert_eq!(
        table,
        json!([["load", 1, 50_000], ["hash", 2, 40_000], ["", 1, 1000]])
    );
}

#[test]
fn the_times_from_wake_to_poll_are_given_as_percentiles() {
    let sandbox = Sandbox::new();
    let pair = |delay: u64| {
        let (woken, polled) = (10_000 * delay, 10_001 * delay);
        format!(
            r#",{{"ph":"X","pid":2,"cat":"wake","ts":{woken},"bind_id":{delay}}},
            {{"ph":"X","pid":2,"cat":"poll","ts":{polled},"dur":1,"bind_id":{delay}}}"#
        )
    };
    sandbox.write(
        "out.json",
        &format!("{HEAD}{}]", String::from_iter((1..=2000).map(pair))),
    );
    view(&sandbox, &["out.json"]).succeeds_with(&[]);
    let percentiles = [1000, 1800, 1980, 1998, 2000].map(|micros| micros * 1000);
    let expected = json!({"count": 2000, "percentiles": percentiles});
    assert_eq!(data(&sandbox.read("out.html"))["delays"], expected);
}
