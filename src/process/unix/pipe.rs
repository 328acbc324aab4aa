//! One end of a pipe, in non-blocking mode for as long as it is ours.

use std::fs::File;
use std::io::{self, IoSlice, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::task::{Context, Poll, ready};

use super::Host;
use crate::io::ReadBuf;
use crate::netpoll::{Interest, Kind, Source};
use crate::sys;

#[derive(Debug)]
pub(in crate::process) struct Pipe(Source<File>);

impl Pipe {
    pub(in crate::process) fn reader(end: impl Into<OwnedFd>, host: &Host) -> io::Result<Pipe> {
        Pipe::new(end.into(), Interest::READABLE, host)
    }

    pub(in crate::process) fn writer(end: impl Into<OwnedFd>, host: &Host) -> io::Result<Pipe> {
        Pipe::new(end.into(), Interest::WRITABLE, host)
    }

    fn new(end: OwnedFd, interest: Interest, host: &Host) -> io::Result<Pipe> {
        sys::child::set_nonblocking(end.as_fd(), true)?;
        Source::new(host.0.clone(), File::from(end), interest, Kind::Discrete).map(Pipe)
    }

    pub(in crate::process) fn file(&self) -> &File {
        self.0.get_ref()
    }

    pub(in crate::process) fn into_file(self) -> io::Result<File> {
        let file: File = self.0.into_inner();
        sys::child::set_nonblocking(file.as_fd(), false)?;
        Ok(file)
    }

    pub(in crate::process) fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let count: usize = ready!(self.0.poll_io(cx, Interest::READABLE, || {
            // SAFETY: the kernel writes only initialised bytes.
            sys::child::read(self.file().as_fd(), unsafe { buf.unfilled_mut() })
        }))?;
        // SAFETY: the read has written that many.
        unsafe { buf.assume_init(count) };
        buf.advance(count);
        Poll::Ready(Ok(()))
    }

    /// Appends at most `most` bytes, and tells whether there may be more.
    pub(in crate::process) fn poll_append(
        &self,
        cx: &mut Context<'_>,
        bytes: &mut Vec<u8>,
        most: usize,
    ) -> Poll<io::Result<bool>> {
        // `read_to_end` keeps what it has read when it would block.
        let read = || self.file().take(most as u64).read_to_end(bytes);
        self.0
            .poll_io(cx, Interest::READABLE, read)
            .map_ok(|count| count == most)
    }

    pub(in crate::process) fn poll_write(
        &self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_io(cx, Interest::WRITABLE, || {
            self.file().write_vectored(slices)
        })
    }

    pub(in crate::process) fn poll_flush(&self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
