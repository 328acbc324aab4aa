//! G0: what only an M's own thread knows, and how it takes and gives up a P.
//!
//! # Invariants
//! - The loop owns the P. It [lends](G0::lend) it to the thread only while the program's code
//!   runs, since that code may wake a G here, or hand the P off.
//! - sysmon can make a lease void at any moment. The M may go on using it until it
//!   [checks](G0::unless_retaken), and until then its pushes spill to the global queue.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::notes::{HeldWrites, Notes};
use super::price::Price;
use super::runs_on::RunsOn;
use crate::netpoll::Batch;
use crate::observe::waits::coarse;
use crate::observe::{Event, Scope, Work};
use crate::sched::blocking::mark::{Announced, Mark};
use crate::sched::g::G;
use crate::sched::g::meta::{ExecutorId, Meta};
use crate::sched::m::spin::SpinPolicy;
use crate::sched::m::{Arrival, M};
use crate::sched::p::HeldP;
use crate::sched::scoped::Scoped;
use crate::sched::shared::Sched;
use crate::sched::slow::queue::Permit;
use crate::sched::slow::vitals::Vitals;
use crate::sched::tuning::Nanos;
use crate::sys::thread::Settings;

/// What becomes of a G that is woken on this thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wakes {
    /// It goes into `run_next`: the poll that wakes it has probably just made its input.
    Plain,
    /// The same, in a poll that is timed or has a turn to pass on.
    Noted,
    /// It goes behind all that waits, and another M is woken only after the last of a batch.
    Behind,
}

pub(crate) struct G0 {
    pub(crate) sched: Arc<Sched>,
    pub(crate) m: Arc<M>,
    /// Copies of the runtime's id and the M's vitals, which each poll needs.
    pub(crate) executor: ExecutorId,
    pub(crate) vitals: Arc<Vitals>,
    lent: Cell<Option<Box<HeldP>>>,
    /// The index of the P whose work this M does, or did last.
    last_p: Cell<Option<usize>>,
    /// When the M last gave up a P.
    released_at: Cell<Option<Nanos>>,
    /// Kept while the M is in a poll without a P.
    pub(crate) permit: RefCell<Option<Permit>>,

    /// The M is counted among those that spin.
    pub(crate) is_spinning: Cell<bool>,
    pub(crate) spin: SpinPolicy,
    pub(super) price: Price,
    /// This thread has called the park hook, and not the unpark hook since.
    pub(crate) owes_unpark: Cell<bool>,
    pub(crate) batch: RefCell<Batch>,

    pub(crate) wakes: Cell<Wakes>,
    /// A G has gone behind the others, and no idle P has been woken for it yet.
    pub(crate) owes_notify: Cell<bool>,
    /// The G whose poll has just ended, if it was woken during that poll.
    pub(crate) again: Cell<Option<G>>,
    /// The poll has left the loop something else to do. It is the one test after a plain poll.
    pub(crate) has_chores: Cell<bool>,
    pub(crate) notes: Notes,
    pub(crate) runs_on: RunsOn,
    pub(crate) held_writes: HeldWrites,

    /// The poll has spawned a closure that this M is to run.
    pub(crate) has_promised: Cell<bool>,
    /// The announced call in progress.
    pub(crate) call: Cell<Option<Mark>>,
    /// The thread's settings after the start hook. `None` once a closure has changed them: tasks
    /// would run under the new ones, so the M then polls no more.
    pub(crate) settings: RefCell<Option<Settings>>,
    scope: Scope,
}

thread_local!(static G0_OF_THREAD: Scoped<G0> = const { Scoped::new() });

/// Visits this thread's G0, if the thread is an M.
#[inline(always)]
pub(crate) fn with_g0<R>(visit: impl FnOnce(Option<&G0>) -> R) -> R {
    Scoped::with(&G0_OF_THREAD, visit)
}

impl G0 {
    /// Runs `body` with a new G0 as the thread's.
    pub(crate) fn enter(sched: &Arc<Sched>, m: Arc<M>, body: impl FnOnce(&G0)) {
        let g0 = G0 {
            sched: sched.clone(),
            executor: sched.id,
            vitals: m.vitals.clone(),
            m,
            lent: Cell::new(None),
            last_p: Cell::new(None),
            released_at: Cell::new(None),
            permit: RefCell::new(None),
            is_spinning: Cell::new(false),
            spin: SpinPolicy::default(),
            price: Price::default(),
            owes_unpark: Cell::new(false),
            batch: RefCell::default(),
            wakes: Cell::new(Wakes::Plain),
            owes_notify: Cell::new(false),
            again: Cell::new(None),
            has_chores: Cell::new(false),
            notes: Notes::default(),
            runs_on: RunsOn::default(),
            held_writes: HeldWrites::default(),
            has_promised: Cell::new(false),
            call: Cell::new(None),
            settings: RefCell::new(Some(Settings::current())),
            scope: Scope::enter(sched.id.get(), Work::Poll),
        };
        Scoped::lend(&G0_OF_THREAD, Some(&g0), || body(&g0));
    }

    /// Runs the program's `code` with the P in its reach. Returns the P that the M has afterwards.
    #[inline(always)]
    pub(crate) fn lend(&self, p: Box<HeldP>, code: impl FnOnce()) -> Option<Box<HeldP>> {
        self.set_lent(Some(p));
        code();
        self.lent.take()
    }

    /// The slot is empty whenever this is called, so there is nothing to drop.
    #[inline(always)]
    pub(crate) fn set_lent(&self, p: Option<Box<HeldP>>) {
        let old = self.lent.replace(p);
        debug_assert!(old.is_none());
        std::mem::forget(old);
    }

    /// For a call that the program's code makes: takes the P that was lent to it.
    pub(crate) fn take_lent(&self) -> Option<Box<HeldP>> {
        self.lent.take()
    }

    /// For a call that the program's code makes: visits the P that was lent to it.
    #[inline(always)]
    pub(crate) fn with_lent<R>(&self, visit: impl FnOnce(Option<&mut HeldP>) -> R) -> R {
        let mut p = self.lent.take();
        let result = visit(p.as_deref_mut());
        self.set_lent(p);
        result
    }

    /// For a call that the program's code makes: hands in a lease that sysmon has made void.
    /// Returns whether the M still has a P.
    pub(crate) fn notice_retake(&self) -> bool {
        let p = self.take_lent().and_then(|p| self.unless_retaken(p));
        let has_p = p.is_some();
        self.set_lent(p);
        has_p
    }

    #[inline]
    pub(crate) fn last_p(&self) -> Option<usize> {
        self.last_p.get()
    }

    /// Has a poll from the slow queue count as the work of `p`, the P that sent the G there.
    pub(crate) fn poll_for(&self, p: usize) {
        self.last_p.set(Some(p));
    }

    #[inline]
    pub(crate) fn mark(&self) -> Option<Mark> {
        self.call.get()
    }

    /// Only a poll is followed by chores. A waker, a hook and an announced call are not.
    pub(crate) fn is_in_poll(&self) -> bool {
        self.mark().is_none() && self.wakes.get() != Wakes::Behind
    }

    pub(crate) fn is_in_closure(&self) -> bool {
        self.mark()
            .is_some_and(|mark| mark.call == Announced::Closure)
    }

    /// Polls `g`, with or without a P.
    #[inline(always)]
    pub(crate) fn run(&self, g: G) {
        if self.sched.is_closed() {
            g.meta().mark_aborted();
        }
        self.sched.execute_task(g, &self.scope, || self.last_p());
    }

    /// Starts to hold a P that nobody holds.
    pub(crate) fn acquire(&self, p: &mut HeldP, arrival: Arrival) {
        let (sched, now) = (&self.sched, self.sched.clock.nanos());
        self.permit.replace(None);
        self.m.shutdown_hold.take();
        self.last_p.set(Some(p.p.index));
        self.is_spinning.set(arrival == Arrival::Spinning);
        if let Some(since) = self.released_at.take() {
            self.spin.slept(now.saturating_sub(since));
        }
        p.p.note_unparked();
        p.p.meters.with(|meters| meters.note_holder());
        coarse::update();
        sched.observer.note(None, Event::Acquire { p: p.p.index });
        // sysmon reads these as soon as it sees the P held.
        *p.status().holder.lock() = Some(self.vitals.clone());
        p.status().mark.set(None);
        p.status().heartbeat.store(now, Relaxed);
        p.lease.hold();
        p.busy_until = now;
        p.turn.resume(now, p.polls());
        sched.sysmon.p_is_busy(now, sched.idle.busy_ps() == 1);
    }

    /// Stops holding the P, so that it can go to the idle list or to another M. `None` if sysmon
    /// has taken it: the M then has the permit that sysmon has left for its poll.
    pub(crate) fn release(&self, mut p: Box<HeldP>) -> Option<Box<HeldP>> {
        let now = self.sched.clock.nanos();
        self.released_at.set(Some(now));
        if p.lease.release() {
            p.count_busy_time(now);
            self.sched
                .observer
                .note(None, Event::Release { p: p.p.index });
            return Some(p);
        }
        let permit = p.status().permit.lock().take();
        self.permit.replace(permit);
        self.sched.submit_batch(p.lease.surrender());
        // sysmon can retake from an M that is searching, too. Were it still counted as spinning,
        // no producer would ever wake another.
        self.stop_spinning();
        None
    }

    /// Gives the P back, unless sysmon has retaken it.
    #[inline]
    pub(crate) fn unless_retaken(&self, p: Box<HeldP>) -> Option<Box<HeldP>> {
        if p.lease.is_valid() {
            Some(p)
        } else {
            self.release(p)
        }
    }

    /// For an M that is about to run anything. Producers have woken nobody while it was spinning,
    /// so it wakes the next M if there is more work.
    pub(crate) fn stop_spinning(&self) {
        if self.is_spinning.take() {
            let sched = &self.sched;
            sched.deliver(sched.idle.stop_spinning(|| sched.has_work()));
        }
    }

    /// Calls the unpark hook if this thread has called the park hook last.
    pub(crate) fn call_unpark_hook(&self) {
        if self.owes_unpark.take() {
            self.sched.config.on_unpark.call_contained();
        }
    }

    /// Counts a wake on this thread, under `--cfg tokio_unstable`.
    #[inline]
    pub(crate) fn note_wake(&self, meta: &Meta) {
        self.sched.meters.with(|meters| {
            meters.note_ready(meta);
            self.with_lent(|p| match p {
                Some(p) => p.status().metrics.woken.with(|it| it.add(1)),
                None => meters.count_remote_wake(),
            });
        });
    }
}
