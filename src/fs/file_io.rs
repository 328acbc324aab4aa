//! Reading, writing and seeking a [`File`], one blocking call at a time.
//!
//! A read that was cancelled leaves the OS's position ahead of the caller's. Whatever else depends
//! on the position first moves it back.

use std::fs;
use std::io::{self, ErrorKind, IoSlice, Seek, SeekFrom};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::File;
use crate::io::offload::{Held, Incoming, Outgoing, Report, Seat, abandoned};
use crate::io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf, impl_futures_io};

/// What the calls that use the file's position leave for each other.
#[derive(Default)]
pub(super) struct Cursor {
    incoming: Incoming,
    pub(super) outgoing: Outgoing,
    /// The latest seek, until it is reported or a read or write follows it.
    seek: Option<(SeekFrom, Report<u64>)>,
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

    fn finish_seek(&mut self) -> io::Result<u64> {
        if let Some(result) = self.seek.take().and_then(|(_, mut report)| report.take()) {
            self.position = result?;
        }
        Ok(self.position)
    }
}

impl File {
    fn seek_with(&self, mut cursor: Held<Cursor>, target: SeekFrom) {
        let file: Arc<fs::File> = self.std.clone();
        cursor.seek = Some((target, Report::Due));
        cursor.pass_to(move |cursor| {
            let result: io::Result<u64> = cursor.unread(&file).and_then(|()| (&*file).seek(target));
            cursor.seek = Some((target, Report::Made(result)));
        });
    }
}

impl AsyncRead for File {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while buf.remaining() > 0 {
            let mut cursor: Held<Cursor> = ready!(self.cursor.poll_take_in(Seat::Read, cx));
            self.wrote_last = false;
            cursor.seek = None;
            if let Some(result) = cursor.incoming.deliver(buf) {
                return Poll::Ready(result);
            }
            let file: Arc<fs::File> = self.std.clone();
            let len: usize = buf.remaining().min(self.max_buf_size);
            cursor.incoming.expect_fetch();
            cursor.pass_to(move |cursor| cursor.incoming.fetch(&*file, len));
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
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut cursor: Held<Cursor> = ready!(self.cursor.poll_take(cx));
        cursor.outgoing.check()?;
        let accepted: usize = cursor.outgoing.accept(bufs, self.max_buf_size);
        if accepted == 0 {
            return Poll::Ready(Ok(0));
        }
        self.wrote_last = true;
        cursor.seek = None;
        let file: Arc<fs::File> = self.std.clone();
        let started: bool = cursor.pass_to_mandatory(move |cursor| match cursor.unread(&file) {
            Ok(()) => cursor.outgoing.send(&*file),
            failed => cursor.outgoing.report = Report::Made(failed),
        });
        Poll::Ready(started.then_some(accepted).ok_or_else(abandoned))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(ready!(self.cursor.poll_take(cx)).outgoing.check())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl AsyncSeek for File {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        let cursor: Held<Cursor> = self.cursor.try_take().ok_or_else(|| {
            io::Error::other(
                "other file operation is pending, call poll_complete before start_seek",
            )
        })?;
        self.seek_with(cursor, position);
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(ready!(self.cursor.poll_take_in(Seat::Seek, cx)).finish_seek())
    }
}

impl_futures_io!(File: read, write);

#[cfg(feature = "futures-io")]
impl futures_io::AsyncSeek for File {
    fn poll_seek(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        position: SeekFrom,
    ) -> Poll<io::Result<u64>> {
        loop {
            let mut cursor: Held<Cursor> = ready!(self.cursor.poll_take_in(Seat::Seek, cx));
            match cursor.seek {
                Some((target, _)) if target == position => {
                    return Poll::Ready(cursor.finish_seek());
                }
                _ => self.seek_with(cursor, position),
            }
        }
    }
}
