//! A reader and a writer out of one stream.

use std::fmt;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use crate::io::{AsyncRead, AsyncWrite, ReadBuf};
use crate::primitive::lock;

/// Splits any stream into halves that different tasks can own.
///
/// They share a lock, held for the length of one poll. Sockets have `split` methods that need none.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt};
///
/// # gmp::block_on(async {
/// let (near, mut far) = gmp::io::duplex(8);
/// let (reader, mut writer) = gmp::io::split(near);
/// writer.write_u8(1).await?;
/// assert_eq!(far.read_u8().await?, 1);
/// let _near = reader.unsplit(writer);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub fn split<T: AsyncRead + AsyncWrite>(stream: T) -> (ReadHalf<T>, WriteHalf<T>) {
    let vectored: bool = stream.is_write_vectored();
    let shared: Shared<T> = Arc::new(Mutex::new(Box::pin(stream)));
    (
        ReadHalf {
            shared: shared.clone(),
        },
        WriteHalf { shared, vectored },
    )
}

type Shared<T> = Arc<Mutex<Pin<Box<T>>>>;

/// The half from [`split`] that reads.
pub struct ReadHalf<T> {
    shared: Shared<T>,
}

/// The half from [`split`] that writes. Dropping it does not shut the stream down.
pub struct WriteHalf<T> {
    shared: Shared<T>,
    vectored: bool,
}

impl<T> ReadHalf<T> {
    /// Tells whether both halves came from the same call of [`split`].
    pub fn is_pair_of(&self, other: &WriteHalf<T>) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// Puts the stream back together.
    ///
    /// # Panics
    /// If `wr` is half of another stream.
    #[track_caller]
    pub fn unsplit(self, wr: WriteHalf<T>) -> T
    where
        T: Unpin,
    {
        assert!(
            self.is_pair_of(&wr),
            "`unsplit` was given the write half of another stream"
        );
        drop(wr);
        let stream: Mutex<Pin<Box<T>>> =
            Arc::into_inner(self.shared).expect("there are only two halves");
        *Pin::into_inner(stream.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T> WriteHalf<T> {
    /// Tells whether both halves came from the same call of [`split`].
    pub fn is_pair_of(&self, other: &ReadHalf<T>) -> bool {
        other.is_pair_of(self)
    }
}

impl<T: AsyncRead> AsyncRead for ReadHalf<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        lock(&self.shared).as_mut().poll_read(cx, buf)
    }
}

impl<T: AsyncWrite> AsyncWrite for WriteHalf<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        lock(&self.shared).as_mut().poll_write(cx, buf)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        lock(&self.shared).as_mut().poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.vectored
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        lock(&self.shared).as_mut().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        lock(&self.shared).as_mut().poll_shutdown(cx)
    }
}

impl<T> fmt::Debug for ReadHalf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadHalf").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for WriteHalf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteHalf").finish_non_exhaustive()
    }
}
