//! Gathers small writes into large ones.

use std::fmt;
use std::io::{self, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::DEFAULT_CAPACITY;
use super::call::{Operation, write_some};
use super::forward::forward;
use super::seek_ext::Seek;
use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

pin_project! {
    /// Puts a buffer in front of a writer, so that small writes are cheap.
    ///
    /// Dropping it discards what is buffered, so flush it first. Reads pass straight through.
    /// A seek writes the buffer out before it moves.
    ///
    /// ```
    /// use gmp::io::{AsyncWriteExt, BufWriter};
    ///
    /// # gmp::block_on(async {
    /// let mut writer = BufWriter::new(Vec::new());
    /// writer.write_all(b"abc").await?;
    /// assert!(writer.get_ref().is_empty());
    /// writer.flush().await?;
    /// assert_eq!(writer.get_ref(), b"abc");
    /// # std::io::Result::Ok(()) }).unwrap();
    /// ```
    pub struct BufWriter<W> {
        #[pin]
        pub(super) inner: W,
        pub(super) state: WriteState,
    }
}

pub(super) struct WriteState {
    /// Never grows past its first capacity.
    bytes: Vec<u8>,
    /// The inner writer has taken this many of `bytes`.
    sent: usize,
    seek: Option<Seek>,
}

impl WriteState {
    fn room(&self) -> usize {
        self.bytes.capacity() - self.bytes.len()
    }

    fn poll_drain<W: AsyncWrite>(
        &mut self,
        mut inner: Pin<&mut W>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while let rest @ [_, ..] = &self.bytes[self.sent..] {
            self.sent += ready!(write_some(|| inner.as_mut().poll_write(cx, rest)))?;
        }
        self.bytes.clear();
        self.sent = 0;
        Poll::Ready(Ok(()))
    }

    /// Makes way for `len` bytes. `true` if they belong in the buffer, and `false` if they are
    /// so many that they should skip it, in which case it is empty.
    fn poll_admit<W: AsyncWrite>(
        &mut self,
        inner: Pin<&mut W>,
        cx: &mut Context<'_>,
        len: usize,
    ) -> Poll<io::Result<bool>> {
        if len > self.room() {
            ready!(self.poll_drain(inner, cx))?;
        }
        Poll::Ready(Ok(len < self.bytes.capacity()))
    }
}

impl<W: AsyncWrite> BufWriter<W> {
    /// Wraps `inner` with a buffer of 8 KiB.
    pub fn new(inner: W) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, inner)
    }

    /// Wraps `inner` with a buffer of `cap` bytes.
    pub fn with_capacity(cap: usize, inner: W) -> Self {
        Self {
            inner,
            state: WriteState {
                bytes: Vec::with_capacity(cap),
                sent: 0,
                seek: None,
            },
        }
    }

    /// The bytes that were accepted and not yet passed on.
    pub fn buffer(&self) -> &[u8] {
        &self.state.bytes[self.state.sent..]
    }

    forward!(accessors to inner: W);
}

impl<W: AsyncWrite> AsyncWrite for BufWriter<W> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut this = self.project();
        if !ready!(this.state.poll_admit(this.inner.as_mut(), cx, buf.len()))? {
            return this.inner.poll_write(cx, buf);
        }
        this.state.bytes.extend_from_slice(buf);
        Poll::Ready(Ok(buf.len()))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut this = self.project();
        // What the inner writer could take in one call decides whether to skip the buffer.
        let mut lengths = bufs.iter().map(|slice| slice.len());
        let at_once: usize = if this.inner.is_write_vectored() {
            lengths.fold(0, usize::saturating_add)
        } else {
            lengths.find(|&len| len > 0).unwrap_or(0)
        };
        if !ready!(this.state.poll_admit(this.inner.as_mut(), cx, at_once))? {
            return this.inner.poll_write_vectored(cx, bufs);
        }
        let before: usize = this.state.bytes.len();
        for slice in bufs {
            if slice.len() > this.state.room() {
                break;
            }
            this.state.bytes.extend_from_slice(slice);
        }
        Poll::Ready(Ok(this.state.bytes.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut this = self.project();
        ready!(this.state.poll_drain(this.inner.as_mut(), cx))?;
        this.inner.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut this = self.project();
        ready!(this.state.poll_drain(this.inner.as_mut(), cx))?;
        this.inner.poll_shutdown(cx)
    }
}

impl<W: AsyncWrite + AsyncSeek> AsyncSeek for BufWriter<W> {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        self.project().state.seek = Some(Seek {
            unsent: Some(position),
        });
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        let mut this = self.project();
        // Put back only on `Pending`: a seek that failed must not happen later.
        let mut seek: Option<Seek> = this.state.seek.take();
        let outcome: Poll<io::Result<u64>> =
            match (this.state.poll_drain(this.inner.as_mut(), cx)?, &mut seek) {
                (Poll::Pending, _) => Poll::Pending,
                (Poll::Ready(()), Some(seek)) => seek.poll(this.inner, cx),
                (Poll::Ready(()), None) => this.inner.poll_complete(cx),
            };
        if outcome.is_pending() {
            this.state.seek = seek;
        }
        outcome
    }
}

impl<W: AsyncWrite + AsyncRead> AsyncRead for BufWriter<W> {
    forward!(read to inner);
}

impl<W: AsyncWrite + AsyncBufRead> AsyncBufRead for BufWriter<W> {
    forward!(buf_read to inner);
}

impl<W: fmt::Debug> fmt::Debug for BufWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufWriter")
            .field("inner", &self.inner)
            .field("buffered", &(self.state.bytes.len() - self.state.sent))
            .field("capacity", &self.state.bytes.capacity())
            .finish()
    }
}
