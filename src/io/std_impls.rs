//! The I/O traits for std's pointers and in-memory buffers.

use std::io::{self, BufRead, Cursor, IoSlice, Seek, SeekFrom, Write};
use std::ops::DerefMut;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

/// Implements each trait for a pointer whose `$target` has it. `$pin` pins that target.
macro_rules! through_pointer {
    ($pointer:ty, [$($generics:tt)*], $target:ty, $pin:path) => {
        impl<$($generics)*> AsyncRead for $pointer where $target: AsyncRead {
            #[inline]
            fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
                $pin(self).poll_read(cx, buf)
            }
        }

        impl<$($generics)*> AsyncBufRead for $pointer where $target: AsyncBufRead {
            #[inline]
            fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
                $pin(self).poll_fill_buf(cx)
            }

            #[inline]
            fn consume(self: Pin<&mut Self>, amt: usize) {
                $pin(self).consume(amt);
            }
        }

        impl<$($generics)*> AsyncWrite for $pointer where $target: AsyncWrite {
            #[inline]
            fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                $pin(self).poll_write(cx, buf)
            }

            #[inline]
            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                $pin(self).poll_flush(cx)
            }

            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                $pin(self).poll_shutdown(cx)
            }

            fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
                $pin(self).poll_write_vectored(cx, bufs)
            }

            fn is_write_vectored(&self) -> bool {
                <$target>::is_write_vectored(self)
            }
        }

        impl<$($generics)*> AsyncSeek for $pointer where $target: AsyncSeek {
            fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
                $pin(self).start_seek(position)
            }

            fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
                $pin(self).poll_complete(cx)
            }
        }
    };
}

fn pin_target<P: DerefMut<Target: Unpin> + Unpin>(pointer: Pin<&mut P>) -> Pin<&mut P::Target> {
    Pin::new(pointer.get_mut())
}

through_pointer!(&mut T, [T: ?Sized + Unpin], T, pin_target);
through_pointer!(Box<T>, [T: ?Sized + Unpin], T, pin_target);
through_pointer!(Pin<P>, [P: DerefMut], P::Target, Pin::as_deref_mut);

/// Implements `AsyncWrite` for types whose `Write` only touches memory.
macro_rules! write_to_memory {
    ($($memory:ty),*) => {$(
        impl AsyncWrite for $memory {
            #[inline]
            fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                Poll::Ready(Write::write(self.get_mut(), buf))
            }

            #[inline]
            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_write_vectored(self: Pin<&mut Self>, _: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
                Poll::Ready(Write::write_vectored(self.get_mut(), bufs))
            }

            fn is_write_vectored(&self) -> bool {
                true
            }
        }
    )*};
}

write_to_memory!(
    Vec<u8>,
    Cursor<Vec<u8>>,
    Cursor<&mut Vec<u8>>,
    Cursor<&mut [u8]>,
    Cursor<Box<[u8]>>
);

/// Implements the reading traits for a type whose `BufRead` only touches memory.
macro_rules! read_from_memory {
    ($memory:ty, [$($generics:tt)*]) => {
        impl<$($generics)*> AsyncRead for $memory {
            #[inline]
            fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
                let memory: &mut Self = self.get_mut();
                let copied: usize = buf.put_prefix(BufRead::fill_buf(memory)?);
                BufRead::consume(memory, copied);
                Poll::Ready(Ok(()))
            }
        }

        impl<$($generics)*> AsyncBufRead for $memory {
            #[inline]
            fn poll_fill_buf(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
                Poll::Ready(BufRead::fill_buf(self.get_mut()))
            }

            #[inline]
            fn consume(self: Pin<&mut Self>, amt: usize) {
                BufRead::consume(self.get_mut(), amt);
            }
        }
    };
}

read_from_memory!(&[u8], []);
read_from_memory!(Cursor<T>, [T: AsRef<[u8]> + Unpin]);

impl<T: AsRef<[u8]> + Unpin> AsyncSeek for Cursor<T> {
    fn start_seek(self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        Seek::seek(self.get_mut(), position)?;
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position()))
    }
}
