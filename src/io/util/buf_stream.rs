//! Buffers both directions of a stream.

use std::io::{self, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::forward::forward;
use super::{BufReader, BufWriter, DEFAULT_CAPACITY};
use crate::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

pin_project! {
    /// A [`BufReader`] and a [`BufWriter`] around one stream. A read does not flush the writes.
    ///
    /// ```
    /// use gmp::io::{AsyncReadExt, AsyncWriteExt, BufStream};
    ///
    /// # gmp::block_on(async {
    /// let (near, mut far) = gmp::io::duplex(64);
    /// let mut near = BufStream::new(near);
    /// near.write_u8(7).await?;
    /// near.flush().await?;
    /// assert_eq!(far.read_u8().await?, 7);
    /// # std::io::Result::Ok(()) }).unwrap();
    /// ```
    #[derive(Debug)]
    pub struct BufStream<RW> {
        #[pin]
        layers: BufReader<BufWriter<RW>>,
    }
}

impl<RW: AsyncRead + AsyncWrite> BufStream<RW> {
    /// Wraps `stream` with two buffers of 8 KiB.
    pub fn new(stream: RW) -> Self {
        Self::with_capacity(DEFAULT_CAPACITY, DEFAULT_CAPACITY, stream)
    }

    /// Wraps `stream` with buffers of these sizes.
    ///
    /// # Panics
    /// If `reader_capacity` is zero.
    #[track_caller]
    pub fn with_capacity(reader_capacity: usize, writer_capacity: usize, stream: RW) -> Self {
        BufReader::with_capacity(
            reader_capacity,
            BufWriter::with_capacity(writer_capacity, stream),
        )
        .into()
    }

    /// Borrows the wrapped stream.
    pub fn get_ref(&self) -> &RW {
        &self.layers.inner.inner
    }

    /// Borrows the wrapped stream mutably. I/O on it skips the buffers.
    pub fn get_mut(&mut self) -> &mut RW {
        &mut self.layers.inner.inner
    }

    /// [`get_mut`](Self::get_mut) for a wrapper that is pinned.
    pub fn get_pin_mut(self: Pin<&mut Self>) -> Pin<&mut RW> {
        self.project().layers.get_pin_mut().get_pin_mut()
    }

    /// Gives the wrapped stream back. What the buffers hold is lost.
    pub fn into_inner(self) -> RW {
        self.layers.inner.inner
    }
}

impl<RW> From<BufReader<BufWriter<RW>>> for BufStream<RW> {
    fn from(layers: BufReader<BufWriter<RW>>) -> Self {
        Self { layers }
    }
}

impl<RW> From<BufWriter<BufReader<RW>>> for BufStream<RW> {
    fn from(outer: BufWriter<BufReader<RW>>) -> Self {
        let writer: BufWriter<RW> = BufWriter {
            inner: outer.inner.inner,
            state: outer.state,
        };
        BufReader {
            inner: writer,
            state: outer.inner.state,
        }
        .into()
    }
}

impl<RW: AsyncRead + AsyncWrite> AsyncRead for BufStream<RW> {
    forward!(read to layers);
}

impl<RW: AsyncRead + AsyncWrite> AsyncBufRead for BufStream<RW> {
    forward!(buf_read to layers);
}

impl<RW: AsyncRead + AsyncWrite> AsyncWrite for BufStream<RW> {
    forward!(write to layers);
}

impl<RW: AsyncRead + AsyncWrite + AsyncSeek> AsyncSeek for BufStream<RW> {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        self.project().layers.start_seek(position)
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        self.project().layers.poll_complete(cx)
    }
}
