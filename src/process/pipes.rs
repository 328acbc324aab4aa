//! The parent's ends of a child's standard streams.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice};
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
#[cfg(windows)]
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle, RawHandle};
use std::pin::Pin;
use std::process::{self, Stdio};
use std::task::{Context, Poll, ready};

use super::os::{Host, Pipe};
use crate::io::{AsyncRead, AsyncWrite, ReadBuf, impl_futures_io};

/// tokio's words, which programs match on.
const SHUT_DOWN: &str = "child stdin has been shut down";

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
        const PORTION: usize = 64 * 1024;
        while let Some(pipe) = self.open {
            if !ready!(pipe.poll_append(cx, &mut self.bytes, PORTION))? {
                self.open = None;
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Writes to a child's input. The child sees the end when this is dropped or shut down.
///
/// After `shutdown`, writes and conversions fail with `BrokenPipe`, and borrowing its descriptor
/// or handle panics.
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
    ($name:ident, $open:ident) => {
        impl $name {
            /// Takes over the pipe of a child that std has spawned.
            ///
            /// # Panics
            ///
            /// On Unix, outside a runtime, or in one whose I/O is off.
            #[track_caller]
            pub fn from_std(inner: process::$name) -> io::Result<Self> {
                Pipe::$open(inner, &Host::current()).map(|pipe| Self(pipe.into()))
            }

            /// Gives up the descriptor, back in blocking mode.
            #[cfg(unix)]
            pub fn into_owned_fd(self) -> io::Result<OwnedFd> {
                self.into_file().map(OwnedFd::from)
            }

            /// Gives up the handle. What a cancelled read has fetched is lost.
            #[cfg(windows)]
            pub fn into_owned_handle(self) -> io::Result<OwnedHandle> {
                self.into_file().map(OwnedHandle::from)
            }

            fn into_file(self) -> io::Result<File> {
                Option::<Pipe>::from(self.0).ok_or_else(shut_down)?.into_file()
            }

            #[track_caller]
            fn file(&self) -> &File {
                Option::<&Pipe>::from(&self.0).expect(SHUT_DOWN).file()
            }
        }

        impl TryInto<Stdio> for $name {
            type Error = io::Error;

            fn try_into(self) -> io::Result<Stdio> {
                self.into_file().map(Stdio::from)
            }
        }

        #[cfg(unix)]
        pipe_end!($name: AsFd::as_fd -> BorrowedFd<'_>, AsRawFd::as_raw_fd -> RawFd);
        #[cfg(windows)]
        pipe_end!($name: AsHandle::as_handle -> BorrowedHandle<'_>, AsRawHandle::as_raw_handle -> RawHandle);
    };
    ($name:ident: $($trait:ident::$method:ident -> $lent:ty),+) => {$(
        impl $trait for $name {
            #[track_caller]
            fn $method(&self) -> $lent {
                self.file().$method()
            }
        }
    )+};
}

pipe_end!(ChildStdin, writer);
pipe_end!(ChildStdout, reader);
pipe_end!(ChildStderr, reader);

impl_futures_io!(ChildStdin: write);
impl_futures_io!(ChildStdout: read);
impl_futures_io!(ChildStderr: read);

fn shut_down() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, SHUT_DOWN)
}

impl AsyncWrite for ChildStdin {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.as_ref().ok_or_else(shut_down)?.poll_write(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0
            .as_ref()
            .map_or(Poll::Ready(Ok(())), |pipe| pipe.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed: io::Result<()> = ready!(self.as_mut().poll_flush(cx));
        self.0 = None;
        Poll::Ready(flushed)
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
