//! A reader with a limit.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::forward::forward;
use super::uninit::read_at_most;
use crate::io::{AsyncBufRead, AsyncRead, ReadBuf};

pin_project! {
    /// The first bytes of a reader, from [`take`](super::AsyncReadExt::take).
    ///
    /// ```
    /// use gmp::io::AsyncReadExt;
    ///
    /// # gmp::block_on(async {
    /// let mut three = gmp::io::repeat(b'x').take(3);
    /// assert_eq!(three.read(&mut [0; 8]).await?, 3);
    /// assert_eq!(three.limit(), 0);
    /// # std::io::Result::Ok(()) }).unwrap();
    /// ```
    #[derive(Debug)]
    #[must_use = "a reader does nothing until it is read"]
    pub struct Take<R> {
        #[pin]
        inner: R,
        left: u64,
    }
}

impl<R: AsyncRead> Take<R> {
    pub(super) fn new(inner: R, left: u64) -> Self {
        Self { inner, left }
    }

    /// How many more bytes may be read.
    pub fn limit(&self) -> u64 {
        self.left
    }

    /// Allows `limit` more bytes, however many were read before.
    pub fn set_limit(&mut self, limit: u64) {
        self.left = limit;
    }

    forward!(accessors to inner: R);

    fn allowance(&self) -> usize {
        usize::try_from(self.left).unwrap_or(usize::MAX)
    }
}

impl<R: AsyncRead> AsyncRead for Take<R> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let allowance: usize = self.allowance();
        if allowance > 0 {
            let this = self.project();
            *this.left -= ready!(read_at_most(this.inner, cx, buf, allowance))? as u64;
        }
        Poll::Ready(Ok(()))
    }
}

impl<R: AsyncBufRead> AsyncBufRead for Take<R> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        match self.allowance() {
            // The inner reader might wait for bytes that are not ours.
            0 => Poll::Ready(Ok(&[])),
            allowance => self
                .project()
                .inner
                .poll_fill_buf(cx)
                .map_ok(|window| &window[..allowance.min(window.len())]),
        }
    }

    fn consume(self: Pin<&mut Self>, amt: usize) {
        let used: usize = amt.min(self.allowance());
        let this = self.project();
        *this.left -= used as u64;
        this.inner.consume(used);
    }
}
