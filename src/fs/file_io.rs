//! Reading, writing and seeking a [`File`], one blocking call at a time.
//!
//! A read that was cancelled leaves the OS's position ahead of the caller's. Whatever else depends
//! on the position first moves it back.

use std::fs;
use std::io::{self, ErrorKind, IoSlice, Seek, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::File;
use super::cached::Cached;
use crate::io::offload::{Held, Incoming, Outgoing, Report, Seat, abandoned};
use crate::io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf, direct, impl_futures_io};

/// What the calls that use the file's position leave for each other.
#[derive(Default)]
pub(super) struct Cursor {
    pub(super) cached: Cached,
    incoming: Incoming,
    pub(super) outgoing: Outgoing,
    /// The latest seek's result, until it is reported or another operation follows it.
    seek: Report<u64>,
    /// Where the latest seek that succeeded has led.
    position: u64,
}

impl Cursor {
    /// Gives the OS back what no caller has read. From a pipe or a terminal it is kept instead,
    /// and so is an error or an end of input, which those tell only once.
    pub(super) fn unread(&mut self, mut file: &fs::File) -> io::Result<()> {
        if !self.incoming.is_empty() {
            match file.seek_relative(-(self.incoming.ahead() as i64)) {
                Err(error) if error.kind() == ErrorKind::NotSeekable => return Ok(()),
                moved => moved?,
            }
        }
        self.incoming.forget();
        Ok(())
    }

    /// Writes what `outgoing` has accepted, at the caller's position. It blocks.
    pub(super) fn write_accepted(&mut self, file: &fs::File) {
        match self.unread(file) {
            Ok(()) => self.outgoing.send_or_keep(file),
            failed => self.outgoing.record(failed),
        }
    }

    fn seek(&mut self, mut file: &fs::File, target: SeekFrom) -> io::Result<u64> {
        self.outgoing.give_up_unsent();
        self.unread(file)?;
        self.position = file.seek(target)?;
        Ok(self.position)
    }

    /// Keeps the error of a seek that was cancelled from answering for a later one.
    pub(super) fn forget_seek(&mut self) {
        self.seek = Report::None;
    }
}

impl File {
    /// Takes the cursor when no write is left to do. Bytes that the OS has refused get another try,
    /// once the caller has been told of that.
    pub(super) fn poll_written(
        &self,
        mut poll_take: impl FnMut() -> Poll<Held<Cursor>>,
    ) -> Poll<io::Result<Held<Cursor>>> {
        loop {
            let mut cursor = ready!(poll_take());
            cursor.forget_seek();
            cursor.outgoing.check()?;
            if !cursor.outgoing.has_unsent() {
                return Poll::Ready(Ok(cursor));
            }
            if !self.send_unsent(cursor) {
                return Poll::Ready(Err(abandoned()));
            }
        }
    }

    fn poll_accept(
        &mut self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut cursor = ready!(self.poll_written(|| self.cursor.poll_take(cx)))?;
        let accepted = cursor.outgoing.accept(bufs, self.max_buf_size);
        if accepted == 0 {
            return Poll::Ready(Ok(0));
        }
        self.read_last = false;
        let started = self.last_write.start(cursor, &self.std, accepted);
        Poll::Ready(started.then_some(accepted).ok_or_else(abandoned))
    }

    /// Apart from its generic caller, or each copy of that would have a kind of task of its own.
    fn send_unsent(&self, cursor: Held<Cursor>) -> bool {
        let file = self.std.clone();
        cursor.pass_to_mandatory(move |cursor| cursor.outgoing.send_unsent(&*file))
    }
}

impl AsyncRead for File {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        direct::note(buf.filled().as_ptr_range().end);
        while buf.remaining() > 0 {
            let mut cursor: Held<Cursor> = ready!(self.cursor.poll_take_in(Seat::Read, cx));
            self.read_last = true;
            cursor.forget_seek();
            cursor.outgoing.give_up_unsent();
            if let Some(result) = cursor.incoming.deliver(buf) {
                return Poll::Ready(result);
            }
            let len = buf.remaining().min(self.max_buf_size);
            let Cursor {
                cached, incoming, ..
            } = &mut *cursor;
            if ready!(cached.poll_read(cx, &self.std, (buf, len), incoming)) {
                break;
            }
            let file = self.std.clone();
            cursor.incoming.expect_fetch();
            cursor.pass_to(move |cursor| {
                cursor.cached.examine(&file);
                cursor.incoming.fetch(&*file, len);
            });
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for File {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        direct::note(buf.as_ptr());
        self.get_mut().poll_accept(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        direct::note_other();
        self.get_mut().poll_accept(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut cursor = ready!(self.poll_written(|| self.cursor.poll_take(cx)))?;
        cursor.outgoing.release_if_large();
        Poll::Ready(cursor.outgoing.check_all_written())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl AsyncSeek for File {
    // Inline, so that this kind of task is compiled only into the programs that use it.
    #[inline]
    fn start_seek(mut self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        let mut cursor: Held<Cursor> = self.cursor.try_take().ok_or_else(|| {
            io::Error::other(
                "other file operation is pending, call poll_complete before start_seek",
            )
        })?;
        self.read_last = false;
        let file = self.std.clone();
        cursor.seek = Report::Due;
        cursor.pass_to(move |cursor| cursor.seek = Report::Made(cursor.seek(&file, position)));
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        let mut cursor = ready!(self.cursor.poll_take_in(Seat::Seek, cx));
        Poll::Ready(cursor.seek.take().unwrap_or(Ok(cursor.position)))
    }
}

impl_futures_io!(File: read, write);

#[cfg(feature = "futures-io")]
impl futures_io::AsyncSeek for File {
    /// Seeks within one poll. This trait does not tell a new seek from the next poll of an old one,
    /// so one that went on in the background could answer for its successor.
    fn poll_seek(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        position: SeekFrom,
    ) -> Poll<io::Result<u64>> {
        let mut cursor = ready!(self.cursor.poll_take_in(Seat::Seek, cx));
        cursor.forget_seek();
        cursor.begin_call();
        let seek = || cursor.seek(&self.std, position);
        Poll::Ready(crate::io::offload::call_here(seek))
    }
}
