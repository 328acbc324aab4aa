//! Copies from a reader to a writer. Every variant is the same pump, fed by a buffered reader.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::call::write_some;
use super::read_ahead::{Feed, ReadAhead, Window};
use crate::coop;
use crate::io::direct::{self, Moved};
use crate::io::{AsyncBufRead, AsyncRead, AsyncWrite};

/// Copies all of `reader` to `writer`, flushes it, and tells how many bytes that was.
///
/// It also flushes whenever it has to wait for the reader, reads ahead while it waits for the writer,
/// and retries reads and writes that were `Interrupted`. Another error, or a cancellation, loses
/// what was read and not written.
///
/// The buffer has 8 KiB. While a socket, a pipe or a file keeps it full, it grows to 256 KiB, and it
/// shrinks again when either side waits for its peer. A write has more than 8 KiB only if `writer`
/// passes its bytes on to one of those unchanged.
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
    let (mut pump, mut reader) = (Pump::default(), ReadAhead::new(reader, None));
    poll_fn(|cx| pump.poll_copy_ahead(cx, &mut reader, Pin::new(writer))).await?;
    Ok(pump.copied)
}

/// Like [`copy`], but straight out of the reader's own buffer. What was not written stays there.
pub async fn copy_buf<'a, R, W>(reader: &'a mut R, writer: &'a mut W) -> io::Result<u64>
where
    R: AsyncBufRead + Unpin + ?Sized,
    W: AsyncWrite + Unpin + ?Sized,
{
    let mut pump: Pump = Pump::default();
    poll_fn(|cx| {
        let unit = ready!(coop::poll_proceed(cx));
        let outcome = pump.poll_copy(cx, &mut OwnBuffer(reader), Pin::new(writer));
        if pump.last.reader_answered || pump.stage == Stage::Flushed {
            unit.made_progress();
        }
        outcome
    })
    .await?;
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
    relay(ReadAhead::new(a, None), ReadAhead::new(b, None)).await
}

/// [`copy_bidirectional`] with buffers of these sizes, which never grow.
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
    let a = ReadAhead::new(a, Some(a_to_b_buf_size));
    relay(a, ReadAhead::new(b, Some(b_to_a_buf_size))).await
}

async fn relay<A, B>(mut a: ReadAhead<'_, A>, mut b: ReadAhead<'_, B>) -> io::Result<(u64, u64)>
where
    A: AsyncRead + AsyncWrite + Unpin + ?Sized,
    B: AsyncRead + AsyncWrite + Unpin + ?Sized,
{
    let (mut forth, mut back): (Pump, Pump) = Default::default();
    let mut forth_leads: bool = false;
    poll_fn(|cx| {
        // The directions take turns to go first, or a busy one could use up every poll's budget.
        forth_leads = !forth_leads;
        let mut finished: bool = true;
        for is_forth in [forth_leads, !forth_leads] {
            let step: Poll<()> = match is_forth {
                true => forth.poll_relay(cx, &mut a, Pin::new(b.stream))?,
                false => back.poll_relay(cx, &mut b, Pin::new(a.stream))?,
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

struct OwnBuffer<'a, R: ?Sized>(&'a mut R);

impl<R: AsyncBufRead + Unpin + ?Sized> Feed for OwnBuffer<'_, R> {
    fn poll_window(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Window<'_>>> {
        let bytes = ready!(Pin::new(&mut *self.0).poll_fill_buf(cx))?;
        let is_on_credit = false;
        Poll::Ready(Ok(Window {
            bytes,
            is_on_credit,
        }))
    }

    fn note_write(&mut self, written: Poll<usize>, _: Moved) {
        if let Poll::Ready(written) = written {
            Pin::new(&mut *self.0).consume(written);
        }
    }
}

/// The progress of one direction.
#[derive(Default)]
struct Pump {
    stage: Stage,
    copied: u64,
    unflushed: bool,
    last: LastPoll,
}

/// What one poll has met. It decides whether the poll spends its unit of budget, which is one
/// however much it moves. A poll that spends none also gets back what its streams have spent.
#[derive(Default)]
struct LastPoll {
    /// The reader has given bytes, its end or an error.
    reader_answered: bool,
    /// A write or a flush has succeeded.
    writer_advanced: bool,
    /// The poll has ended at a write that was pending.
    writer_is_full: bool,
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
    fn poll_copy<W: AsyncWrite + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut impl Feed,
        mut writer: Pin<&mut W>,
    ) -> Poll<io::Result<()>> {
        self.last = LastPoll::default();
        while self.stage == Stage::Copying {
            let window = match reader.poll_window(cx) {
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::Interrupted => continue,
                Poll::Ready(answer) => {
                    self.last.reader_answered = true;
                    answer?
                }
                Poll::Pending => {
                    // The reader's peer may be waiting for what sits in the writer's buffer.
                    if self.unflushed {
                        ready!(self.poll_flush(cx, writer))?;
                    }
                    return Poll::Pending;
                }
            };
            if window.bytes.is_empty() {
                self.stage = Stage::ReaderEnded;
            } else {
                let mut write = || self.poll_write(cx, writer.as_mut(), window.bytes);
                let write = || match window.is_on_credit {
                    true => coop::on_credit(write),
                    false => write(),
                };
                let (written, moved) = direct::watch(window.bytes.as_ptr(), write);
                let written = written?;
                reader.note_write(written, moved);
                ready!(written);
            }
        }
        if self.stage == Stage::ReaderEnded {
            ready!(self.poll_flush(cx, writer))?;
            self.stage = Stage::Flushed;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_write<W: AsyncWrite + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        mut writer: Pin<&mut W>,
        window: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(write_some(|| {
            let write = writer.as_mut().poll_write(cx, window);
            self.last.writer_advanced |= matches!(write, Poll::Ready(Ok(_)));
            self.last.writer_is_full = write.is_pending();
            write
        }))?;
        self.copied += written as u64;
        self.unflushed = true;
        Poll::Ready(Ok(written))
    }

    fn poll_flush<W: AsyncWrite + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        writer: Pin<&mut W>,
    ) -> Poll<io::Result<()>> {
        ready!(writer.poll_flush(cx))?;
        (self.unflushed, self.last.writer_advanced) = (false, true);
        Poll::Ready(Ok(()))
    }

    fn poll_copy_ahead<R: AsyncRead + Unpin + ?Sized, W: AsyncWrite + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut ReadAhead<'_, R>,
        writer: Pin<&mut W>,
    ) -> Poll<io::Result<()>> {
        let (unit, reads) = (ready!(coop::poll_proceed(cx)), reader.reads);
        reader.extend(cx).inspect_err(|_| unit.made_progress())?;
        let outcome = self.poll_copy(cx, reader, writer);
        // `reader_answered` would count bytes that an earlier poll has read.
        if reader.reads != reads || self.last.writer_advanced {
            unit.made_progress();
        }
        if self.last.writer_is_full {
            reader.extend(cx)?;
        }
        outcome
    }

    /// Copies, and then passes the end of the stream on.
    fn poll_relay<R: AsyncRead + Unpin + ?Sized, W: AsyncWrite + ?Sized>(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut ReadAhead<'_, R>,
        mut writer: Pin<&mut W>,
    ) -> Poll<io::Result<()>> {
        if matches!(self.stage, Stage::Copying | Stage::ReaderEnded) {
            ready!(self.poll_copy_ahead(cx, reader, writer.as_mut()))?;
        }
        if self.stage == Stage::Flushed {
            ready!(writer.poll_shutdown(cx))?;
            self.stage = Stage::ShutDown;
        }
        Poll::Ready(Ok(()))
    }
}
