//! A stream in memory that is as unhelpful as the traits allow.

use std::io::{self, Cursor, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use fastrand::Rng;
use gmp::io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

/// Answers `Pending` at random, and moves a few bytes at a time.
pub struct Awkward {
    pub bytes: Cursor<Vec<u8>>,
    /// How long the contents were at the last flush.
    pub flushed: usize,
    rng: Rng,
    vectored: bool,
}

impl Awkward {
    pub fn new(bytes: impl Into<Vec<u8>>, rng: &mut Rng) -> Self {
        Awkward {
            bytes: Cursor::new(bytes.into()),
            flushed: 0,
            rng: rng.fork(),
            vectored: rng.bool(),
        }
    }

    fn portion(&mut self, cx: &mut Context<'_>) -> Poll<usize> {
        if self.rng.u8(..3) == 0 {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(self.rng.usize(1..12))
    }
}

impl AsyncRead for Awkward {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let len = ready!(self.portion(cx)).min(buf.remaining());
        let read = io::Read::read(&mut self.bytes, buf.initialize_unfilled_to(len));
        Poll::Ready(read.map(|read| buf.advance(read)))
    }
}

impl AsyncWrite for Awkward {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let len = ready!(self.portion(cx)).min(buf.len());
        Poll::Ready(io::Write::write(&mut self.bytes, &buf[..len]))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_write(
            cx,
            &Vec::from_iter(bufs.iter().flat_map(|buf| buf.to_vec())),
        )
    }

    fn is_write_vectored(&self) -> bool {
        self.vectored
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.portion(cx));
        self.flushed = self.bytes.get_ref().len();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl AsyncSeek for Awkward {
    fn start_seek(mut self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        io::Seek::seek(&mut self.bytes, position).map(drop)
    }

    fn poll_complete(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        ready!(self.portion(cx));
        Poll::Ready(Ok(self.bytes.position()))
    }
}
