//! Reads in large pieces on behalf of a caller that asks for small ones.

use std::fmt;
use std::io::{self, SeekFrom};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::DEFAULT_CAPACITY;
use super::call::Operation;
use super::forward::forward;
use super::seek_ext::Seek;
use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

pin_project! {
    /// Puts a buffer in front of a reader, so that small reads are cheap and lines can be read.
    ///
    /// Writes pass straight through. A seek counts from the next byte that the caller would get,
    /// and empties the buffer if it succeeds.
    ///
    /// ```
    /// use gmp::io::{AsyncReadExt, BufReader};
    ///
    /// # gmp::block_on(async {
    /// let mut reader = BufReader::new(&b"abc"[..]);
    /// assert_eq!(reader.read_u8().await?, b'a');
    /// assert_eq!(reader.buffer(), b"bc");
    /// # std::io::Result::Ok(()) }).unwrap();
    /// ```
    pub struct BufReader<R> {
        #[pin]
        pub(super) inner: R,
        pub(super) state: ReadState,
    }
}

pub(super) struct ReadState {
    memory: Box<[u8]>,
    unread: Range<usize>,
    /// The seek of the inner reader that is under way.
    seek: Option<Seek>,
    /// A relative seek to follow that one, when their sum does not fit in an `i64`.
    second_step: Option<i64>,
}

impl<R: AsyncRead> BufReader<R> {
    /// Wraps `inner` with a buffer of 8 KiB.
    pub fn new(inner: R) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, inner)
    }

    /// Wraps `inner` with a buffer of `capacity` bytes.
    ///
    /// # Panics
    /// If `capacity` is zero.
    #[track_caller]
    pub fn with_capacity(capacity: usize, inner: R) -> Self {
        assert!(capacity > 0, "capacity must be greater than zero");
        let memory: Box<[u8]> = vec![0; capacity].into();
        Self {
            inner,
            state: ReadState {
                memory,
                unread: 0..0,
                seek: None,
                second_step: None,
            },
        }
    }

    /// The bytes that were fetched and not yet consumed.
    pub fn buffer(&self) -> &[u8] {
        &self.state.memory[self.state.unread.clone()]
    }

    forward!(accessors to inner: R);
}

impl<R: AsyncRead> AsyncRead for BufReader<R> {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.state.unread.is_empty() && buf.remaining() >= self.state.memory.len() {
            return self.project().inner.poll_read(cx, buf);
        }
        let copied: usize = buf.put_prefix(ready!(self.as_mut().poll_fill_buf(cx))?);
        self.consume(copied);
        Poll::Ready(Ok(()))
    }
}

impl<R: AsyncRead> AsyncBufRead for BufReader<R> {
    #[inline]
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.project();
        let state: &mut ReadState = this.state;
        if state.unread.is_empty() {
            let mut buf: ReadBuf<'_> = ReadBuf::new(&mut state.memory);
            ready!(this.inner.poll_read(cx, &mut buf))?;
            state.unread = 0..buf.filled().len();
        }
        Poll::Ready(Ok(&state.memory[state.unread.clone()]))
    }

    #[inline]
    fn consume(self: Pin<&mut Self>, amt: usize) {
        let unread: &mut Range<usize> = &mut self.project().state.unread;
        unread.start += amt.min(unread.len());
    }
}

impl<R: AsyncRead + AsyncSeek> AsyncSeek for BufReader<R> {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        let state: &mut ReadState = self.project().state;
        // The inner reader is this far ahead of the caller.
        let ahead: i64 = state.unread.len() as i64;
        let (first, second): (SeekFrom, Option<i64>) = match position {
            SeekFrom::Current(offset) => match offset.checked_sub(ahead) {
                Some(sum) => (SeekFrom::Current(sum), None),
                None => (SeekFrom::Current(-ahead), Some(offset)),
            },
            absolute => (absolute, None),
        };
        state.seek = Some(Seek {
            unsent: Some(first),
        });
        state.second_step = second;
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        let mut this = self.project();
        let state: &mut ReadState = this.state;
        while let Some(seek) = &mut state.seek {
            let outcome: io::Result<u64> = ready!(seek.poll(this.inner.as_mut(), cx));
            state.seek = None;
            let position: u64 = outcome?;
            state.unread = 0..0;
            match state.second_step.take() {
                Some(offset) => {
                    state.seek = Some(Seek {
                        unsent: Some(SeekFrom::Current(offset)),
                    })
                }
                None => return Poll::Ready(Ok(position)),
            }
        }
        let ahead: u64 = state.unread.len() as u64;
        this.inner
            .poll_complete(cx)
            .map_ok(|position| position.saturating_sub(ahead))
    }
}

impl<R: AsyncRead + AsyncWrite> AsyncWrite for BufReader<R> {
    forward!(write to inner);
}

impl<R: fmt::Debug> fmt::Debug for BufReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufReader")
            .field("inner", &self.inner)
            .field("buffered", &self.state.unread.len())
            .field("capacity", &self.state.memory.len())
            .finish()
    }
}
