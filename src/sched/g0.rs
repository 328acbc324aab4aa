//! G0: an M's own loop, and what only that M knows.
//!
//! The loop runs Gs for as long as the M holds a P and finds work, and then parks until it is
//! sent a job. Its other parts are in `placing`, `find`, `events`, `park` and `handoff`.
//!
//! # Invariants
//! - `held` is never borrowed while user code runs, since that code may wake a G on this thread.
//! - A lease can be lost at any moment. The M keeps it until the poll in progress has ended, and
//!   until then sends whatever it wakes to the global queue.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::context::{self, Mode};
use super::g::G;
use super::handoff::Call;
use super::m::{Arrival, Job, M};
use super::observe::FirstPoll;
use super::p::HeldP;
use super::pace::Pace;
use super::placing::Placing;
use super::relief::Neighbour;
use super::retake::Reason;
use super::spin::SpinPolicy;
use super::thrift::Thrift;
use super::{Flavor, HomeId, Sched, yielding};
use crate::coop::{self, Yield};
use crate::netpoll::Batch;
use crate::sys::thread::Settings;
use crate::trace::Event;

pub(super) struct G0 {
    pub(super) sched: Arc<Sched>,
    /// The home of the Gs that this M may run. A `current_thread` runtime's Ms run only closures.
    pub(super) home: Option<HomeId>,
    pub(super) m: Arc<M>,
    pub(super) held: RefCell<Option<HeldP>>,
    /// The index of the P that this M holds, or held last.
    pub(super) last_p: Cell<Option<usize>>,
    /// The cap that this M counts against, while it has lost a P and is still in that poll.
    pub(super) detached_for: Cell<Reason>,
    pub(super) spinning: Cell<bool>,
    pub(super) spin: SpinPolicy,
    pub(super) pace: Pace,
    /// Gs run from `run_next` in this time slice.
    pub(super) streak: Cell<u32>,
    /// The polls that this M has made, and how many of them came before it last asked for sockets.
    pub(super) polls: Cell<u64>,
    pub(super) polls_at_netpoll: Cell<u64>,
    /// The count of polls at which all that was queued then will have run.
    pub(super) round_ends_at: Cell<u64>,
    /// When a look last took a whole batch from the global queue.
    pub(super) batch_taken_at: Cell<u64>,
    /// The count of polls up to which the P's own Gs come before the global queue.
    pub(super) own_turn_until: Cell<u64>,
    pub(super) neighbour: Neighbour,
    pub(super) thrift: Thrift,
    /// When busy time was last booked, on the runtime's clock.
    pub(super) busy_since: Cell<u64>,
    pub(super) placing: Cell<Placing>,
    /// The batch of wakes in progress has queued work that another M could take.
    pub(super) owes_wake: Cell<bool>,
    /// The G whose poll has just ended, if it was woken during that poll.
    pub(super) again: Cell<Option<G>>,
    /// The announced call that this M is in.
    pub(super) call: Cell<Option<Call>>,
    /// This M has promised to run a closure when its poll ends.
    pub(super) owes_closure: Cell<bool>,
    pub(super) batch: RefCell<Batch>,
    first_poll: Arc<FirstPoll>,
    /// This thread has called the park hook, and not the unpark hook since.
    pub(super) owes_unpark: Cell<bool>,
    /// The thread's settings after the start hook, if it may poll tasks.
    pub(super) settings: Option<Settings>,
    /// A closure has changed those settings. No task may inherit that, so the thread ends.
    pub(super) is_changed: Cell<bool>,
}

/// The life of an M.
pub(super) fn run(sched: &Arc<Sched>, m: Arc<M>) {
    let _entered = context::enter(sched);
    (sched.template).run_start_hook(|| sched.config.on_start.call_contained());
    let g0: G0 = G0 {
        sched: sched.clone(),
        home: (sched.config.flavor == Flavor::MultiThread).then_some(sched.id),
        m,
        held: RefCell::new(None),
        last_p: Cell::new(None),
        detached_for: Cell::new(Reason::None),
        spinning: Cell::new(false),
        spin: SpinPolicy::default(),
        pace: Pace::new(
            sched.config.global_queue_interval,
            sched.config.event_interval,
        ),
        streak: Cell::new(0),
        polls: Cell::new(0),
        polls_at_netpoll: Cell::new(0),
        batch_taken_at: Cell::new(0),
        round_ends_at: Cell::new(0),
        own_turn_until: Cell::new(0),
        neighbour: Neighbour::default(),
        thrift: Thrift::default(),
        busy_since: Cell::new(0),
        placing: Cell::new(Placing::Next),
        owes_wake: Cell::new(false),
        again: Cell::new(None),
        call: Cell::new(None),
        owes_closure: Cell::new(false),
        batch: RefCell::default(),
        first_poll: sched.first_polls.add(),
        owes_unpark: Cell::new(false),
        settings: (sched.config.flavor == Flavor::MultiThread).then(Settings::current),
        is_changed: Cell::new(false),
    };
    context::lend_g0(&g0, || {
        coop::with_slice_flag(&g0.m.slice.flag, || g0.serve())
    });
    sched.take_stragglers().into_iter().for_each(G::cancel);
    sched.config.on_stop.call_contained();
}

impl G0 {
    fn serve(&self) {
        let _mode = context::enter_mode(Mode::Async);
        let mut job: Job = self.m.wait_for_job();
        loop {
            if !matches!(job, Job::Run(..)) {
                self.call_unpark_hook();
            }
            match job {
                Job::Run(held, arrival) => self.wake_up_with(held, arrival),
                Job::Call(closure) => self.run_closure(closure),
                Job::Nothing => {}
                Job::Exit => break,
            }
            while self.step() {}
            job = self.park();
        }
        // After a shutdown there is no sysmon to find a thread for one that the OS refused.
        if let Some(closure) = self
            .sched
            .is_closed()
            .then(|| self.sched.closures.admit_next(0))
            .flatten()
        {
            self.run_closure(closure);
        }
    }

    /// Does one piece of work. False if there is none, or no P to do it on.
    #[inline]
    fn step(&self) -> bool {
        if self.owes_closure.get() || self.sched.closures.any_offered() {
            self.serve_closure();
        }
        let nudged: bool = match self.with_p(|held| held.is_nudged()).flatten() {
            Some(nudged) => nudged,
            None => return self.come_back(),
        };
        match self.next_g(nudged) {
            Some(g) => self.execute(g),
            None => return self.search(),
        }
        true
    }

    #[inline]
    fn execute(&self, g: G) {
        self.stop_spinning();
        let mut next: Option<G> = Some(g);
        while let Some(g) = next {
            next = self.poll(g);
        }
    }

    /// Polls `g`. If it has yielded, this may return the G that it has changed places with.
    #[inline]
    fn poll(&self, g: G) -> Option<G> {
        self.count_poll();
        if self.sched.lifecycle.is_closed() {
            g.meta().mark_aborted();
        }
        self.sched.poll(g, &self.first_poll, || self.p_index());
        let again: Option<G> = self.again.take();
        (again.is_some() || yielding::any_deferred()).then(|| self.requeue(again))?
    }

    #[inline]
    pub(super) fn count_poll(&self) {
        self.with_p(|held| held.status().polls.add(1));
        self.polls.set(self.polls.get() + 1);
    }

    /// Queues what was woken during its own poll. If it has yielded, that is behind all that is
    /// ready, due timers and ready sockets included.
    #[inline]
    fn requeue(&self, again: Option<G>) -> Option<G> {
        let yielded: Option<Yield> = coop::take_yield();
        if yielded == Some(Yield::Forced) {
            self.with_p(|held| held.status().forced_yields.add(1));
        }
        if yielded.is_some() || yielding::any_deferred() {
            self.look_before_yielding();
            self.begin_slice();
        }
        if yielding::any_deferred() {
            again.into_iter().for_each(|g| self.place_behind(g));
            self.wake_batch(yielding::wake_deferred);
            return None;
        }
        let g: G = again?;
        if yielded.is_some() && self.ring_is_next() {
            return self.change_places(g);
        }
        self.place_behind(g);
        None
    }

    #[inline]
    pub(super) fn with_p<R>(&self, visit: impl FnOnce(&mut HeldP) -> R) -> Option<R> {
        self.held.borrow_mut().as_mut().map(visit)
    }

    #[inline]
    pub(super) fn has_p(&self) -> bool {
        self.with_p(|held| held.lease.is_valid()) == Some(true)
    }

    #[inline]
    pub(super) fn p_index(&self) -> Option<usize> {
        self.with_p(|held| held.p.index)
    }

    #[inline]
    pub(super) fn launch(&self, g: G) {
        if self.with_p(|held| held.status().spawned.add(1)).is_none() {
            self.sched.list.count_spawn();
        }
        self.place(g, false);
    }

    #[inline]
    pub(super) fn count_end(&self) {
        if self.with_p(|held| held.status().ended.add(1)).is_none() {
            self.sched.list.count_end();
        }
    }

    /// Starts to hold a P that nobody holds.
    pub(super) fn acquire(&self, mut held: HeldP) {
        debug_assert!(self.held.borrow().is_none());
        self.sched.detached.remove(self.detached_for.take());
        self.m.shutdown_hold.take();
        held.p.note_unparked();
        *held.status().holder.lock() = Some(self.m.clone());
        held.status().mark.take();
        self.sched
            .observer
            .emit(|| Event::Acquire { p: held.p.index });
        held.lease.hold();
        self.last_p.set(Some(held.p.index));
        self.held.replace(Some(held));
        let now: u64 = self.sched.clock.nanos();
        self.busy_since.set(now);
        self.pace.restart(now);
        self.begin_slice();
        self.sched.sysmon.wake();
    }

    /// Stops holding the P. `None` if there is none, or sysmon has taken it.
    pub(super) fn release(&self) -> Option<HeldP> {
        self.book_busy_time(self.sched.clock.nanos());
        let mut held: HeldP = self.held.take()?;
        if held.lease.release() {
            self.sched
                .observer
                .emit(|| Event::Release { p: held.p.index });
            return Some(held);
        }
        self.detached_for.set(held.status().lost_for.take());
        self.sched.submit_batch(held.lease.surrender());
        None
    }

    /// For an M that may have lost its P: takes the old one if that is idle, or else any idle one.
    #[cold]
    pub(super) fn come_back(&self) -> bool {
        if self.has_p() {
            return true;
        }
        let lost: Option<HeldP> = self.release();
        debug_assert!(lost.is_none());
        // sysmon can take the P of an M that is searching, too.
        self.stop_spinning();
        !self.is_changed.get()
            && self
                .sched
                .idle
                .take_p(self.last_p.get())
                .map(|held| self.wake_up_with(held, Arrival::Handed))
                .is_some()
    }

    pub(super) fn book_busy_time(&self, now: u64) {
        let elapsed: u64 = now.saturating_sub(self.busy_since.replace(now));
        if self.has_p() {
            self.with_p(|held| held.status().busy_nanos.add(elapsed));
        }
    }

    #[inline]
    pub(super) fn begin_slice(&self) {
        self.streak.set(0);
        self.m.slice.begin();
        self.with_p(|held| held.status().slices.add(1));
    }

    #[inline]
    pub(super) fn stop_spinning(&self) {
        if self.spinning.get() {
            self.spinning.set(false);
            self.sched
                .deliver(self.sched.idle.stop_spinning(|| self.sched.has_work()));
        }
    }

    pub(super) fn wake_up_with(&self, held: HeldP, arrival: Arrival) {
        self.acquire(held);
        self.spinning.set(arrival == Arrival::Spinning);
        self.call_unpark_hook();
        if arrival == Arrival::MidPoll {
            self.catch_up();
        }
    }
}
