//! Reads of a file that the OS answers from its cache, made in the caller's own poll.

use std::fs;
use std::io::ErrorKind;
use std::task::{Context, Poll, ready};

use crate::coop;
use crate::io::ReadBuf;
use crate::io::offload::Incoming;
use crate::sched::{self, Mode};
use crate::sys::cached_read;

/// On tokio every read yields, so a loop of reads lets other tasks run, and what follows a read has
/// a full budget. Here a read yields once its poll has spent this much of the budget. A server that
/// streams a file sends all that it has read by then in one write.
const FRESH_POLL: u8 = 8;

/// The same where the tasks behind a long poll cannot move to another thread. They wait for one
/// read and what is done with its bytes, as on tokio.
const FRESH_PINNED_POLL: u8 = 1;

/// It also does once so many bytes have been read since the last yield.
const LONGEST_RUN: usize = 256 * 1024;

#[derive(Default)]
pub(super) struct Cached {
    /// `None` until a blocking call has asked the OS.
    suits: Option<bool>,
    /// The bytes read since the last yield.
    run: usize,
    /// The next read has had its yield. Or a busy neighbour in a `join!` could put it off for ever.
    has_yielded: bool,
}

impl Cached {
    /// Finds out whether the file can be read in this way. It blocks.
    pub(super) fn examine(&mut self, file: &fs::File) {
        let suits = || cached_read::suits(file) && !cached_read::is_direct(file);
        self.suits.get_or_insert_with(suits);
    }

    /// The same for a file that was just opened with no flags.
    pub(super) fn examine_plain(&mut self, file: &fs::File) {
        self.suits = Some(cached_read::suits(file));
    }

    /// For a file whose position is shared. The kernel locks that while either side reads.
    pub(super) fn rule_out(&mut self) {
        self.suits = Some(false);
    }

    /// Reads `len` bytes, or as many as the file has left.
    ///
    /// False if a blocking call has to do that. Any first part is then in `incoming`, for that
    /// call to complete: programs take a short read of a file for its end.
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        file: &fs::File,
        (buf, len): (&mut ReadBuf<'_>, usize),
        incoming: &mut Incoming,
    ) -> Poll<bool> {
        // With no budget, nothing would make a loop of reads yield.
        let Some(spent) = coop::spent().filter(|_| self.suits == Some(true)) else {
            return Poll::Ready(false);
        };
        let fresh = match sched::mode() {
            Mode::Pinned => FRESH_PINNED_POLL,
            _ => FRESH_POLL,
        };
        if (spent >= fresh || self.run >= LONGEST_RUN) && !self.has_yielded {
            (self.run, self.has_yielded) = (0, true);
            sched::wake_after_others(cx.waker());
            return Poll::Pending;
        }
        let unit = ready!(coop::poll_proceed(cx));
        self.has_yielded = false;
        let start = buf.filled().len();
        while let left @ 1.. = start + len - buf.filled().len() {
            // SAFETY: the kernel writes only initialised bytes.
            match cached_read::read(file, &mut unsafe { buf.unfilled_mut() }[..left]) {
                Ok(0) => break,
                Ok(count) => {
                    // SAFETY: it has written this many.
                    unsafe { buf.assume_init(count) };
                    buf.advance(count);
                    self.run += count;
                }
                Err(error) => {
                    self.suits = Some(error.kind() == ErrorKind::WouldBlock);
                    incoming.keep(&buf.filled()[start..]);
                    buf.set_filled(start);
                    return Poll::Ready(false);
                }
            }
        }
        unit.made_progress();
        Poll::Ready(true)
    }
}
