//! G0: what only an M's own thread knows, and how it takes and gives up a P.
//!
//! # Invariants
//! - `held` is never borrowed while user code runs, since that code may wake a G on this thread.
//! - A lease can be lost at any moment. The M keeps it until the poll in progress has ended, and
//!   until then sends whatever it wakes to the global queue.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::call::Call;
use super::fairness::Fairness;
use super::notes::Notes;
use super::thief::Thief;
use super::wakes::Wakes;
use crate::netpoll::Batch;
use crate::observe::waits::coarse;
use crate::observe::{Event, Scope, Work};
use crate::sched::g::G;
use crate::sched::m::{Arrival, M};
use crate::sched::p::HeldP;
use crate::sched::scoped::Scoped;
use crate::sched::shared::Sched;
use crate::sched::slow::queue::Permit;

pub(crate) struct G0 {
    pub(crate) sched: Arc<Sched>,
    pub(crate) m: Arc<M>,
    held: RefCell<Option<HeldP>>,
    /// The index of the P that this M holds, or held last.
    last_p: Cell<Option<usize>>,
    /// When busy time was last booked, on the runtime's clock.
    busy_since: Cell<u64>,
    /// This thread has called the park hook, and not the unpark hook since.
    owes_unpark: Cell<bool>,
    /// Kept while the M is in a poll without a P.
    pub(crate) permit: RefCell<Option<Permit>>,
    pub(crate) fairness: Fairness,
    pub(crate) thief: Thief,
    pub(crate) wakes: Wakes,
    pub(crate) call: Call,
    pub(crate) notes: Notes,
    pub(crate) batch: RefCell<Batch>,
    pub(crate) scope: Scope,
}

thread_local!(static G0_OF_THREAD: Scoped<G0> = const { Scoped::new() });

/// Visits this thread's G0, if the thread is an M.
#[inline(always)]
pub(crate) fn with_g0<R>(visit: impl FnOnce(Option<&G0>) -> R) -> R {
    Scoped::with(&G0_OF_THREAD, visit)
}

impl G0 {
    pub(crate) fn new(sched: &Arc<Sched>, m: Arc<M>) -> Self {
        let config = &sched.config;
        Self {
            sched: sched.clone(),
            m,
            held: RefCell::new(None),
            last_p: Cell::new(None),
            busy_since: Cell::new(0),
            owes_unpark: Cell::new(false),
            permit: RefCell::new(None),
            fairness: Fairness::new(config.global_queue_interval, config.event_interval),
            thief: Thief::default(),
            wakes: Wakes::default(),
            call: Call::new(),
            notes: Notes::default(),
            batch: RefCell::default(),
            scope: Scope::enter(sched.id.get(), Work::Poll),
        }
    }

    /// Runs `body` with this as the thread's G0.
    pub(crate) fn lend(&self, body: impl FnOnce()) {
        G0_OF_THREAD.with(|slot| slot.lend(self, body));
    }

    /// Visits the lease, which sysmon may have made void. `None` if the M has none.
    #[inline]
    pub(crate) fn with_p<R>(&self, visit: impl FnOnce(&mut HeldP) -> R) -> Option<R> {
        self.held.borrow_mut().as_mut().map(visit)
    }

    /// Like [`with_p`](Self::with_p), for a visitor that has to run either way.
    #[inline]
    pub(crate) fn with_p_or_none<R>(&self, visit: impl FnOnce(Option<&mut HeldP>) -> R) -> R {
        visit(self.held.borrow_mut().as_mut())
    }

    #[inline]
    pub(crate) fn has_p(&self) -> bool {
        self.with_p(|held| held.lease.is_valid()) == Some(true)
    }

    #[inline]
    pub(crate) fn p_index(&self) -> Option<usize> {
        self.with_p(|held| held.p.index)
    }

    pub(crate) fn last_p(&self) -> Option<usize> {
        self.last_p.get()
    }

    /// Has a poll from the slow queue count as the work of `p`, the P that sent the G there.
    pub(crate) fn poll_for(&self, p: usize) {
        self.last_p.set(Some(p));
    }

    pub(crate) fn ring_len(&self) -> usize {
        self.with_p(|held| held.lease.queue().len()).unwrap_or(0)
    }

    pub(crate) fn has_local_work(&self) -> bool {
        self.with_p(|held| !held.is_empty()) == Some(true)
    }

    /// Starts to hold a P that nobody holds.
    pub(crate) fn acquire_p(&self, mut held: HeldP, arrival: Arrival) {
        debug_assert!(self.held.borrow().is_none());
        self.permit.replace(None);
        self.m.shutdown_hold.take();
        held.p.note_unparked();
        coarse::update();
        held.p.meters.with(|meters| meters.note_holder());
        *held.status().holder.lock() = Some(self.m.vitals.clone());
        held.status().mark.set(self.call.mark());
        self.sched
            .observer
            .note(None, Event::Acquire { p: held.p.index });
        let now = self.sched.clock.nanos();
        held.status().alive_at.store(now, Relaxed);
        held.lease.hold();
        let had_a_p = self.last_p.replace(Some(held.p.index)).is_some();
        if arrival != Arrival::MidPoll {
            held.p.rota.lock().resume(now);
        }
        self.held.replace(Some(held));
        let released_at = self.busy_since.replace(now);
        let for_sockets = arrival == Arrival::ForSockets;
        if for_sockets {
            self.thief.spin_policy().waited_for_a_socket();
        } else if had_a_p {
            (self.thief.spin_policy()).slept(now.saturating_sub(released_at));
        }
        self.fairness.take_unbooked();
        self.end_streak();
        self.sched
            .sysmon
            .p_is_busy(now, self.sched.idle.busy_ps() == 1);
        self.thief.set_spinning(arrival == Arrival::Spinning);
        self.call_unpark_hook();
    }

    /// Stops holding the P. `None` if there is none, or sysmon has taken it.
    pub(crate) fn release_p(&self) -> Option<HeldP> {
        self.book_busy_time(self.sched.clock.nanos());
        let mut held = self.held.take()?;
        if held.lease.release() {
            self.sched
                .observer
                .note(None, Event::Release { p: held.p.index });
            return Some(held);
        }
        let permit = held.status().permit.lock().take();
        self.permit.replace(permit);
        self.sched.submit_batch(held.lease.surrender());
        None
    }

    /// Hands in a lease that sysmon has made void, in exchange for the poll's permit.
    pub(crate) fn notice_retake(&self) {
        if !self.has_p() {
            let lost = self.release_p();
            debug_assert!(lost.is_none());
        }
    }

    /// For an M that may have lost its P: takes the old one if that is idle, or else any idle one.
    /// False if the M has no P after all.
    #[cold]
    pub(crate) fn reacquire_p(&self) -> bool {
        if self.has_p() {
            return true;
        }
        self.notice_retake();
        // sysmon can retake from an M that is searching, too. Were it still counted as spinning,
        // no producer would ever wake another.
        self.stop_spinning();
        !self.call.has_changed_thread()
            && (self.sched.idle.take_p(self.last_p()))
                .map(|held| self.acquire_p(held, Arrival::Handed))
                .is_some()
    }

    #[inline]
    pub(crate) fn busy_since(&self) -> u64 {
        self.busy_since.get()
    }

    pub(crate) fn book_busy_time(&self, now: u64) {
        coarse::update();
        let elapsed = now.saturating_sub(self.busy_since.replace(now));
        if self.has_p() {
            self.with_p(|held| held.status().metrics.busy_nanos.add(elapsed));
        }
    }

    /// Shows sysmon and the thieves that this P is getting on.
    #[inline]
    pub(crate) fn count_poll(&self) {
        self.with_p(|held| held.status().polls.add(1));
        self.fairness.count_poll();
    }

    /// Polls `g`, with or without a P.
    #[inline(always)]
    pub(crate) fn run(&self, g: G) {
        self.m.vitals.site.store(Some(g.meta().site));
        if self.sched.is_closed() {
            g.meta().mark_aborted();
        }
        self.sched.execute_task(g, &self.scope, || self.last_p());
    }

    /// Gives `run_next` all its turns again.
    #[inline]
    pub(crate) fn end_streak(&self) {
        self.fairness.end_streak();
    }

    /// For an M that is about to run anything. Producers have woken nobody while it was spinning,
    /// so it wakes the next M if there is more work.
    #[inline]
    pub(crate) fn stop_spinning(&self) {
        if self.thief.is_spinning() {
            self.thief.set_spinning(false);
            let sched = &self.sched;
            sched.deliver(sched.idle.stop_spinning(|| sched.has_work()));
        }
    }

    pub(crate) fn call_park_hook(&self) {
        self.stop_spinning();
        self.owes_unpark.set(true);
        self.sched.config.on_park.call_contained();
    }

    pub(crate) fn owes_unpark(&self) -> bool {
        self.owes_unpark.get()
    }

    /// Calls the hook if this thread has called the park hook last.
    pub(crate) fn call_unpark_hook(&self) {
        if self.owes_unpark.take() {
            self.stop_spinning();
            self.sched.config.on_unpark.call_contained();
        }
    }
}
