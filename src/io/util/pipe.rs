//! Pipes in memory.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::{ReadHalf, WriteHalf, split};
use crate::coop::{self, RestoreOnPending};
use crate::io::{AsyncRead, AsyncWrite, ReadBuf, impl_futures_io};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::primitive::Mutex;
use crate::torn::{self, Direction};

/// A pipe in memory whose two ends are one value: it reads back what was written to it.
///
/// After a shutdown, writes fail with `BrokenPipe` and reads drain the rest.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt, SimplexStream};
///
/// # gmp::block_on(async {
/// let mut pipe = SimplexStream::new_unsplit(16);
/// pipe.write_u32(9).await?;
/// assert_eq!(pipe.read_u32().await?, 9);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Debug)]
pub struct SimplexStream {
    bytes: VecDeque<u8>,
    limit: usize,
    closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
    calls: torn::Stream,
}

/// The wakers that a step took out of a pipe, to be dealt with once it is unlocked.
#[derive(Default)]
struct Released {
    to_wake: Option<Waker>,
    to_drop: Option<Waker>,
}

impl Released {
    fn wait<T>(&mut self, slot: &mut Option<Waker>, waker: &Waker) -> Poll<T> {
        if !slot
            .as_ref()
            .is_some_and(|current| current.will_wake(waker))
        {
            self.to_drop = slot.replace(waker.clone());
        }
        Poll::Pending.waits_on(waker, WaitKind::Channel)
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        if let Some(waker) = self.to_wake.take() {
            waker.wake();
        }
    }
}

/// Runs one read or write, which costs a unit of budget if it completes.
fn step<T>(cx: &mut Context<'_>, body: impl FnOnce(&Waker, &mut Released) -> Poll<T>) -> Poll<T> {
    let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
    let mut released: Released = Released::default();
    let outcome: T = ready!(body(cx.waker(), &mut released));
    unit.made_progress();
    Poll::Ready(outcome)
}

impl SimplexStream {
    /// A pipe in which writes wait while `max_buf_size` bytes are unread.
    ///
    /// # Panics
    /// If `max_buf_size` is zero.
    #[track_caller]
    pub fn new_unsplit(max_buf_size: usize) -> SimplexStream {
        assert!(max_buf_size > 0, "`max_buf_size` must be greater than 0");
        SimplexStream {
            bytes: VecDeque::new(),
            limit: max_buf_size,
            closed: false,
            reader: None,
            writer: None,
            calls: torn::Stream::new(),
        }
    }

    fn pull(
        &mut self,
        buf: &mut ReadBuf<'_>,
        waker: &Waker,
        released: &mut Released,
    ) -> Poll<io::Result<()>> {
        self.calls.note_use(Direction::Read);
        let (front, back): (&[u8], &[u8]) = self.bytes.as_slices();
        let copied: usize = buf.put_prefix(front) + buf.put_prefix(back);
        if copied > 0 {
            self.bytes.drain(..copied);
            released.to_wake = self.writer.take();
        } else if buf.remaining() > 0 && !self.closed {
            return released.wait(&mut self.reader, waker);
        }
        Poll::Ready(Ok(()))
    }

    fn push(
        &mut self,
        slices: &[IoSlice<'_>],
        waker: &Waker,
        released: &mut Released,
    ) -> Poll<io::Result<usize>> {
        self.calls.note_use(Direction::Write);
        if self.closed {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        let before: usize = self.bytes.len();
        for slice in slices {
            self.bytes
                .extend(&slice[..slice.len().min(self.limit - self.bytes.len())]);
        }
        let copied: usize = self.bytes.len() - before;
        if copied > 0 {
            released.to_wake = self.reader.take();
        } else if slices.iter().any(|slice| !slice.is_empty()) {
            return released.wait(&mut self.writer, waker);
        }
        Poll::Ready(Ok(copied))
    }

    fn close_by_writer(&mut self) -> Released {
        self.closed = true;
        Released {
            to_wake: self.reader.take(),
            to_drop: self.writer.take(),
        }
    }

    fn close_by_reader(&mut self) -> Released {
        self.closed = true;
        self.bytes = VecDeque::new();
        Released {
            to_wake: self.writer.take(),
            to_drop: self.reader.take(),
        }
    }
}

/// A [`SimplexStream`], split into its reading and its writing end.
///
/// # Panics
/// If `max_buf_size` is zero.
#[deprecated(note = "dropping one end leaves the other waiting for ever; `duplex` closes the pipe")]
#[track_caller]
pub fn simplex(max_buf_size: usize) -> (ReadHalf<SimplexStream>, WriteHalf<SimplexStream>) {
    split(SimplexStream::new_unsplit(max_buf_size))
}

/// One end of the connection that [`duplex`] makes.
///
/// Once it is dropped, the other end reads what is left and then the end of the stream, and its
/// writes fail with `BrokenPipe`.
#[derive(Debug)]
pub struct DuplexStream {
    incoming: Arc<Mutex<SimplexStream>>,
    outgoing: Arc<Mutex<SimplexStream>>,
}

/// Two connected streams in memory, like a pair of sockets. Each direction holds at most
/// `max_buf_size` bytes.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt};
///
/// # gmp::block_on(async {
/// let (mut near, mut far) = gmp::io::duplex(16);
/// near.write_u8(1).await?;
/// far.write_u8(2).await?;
/// assert_eq!((near.read_u8().await?, far.read_u8().await?), (2, 1));
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
///
/// # Panics
/// If `max_buf_size` is zero.
#[track_caller]
pub fn duplex(max_buf_size: usize) -> (DuplexStream, DuplexStream) {
    let forth: Arc<Mutex<SimplexStream>> =
        Arc::new(Mutex::new(SimplexStream::new_unsplit(max_buf_size)));
    let back: Arc<Mutex<SimplexStream>> =
        Arc::new(Mutex::new(SimplexStream::new_unsplit(max_buf_size)));
    let near: DuplexStream = DuplexStream {
        incoming: back.clone(),
        outgoing: forth.clone(),
    };
    (
        near,
        DuplexStream {
            incoming: forth,
            outgoing: back,
        },
    )
}

impl Drop for DuplexStream {
    fn drop(&mut self) {
        let _peer_reading: Released = self.outgoing.lock().close_by_writer();
        let _peer_writing: Released = self.incoming.lock().close_by_reader();
    }
}

/// Implements reading and writing, given the pipe that `$this` uses for each.
macro_rules! pipe_ends {
    ($stream:ty, $this:ident, $incoming:expr, $outgoing:expr) => {
        impl AsyncRead for $stream {
            fn poll_read(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                let $this: &mut Self = self.get_mut();
                step(cx, |waker, released| $incoming.pull(buf, waker, released))
            }
        }

        impl AsyncWrite for $stream {
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_write_vectored(cx, &[IoSlice::new(buf)])
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                let $this: &mut Self = self.get_mut();
                step(cx, |waker, released| $outgoing.push(bufs, waker, released))
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                let $this: &mut Self = self.get_mut();
                let _reading: Released = $outgoing.close_by_writer();
                Poll::Ready(Ok(()))
            }
        }
    };
}

pipe_ends!(SimplexStream, pipe, pipe, pipe);
pipe_ends!(DuplexStream, end, end.incoming.lock(), end.outgoing.lock());
impl_futures_io!(DuplexStream: read, write);
