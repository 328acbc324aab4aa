//! [`Child`].

use std::future::poll_fn;
#[cfg(windows)]
use std::os::windows::io::{AsRawHandle, RawHandle};
use std::process::{self, ExitStatus, Output};
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

use super::os::{Host, Pipe, Unreaped};
use super::pipes::Collector;
use super::{ChildStderr, ChildStdin, ChildStdout};
use crate::coop::{self, RestoreOnPending};
use crate::observe::waits::{WaitKind, WaitsOn};

/// A process that [`Command::spawn`](super::Command::spawn) has started.
///
/// It may be waited for in any runtime. Its pipes stay with the runtime that spawned it.
///
/// ```
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// let mut child = gmp::process::Command::new("sleep").arg("60").spawn()?;
/// child.kill().await?;
/// assert!(!child.wait().await?.success());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Child {
    // `Child` has no destructor of its own, so that a pipe can be moved out of it.
    process: Process,
    /// The pipe to the child's input, if the command asked for one.
    pub stdin: Option<ChildStdin>,
    /// The pipe from the child's output, if the command asked for one.
    pub stdout: Option<ChildStdout>,
    /// The pipe from the child's error output, if the command asked for one.
    pub stderr: Option<ChildStderr>,
}

impl Child {
    /// If a pipe cannot be registered, the process is treated as any dropped child is.
    pub(super) fn new(
        mut child: process::Child,
        kill_on_drop: bool,
        host: &Host,
    ) -> io::Result<Child> {
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let state: State = State::Running(Unreaped::new(child, host));
        let process: Process = Process {
            state,
            kill_on_drop,
        };
        Ok(Child {
            process,
            stdin: stdin
                .map(|end| Pipe::writer(end, host).map(Some).map(ChildStdin))
                .transpose()?,
            stdout: stdout
                .map(|end| Pipe::reader(end, host).map(ChildStdout))
                .transpose()?,
            stderr: stderr
                .map(|end| Pipe::reader(end, host).map(ChildStderr))
                .transpose()?,
        })
    }

    /// The process id, until a wait has seen the end. After that it may be another process's.
    pub fn id(&self) -> Option<u32> {
        match &self.process.state {
            State::Running(process) => Some(process.child.id()),
            State::Reaped(_) => None,
        }
    }

    /// The process's handle, until a wait has seen the end.
    #[cfg(windows)]
    pub fn raw_handle(&self) -> Option<RawHandle> {
        match &self.process.state {
            State::Running(process) => Some(process.child.as_raw_handle()),
            State::Reaped(_) => None,
        }
    }

    /// Kills the process, on Unix with `SIGKILL`, and does not wait. It does nothing to a process
    /// that has ended.
    pub fn start_kill(&mut self) -> io::Result<()> {
        match &mut self.process.state {
            State::Running(process) => process.child.kill(),
            State::Reaped(_) => Ok(()),
        }
    }

    /// Kills the process, and waits for the end.
    pub async fn kill(&mut self) -> io::Result<()> {
        self.start_kill()?;
        self.wait().await.map(drop)
    }

    /// Waits for the process to end. Later calls give the same status.
    ///
    /// It first closes [`stdin`](Self::stdin), or a child that reads to the end would wait for its
    /// parent. Take the pipe out beforehand to keep it open. Cancelling loses nothing else.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        poll_fn(|cx| self.process.poll_wait(cx)).await
    }

    /// The exit status, if the process has ended. It leaves `stdin` open.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let status: Option<ExitStatus> = match &mut self.process.state {
            State::Running(process) => process.child.try_wait()?,
            State::Reaped(status) => Some(*status),
        };
        Ok(status.inspect(|status| self.process.state = State::Reaped(*status)))
    }

    /// Closes `stdin`, and waits for the end of the process and of both its output pipes.
    ///
    /// Output that is not piped, or whose pipe has been taken, comes back empty.
    pub async fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let mut stdout: Collector<'_> = Collector::new(self.stdout.as_ref().map(|end| &end.0));
        let mut stderr: Collector<'_> = Collector::new(self.stderr.as_ref().map(|end| &end.0));
        poll_fn(|cx| -> Poll<io::Result<()>> {
            // Both at once: the child may fill either pipe before it touches the other.
            let (first, second) = (stdout.poll(cx)?, stderr.poll(cx)?);
            ready!(first);
            second.map(Ok)
        })
        .await?;
        let status: ExitStatus = poll_fn(|cx| self.process.poll_wait(cx)).await?;
        Ok(Output {
            status,
            stdout: stdout.bytes,
            stderr: stderr.bytes,
        })
    }
}

struct Process {
    state: State,
    kill_on_drop: bool,
}

enum State {
    Running(Unreaped),
    Reaped(ExitStatus),
}

impl Process {
    fn poll_wait(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<ExitStatus>> {
        let process: &mut Unreaped = match &mut self.state {
            State::Running(process) => process,
            State::Reaped(status) => return Poll::Ready(Ok(*status)),
        };
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        let outcome: io::Result<ExitStatus> = ready!(
            process
                .poll_wait(cx.waker())
                .waits_on(cx.waker(), WaitKind::Process)
        );
        unit.made_progress();
        Poll::Ready(outcome.inspect(|status| self.state = State::Reaped(*status)))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let State::Running(mut process) =
            mem::replace(&mut self.state, State::Reaped(ExitStatus::default()))
        else {
            return;
        };
        // If the program has reaped it behind our back, the id may be a stranger's by now.
        if self.kill_on_drop && matches!(process.child.try_wait(), Ok(None)) {
            let _ = process.child.kill();
        }
        process.abandon();
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.state {
            State::Running(process) => f
                .debug_struct("Running")
                .field("pid", &process.child.id())
                .finish(),
            State::Reaped(status) => status.fmt(f),
        }
    }
}
