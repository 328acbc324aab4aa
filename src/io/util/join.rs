//! One stream out of a reader and a writer.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::forward::forward;
use crate::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

/// Makes one stream that reads from `reader` and writes to `writer`.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt};
///
/// # gmp::block_on(async {
/// let mut stream = gmp::io::join(&b"?"[..], Vec::new());
/// let byte = stream.read_u8().await?;
/// stream.write_u8(byte).await?;
/// assert_eq!(stream.writer(), b"?");
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub fn join<R: AsyncRead, W: AsyncWrite>(reader: R, writer: W) -> Join<R, W> {
    Join { reader, writer }
}

pin_project! {
    /// The stream that [`join`](fn@join) makes.
    #[derive(Debug)]
    pub struct Join<R, W> {
        #[pin]
        reader: R,
        #[pin]
        writer: W,
    }
}

impl<R, W> Join<R, W> {
    /// Borrows the reader.
    pub fn reader(&self) -> &R {
        &self.reader
    }

    /// Borrows the reader mutably.
    pub fn reader_mut(&mut self) -> &mut R {
        &mut self.reader
    }

    /// Borrows the reader of a pinned stream.
    pub fn reader_pin_mut(self: Pin<&mut Self>) -> Pin<&mut R> {
        self.project().reader
    }

    /// Borrows the writer.
    pub fn writer(&self) -> &W {
        &self.writer
    }

    /// Borrows the writer mutably.
    pub fn writer_mut(&mut self) -> &mut W {
        &mut self.writer
    }

    /// Borrows the writer of a pinned stream.
    pub fn writer_pin_mut(self: Pin<&mut Self>) -> Pin<&mut W> {
        self.project().writer
    }

    /// Gives both parts back.
    pub fn into_inner(self) -> (R, W) {
        (self.reader, self.writer)
    }
}

impl<R: AsyncRead, W> AsyncRead for Join<R, W> {
    forward!(read to reader);
}

impl<R: AsyncBufRead, W> AsyncBufRead for Join<R, W> {
    forward!(buf_read to reader);
}

impl<R, W: AsyncWrite> AsyncWrite for Join<R, W> {
    forward!(write to writer);
}
