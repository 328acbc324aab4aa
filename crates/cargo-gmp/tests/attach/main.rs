//! `cargo gmp tasks`, `stalls`, `profile` and `trace`, turned on a copy of this test that plays a service.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod access;
mod as_root;
mod heap;
mod service;

use std::fs;
use std::io::{BufRead, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use service::{Service, Watched, cargo_gmp, fails, succeeds, wait_until};

#[test]
fn tasks_shows_each_runtime_of_a_process_that_has_no_thread_for_that() {
    let mut service = Service::start(&[]);
    assert_eq!(service.diagnostic_threads(), [""; 0]);
    wait_until(|| {
        let text = succeeds(&mut service.command("tasks"));
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'));
        let wanted = [
            "\n40 tasks \"leak\\u{1b}\": waiting for ",
            "Deadlock: a cycle of 1 task\n",
            &service::line_marked("leaks"),
            &service::line_marked("deadlocks"),
            "\"second\": 1 task\n\n1 root future: waiting for ",
        ];
        wanted.iter().all(|it| text.contains(it))
    });
    service.serve("nothing");
    wait_until(|| service.diagnostic_threads().is_empty());
}

/// It has no socket, so only the monitor can notice the request.
#[test]
fn a_process_answers_while_all_its_workers_are_stuck() {
    let mut service = Service::start(&[("ONE_RUNTIME", "1")]);
    service.serve("hang");
    wait_until(|| succeeds(&mut service.command("tasks")).contains(&service::line_marked("hangs")));
}

#[test]
fn stalls_are_on_while_the_client_lives() {
    let mut service = Service::start(&[]);
    service.serve("stall");
    let mut client = Watched::start(&mut service.command("stalls"));
    client.line_with(&service::line_marked("stalls"));
    assert!(!service.diagnostic_threads().is_empty());
    drop(client);
    wait_until(|| service.diagnostic_threads().is_empty());

    let timed = ["--seconds", "1", "--threshold", "5"];
    wait_until(|| succeeds(service.command("stalls").args(timed)).contains("gmp: stall: task "));
    wait_until(|| service.diagnostic_threads().is_empty());
}

#[test]
fn a_trace_is_whole_and_one_whose_client_is_killed_ends() {
    let (mut service, folder) = (Service::start(&[]), tempfile::tempdir().unwrap());
    service.serve("stall");
    let trace = |seconds: &str| {
        let mut command = service.command("trace");
        command.args(["--seconds", seconds, "--output", "out.json"]);
        command.current_dir(&folder);
        command
    };
    fs::write(folder.path().join("out.json"), "for all to read").unwrap();
    let mut client = Watched::start(&mut trace("600"));
    client.line_with("recording process");
    fails(&mut trace("1"), "has a trace already");
    drop(client);
    wait_until(|| service.diagnostic_threads().is_empty());

    wait_until(|| {
        assert!(succeeds(&mut trace("1")).starts_with("out.json\nout.2.json\n"));
        let events = fs::read(folder.path().join("out.json")).unwrap();
        let events: Vec<Value> = serde_json::from_slice(&events).unwrap();
        let stack = |it: &Value| it["args"]["stack"].as_str().unwrap_or("").to_owned();
        (events.iter().map(stack)).any(|it| it.contains(&service::line_marked("stalls")))
    });
    wait_until(|| service.diagnostic_threads().is_empty());
    succeeds(cargo_gmp().args(["view", "out.json"]).current_dir(&folder));
    for name in ["out.json", "out.2.json", "out.html"] {
        let found = fs::metadata(folder.path().join(name)).unwrap();
        assert_eq!(found.permissions().mode() & 0o777, 0o600, "{name}");
    }
    fails(trace("1").current_dir("/proc"), "cannot write");
}

#[test]
fn a_profile_names_functions_and_tasks_and_interrupts_no_call() {
    let (mut service, folder) = (Service::start(&[]), tempfile::tempdir().unwrap());
    service.serve("compute");
    let profile = |seconds: &str| {
        let mut command = service.command("profile");
        command.args(["--seconds", seconds, "--output", "v1.2"]);
        command.current_dir(&folder);
        command
    };
    wait_until(|| {
        let text = succeeds(&mut profile("1"));
        let is_under = |task: &str, function: &str| {
            let mut lines = text.lines().skip_while(|it| !it.contains(task)).skip(1);
            lines.next().is_some_and(|it| it.contains(function))
        };
        is_under("%  \"short\\t\"", "spin") && is_under("spawn_blocking at ", "call_without_end")
    });
    for name in ["v1.2.svg", "v1.2.pb"] {
        let path = folder.path().join(name);
        assert!(String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("spin"));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    let timers = format!("/proc/{}/timers", service.id());
    let mut client = Watched::start(&mut profile("600"));
    client.line_with("profiling process");
    drop(client);
    wait_until(|| service.diagnostic_threads().is_empty());
    assert_eq!(fs::read_to_string(timers).unwrap_or_default(), "");
    service.serve("nothing");
}

#[test]
fn clients_that_stall_or_talk_nonsense_hold_up_nothing() {
    let mut service = Service::start(&[]);
    for nonsense in [
        &b"gmp 3 tasks\n"[..],
        b"gmp 2 stalls 0\n",
        b"\xff\n",
        &[b'x'; 4096],
    ] {
        let answer = service.ask(nonsense).1.lines().next().unwrap().unwrap();
        assert!(answer.starts_with("refused "), "{answer}");
    }
    fs::write(&service.pipes("bell").unwrap()[0], "odd").unwrap();
    // This one asks for far more than a pipe holds, and never reads it.
    let runtimes = succeeds(&mut service.command("tasks"));
    let first = runtimes.split([' ', ':']).nth(1).unwrap();
    let (_open, mut deaf) = service.ask(format!("gmp 2 trace {first}\n"));
    deaf.read_exact(&mut [0; 4]).unwrap();
    service.serve("yield");
    assert!(succeeds(&mut service.command("tasks")).contains("Runtime "));
    service.serve("shut down");
    // The trace's writer still waits, so the shutdown did not wait for it.
    assert!(
        service
            .diagnostic_threads()
            .contains(&"gmp-trace".to_owned())
    );
}

#[test]
fn a_process_that_cannot_be_asked_is_told_apart_and_unharmed() {
    let tasks = |id: u32| {
        let mut command = cargo_gmp();
        command.args(["tasks", &id.to_string()]);
        command
    };
    fails(&mut tasks(u32::MAX), "there is no process");
    fails(
        cargo_gmp().args(["tasks", "-1"]),
        "unexpected argument '-1'",
    );
    fails(cargo_gmp().arg("trace"), "not provided:\n  <PID>");

    let mut other = Watched::start(Command::new("sleep").arg("600"));
    fails(&mut tasks(other.child.id()), "is not on gmp");
    assert!(other.child.try_wait().unwrap().is_none());
    other.child.kill().unwrap();
    wait_until(|| fails(&mut tasks(other.child.id()), "").contains("has ended"));

    for (setting, reason) in [
        (("GMP_ATTACH", "0"), "refuses all attaching"),
        (("GMP_ATTACH", "nonsense"), "refuses all attaching"),
        (("NO_IO", "1"), "is on gmp, but takes no requests"),
    ] {
        let mut service = Service::start(&[setting]);
        fails(&mut service.command("tasks"), reason);
        service.serve("nothing");
    }
}

#[test]
#[ignore = "it measures memory: `cargo xtask attach`"]
fn a_dump_leaves_little_memory_behind() {
    let mut service = Service::start(&[]);
    let (resident, [in_use, _]) = (service.anonymous_memory(), service.heap());
    assert!(succeeds(&mut service.command("tasks")).contains("service.rs:"));
    wait_until(|| service.diagnostic_threads().is_empty());
    let [kept, peak] = service.heap().map(|it| it.saturating_sub(in_use));
    let resident = service.anonymous_memory().saturating_sub(resident);
    println!("KiB: {peak} at the peak, {kept} still allocated, {resident} still resident");
    assert!(kept < 128);
    // glibc trims neither the top of a thread's arena nor the pages that its cache has blocks in.
    assert!(resident < peak * 2 / 3);
}
