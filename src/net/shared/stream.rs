//! Reading and writing a stream of bytes, over a socket or a pipe.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::task::{Context, Poll};

use socket2::Socket;

use super::buffer::Transport;
use crate::io::{ReadBuf, direct};
use crate::netpoll::{Interest, Source};
use crate::sched;
use crate::sys::net::MOST_SLICES;

#[inline(always)]
pub(in crate::net) fn poll_read(
    source: &Source<impl Transport>,
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    let start = buf.filled().as_ptr_range().end;
    source
        .poll_transfer(cx, Interest::READABLE, buf.remaining(), || {
            source.get_ref().receive(buf)
        })
        .map_ok(|_| direct::note(start))
}

#[inline(always)]
pub(in crate::net) fn poll_write(
    source: &Source<impl Transport>,
    cx: &mut Context<'_>,
    buf: &[u8],
) -> Poll<io::Result<usize>> {
    source.poll_transfer(cx, Interest::WRITABLE, buf.len(), || {
        transmit(source, buf).inspect(|_| direct::note(buf.as_ptr()))
    })
}

#[inline(always)]
pub(in crate::net) fn poll_write_vectored(
    source: &Source<impl Transport>,
    cx: &mut Context<'_>,
    bufs: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    direct::note_other();
    source.poll_transfer(cx, Interest::WRITABLE, offered(bufs), || {
        transmit_vectored(source, bufs)
    })
}

/// Without the slices that the call leaves out, which would make it look short.
#[inline]
fn offered(bufs: &[IoSlice<'_>]) -> usize {
    let lengths = bufs.iter().take(MOST_SLICES).map(|buf| buf.len());
    lengths.fold(0, usize::saturating_add)
}

#[inline(always)]
pub(in crate::net) fn transmit(source: &Source<impl Transport>, buf: &[u8]) -> io::Result<usize> {
    match source.cork() {
        Some((cork, socket)) => sched::before_write(cork, socket, buf.len()),
        None => sched::push_held_writes(),
    }
    source.get_ref().transmit(buf)
}

#[inline(always)]
pub(in crate::net) fn transmit_vectored(
    source: &Source<impl Transport>,
    bufs: &[IoSlice<'_>],
) -> io::Result<usize> {
    match source.cork() {
        Some((cork, socket)) => sched::before_write(cork, socket, offered(bufs)),
        None => sched::push_held_writes(),
    }
    source.get_ref().transmit_vectored(bufs)
}

/// Sends the end of the stream. A connection that is already gone needs none.
pub(in crate::net) fn finish(source: &Source<Socket>) -> io::Result<()> {
    match source.get_ref().shutdown(Shutdown::Write) {
        Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
        outcome => outcome,
    }
}

macro_rules! try_read_methods {
    ($self:ident => $source:expr) => {
        waiting_methods!($self => $source; readable);

        /// Reads what has arrived, or answers `WouldBlock`. It never waits.
        ///
        /// `Ok(0)` is the end of the stream, unless `buf` is empty.
        pub fn try_read(&$self, buf: &mut [u8]) -> io::Result<usize> {
            $source.try_io(Interest::READABLE, || $source.get_ref().receive(buf))
        }

        /// [`try_read`](Self::try_read) into several buffers, each filled before the next.
        pub fn try_read_vectored(&$self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
            $source.try_io(Interest::READABLE, || $source.get_ref().receive_vectored(bufs))
        }

        /// [`try_read`](Self::try_read) into the spare room of `buf`, which it advances.
        #[cfg(feature = "io-util")]
        pub fn try_read_buf<B: bytes::BufMut>(&$self, buf: &mut B) -> io::Result<usize> {
            $source.try_io(Interest::READABLE, || $source.get_ref().receive(&mut buffer::Chunk(buf)))
        }
    };
}
pub(in crate::net) use try_read_methods;

macro_rules! try_write_methods {
    ($self:ident => $source:expr) => {
        waiting_methods!($self => $source; writable);

        /// Writes as much of `buf` as there is room for, or answers `WouldBlock`. It never waits.
        pub fn try_write(&$self, buf: &[u8]) -> io::Result<usize> {
            let source = &$source;
            source.try_io(Interest::WRITABLE, || stream::transmit(source, buf))
        }

        /// [`try_write`](Self::try_write) from several buffers, as if they were one.
        pub fn try_write_vectored(&$self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
            let source = &$source;
            source.try_io(Interest::WRITABLE, || stream::transmit_vectored(source, bufs))
        }
    };
}
pub(in crate::net) use try_write_methods;

macro_rules! impl_read {
    ($reader:ty, $self:ident => $source:expr) => {
        impl AsyncRead for $reader {
            #[inline]
            fn poll_read($self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
                stream::poll_read(&$source, cx, buf)
            }
        }

        $crate::io::impl_futures_io!($reader: read);
    };
}
pub(in crate::net) use impl_read;

/// `shutdown` is what `poll_shutdown` does and returns. It may change `self`.
macro_rules! impl_write {
    ($writer:ty, $self:ident => $source:expr, shutdown: $shutdown:expr) => {
        impl AsyncWrite for $writer {
            #[inline]
            fn poll_write($self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                stream::poll_write(&$source, cx, buf)
            }

            #[inline]
            fn poll_write_vectored($self: Pin<&mut Self>, cx: &mut Context<'_>, bufs: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
                stream::poll_write_vectored(&$source, cx, bufs)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            /// The OS has all that was written, and sends it with no further call.
            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            #[allow(unused_mut, reason = "only some writers change")]
            fn poll_shutdown(mut $self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready($shutdown)
            }
        }

        $crate::io::impl_futures_io!($writer: write);
    };
}
pub(in crate::net) use impl_write;
