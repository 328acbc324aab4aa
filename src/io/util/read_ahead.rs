//! The buffer of a copy, which goes on reading while the writer takes nothing.
//!
//! The writer's peer may read only once the reader's peer has got rid of its bytes. With a buffer
//! that is refilled only when it is empty, those two would wait for each other.

use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::call::uninterrupted;
use crate::io::{AsyncBufRead, AsyncRead, ReadBuf};

pub(super) struct ReadAhead<'a, R: ?Sized> {
    pub(super) stream: &'a mut R,
    bytes: Box<[u8]>,
    /// The part of `bytes` that has been read and not consumed.
    window: Range<usize>,
    ended: bool,
    /// How many reads have completed or failed.
    pub(super) reads: u64,
}

impl<'a, R: AsyncRead + Unpin + ?Sized> ReadAhead<'a, R> {
    pub(super) fn new(stream: &'a mut R, capacity: usize) -> Self {
        ReadAhead {
            stream,
            bytes: vec![0; capacity].into(),
            window: 0..0,
            ended: false,
            reads: 0,
        }
    }

    /// Adds what the stream has to the bytes that are waiting, if any are.
    pub(super) fn extend(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if !self.window.is_empty() && self.window.end < self.bytes.len() {
            let _may_be_pending = self.poll_append(cx)?;
        }
        Ok(())
    }

    fn poll_append(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.ended {
            let mut room = ReadBuf::new(&mut self.bytes[self.window.end..]);
            let read = || Pin::new(&mut *self.stream).poll_read(cx, &mut room);
            let answer = ready!(uninterrupted(read));
            self.reads += 1;
            answer?;
            self.window.end += room.filled().len();
            self.ended = room.filled().is_empty();
        }
        Poll::Ready(Ok(()))
    }
}

impl<R: AsyncRead + Unpin + ?Sized> AsyncRead for ReadAhead<'_, R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let window = ready!(self.as_mut().poll_fill_buf(cx))?;
        let count = window.len().min(buf.remaining());
        buf.put_slice(&window[..count]);
        self.consume(count);
        Poll::Ready(Ok(()))
    }
}

impl<R: AsyncRead + Unpin + ?Sized> AsyncBufRead for ReadAhead<'_, R> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        if this.window.is_empty() {
            this.window = 0..0;
            ready!(this.poll_append(cx))?;
        }
        Poll::Ready(Ok(&this.bytes[this.window.clone()]))
    }

    fn consume(self: Pin<&mut Self>, amt: usize) {
        self.get_mut().window.start += amt;
    }
}
