//! `cargo gmp compare`: its runs, its figures, and what it leaves behind.

use std::io::Read;
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use crate::sandbox::{Outcome, Sandbox, eventually};

/// Serves on the port that it is given. It writes its runtime to a file first, for the load to show.
const SERVER: &str = r#"fn main() {
    let port: u16 = std::env::args().nth(1).unwrap().parse().unwrap();
    std::fs::write("serving", format!("served by {}", tokio::NAME)).unwrap();
    std::fs::write("pid", std::process::id().to_string()).unwrap();
    let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    listener.incoming().for_each(drop);
}"#;

/// The port is below those that the OS hands out. Otherwise any socket could get it once it is free.
fn listener() -> (TcpListener, String) {
    static TRIED: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 1000) as u16 * 10;
    let listener = (0..100)
        .find_map(|_| TcpListener::bind(("127.0.0.1", first + TRIED.fetch_add(1, Relaxed))).ok())
        .unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    (listener, port)
}

/// tokio's figure, gmp's and their ratio.
fn figures(outcome: &Outcome, title: &str) -> [f64; 3] {
    let line = outcome.text.lines().find(|line| line.starts_with(title));
    let numbers = line
        .expect(&outcome.text)
        .split(' ')
        .filter_map(|word| word.parse().ok());
    numbers.collect::<Vec<f64>>().try_into().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn peak_memory_is_the_programs_own_however_small() {
    let sandbox = Sandbox::new();
    sandbox.write("app/src/main.rs", r#"fn main() { std::fs::write("status", std::fs::read("/proc/self/status").unwrap()).unwrap() }"#);
    let outcome = sandbox.run(&["compare", "--runs=1"]).succeeds_with(&[]);
    let status = sandbox.read("app/status");
    let kib = status
        .split_whitespace()
        .skip_while(|word| *word != "VmHWM:")
        .nth(1);
    let own = kib.unwrap().parse::<f64>().unwrap() / 1024.0;
    let [_, gmp, _] = figures(&outcome, "peak memory");
    assert!(gmp < own + 1.0, "it used {own} MiB:\n{}", outcome.text);
}

#[test]
fn the_program_gets_the_variables_that_cargo_run_gives_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app/.cargo/config.toml",
        "[env]\nA = 'file'\nB = 'file'\nC = { value = 'file', force = true }\n\
         D = { value = 'file', relative = true }\nE = 'file'",
    );
    sandbox.write(
        "app/src/main.rs",
        r#"fn main() {
            let seen = ["A", "B", "C", "D", "E"].map(|name| std::env::var(name).unwrap());
            std::fs::write(std::env::args().nth(1).unwrap(), seen.join(" ")).unwrap();
        }"#,
    );
    let option = "--config=env.E='option'";
    for arguments in [
        &["run", option, "--", "run"][..],
        &["compare", "--runs=1", "--", "run", option, "--", "compare"],
    ] {
        let mut command = sandbox.cargo_gmp("app", arguments);
        sandbox
            .outcome(command.env("B", "shell").env("C", "shell"))
            .succeeds_with(&[]);
    }
    assert!(sandbox.read("app/run").starts_with("file shell file /"));
    assert_eq!(sandbox.read("app/compare"), sandbox.read("app/run"));
}

#[test]
fn the_sides_take_turns_and_each_figure_is_its_own_sides() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app/src/main.rs",
        r#"fn main() {
            let order = std::fs::read_to_string("order").unwrap_or_default();
            std::fs::write("order", order + tokio::NAME + " ").unwrap();
            if tokio::NAME == "tokio" { std::hint::black_box(vec![1u8; 64 << 20]); }
        }"#,
    );
    let outcome = sandbox.run(&["compare", "--runs", "3"]).succeeds_with(&[
        "run 3 of 3 on gmp",
        "The tokio side links tokio v1.40.0",
        "The gmp side links gmp v0.1.0",
        "wall time",
        "CPU time",
        "context switches",
    ]);
    assert_eq!(sandbox.read("app/order"), "tokio gmp gmp tokio tokio gmp ");
    assert!(!outcome.text.contains("not optimised"));
    let [tokio, gmp, ratio] = figures(&outcome, "peak memory");
    assert!(
        (64.0..128.0).contains(&tokio) && gmp < 32.0 && ratio > 2.0,
        "{}",
        outcome.text
    );
    assert!(!outcome.text.contains("requests/s"));
    assert!(!sandbox.path("app/Cargo.lock").exists());
}

#[test]
fn a_server_is_loaded_on_each_side_and_its_troubles_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("app/src/main.rs", SERVER);
    let compare = |load: &str, port: &str, argument: &str| {
        sandbox.run(&[
            "compare", "--runs=1", "--load", load, "--port", port, "--", "cargo", "run", "--",
            argument,
        ])
    };
    let (taken, port) = listener();
    compare("true", &port, &port).fails_with(&["already listens on port"]);
    drop(taken);

    compare("cat serving", &port, &port).succeeds_with(&[
        "on tokio:\n    served by tokio",
        "on gmp:\n    served by gmp",
        "not optimised",
        "Left out, since the load's output does not give them in every run: requests/s, latency p50",
    ]);
    let rate = "grep -q gmp serving && echo 'Requests/sec: 300.0' || echo '  Requests/sec:\t100'";
    let outcome = compare(rate, &port, &port).succeeds_with(&["CPU per request"]);
    assert_eq!(figures(&outcome, "requests/s"), [100.0, 300.0, 3.0]);
    let report =
        "printf 'Latency Distribution\\n99%% %s\\nFailed requests: 2' $(grep -c gmp serving)4ms";
    let outcome = compare(report, &port, &port).succeeds_with(&["2 on tokio and 2 on gmp"]);
    assert_eq!(figures(&outcome, "latency p99"), [4.0, 14.0, 0.29]);
    compare("echo refused; exit 3", &port, &port)
        .fails_with(&["the load command ended with exit status: 3", "refused"]);
    compare("kill -s USR1 $(cat pid)", &port, &port).fails_with(&["SIGUSR1", "under load"]);
    compare("true", &port, "nonsense").fails_with(&["before it opened port", "InvalidDigit"]);
    sandbox
        .run(&[
            "compare",
            "--load=true",
            "--port",
            &port,
            "--wait=1",
            "--",
            "run",
            "--",
            "0",
        ])
        .fails_with(&["did not open port", "raise --wait"]);
}

#[test]
fn several_loads_run_at_once_and_each_has_its_own_figures() {
    let sandbox = Sandbox::new();
    sandbox.write("app/src/main.rs", SERVER);
    let port = listener().1;
    // Opening a pipe waits for its other end, so neither load can end without the other.
    sandbox
        .outcome(sandbox.command("mkfifo", "app").arg("meet"))
        .succeeds_with(&[]);
    let quick =
        "echo > meet; grep -q gmp serving && echo Requests/sec: 900 || echo Requests/sec: 9";
    let slow = "cat meet; echo Requests/sec: 7";
    let mut command = sandbox.cargo_gmp("app", &["compare", "--runs=1", "--port", &port]);
    command.args([
        "--load", quick, "--load", slow, "--json", "--", "run", "--", &port,
    ]);
    let outcome = sandbox.outcome(&mut command).succeeds_with(&[]);
    let report: serde_json::Value =
        serde_json::from_str(&outcome.text[outcome.text.find("{\n").unwrap()..]).unwrap();
    let ratio = |load: usize| &report["loads"][load]["figures"]["requests_per_second"]["ratio"];
    assert_eq!([ratio(0), ratio(1)], [100.0, 1.0]);
    assert_eq!(report["loads"][1]["command"], slow);
    assert!(report["figures"]["cpu_per_request_seconds"].is_null());

    let loads = [
        "--load=echo Requests/sec: 5",
        "--load=echo Failed requests: 3",
    ];
    let arguments = [
        &["compare", "--runs=1", "--port", &port],
        &loads[..],
        &["--", "run", "--", &port],
    ];
    sandbox.run(&arguments.concat()).succeeds_with(&[
        "Load 1: echo Requests/sec: 5\nrequests/s ",
        "Load 2: echo Failed requests: 3\nerrors ",
        "Load 2: Requests failed: in all, 3 on tokio",
    ]);
}

#[cfg(target_os = "linux")]
#[test]
fn neither_the_warm_ups_report_nor_its_cpu_time_counts() {
    let sandbox = Sandbox::new();
    // It spends 300 ms of CPU time before it opens its port.
    let burn = r#"fn main() {
        let ticks = || std::fs::read_to_string("/proc/self/stat").unwrap().split(' ').skip(13).take(2)
            .map(|it| it.parse::<u32>().unwrap()).sum::<u32>();
        while ticks() < 30 {}
        let _ = std::fs::remove_file("warm");"#;
    sandbox.write("app/src/main.rs", &SERVER.replace("fn main() {", burn));
    let port = listener().1;
    // Its first run against each server would never end.
    let load = "if test -e warm; then echo Requests/sec: 5; else : > warm; echo Requests/sec: 1; sleep 9999; fi";
    let arguments = [
        "compare",
        "--json",
        "--runs=1",
        "--warm-up=3",
        "--load",
        load,
    ];
    let mut command = sandbox.cargo_gmp("app", &arguments);
    let outcome = sandbox.outcome(command.args(["--port", &port, "--", "run", "--", &port]));
    let text = outcome.succeeds_with(&[]).text;
    let report: serde_json::Value =
        serde_json::from_str(&text[text.find("{\n").unwrap()..]).unwrap();
    let figure = |name: &str| report["figures"][name]["gmp"]["median"].as_f64().unwrap();
    assert_eq!(figure("requests_per_second"), 5.0);
    assert!(figure("cpu_seconds") < 0.2, "{text}");
}

#[test]
fn json_has_every_run_and_only_the_gmp_side_gets_its_variables() {
    let sandbox = Sandbox::new();
    let threads = r#"fn main() {
        for _ in 0..std::env::var("THREADS").map_or(0, |count| count.parse().unwrap()) {
            std::thread::spawn(|| loop { std::thread::park() });
        }"#;
    sandbox.write("app/src/main.rs", &SERVER.replace("fn main() {", threads));
    let port = listener().1;
    let arguments = [
        "compare",
        "--json",
        "--runs=2",
        "--gmp-env",
        "THREADS=5",
        "--load=true",
    ];
    let mut command = sandbox.cargo_gmp("app", &arguments);
    let output = command
        .args(["--port", &port, "--", "run", "--", &port])
        .output()
        .unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let figures = &report["figures"];
    assert_eq!(
        figures["cpu_seconds"]["gmp"]["runs"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert!(figures["errors"].is_null());
    assert!(
        report["warnings"][0]
            .as_str()
            .unwrap()
            .starts_with("Left out")
    );
    if cfg!(target_os = "linux") {
        let medians = ["tokio", "gmp"].map(|side| figures["peak_threads"][side]["median"].as_f64());
        assert_eq!(medians, [Some(1.0), Some(6.0)]);
    }
}

#[test]
fn a_failed_run_names_its_side_and_shows_its_output() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app/src/main.rs",
        r#"fn main() { assert!(std::env::args().all(|it| it != tokio::NAME), "out of luck") }"#,
    );
    for side in ["tokio", "gmp"] {
        sandbox
            .run(&["compare", "--", "run", "--", side])
            .fails_with(&[
                &format!("run 1 on {side} failed"),
                "exit status: 101",
                "out of luck",
            ]);
    }
}

#[test]
fn no_process_outlives_an_interrupt_or_a_kill() {
    let sandbox = Sandbox::new();
    // The program and a child of its own each hold a connection for as long as they live.
    sandbox.write(
        "app/src/main.rs",
        r#"fn main() {
            let arguments: Vec<String> = std::env::args().collect();
            if arguments.len() == 2 {
                std::process::Command::new(&arguments[0]).args([&arguments[1], "child"]).spawn().unwrap();
            }
            let mut stream = std::net::TcpStream::connect(format!("127.0.0.1:{}", arguments[1])).unwrap();
            let _ = std::io::Read::read(&mut stream, &mut [0]);
        }"#,
    );
    sandbox.lock();
    let lock = sandbox.read("app/Cargo.lock");
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let (listener, port) = listener();
        listener.set_nonblocking(true).unwrap();
        let mut command = sandbox.cargo_gmp("app", &["compare", "--", "run", "--", &port]);
        // A shell starts background jobs with SIGINT ignored, and children inherit that.
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut command, || {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut child = sandbox.start(&mut command);
        let lives = [(); 2].map(|()| {
            let accept = || {
                assert!(
                    child.try_wait().unwrap().is_none(),
                    "{}",
                    sandbox.read("output")
                );
                listener.accept().ok()
            };
            eventually(accept).unwrap().0
        });
        // SAFETY: `kill` touches no memory, and the id is that of our unreaped child.
        assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
        assert_eq!(sandbox.finish(child).code, None);
        for mut life in lives {
            life.set_nonblocking(false).unwrap();
            life.set_read_timeout(Some(Duration::from_secs(60)))
                .unwrap();
            assert_eq!(life.read(&mut [0]).expect("the process has ended"), 0);
        }
        assert_eq!(sandbox.read("app/Cargo.lock"), lock);
    }
}
