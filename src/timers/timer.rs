//! The owner's side of a timer: a safe face over an entry and its wheel.
//!
//! | Step | Locks | Clock reads |
//! |---|---|---|
//! | Make one and poll it | 1 | 1 |
//! | Poll again from the same task, or after it fired | 0 | 0 |
//! | Reset to a later deadline | 0 | 0 |
//! | Drop it | 1 if it is armed | 0 |

use std::pin::Pin;
use std::task::{Poll, Waker};

use pin_project_lite::pin_project;

use super::clock::Clock;
use super::entry::Entry;
use super::slack::{self, MILLISECOND, Slack};
use super::wheel::ShutDown;
use super::wheel_ref::WheelRef;

pin_project! {
    /// A deadline on one wheel. It is armed when it is first polled, and cancelled when dropped.
    pub(crate) struct Timer {
        wheel: WheelRef,
        #[pin]
        entry: Entry,
        // Known from the start for a timer made from a length, which saves reading the clock.
        slack: Option<Slack>,
        // It stands for a millisecond or more, however near its deadline is when it is armed.
        is_long: bool,
        // Whether it has been polled or reset.
        started: bool,
    }

    impl PinnedDrop for Timer {
        fn drop(this: Pin<&mut Self>) {
            if this.entry.reached().is_none() {
                // SAFETY: this timer owns the entry, and has one wheel.
                unsafe { this.wheel.cancel(&this.entry) };
            }
        }
    }
}

impl Timer {
    /// Its first poll is ready if it [is due at once](super::Wheel::is_due_at_once).
    #[inline(always)]
    pub(crate) fn at(wheel: WheelRef, deadline: u64) -> Timer {
        Timer {
            wheel,
            entry: Entry::new(deadline),
            slack: None,
            is_long: false,
            started: false,
        }
    }

    /// For a deadline that is `length` from now. On a running clock it waits for the wheel to turn
    /// however short it is, so other tasks get to run.
    #[inline(always)]
    pub(crate) fn with_length(wheel: WheelRef, deadline: u64, length: u64) -> Timer {
        Timer {
            wheel,
            entry: Entry::new(deadline),
            slack: Some(Slack::for_length(length)),
            is_long: length >= MILLISECOND,
            started: false,
        }
    }

    #[inline]
    pub(crate) fn clock(&self) -> &Clock {
        self.wheel.clock()
    }

    pub(crate) fn deadline(&self) -> u64 {
        self.entry.deadline()
    }

    /// Whether the timer has been polled or reset, and has come due since.
    pub(crate) fn is_elapsed(&self) -> bool {
        self.started
            && self.entry.reached().is_some_and(|reached| {
                self.entry.deadline() <= reached || self.is_due_by_the_clock()
            })
    }

    #[inline]
    pub(crate) fn poll(mut self: Pin<&mut Self>, waker: &Waker) -> Poll<Result<(), ShutDown>> {
        *self.as_mut().project().started = true;
        loop {
            match self.entry.reached() {
                Some(reached) if self.entry.deadline() <= reached => return Poll::Ready(Ok(())),
                Some(_) => return self.arm(waker),
                None if self.clock().has_fired_past(self.entry.deadline()) => {
                    // SAFETY: this timer owns the entry, and has one wheel.
                    unsafe { self.wheel.cancel(&self.entry) };
                }
                None => {
                    // SAFETY: this timer owns the entry, has linked it, and has one wheel.
                    let registered: bool = unsafe {
                        self.entry.will_wake(waker)
                            || self.wheel.replace_waker(&self.entry, waker.clone())
                    };
                    if registered {
                        return Poll::Pending;
                    }
                }
            }
        }
    }

    /// Changes the deadline. A task that waits for the timer is woken by the new one at the latest.
    #[inline]
    pub(crate) fn reset(mut self: Pin<&mut Self>, deadline: u64) {
        *self.as_mut().project().started = true;
        *self.as_mut().project().slack = None;
        *self.as_mut().project().is_long = false;
        if deadline < self.entry.deadline() && self.entry.reached().is_none() {
            // SAFETY: this timer owns the entry, and has one wheel.
            unsafe { self.wheel.move_earlier(&self.entry, deadline) };
        } else {
            // The next poll links the entry, or the wheel moves it when it gets to the old place.
            self.entry.set_deadline(deadline);
        }
    }

    /// On a paused clock, links a timer that has been reset, ahead of its next poll. Tests see the
    /// order of timers that are due together, and on tokio that is the order of their resets.
    #[inline]
    pub(crate) fn queue_if_paused(self: Pin<&mut Self>) {
        let is_ahead = |reached| reached < self.entry.deadline();
        if self.clock().is_paused() && self.started && self.entry.reached().is_some_and(is_ahead) {
            // The next poll brings the waker, and learns of a shutdown.
            let _ = self.arm(Waker::noop());
        }
    }

    /// Says, after a reset, that the deadline is one of a series that are `period` apart.
    pub(crate) fn recurs(self: Pin<&mut Self>, period: u64) {
        *self.project().is_long = period >= MILLISECOND;
    }

    /// Only for an entry that the caller has seen unlinked.
    #[inline]
    fn arm(self: Pin<&mut Self>, waker: &Waker) -> Poll<Result<(), ShutDown>> {
        let deadline = self.entry.deadline();
        if self.clock().has_fired_past(deadline) {
            // SAFETY: this timer owns the entry, which is not linked.
            unsafe { self.entry.set_reached(deadline) };
            return Poll::Ready(Ok(()));
        }
        let (due, is_long) = match self.slack {
            Some(slack) if !self.clock().is_paused() => (slack.due(deadline), self.is_long),
            _ => {
                let now = self.clock().settled();
                let due = slack::due(deadline, now, self.clock().is_paused());
                if self.wheel.is_due_at_once(due, now) {
                    // SAFETY: this timer owns the entry, which is not linked.
                    unsafe { self.entry.set_reached(due) };
                    return Poll::Ready(Ok(()));
                }
                (
                    due,
                    self.is_long || deadline.saturating_sub(now) >= MILLISECOND,
                )
            }
        };
        let entry: Pin<&Entry> = self.as_ref().project_ref().entry;
        // SAFETY: this timer owns the entry, which is not linked. It has one wheel, and cancels
        // when it is dropped.
        unsafe { self.wheel.arm(entry, due, is_long, waker.clone()) }
    }

    fn is_due_by_the_clock(&self) -> bool {
        let now = self.clock().settled();
        slack::due(self.entry.deadline(), now, self.clock().is_paused()) <= now
    }
}
