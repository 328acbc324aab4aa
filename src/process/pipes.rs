//! The parent's ends of a child's standard streams.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::pin::Pin;
use std::process::{self, Stdio};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::io::{AsyncRead, AsyncWrite, ReadBuf, impl_futures_io};
use crate::netpoll::{Interest, Kind, Netpoller, Source};
use crate::runtime::current_netpoller;
use crate::sys;

/// tokio's words, which programs match on.
const SHUT_DOWN: &str = "child stdin has been shut down";

/// One end of a pipe, in non-blocking mode for as long as it is ours.
#[derive(Debug)]
pub(super) struct Pipe(Source<File>);

impl Pipe {
    pub(super) fn new(
        end: impl Into<OwnedFd>,
        interest: Interest,
        netpoller: &Arc<Netpoller>,
    ) -> io::Result<Pipe> {
        let file: File = File::from(end.into());
        sys::child::set_nonblocking(file.as_fd(), true)?;
        Source::new(netpoller.clone(), file, interest, Kind::Discrete).map(Pipe)
    }

    fn into_owned_fd(self) -> io::Result<OwnedFd> {
        let file: File = self.0.into_inner();
        sys::child::set_nonblocking(file.as_fd(), false)?;
        Ok(file.into())
    }

    fn poll_read(&self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let count: usize = ready!(self.0.poll_io(cx, Interest::READABLE, || {
            // SAFETY: the kernel writes only initialised bytes.
            sys::child::read(self.0.get_ref().as_fd(), unsafe { buf.unfilled_mut() })
        }))?;
        // SAFETY: the read has written that many.
        unsafe { buf.assume_init(count) };
        buf.advance(count);
        Poll::Ready(Ok(()))
    }
}

/// Reads a pipe to its end, if there is a pipe.
pub(super) struct Collector<'a> {
    open: Option<&'a Pipe>,
    pub(super) bytes: Vec<u8>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(pipe: Option<&'a Pipe>) -> Self {
        Collector {
            open: pipe,
            bytes: Vec::new(),
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        /// What one unit of budget buys, so that an endless writer cannot hold the task.
        const PORTION: u64 = 64 * 1024;
        while let Some(Pipe(source)) = self.open {
            // `read_to_end` keeps what it has read when it would block.
            let read = || source.get_ref().take(PORTION).read_to_end(&mut self.bytes);
            if ready!(source.poll_io(cx, Interest::READABLE, read))? < PORTION as usize {
                self.open = None;
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Writes to a child's input. The child sees the end when this is dropped or shut down.
///
/// After `shutdown`, writes and conversions fail with `BrokenPipe`, and `as_fd` and `as_raw_fd`
/// panic.
///
/// ```
/// use gmp::io::AsyncWriteExt;
/// use std::process::Stdio;
///
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// let mut sort = gmp::process::Command::new("sort");
/// let mut child = sort.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
/// child.stdin.as_mut().unwrap().write_all(b"b\na\n").await?;
/// assert_eq!(child.wait_with_output().await?.stdout, b"a\nb\n");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ChildStdin(pub(super) Option<Pipe>);

/// Reads a child's output. `try_into` makes it the input of another command.
///
/// ```
/// use gmp::process::Command;
/// use std::process::Stdio;
///
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// let echo = Command::new("echo").arg("hi").stdout(Stdio::piped()).spawn()?;
/// let pipe: Stdio = echo.stdout.unwrap().try_into()?;
/// let upper = Command::new("tr").args(["a-z", "A-Z"]).stdin(pipe).output().await?;
/// assert_eq!(upper.stdout, b"HI\n");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ChildStdout(pub(super) Pipe);

/// Reads a child's error output.
///
/// ```
/// use gmp::io::AsyncReadExt;
/// use std::process::Stdio;
///
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// let mut shell = gmp::process::Command::new("sh");
/// let child = shell.args(["-c", "echo oops >&2"]).stderr(Stdio::piped()).spawn()?;
/// let mut text = String::new();
/// child.stderr.unwrap().read_to_string(&mut text).await?;
/// assert_eq!(text, "oops\n");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ChildStderr(pub(super) Pipe);

/// What the three ends share. Each holds a `Pipe`, or an `Option` of one.
macro_rules! pipe_end {
    ($name:ident, $interest:ident) => {
        impl $name {
            /// Takes over the pipe of a child that std has spawned.
            ///
            /// # Panics
            ///
            /// Outside a runtime, or in one whose I/O is off.
            #[track_caller]
            pub fn from_std(inner: process::$name) -> io::Result<Self> {
                Pipe::new(inner, Interest::$interest, &current_netpoller())
                    .map(|pipe| Self(pipe.into()))
            }

            /// Gives up the descriptor, back in blocking mode.
            pub fn into_owned_fd(self) -> io::Result<OwnedFd> {
                Option::<Pipe>::from(self.0)
                    .ok_or_else(shut_down)?
                    .into_owned_fd()
            }
        }

        impl TryInto<Stdio> for $name {
            type Error = io::Error;

            fn try_into(self) -> io::Result<Stdio> {
                self.into_owned_fd().map(Stdio::from)
            }
        }

        impl AsFd for $name {
            #[track_caller]
            fn as_fd(&self) -> BorrowedFd<'_> {
                Option::<&Pipe>::from(&self.0)
                    .expect(SHUT_DOWN)
                    .0
                    .get_ref()
                    .as_fd()
            }
        }

        impl AsRawFd for $name {
            #[track_caller]
            fn as_raw_fd(&self) -> RawFd {
                self.as_fd().as_raw_fd()
            }
        }
    };
}

pipe_end!(ChildStdin, WRITABLE);
pipe_end!(ChildStdout, READABLE);
pipe_end!(ChildStderr, READABLE);

impl_futures_io!(ChildStdin: write);
impl_futures_io!(ChildStdout: read);
impl_futures_io!(ChildStderr: read);

fn shut_down() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, SHUT_DOWN)
}

impl ChildStdin {
    fn poll_write_with(
        &self,
        cx: &mut Context<'_>,
        write: impl Fn(&File) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let Pipe(source) = self.0.as_ref().ok_or_else(shut_down)?;
        source.poll_io(cx, Interest::WRITABLE, || write(source.get_ref()))
    }
}

impl AsyncWrite for ChildStdin {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_with(cx, |mut file| file.write(buf))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_with(cx, |mut file| file.write_vectored(bufs))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0 = None;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for ChildStdout {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.poll_read(cx, buf)
    }
}

impl AsyncRead for ChildStderr {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.poll_read(cx, buf)
    }
}
