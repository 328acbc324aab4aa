//! Child processes and console events on Windows. The child is this program, running [`child`].

use std::io::{Read, Write};
use std::process::Stdio;
use std::{env, process, thread};

use gmp::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use gmp::process::{Child, Command};
use gmp::signal::{self, windows};
use windows_sys::Win32::System::Console::{
    CTRL_C_EVENT, GenerateConsoleCtrlEvent, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use crate::support::watchdog;

const ROLE: &str = "GMP_TEST_CHILD_ROLE";

/// It talks on stderr, since the harness writes to stdout.
#[test]
#[ignore = "the other tests run it"]
fn child() {
    match env::var(ROLE).unwrap().as_str() {
        "echo" => {
            std::io::copy(&mut std::io::stdin(), &mut std::io::stderr()).unwrap();
        }
        "flood" => {
            std::io::stderr().write_all(&[b'e'; 300_000]).unwrap();
            std::io::stdout().write_all(&[b'\n'; 300_000]).unwrap();
        }
        "wait" => drop(std::io::stdin().read(&mut [0])),
        "hang" => loop {
            thread::park();
        },
        "events" => gmp::block_on(hear_console_events()),
        role => panic!("there is no role {role}"),
    }
    process::exit(7);
}

fn command(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "windows::child", "--ignored"]);
    command.env(ROLE, role).kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    command
}

fn start(role: &str) -> Child {
    command(role).spawn().unwrap()
}

fn run(test: impl Future<Output = ()> + Send + 'static) {
    watchdog(|| gmp::block_on(test));
}

#[test]
fn more_than_a_pipe_holds_goes_in_and_comes_back() {
    run(async {
        let mut child = start("echo");
        let (mut input, mut output) = (child.stdin.take().unwrap(), child.stderr.take().unwrap());
        let sent: Vec<u8> = (0..500_000u32).map(|n| (n % 251) as u8).collect();
        let mut received = Vec::new();
        let write = async {
            input.write_all(&sent).await?;
            input.shutdown().await
        };
        gmp::try_join!(write, output.read_to_end(&mut received)).unwrap();
        assert!(received == sent);
        assert_eq!(child.wait().await.unwrap().code(), Some(7));
    });
}

#[test]
fn output_collects_both_pipes_whichever_fills_first() {
    run(async {
        let output = command("flood").output().await.unwrap();
        assert!(output.stderr == [b'e'; 300_000]);
        assert!(output.stdout.ends_with(&[b'\n'; 300_000]));
        assert_eq!(output.status.code(), Some(7));
    });
}

#[test]
fn a_wait_wakes_its_latest_waker_and_can_be_cancelled() {
    run(async {
        let mut child = start("wait");
        let input = child.stdin.take();
        assert!(futures::FutureExt::now_or_never(child.wait()).is_none());
        assert!(child.raw_handle().is_some());
        let (status, ()) = gmp::join!(biased; child.wait(), async { drop(input) });
        assert_eq!(status.unwrap().code(), Some(7));
        assert!(child.raw_handle().is_none());
    });
}

#[test]
fn a_child_is_killed_on_request_or_on_drop() {
    run(async {
        let mut child = start("hang");
        child.kill().await.unwrap();
        assert!(!child.wait().await.unwrap().success());

        let mut child = start("hang");
        let mut output = child.stderr.take().unwrap();
        assert!(futures::FutureExt::now_or_never(child.wait()).is_none());
        drop(child);
        assert_eq!(output.read(&mut [0]).await.unwrap(), 0);
    });
}

#[test]
fn one_childs_output_can_be_anothers_input() {
    run(async {
        let mut first = start("echo");
        let pipe: Stdio = first.stderr.take().unwrap().try_into().unwrap();
        let mut second = command("echo").stdin(pipe).spawn().unwrap();
        first
            .stdin
            .take()
            .unwrap()
            .write_all(b"relayed\n")
            .await
            .unwrap();
        let mut lines = BufReader::new(second.stderr.take().unwrap()).lines();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "relayed");
        assert_eq!(lines.next_line().await.unwrap(), None);
    });
}

#[test]
fn every_listener_hears_its_own_console_event() {
    run(async {
        // With a console of its own, its events reach no other process.
        let flags = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
        let output = command("events")
            .creation_flags(flags)
            .output()
            .await
            .unwrap();
        assert_eq!(output.status.code(), Some(7), "{output:?}");
    });
}

async fn hear_console_events() {
    // SAFETY: it passes no pointer. A new group starts out deaf to Ctrl-C, and this undoes that.
    unsafe { SetConsoleCtrlHandler(None, 0) };
    // SAFETY: it passes no pointer.
    let press = || assert_ne!(unsafe { GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) }, 0);
    let (mut lasting, mut other) = (windows::ctrl_c().unwrap(), windows::ctrl_break().unwrap());
    for _ in 0..2 {
        let (pressed, ()) = gmp::join!(biased; signal::ctrl_c(), async { press() });
        pressed.unwrap();
        assert_eq!(lasting.recv().await, Some(()));
        assert!(futures::FutureExt::now_or_never(lasting.recv()).is_none());
    }
    assert!(futures::FutureExt::now_or_never(other.recv()).is_none());
}
