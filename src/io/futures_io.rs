//! Gives gmp's streams the traits of the `futures-io` crate.

/// `impl_futures_io!(TcpStream: read, write);` implements `futures_io`'s traits through gmp's,
/// and is empty without the `futures-io` feature. Closing a writer shuts it down.
macro_rules! impl_futures_io {
    (@read $stream:ty) => {
        impl ::futures_io::AsyncRead for $stream {
            fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
                let mut buf: $crate::io::ReadBuf<'_> = $crate::io::ReadBuf::new(buf);
                $crate::io::AsyncRead::poll_read(self, cx, &mut buf).map_ok(|()| buf.filled().len())
            }
        }
    };
    (@write $stream:ty) => {
        impl ::futures_io::AsyncWrite for $stream {
            fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<Result<usize>> {
                $crate::io::AsyncWrite::poll_write(self, cx, buf)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[::std::io::IoSlice<'_>],
            ) -> Poll<Result<usize>> {
                $crate::io::AsyncWrite::poll_write_vectored(self, cx, bufs)
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
                $crate::io::AsyncWrite::poll_flush(self, cx)
            }

            fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
                $crate::io::AsyncWrite::poll_shutdown(self, cx)
            }
        }
    };
    ($stream:ty: $($direction:ident),+) => {
        #[cfg(feature = "futures-io")]
        const _: () = {
            use ::std::io::Result;
            use ::std::pin::Pin;
            use ::std::task::{Context, Poll};

            $($crate::io::impl_futures_io!(@$direction $stream);)+
        };
    };
}

pub(crate) use impl_futures_io;
