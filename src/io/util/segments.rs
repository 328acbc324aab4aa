//! Cuts a buffered reader into lines or other segments.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::buf_read_ext::poll_until;
use crate::io::AsyncBufRead;

pin_project! {
    /// The segments of a reader, from [`split`](super::AsyncBufReadExt::split).
    ///
    /// ```
    /// use gmp::io::AsyncBufReadExt;
    ///
    /// # gmp::block_on(async {
    /// let mut fields = AsyncBufReadExt::split(&b"a,b"[..], b',');
    /// assert_eq!(fields.next_segment().await?.unwrap(), b"a");
    /// # std::io::Result::Ok(()) }).unwrap();
    /// ```
    #[derive(Debug)]
    #[must_use = "nothing is read until a segment is asked for"]
    pub struct Split<R> {
        #[pin]
        reader: R,
        delimiter: u8,
        partial: Vec<u8>,
    }
}

impl<R: AsyncBufRead> Split<R> {
    pub(super) fn new(reader: R, delimiter: u8) -> Self {
        Self {
            reader,
            delimiter,
            partial: Vec::new(),
        }
    }

    /// The next segment without its delimiter, or `None` at the end.
    ///
    /// Neither an error nor a cancellation loses any bytes.
    pub async fn next_segment(&mut self) -> io::Result<Option<Vec<u8>>>
    where
        R: Unpin,
    {
        poll_fn(|cx| Pin::new(&mut *self).poll_next_segment(cx)).await
    }

    /// [`next_segment`](Self::next_segment), for a hand-written `poll`.
    pub fn poll_next_segment(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Option<Vec<u8>>>> {
        let delimiter: u8 = self.delimiter;
        self.poll_trimmed(cx, |segment| segment.strip_suffix(&[delimiter]))
    }

    /// `trim` gives a segment without its ending, if it has one.
    #[inline]
    fn poll_trimmed(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        trim: impl FnOnce(&[u8]) -> Option<&[u8]>,
    ) -> Poll<io::Result<Option<Vec<u8>>>> {
        let this = self.project();
        ready!(poll_until(this.reader, cx, *this.delimiter, this.partial))?;
        if this.partial.is_empty() {
            return Poll::Ready(Ok(None));
        }
        let mut segment: Vec<u8> = mem::take(this.partial);
        segment.truncate(trim(&segment).unwrap_or(&segment).len());
        Poll::Ready(Ok(Some(segment)))
    }
}

pin_project! {
    /// The lines of a reader, from [`lines`](super::AsyncBufReadExt::lines).
    ///
    /// ```
    /// use gmp::io::AsyncBufReadExt;
    ///
    /// # gmp::block_on(async {
    /// let mut lines = b"one\r\ntwo".lines();
    /// while let Some(line) = lines.next_line().await? {
    ///     assert_eq!(line.len(), 3);
    /// }
    /// # std::io::Result::Ok(()) }).unwrap();
    /// ```
    #[derive(Debug)]
    #[must_use = "nothing is read until a line is asked for"]
    pub struct Lines<R> {
        #[pin]
        segments: Split<R>,
    }
}

impl<R: AsyncBufRead> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            segments: Split::new(reader, b'\n'),
        }
    }

    /// [`next_line`](Self::next_line), for a hand-written `poll`.
    #[inline]
    pub fn poll_next_line(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Option<String>>> {
        let line: Option<Vec<u8>> = ready!(self.project().segments.poll_trimmed(cx, |line| {
            line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"))
        }))?;
        Poll::Ready(
            line.map(String::from_utf8)
                .transpose()
                .map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause)),
        )
    }
}

impl<R: AsyncBufRead + Unpin> Lines<R> {
    /// The next line without its ending, or `None` at the end.
    ///
    /// Neither an error nor a cancellation loses any bytes: a line that is not UTF-8 comes back
    /// as the `FromUtf8Error` inside an `InvalidData`.
    pub async fn next_line(&mut self) -> io::Result<Option<String>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next_line(cx)).await
    }

    /// Borrows the reader.
    pub fn get_ref(&self) -> &R {
        &self.segments.reader
    }

    /// Borrows the reader mutably.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.segments.reader
    }

    /// Gives the reader back. A line that was only partly read is lost.
    pub fn into_inner(self) -> R {
        self.segments.reader
    }
}
