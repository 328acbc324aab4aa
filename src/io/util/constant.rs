//! Streams that always give the same answer. They spend budget, so a loop over one still yields.

use std::io::{self, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;

use crate::coop;
use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

fn answer<T>(cx: &mut Context<'_>, value: T) -> Poll<io::Result<T>> {
    ready!(coop::poll_proceed(cx)).made_progress();
    Poll::Ready(Ok(value))
}

/// The stream that [`empty`] makes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Empty;

/// A stream that is always at its end, swallows every write, and stays at position 0.
///
/// ```
/// # use gmp::io::AsyncReadExt;
/// assert_eq!(gmp::block_on(gmp::io::empty().read(&mut [0; 4])).unwrap(), 0);
/// ```
pub fn empty() -> Empty {
    Empty
}

impl AsyncRead for Empty {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        answer(cx, ())
    }
}

impl AsyncBufRead for Empty {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        answer(cx, &[])
    }

    fn consume(self: Pin<&mut Self>, _: usize) {}
}

impl AsyncSeek for Empty {
    fn start_seek(self: Pin<&mut Self>, _: SeekFrom) -> io::Result<()> {
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        answer(cx, 0)
    }
}

/// The writer that [`sink`] makes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sink;

/// A writer that swallows everything.
///
/// ```
/// # use gmp::io::AsyncWriteExt;
/// assert_eq!(gmp::block_on(gmp::io::sink().write(b"gone")).unwrap(), 4);
/// ```
pub fn sink() -> Sink {
    Sink
}

macro_rules! swallow_writes {
    ($($stream:ty),*) => {$(
        impl AsyncWrite for $stream {
            fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                answer(cx, buf.len())
            }

            fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
                answer(cx, bufs.iter().fold(0, |sum: usize, slice| sum.saturating_add(slice.len())))
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                answer(cx, ())
            }

            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                answer(cx, ())
            }
        }
    )*};
}

swallow_writes!(Empty, Sink);

/// The reader that [`repeat`] makes.
#[derive(Debug)]
pub struct Repeat(u8);

/// A reader that gives `byte` for ever.
///
/// ```
/// # use gmp::io::AsyncReadExt;
/// assert_eq!(gmp::block_on(gmp::io::repeat(0xAB).read_u16()).unwrap(), 0xABAB);
/// ```
pub fn repeat(byte: u8) -> Repeat {
    Repeat(byte)
}

impl AsyncRead for Repeat {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        answer(cx, ()).map_ok(|()| buf.put_bytes(self.0, buf.remaining()))
    }
}
