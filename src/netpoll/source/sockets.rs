//! The ways to wait that only `net` has a use for.

use std::ffi::c_int;
use std::future::poll_fn;
use std::io::{self, ErrorKind::WouldBlock};
use std::task::{Context, Poll, ready};

use super::{Kind, Registration};
use crate::coop::{self, RestoreOnPending};
use crate::netpoll::cork::LazyCork;
use crate::netpoll::readiness::{Readiness, ReadyEvent, Seat};
use crate::sys::poller::Poller;
use crate::sys::{Interest, cork};

/// A transfer of this size may have met the OS's limit for one call, and so proves nothing.
const HUGE_TRANSFER: usize = 1 << 30;

impl Registration {
    /// The cork and the descriptor, if this is a socket that can be corked.
    #[inline]
    #[allow(clippy::unnecessary_cast, reason = "Windows has another type")]
    pub(crate) fn cork(&self) -> Option<(&LazyCork, c_int)> {
        let can_be_corked = cork::IS_SUPPORTED && self.kind.is_tcp();
        can_be_corked.then_some((&self.cork, self.cell.watch.descriptor as c_int))
    }

    /// [`poll_io`](Self::poll_io) for a read or a write of up to `requested` bytes, which learns
    /// from a short one if the [`Kind`] allows. Not for a peek, which leaves its bytes there.
    ///
    /// The kernel clears the processor's record of return addresses, so each function that is in
    /// progress across a system call costs a mispredicted return. Hence the inlining.
    #[inline(always)]
    pub(crate) fn poll_transfer(
        &self,
        cx: &mut Context<'_>,
        interest: Interest,
        requested: usize,
        mut transfer: impl FnMut() -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            let event: ReadyEvent = ready!(self.poll_ready(cx, interest))?;
            let Some(outcome) = self.attempt(event, &mut transfer) else {
                continue;
            };
            let full: usize = requested.min(HUGE_TRANSFER);
            let short: bool = matches!(outcome, Ok(moved) if 0 < moved && moved < full);
            if short && self.learns_from_short_transfer(interest, event) {
                self.clear(event);
            }
            return Poll::Ready(outcome);
        }
    }

    #[inline(always)]
    fn learns_from_short_transfer(&self, interest: Interest, event: ReadyEvent) -> bool {
        match self.kind {
            // The end of the stream may be right behind these bytes, so it must be a state of its
            // own, which clearing leaves.
            Kind::Stream | Kind::LocalStream if !Poller::REPORTS_HALF_CLOSE => false,
            Kind::Stream => interest.is_writable() || !event.has_had_urgent_data,
            Kind::LocalStream | Kind::Discrete => interest.is_writable(),
            _ => false,
        }
    }

    /// Runs `operation` once if the descriptor is ready, and else answers `WouldBlock`.
    #[inline]
    pub(crate) fn try_io<R>(
        &self,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<R> {
        crate::explore::point();
        let event: ReadyEvent = self.cell.now(interest.satisfied_by());
        if event.ready.is_empty() {
            return Err(WouldBlock.into());
        }
        operation().inspect_err(|error| {
            if error.kind() == WouldBlock {
                self.clear(event);
            }
        })
    }

    /// Waits for `interest`, beside any number of others. The event may be empty.
    ///
    /// It spends no budget, since it does no work: callers count on a ready source being `Ready`.
    pub(crate) async fn ready(&self, interest: Interest) -> io::Result<ReadyEvent> {
        let mut guest: Guest<'_> = Guest {
            cell: &self.cell,
            number: None,
        };
        poll_fn(|cx| guest.poll(cx, interest)).await
    }

    /// [`poll_io`](Self::poll_io) beside any number of other waiters.
    pub(crate) async fn async_io<R>(
        &self,
        interest: Interest,
        mut operation: impl FnMut() -> io::Result<R>,
    ) -> io::Result<R> {
        let mut guest: Guest<'_> = Guest {
            cell: &self.cell,
            number: None,
        };
        poll_fn(|cx| {
            loop {
                let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
                let event: ReadyEvent = ready!(guest.poll(cx, interest))?;
                if !event.ready.is_empty() {
                    unit.made_progress();
                    if let Some(outcome) = self.attempt(event, &mut operation) {
                        return Poll::Ready(outcome);
                    }
                }
            }
        })
        .await
    }
}

/// A future's claim to a seat among a cell's guests.
struct Guest<'a> {
    cell: &'a Readiness,
    number: Option<usize>,
}

impl Guest<'_> {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>, interest: Interest) -> Poll<io::Result<ReadyEvent>> {
        self.cell.poll(
            interest.satisfied_by(),
            Seat::Guest(&mut self.number),
            cx.waker(),
        )
    }
}

impl Drop for Guest<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.cell.leave(number);
        }
    }
}
