#[cfg(target_os = "linux")]
mod reaping;

use std::future::Future;
use std::io::{ErrorKind, IoSlice, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use futures::FutureExt;
use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::process::{Child, ChildStdout, Command};
use gmp::runtime::{Builder, Runtime};

use crate::support::{panic_message, watchdog};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn run(test: impl Future<Output = ()> + Send + 'static) {
    watchdog(|| runtime().block_on(test));
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// A child that echoes its input, and ends with it.
fn cat() -> Child {
    Command::new("cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn the_settings_reach_the_child() {
    run(async {
        let output = Command::new("/bin/sh")
            .arg0("renamed")
            .args(["-c", "echo $0 $A $B $C $HOME; pwd; echo oops >&2; exit 3"])
            .env_clear()
            .env("A", "a")
            .envs([("B", "b"), ("C", "c")])
            .env_remove("B")
            .current_dir("/")
            .stdout(Stdio::null())
            .output()
            .await
            .unwrap();
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            "renamed a c\n/\n"
        );
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(3), b"oops\n".to_vec())
        );
    });
}

#[test]
fn a_failed_spawn_gives_the_error_of_the_os() {
    run(async {
        let missing = Command::new("/no/such/program").status().await;
        assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);
        let mut command = shell("");
        // SAFETY: making an OS error allocates nothing.
        unsafe { command.pre_exec(|| Err(std::io::Error::from_raw_os_error(libc::EXDEV))) };
        assert_eq!(
            command.spawn().unwrap_err().raw_os_error(),
            Some(libc::EXDEV)
        );
    });
    assert!(panic_message(|| shell("").spawn()).contains("there is no reactor running"));
}

#[test]
fn wait_closes_stdin_and_then_keeps_its_answer() {
    run(async {
        let mut child = cat();
        assert!(
            child.try_wait().unwrap().is_none() && child.stdin.is_some() && child.id().is_some()
        );
        let status = child.wait().await.unwrap();
        assert!(status.success());
        assert_eq!(child.id(), None);
        child.kill().await.unwrap();
        assert_eq!(child.try_wait().unwrap(), Some(status));
    });
}

#[test]
fn a_cancelled_wait_loses_nothing_and_kill_ends_the_child() {
    run(async {
        let mut child = cat();
        let _open = child.stdin.take();
        assert!(child.wait().now_or_never().is_none());
        child.kill().await.unwrap();
        assert_eq!(
            child.try_wait().unwrap().unwrap().signal(),
            Some(libc::SIGKILL)
        );
    });
}

#[test]
fn output_drains_both_pipes_at_once() {
    run(async {
        let script = "head -c 1000000 /dev/zero >&2; head -c 131072 /dev/zero; head -c 1000000 /dev/zero >&2";
        let output = shell(script).output().await.unwrap();
        assert_eq!(
            (output.stdout.len(), output.stderr.len()),
            (131_072, 2_000_000)
        );
    });
}

#[test]
fn status_does_not_wait_on_a_pipe_that_nobody_reads() {
    run(async {
        let status = shell("exec head -c 1000000 /dev/zero")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .status();
        assert!(!status.await.unwrap().success());
    });
}

#[test]
fn more_than_the_pipes_hold_goes_through_a_child_and_back() {
    run(async {
        let sent: Vec<u8> = (0..1_000_000u32).map(|n| (n % 251) as u8).collect();
        let mut child = cat();
        let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let mut received = Vec::new();
        let write = async {
            let first = stdin
                .write_vectored(&[IoSlice::new(&sent[..2]), IoSlice::new(&sent[2..5])])
                .await?;
            assert_eq!(first, 5);
            stdin.write_all(&sent[5..]).await?;
            stdin.shutdown().await
        };
        gmp::try_join!(write, stdout.read_to_end(&mut received), child.wait()).unwrap();
        assert!(sent == received);

        assert_eq!(
            stdin.write(b"x").await.unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
        assert!(panic_message(|| stdin.as_raw_fd()).contains("has been shut down"));
        assert_eq!(
            stdin.into_owned_fd().unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
    });
}

#[test]
fn a_waiting_write_fails_when_the_child_ends() {
    run(async {
        let mut child = cat();
        let (mut stdin, flood) = (child.stdin.take().unwrap(), vec![0; 4_000_000]);
        let mut stdout = child.stdout.take().unwrap();
        let kill = async {
            stdout.read_u8().await.unwrap();
            child.kill().await.unwrap();
        };
        let (written, ()) = gmp::join!(stdin.write_all(&flood), kill);
        assert_eq!(written.unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_pipe_comes_from_std_and_goes_back_blocking() {
    run(async {
        let mut command = shell("printf ab").into_std();
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = ChildStdout::from_std(child.stdout.take().unwrap()).unwrap();
        // SAFETY: the call touches no memory.
        let blocks = |fd| unsafe { libc::fcntl(fd, libc::F_GETFL) } & libc::O_NONBLOCK == 0;
        assert!(!blocks(stdout.as_raw_fd()));
        assert_eq!(stdout.read_u8().await.unwrap(), b'a');

        let mut file = std::fs::File::from(stdout.into_owned_fd().unwrap());
        assert!(blocks(file.as_raw_fd()));
        let mut rest = String::new();
        file.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "b");
        child.wait().unwrap();
    });
}

#[test]
fn the_pipes_have_the_futures_traits() {
    run(async {
        let child = cat();
        let (mut stdin, mut stdout) = (child.stdin.unwrap(), child.stdout.unwrap());
        futures::AsyncWriteExt::write_all(&mut stdin, b"hi")
            .await
            .unwrap();
        futures::AsyncWriteExt::close(&mut stdin).await.unwrap();
        let mut text = String::new();
        futures::AsyncReadExt::read_to_string(&mut stdout, &mut text)
            .await
            .unwrap();
        assert_eq!(text, "hi");
    });
}
