//! Pipes, both anonymous and named (FIFOs).
//!
//! Whatever makes a [`Sender`] or a [`Receiver`] panics outside a runtime with I/O enabled.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use crate::net::shared::impl_descriptor;
use crate::net::shared::prelude::*;
use crate::runtime::current_netpoller;
use crate::sys::net::fd;

/// Makes an anonymous pipe.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt};
///
/// # gmp::block_on(async {
/// let (mut sender, mut receiver) = gmp::net::unix::pipe::pipe()?;
/// sender.write_all(b"hello").await?;
/// drop(sender);
///
/// let mut heard = String::new();
/// receiver.read_to_string(&mut heard).await?;
/// assert_eq!(heard, "hello");
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[track_caller]
pub fn pipe() -> io::Result<(Sender, Receiver)> {
    let [reading, writing]: [OwnedFd; 2] = sys::net::pipe()?;
    Ok((
        Sender::from_owned_fd_unchecked(writing)?,
        Receiver::from_owned_fd_unchecked(reading)?,
    ))
}

/// Opens one end of a FIFO, without waiting for the other.
///
/// ```
/// use gmp::net::unix::pipe::OpenOptions;
///
/// # gmp::block_on(async {
/// # let file = tempfile::NamedTempFile::new().unwrap();
/// # let regular_file = file.path();
/// let refusal = OpenOptions::new().open_receiver(regular_file).unwrap_err();
/// assert_eq!(refusal.kind(), std::io::ErrorKind::InvalidInput);
/// # });
/// ```
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    read_write: bool,
    unchecked: bool,
}

impl OpenOptions {
    /// Options with everything off.
    pub fn new() -> OpenOptions {
        OpenOptions::default()
    }

    /// Opens the FIFO in both directions, which only Linux defines.
    ///
    /// A sender then opens although there is no receiver yet; what is unread when the last end
    /// closes is lost. A receiver then never sees the end of the stream, however senders come
    /// and go.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    pub fn read_write(&mut self, value: bool) -> &mut OpenOptions {
        self.read_write = value;
        self
    }

    /// Skips the check that the file is a FIFO.
    pub fn unchecked(&mut self, value: bool) -> &mut OpenOptions {
        self.unchecked = value;
        self
    }

    /// Opens the FIFO at `path` for reading. Any other kind of file gives `InvalidInput`.
    #[track_caller]
    pub fn open_receiver<P: AsRef<Path>>(&self, path: P) -> io::Result<Receiver> {
        Receiver::from_file_unchecked(self.open(path.as_ref(), Interest::READABLE)?)
    }

    /// Opens the FIFO at `path` for writing. Any other kind of file gives `InvalidInput`, and a
    /// FIFO that nobody reads gives the OS error `ENXIO`.
    #[track_caller]
    pub fn open_sender<P: AsRef<Path>>(&self, path: P) -> io::Result<Sender> {
        Sender::from_file_unchecked(self.open(path.as_ref(), Interest::WRITABLE)?)
    }

    fn open(&self, path: &Path, direction: Interest) -> io::Result<File> {
        let file: File = fs::OpenOptions::new()
            .read(direction.is_readable() || self.read_write)
            .write(direction.is_writable() || self.read_write)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        if !self.unchecked {
            require_pipe(&file)?;
        }
        Ok(file)
    }
}

fn require_pipe(file: &File) -> io::Result<()> {
    if file.metadata()?.file_type().is_fifo() {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::InvalidInput, "not a pipe"))
    }
}

/// Checks that `file` is a pipe that is open in this direction, and makes it non-blocking.
fn prepare(file: &File, direction: Interest) -> io::Result<()> {
    require_pipe(file)?;
    let (needed, complaint): (c_int, &str) = if direction.is_readable() {
        (libc::O_RDONLY, "the pipe is not open for reading")
    } else {
        (libc::O_WRONLY, "the pipe is not open for writing")
    };
    if ![needed, libc::O_RDWR].contains(&(fd::flags(file.as_fd())? & libc::O_ACCMODE)) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, complaint));
    }
    fd::set_nonblocking(file.as_fd(), true)
}

/// What the two ends have alike. `self => EXPRESSION` leads to the source.
macro_rules! end_methods {
    ($direction:expr, $self:ident => $source:expr) => {
        /// Takes over an end of a pipe, and makes it non-blocking.
        ///
        /// A file that is no pipe, or is not open in this direction, gives `InvalidInput`.
        #[track_caller]
        pub fn from_file(file: File) -> io::Result<Self> {
            prepare(&file, $direction)?;
            Self::from_file_unchecked(file)
        }

        /// [`from_file`](Self::from_file) for a descriptor.
        #[track_caller]
        pub fn from_owned_fd(owned_fd: OwnedFd) -> io::Result<Self> {
            Self::from_file(owned_fd.into())
        }

        /// Takes over a file as it is. It must be a pipe, open in this direction and non-blocking.
        #[track_caller]
        pub fn from_file_unchecked(file: File) -> io::Result<Self> {
            Source::new(current_netpoller(), file, $direction, Kind::Discrete).map(Self::new)
        }

        /// [`from_file_unchecked`](Self::from_file_unchecked) for a descriptor.
        #[track_caller]
        pub fn from_owned_fd_unchecked(owned_fd: OwnedFd) -> io::Result<Self> {
            Self::from_file_unchecked(owned_fd.into())
        }

        /// Takes the end out of its runtime and makes it blocking, as a child process expects.
        pub fn into_blocking_fd(self) -> io::Result<OwnedFd> {
            let end: OwnedFd = self.into_nonblocking_fd()?;
            fd::set_nonblocking(end.as_fd(), false).map(|()| end)
        }

        /// Runs a system call of your own if this end is ready, and else answers `WouldBlock`.
        ///
        /// A `WouldBlock` from `f` makes the runtime forget that readiness, so `f` must answer it
        /// only when the OS did.
        pub fn try_io<R>(&$self, f: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
            $source.try_io($direction, f)
        }

        waiting_methods!($self => $source; ready);
    };
}

/// The writing end of a pipe. See [`pipe`] for an example.
///
/// A write of at most `PIPE_BUF` bytes goes in whole or not at all. `shutdown` closes the
/// descriptor: after it every operation gives `BrokenPipe`, and `as_fd` and `as_raw_fd` panic.
#[derive(Debug)]
pub struct Sender {
    /// `None` once it has been shut down.
    source: Option<Source<File>>,
}

const SHUT_DOWN: &str = "pipe sender has been shut down";

fn broken() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, SHUT_DOWN)
}

impl Sender {
    fn new(source: Source<File>) -> Sender {
        Sender {
            source: Some(source),
        }
    }

    fn open(&self) -> io::Result<&Source<File>> {
        self.source.as_ref().ok_or_else(broken)
    }

    fn close(&mut self) -> io::Result<()> {
        self.source = None;
        Ok(())
    }

    /// Takes the end out of its runtime. It stays non-blocking.
    pub fn into_nonblocking_fd(self) -> io::Result<OwnedFd> {
        Ok(self.source.ok_or_else(broken)?.into_inner().into())
    }

    end_methods!(Interest::WRITABLE, self => self.open()?);
    try_write_methods!(self => self.open()?);
    waiting_methods!(self => self.open()?; poll_write_ready);
}

impl_write!(Sender, self => *self.open()?, shutdown: self.close());
impl_descriptor!(Sender, self => self.source.as_ref().expect(SHUT_DOWN).get_ref());

/// The reading end of a pipe. See [`pipe`] for an example.
///
/// The stream ends when the last sender has closed. On a FIFO it goes on if another one opens.
#[derive(Debug)]
pub struct Receiver {
    source: Source<File>,
}

impl Receiver {
    fn new(source: Source<File>) -> Receiver {
        Receiver { source }
    }

    /// Takes the end out of its runtime. It stays non-blocking.
    pub fn into_nonblocking_fd(self) -> io::Result<OwnedFd> {
        Ok(self.source.into_inner().into())
    }

    end_methods!(Interest::READABLE, self => self.source);
    try_read_methods!(self => self.source);
    waiting_methods!(self => self.source; poll_read_ready);
}

impl_read!(Receiver, self => self.source);
impl_descriptor!(Receiver, self => self.source.get_ref());
