//! The methods of every buffered reader.

use std::future::Future;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{mem, ptr};

use pin_project_lite::pin_project;

use super::call::{Call, Operation, call};
use super::{Lines, Split, text};
use crate::io::AsyncBufRead;

/// Methods for every [`AsyncBufRead`]. Those that read more than once retry after `Interrupted`.
///
/// None limits the length of a line. For input that you don't trust, put a
/// [`take`](super::AsyncReadExt::take) in front.
///
/// ```
/// use gmp::io::AsyncBufReadExt;
///
/// # gmp::block_on(async {
/// let mut input: &[u8] = b"first\nsecond\n";
/// let mut line = String::new();
/// input.read_line(&mut line).await?;
/// assert_eq!(line, "first\n");
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub trait AsyncBufReadExt: AsyncBufRead {
    /// Appends to `buf` up to and including the next `byte`, or else to the end of the stream, and
    /// tells how much.
    ///
    /// After an error or a cancellation `buf` keeps what was read, and another call goes on from there.
    fn read_until<'a>(&'a mut self, byte: u8, buf: &'a mut Vec<u8>) -> Call<'a, Self, ReadUntil<'a>>
    where
        Self: Unpin,
    {
        call(
            self,
            ReadUntil {
                delimiter: byte.into(),
                first_len: buf.len(),
                bytes: buf,
            },
        )
    }

    /// Appends the next line to `buf`, with its `\n`, and tells how many bytes that was.
    ///
    /// A line that is not UTF-8 is `InvalidData`, and is dropped. Cancelling leaves `buf` as it was
    /// and loses the part that was read; [`lines`](Self::lines) does not.
    #[track_caller]
    fn read_line<'a>(&'a mut self, buf: &'a mut String) -> Call<'a, Self, ReadLine<'a>>
    where
        Self: Unpin,
    {
        call(
            self,
            ReadLine {
                bytes: text::scratch_for(buf),
                text: buf,
            },
        )
        .reads("read_line", true)
    }

    /// Shows the buffered bytes, after fetching more if there were none. Cancel safe.
    ///
    /// They stay buffered until [`consume`](Self::consume). An empty slice is the end of the stream.
    fn fill_buf(&mut self) -> FillBuf<'_, Self>
    where
        Self: Unpin,
    {
        FillBuf { reader: Some(self) }
    }

    /// Discards the first `amt` of the bytes that [`fill_buf`](Self::fill_buf) showed.
    fn consume(&mut self, amt: usize)
    where
        Self: Unpin,
    {
        AsyncBufRead::consume(Pin::new(self), amt);
    }

    /// The pieces of the stream between occurrences of `byte`.
    fn split(self, byte: u8) -> Split<Self>
    where
        Self: Sized + Unpin,
    {
        Split::new(self, byte)
    }

    /// The lines of the stream, without their `\n` or `\r\n`.
    fn lines(self) -> Lines<Self>
    where
        Self: Sized,
    {
        Lines::new(self)
    }
}

impl<R: AsyncBufRead + ?Sized> AsyncBufReadExt for R {}

/// Appends to `bytes` through the next `delimiter`, or to the end of the stream.
#[inline]
pub(super) fn poll_until<R: AsyncBufRead + ?Sized>(
    mut reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    delimiter: u8,
    bytes: &mut Vec<u8>,
) -> Poll<io::Result<()>> {
    loop {
        let window = match ready!(reader.as_mut().poll_fill_buf(cx)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            outcome => outcome?,
        };
        let found = memchr::memchr(delimiter, window);
        let used = found.map_or(window.len(), |index| index + 1);
        match bytes.capacity() {
            // Cheaper than to grow an empty vector, as each line of `lines` would.
            0 => *bytes = window[..used].to_vec(),
            _ => bytes.extend_from_slice(&window[..used]),
        }
        reader.as_mut().consume(used);
        if used == 0 || found.is_some() {
            return Poll::Ready(Ok(()));
        }
    }
}

#[derive(Debug)]
pub struct ReadUntil<'a> {
    /// A byte, in a whole word: it is loaded as one, which stalls after a narrower store.
    delimiter: usize,
    first_len: usize,
    bytes: &'a mut Vec<u8>,
}

impl<R: AsyncBufRead + ?Sized> Operation<R> for ReadUntil<'_> {
    type Output = usize;

    #[inline]
    fn poll(&mut self, reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        poll_until(reader, cx, self.delimiter as u8, self.bytes)
            .map_ok(|()| self.bytes.len() - self.first_len)
    }
}

#[derive(Debug)]
pub struct ReadLine<'a> {
    bytes: Vec<u8>,
    text: &'a mut String,
}

impl<R: AsyncBufRead + ?Sized> Operation<R> for ReadLine<'_> {
    type Output = usize;

    fn poll(&mut self, reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let read: io::Result<()> = ready!(poll_until(reader, cx, b'\n', &mut self.bytes));
        // What came before an I/O error is kept too, if it is text.
        let appended: io::Result<usize> = text::append(self.text, mem::take(&mut self.bytes));
        Poll::Ready(read.and(appended))
    }

    fn moved(&mut self) -> usize {
        self.bytes.len()
    }
}

pin_project! {
    /// Not a [`Call`], because its output takes over the borrow of the reader.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    #[project(!Unpin)]
    pub struct FillBuf<'a, R: ?Sized> {
        reader: Option<&'a mut R>,
    }
}

impl<'a, R: AsyncBufRead + Unpin + ?Sized> Future for FillBuf<'a, R> {
    type Output = io::Result<&'a [u8]>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let slot: &mut Option<&'a mut R> = self.project().reader;
        let reader: &mut R = slot
            .as_deref_mut()
            .expect("`fill_buf` was polled after it had finished");
        let window: *const [u8] = ptr::from_ref(ready!(Pin::new(reader).poll_fill_buf(cx))?);
        *slot = None;
        // SAFETY: the bytes live as long as the reader is left alone. It is borrowed for `'a`, and
        // the only way to it was just given up. The borrow checker cannot see that the long borrow
        // is needed on this path only.
        Poll::Ready(Ok(unsafe { &*window }))
    }
}
