//! The four traits that a byte stream can implement.

use std::io::{self, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::ReadBuf;

/// A source of bytes that never blocks its caller.
///
/// ```
/// use gmp::io::{self, AsyncRead, ReadBuf};
/// use std::pin::Pin;
/// use std::task::{Context, Poll};
///
/// struct Zeroes;
///
/// impl AsyncRead for Zeroes {
///     fn poll_read(self: Pin<&mut Self>, _: &mut Context, buf: &mut ReadBuf) -> Poll<io::Result<()>> {
///         buf.initialize_unfilled().fill(0);
///         buf.advance(buf.remaining());
///         Poll::Ready(Ok(()))
///     }
/// }
/// ```
pub trait AsyncRead {
    /// Appends the bytes at hand to `buf`, or answers `Pending` and wakes the task when some come.
    ///
    /// Success with nothing appended means the end of the stream, unless `buf` had no room.
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>>;
}

/// A reader that lends out its own buffer, so that callers can scan bytes before taking them.
pub trait AsyncBufRead: AsyncRead {
    /// Shows the buffered bytes, after fetching more if there were none.
    ///
    /// They stay buffered until [`consume`](Self::consume). An empty slice is the end of the stream.
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>>;

    /// Discards the first `amt` of the bytes that were last shown.
    fn consume(self: Pin<&mut Self>, amt: usize);
}

/// A destination for bytes that never blocks its caller.
///
/// A method that answers `Pending` wakes the task once another try is worthwhile.
pub trait AsyncWrite {
    /// Accepts a prefix of `buf` and tells its length. After `Pending` or an error, none was taken.
    ///
    /// Zero for a `buf` that is not empty usually means that no more will ever be accepted.
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>>;

    /// Drives every byte accepted so far to its destination.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Flushes, and then ends the stream in the way its protocol asks for.
    ///
    /// A wrapper finishes its own part first, and then shuts down the writer under it.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Accepts a prefix of the concatenation of `bufs`.
    ///
    /// By default only the first slice that has any bytes is offered to
    /// [`poll_write`](Self::poll_write).
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match bufs.iter().find(|slice| !slice.is_empty()) {
            Some(first) => self.poll_write(cx, first),
            None => self.poll_write(cx, &[]),
        }
    }

    /// Tells whether [`poll_write_vectored`](Self::poll_write_vectored) does better than its
    /// default. If not, callers gain by joining small slices themselves.
    fn is_write_vectored(&self) -> bool {
        false
    }
}

/// A stream with a position that can be moved, in two steps.
pub trait AsyncSeek {
    /// Asks for a move to `position`.
    ///
    /// It may fail while another operation is under way, so drive
    /// [`poll_complete`](Self::poll_complete) to the end first.
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()>;

    /// Waits for the move that was asked for, if any, and tells the offset from the start.
    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>>;
}
