//! The readiness cell: what the OS has said of one descriptor, and who waits to hear more.
//!
//! The OS speaks once for each edge, so forgetting a state that still holds would hang a task,
//! while keeping one that no longer does costs a single `WouldBlock`. Two words make use of that:
//!
//! - `reported` holds the states, and a tick that counts events. It changes only under the lock.
//! - `disproved` holds the states that an operation has since found false, and the tick that it
//!   saw *before* it started. It counts only while that is still the tick of `reported`.
//!
//! So clearing is a plain store. One that comes late names an old tick and cannot hide the newer
//! event; one that overwrites another only brings a stale state back. Ticks have 56 bits, so they
//! never repeat.
//!
//! A task that finds its state takes no lock. One that does not looks again under the lock before
//! it leaves its waker, and events take wakers under that lock, so no wake is lost. No waker is
//! called or dropped under it.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Poll, Waker};

use slab::Slab;

use super::shutdown_error;
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::primitive::{AtomicU64, Mutex};
use crate::sys::Ready;
use crate::sys::poller::Watch;

/// The low byte of each word is a [`Ready`] and these flags. The rest is the tick.
const SHUT_DOWN: u64 = 1 << 7;
const HAS_HAD_URGENT_DATA: u64 = 1 << 6;
const TICK: u64 = 1 << 8;

/// The states that a descriptor had at one moment. Clearing it leaves later events alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadyEvent {
    pub(crate) ready: Ready,
    /// It stays set, since reads still end at the mark after the urgent byte has been taken.
    pub(super) has_had_urgent_data: bool,
    tick: u64,
    shut_down: bool,
}

impl ReadyEvent {
    /// The same moment, without `states`.
    #[inline]
    pub(crate) fn without(self, states: Ready) -> ReadyEvent {
        ReadyEvent {
            ready: self.ready - states,
            ..self
        }
    }

    #[inline]
    fn ends_a_wait(self) -> bool {
        self.shut_down || !self.ready.is_empty()
    }

    #[inline]
    fn into_result(self) -> io::Result<ReadyEvent> {
        if self.shut_down {
            Err(shutdown_error())
        } else {
            Ok(self)
        }
    }
}

/// Where a waiter leaves its waker.
pub(super) enum Seat<'a> {
    /// The one place for `poll_read` and its like. The latest caller has it.
    Reader,
    /// The one place for `poll_write` and its like.
    Writer,
    /// One of any number of places, for a future that will [`leave`](Readiness::leave) it. This
    /// is its number, or `None` while the future has none.
    #[cfg_attr(
        not(feature = "net"),
        expect(dead_code, reason = "only sockets have guests")
    )]
    Guest(&'a mut Option<usize>),
}

pub(super) struct Readiness {
    pub(super) watch: Watch,
    reported: AtomicU64,
    disproved: AtomicU64,
    waiters: Mutex<Waiters>,
}

#[derive(Default)]
struct Waiters {
    reader: Waiter,
    writer: Waiter,
    guests: Slab<Waiter>,
}

struct Waiter {
    wanted: Ready,
    waker: Option<Waker>,
}

impl Default for Waiter {
    fn default() -> Self {
        Waiter {
            wanted: Ready::EMPTY,
            waker: None,
        }
    }
}

impl Waiters {
    #[inline]
    fn take_wakers(&mut self, ready: Ready, wakers: &mut Vec<Waker>) {
        let mut take = |waiter: &mut Waiter| {
            if waiter.wanted.meets(ready) {
                wakers.extend(waiter.waker.take());
            }
        };
        take(&mut self.reader);
        take(&mut self.writer);
        self.guests.iter_mut().for_each(|(_, guest)| take(guest));
    }
}

impl Readiness {
    /// The descriptor is taken to be ready for `assumed`.
    pub(super) fn new(watch: Watch, assumed: Ready) -> Self {
        Readiness {
            watch,
            reported: AtomicU64::new(TICK | u64::from(assumed.bits())),
            disproved: AtomicU64::new(0),
            waiters: Mutex::default(),
        }
    }

    /// Which of the `wanted` states hold now.
    #[inline]
    pub(super) fn now(&self, wanted: Ready) -> ReadyEvent {
        // Pairs with `publish`: an operation that follows comes after the event of this tick.
        let reported: u64 = self.reported.load(Acquire);
        let tick: u64 = reported / TICK;
        ReadyEvent {
            ready: (Ready::from_bits(reported as u8) - self.disproved_at(tick)) & wanted,
            has_had_urgent_data: reported & HAS_HAD_URGENT_DATA != 0,
            tick,
            shut_down: reported & SHUT_DOWN != 0,
        }
    }

    #[inline]
    fn disproved_at(&self, tick: u64) -> Ready {
        let disproved: u64 = self.disproved.load(Relaxed);
        if disproved / TICK == tick {
            Ready::from_bits(disproved as u8)
        } else {
            Ready::EMPTY
        }
    }

    /// Starts a new tick with these states. The caller holds the lock.
    #[inline]
    fn publish(&self, ready: Ready, has_had_urgent_data: bool) {
        let old: u64 = self.reported.load(Relaxed);
        let flags = (old & SHUT_DOWN) | (u64::from(has_had_urgent_data) * HAS_HAD_URGENT_DATA);
        let new: u64 = ((old / TICK + 1) * TICK) | flags | u64::from(ready.bits());
        self.reported.store(new, Release);
    }

    /// Forgets the states of `event`, unless the OS has spoken since.
    #[inline]
    pub(super) fn clear(&self, event: ReadyEvent) {
        // Only so that a stale event does not undo the clearing of a newer one.
        if self.reported.load(Relaxed) / TICK == event.tick {
            let disproved: Ready = self.disproved_at(event.tick) | event.ready;
            self.disproved
                .store((event.tick * TICK) | u64::from(disproved.bits()), Relaxed);
        }
    }

    /// [`clear`](Self::clear) for a oneshot poller, which must then be asked about those states.
    /// If `rearm` fails they stay, so that the next operation is tried and meets the error.
    pub(super) fn clear_and_rearm(
        &self,
        event: ReadyEvent,
        rearm: impl FnOnce(&Watch, Ready) -> bool,
    ) {
        let _locked = self.waiters.lock();
        let current: ReadyEvent = self.now(Ready::ALL);
        if current.tick == event.tick && rearm(&self.watch, current.ready - event.ready) {
            self.clear(event);
        }
    }

    /// Records an event, and moves the wakers that it satisfies to `wakers`.
    ///
    /// `rearm` is told the states that now hold. If it fails no more events will come, so every
    /// waiter is sent to try its operation.
    #[inline]
    pub(super) fn report(
        &self,
        ready: Ready,
        wakers: &mut Vec<Waker>,
        rearm: impl FnOnce(&Watch, Ready) -> bool,
    ) {
        let mut waiters = self.waiters.lock();
        let before = self.now(Ready::ALL);
        // A TCP stream hears of urgent data, but only a descriptor that has asked shows it as a state.
        let unasked = Ready::URGENT - self.watch.interest.satisfied_by();
        let mut known: Ready = before.ready | (ready - unasked);
        if !rearm(&self.watch, known) {
            known |= Ready::READABLE | Ready::WRITABLE | Ready::ERROR;
        }
        self.publish(
            known,
            before.has_had_urgent_data || ready.meets(Ready::URGENT),
        );
        waiters.take_wakers(known, wakers);
    }

    /// Makes every wait fail from here on, and collects the wakers.
    pub(super) fn shut_down(&self, wakers: &mut Vec<Waker>) {
        let mut waiters = self.waiters.lock();
        self.reported
            .store(self.reported.load(Relaxed) | SHUT_DOWN, Release);
        waiters.take_wakers(Ready::ALL, wakers);
    }

    /// The `wanted` states, once one of them holds. Until then, `waker` waits in `seat`.
    ///
    /// Every guest that an event woke gets an answer: an empty one, if another task was quicker
    /// and has cleared the states again.
    #[inline]
    pub(super) fn poll(
        &self,
        wanted: Ready,
        seat: Seat<'_>,
        waker: &Waker,
    ) -> Poll<io::Result<ReadyEvent>> {
        let event: ReadyEvent = self.now(wanted);
        if event.ends_a_wait() {
            return Poll::Ready(event.into_result());
        }
        self.poll_under_lock(wanted, seat, waker)
            .map(ReadyEvent::into_result)
    }

    fn poll_under_lock(&self, wanted: Ready, seat: Seat<'_>, waker: &Waker) -> Poll<ReadyEvent> {
        let mut waiters = self.waiters.lock();
        let event: ReadyEvent = self.now(wanted);
        if event.ends_a_wait() {
            return Poll::Ready(event);
        }
        let waiter: &mut Waiter = match seat {
            Seat::Reader => &mut waiters.reader,
            Seat::Writer => &mut waiters.writer,
            Seat::Guest(number) => match *number {
                Some(held) if waiters.guests[held].waker.is_none() => {
                    waiters.guests.remove(held);
                    *number = None;
                    return Poll::Ready(event);
                }
                Some(held) => &mut waiters.guests[held],
                None => {
                    let new: usize = *number.insert(waiters.guests.insert(Waiter::default()));
                    &mut waiters.guests[new]
                }
            },
        };
        waiter.wanted = wanted;
        if !waiter
            .waker
            .as_ref()
            .is_some_and(|held| held.will_wake(waker))
        {
            let replaced: Option<Waker> = waiter.waker.replace(waker.clone());
            drop(waiters);
            drop(replaced);
        }
        Poll::Pending.waits_on(waker, WaitKind::Socket)
    }

    /// Gives up a guest's seat.
    #[cfg(feature = "net")]
    pub(super) fn leave(&self, number: usize) {
        let mut waiters = self.waiters.lock();
        let guest: Waiter = waiters.guests.remove(number);
        if waiters.guests.is_empty() {
            // Or each event would walk over the empty seats of the largest crowd so far.
            waiters.guests.clear();
        }
        crate::seats::shrink_if_sparse(&mut waiters.guests);
        drop(waiters);
        drop(guest);
    }
}
