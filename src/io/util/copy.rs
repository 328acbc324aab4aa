//! Copies from a reader to a writer. Every variant is the same pump, fed by a buffered reader.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::call::write_some;
use super::{BufReader, DEFAULT_CAPACITY};
use crate::coop::{self, RestoreOnPending};
use crate::io::{AsyncBufRead, AsyncRead, AsyncWrite};

/// Copies all of `reader` to `writer`, flushes it, and tells how many bytes that was.
///
/// It also flushes whenever it has to wait for the reader, and retries reads and writes that were
/// `Interrupted`. Another error, or a cancellation, loses up to 8 KiB that were read and not written.
///
/// ```
/// # gmp::block_on(async {
/// let mut copy = Vec::new();
/// assert_eq!(gmp::io::copy(&mut &b"abc"[..], &mut copy).await?, 3);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub async fn copy<'a, R, W>(reader: &'a mut R, writer: &'a mut W) -> io::Result<u64>
where
    R: AsyncRead + Unpin + ?Sized,
    W: AsyncWrite + Unpin + ?Sized,
{
    copy_buf(&mut BufReader::new(reader), writer).await
}

/// Like [`copy`], but straight out of the reader's own buffer. What was not written stays there.
pub async fn copy_buf<'a, R, W>(reader: &'a mut R, writer: &'a mut W) -> io::Result<u64>
where
    R: AsyncBufRead + Unpin + ?Sized,
    W: AsyncWrite + Unpin + ?Sized,
{
    let mut pump: Pump = Pump::default();
    poll_fn(|cx| pump.poll_copy(cx, Pin::new(reader), Pin::new(writer))).await?;
    Ok(pump.copied)
}

/// Copies `a` to `b` and `b` to `a` at once, as a proxy does, and tells both counts in that order.
///
/// When one stream ends, the other is shut down, and the opposite direction goes on. The first
/// error ends both. Each direction works like [`copy`].
pub async fn copy_bidirectional<A, B>(a: &mut A, b: &mut B) -> io::Result<(u64, u64)>
where
    A: AsyncRead + AsyncWrite + Unpin + ?Sized,
    B: AsyncRead + AsyncWrite + Unpin + ?Sized,
{
    copy_bidirectional_with_sizes(a, b, DEFAULT_CAPACITY, DEFAULT_CAPACITY).await
}

/// [`copy_bidirectional`] with buffers of these sizes.
///
/// # Panics
/// If a size is zero.
pub async fn copy_bidirectional_with_sizes<A, B>(
    a: &mut A,
    b: &mut B,
    a_to_b_buf_size: usize,
    b_to_a_buf_size: usize,
) -> io::Result<(u64, u64)>
where
    A: AsyncRead + AsyncWrite + Unpin + ?Sized,
    B: AsyncRead + AsyncWrite + Unpin + ?Sized,
{
    assert!(
        a_to_b_buf_size > 0,
        "`a_to_b_buf_size` must be greater than 0"
    );
    assert!(
        b_to_a_buf_size > 0,
        "`b_to_a_buf_size` must be greater than 0"
    );
    let mut a: BufReader<&mut A> = BufReader::with_capacity(a_to_b_buf_size, a);
    let mut b: BufReader<&mut B> = BufReader::with_capacity(b_to_a_buf_size, b);
    let (mut forth, mut back): (Pump, Pump) = Default::default();
    let mut forth_leads: bool = false;
    poll_fn(|cx| {
        // The directions take turns to go first, or a busy one could use up every poll's budget.
        forth_leads = !forth_leads;
        let mut finished: bool = true;
        for is_forth in [forth_leads, !forth_leads] {
            let step: Poll<()> = match is_forth {
                true => forth.poll_relay(cx, Pin::new(&mut a), Pin::new(&mut b))?,
                false => back.poll_relay(cx, Pin::new(&mut b), Pin::new(&mut a))?,
            };
            finished &= step.is_ready();
        }
        match finished {
            true => Poll::Ready(Ok((forth.copied, back.copied))),
            false => Poll::Pending,
        }
    })
    .await
}

/// The progress of one direction.
#[derive(Default)]
struct Pump {
    stage: Stage,
    copied: u64,
    unflushed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Copying,
    ReaderEnded,
    Flushed,
    ShutDown,
}

impl Pump {
    fn poll_copy<R: AsyncBufRead + ?Sized, W: AsyncWrite + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        mut reader: Pin<&mut R>,
        mut writer: Pin<&mut W>,
    ) -> Poll<io::Result<()>> {
        while self.stage == Stage::Copying {
            let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
            match reader.as_mut().poll_fill_buf(cx) {
                Poll::Ready(Ok([])) => self.stage = Stage::ReaderEnded,
                Poll::Ready(Ok(window)) => {
                    let written: usize =
                        ready!(write_some(|| writer.as_mut().poll_write(cx, window)))?;
                    reader.as_mut().consume(written);
                    self.copied += written as u64;
                    self.unflushed = true;
                }
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
                Poll::Ready(Err(error)) => return Poll::Ready(Err(error)),
                Poll::Pending => {
                    // The reader's peer may be waiting for what sits in the writer's buffer.
                    if self.unflushed {
                        ready!(writer.poll_flush(cx))?;
                        self.unflushed = false;
                    }
                    return Poll::Pending;
                }
            }
            unit.made_progress();
        }
        if self.stage == Stage::ReaderEnded {
            ready!(writer.poll_flush(cx))?;
            self.stage = Stage::Flushed;
        }
        Poll::Ready(Ok(()))
    }

    /// Copies, and then passes the end of the stream on.
    fn poll_relay<R: AsyncBufRead, W: AsyncWrite>(
        &mut self,
        cx: &mut Context<'_>,
        reader: Pin<&mut R>,
        mut writer: Pin<&mut W>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_copy(cx, reader, writer.as_mut()))?;
        if self.stage == Stage::Flushed {
            ready!(writer.poll_shutdown(cx))?;
            self.stage = Stage::ShutDown;
        }
        Poll::Ready(Ok(()))
    }
}
