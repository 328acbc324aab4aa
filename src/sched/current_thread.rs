//! The `current_thread` runtime: its Gs run on whichever thread is inside `block_on`.
//!
//! They run one at a time, first in first out, in the order that programs know from tokio: the
//! root future, then a round of Gs, then the timers and sockets, then those that have yielded.
//! There is no `run_next` and no sysmon. Blocking closures run on Ms, as they do on the other
//! flavour.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::g::{G, Site};
use super::observe::FirstPoll;
use super::p::{P, Status};
use super::root::Root;
use super::tuning::{POLLS_PER_LOOK, POLLS_PER_LOOK_ON_ONE_THREAD};
use super::{Sched, context, handoff, yielding};
use crate::coop::{self, Budget, Yield};
use crate::netpoll::{Batch, PollToken};
use crate::primitive::Mutex;
use crate::timers::NEVER;
use crate::trace::{Entered, Event, Work};

/// What passes from one `block_on` to the next.
#[derive(Default)]
struct Belongings {
    queue: RefCell<VecDeque<G>>,
    /// Gs that have yielded, which rejoin the queue behind what the next look at events wakes.
    yielded: RefCell<Vec<G>>,
    batch: RefCell<Batch>,
    polls_since_global: Cell<u32>,
    first_poll: OnceCell<Arc<FirstPoll>>,
}

/// The right to drive the runtime, which one thread has at a time.
pub(super) struct Seat(Mutex<SeatState>);

struct SeatState {
    /// `None` while a thread drives.
    belongings: Option<Box<Belongings>>,
    /// The roots of other `block_on` calls, which take over when it leaves.
    queue: Vec<Waker>,
}

impl Seat {
    pub(super) fn new() -> Self {
        Self(Mutex::new(SeatState {
            belongings: Some(Box::default()),
            queue: Vec::new(),
        }))
    }
}

/// A thread in the seat.
pub(super) struct Driver {
    pub(super) sched: Arc<Sched>,
    own: Option<Box<Belongings>>,
    busy_since: Cell<Instant>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.book_busy_time();
        self.sched.observer.emit(|| Event::Release { p: 0 });
        let own: &Belongings = self.own();
        own.queue
            .borrow_mut()
            .extend(own.yielded.borrow_mut().drain(..));
        let mut seat = self.sched.seat.0.lock();
        seat.belongings = self.own.take();
        let waiting: Vec<Waker> = std::mem::take(&mut seat.queue);
        drop(seat);
        waiting.into_iter().for_each(Waker::wake);
    }
}

/// Takes a root out of the queue for the seat, when its `block_on` ends.
struct LeaveQueue<'a>(&'a Seat, &'a Waker);

impl Drop for LeaveQueue<'_> {
    fn drop(&mut self) {
        let LeaveQueue(Seat(seat), waker) = self;
        seat.lock().queue.retain(|queued| !queued.will_wake(waker));
    }
}

impl Sched {
    /// Takes the seat, or else has `waker` woken when it is free.
    fn take_seat(self: &Arc<Self>, waker: &Waker) -> Option<Driver> {
        let mut seat = self.seat.0.lock();
        let own: Option<Box<Belongings>> = seat.belongings.take();
        if own.is_none() && !seat.queue.iter().any(|queued| queued.will_wake(waker)) {
            seat.queue.push(waker.clone());
        }
        if own.is_some() {
            self.observer.emit(|| Event::Acquire { p: 0 });
        }
        own.is_some().then(|| Driver {
            sched: self.clone(),
            own,
            busy_since: Cell::new(Instant::now()),
        })
    }

    /// Runs `future` to its end, and the runtime's Gs meanwhile unless another thread does.
    pub(crate) fn drive<F: Future>(
        self: &Arc<Self>,
        mut future: Pin<&mut F>,
        site: Site,
    ) -> F::Output {
        let root: Root = Root::new(Some(self.watch.clone()));
        let _on_the_way_out = yielding::WakeDeferred;
        let _leave: LeaveQueue<'_> = LeaveQueue(&self.seat, root.waker());
        loop {
            if let Some(driver) = self.take_seat(root.waker()) {
                return context::lend_driver(&driver, || driver.run(&root, future, site));
            }
            // The poll uses up the wake, which may have been the seat's. So ask again first.
            if root.is_woken() {
                if let Poll::Ready(output) = root.poll(future.as_mut(), Budget::FULL) {
                    return output;
                }
            } else {
                root.wait();
            }
        }
    }

    /// Cancels every G, on this thread. The list has been closed.
    pub(super) fn cancel_all_on_this_thread(self: &Arc<Self>) {
        let driver: Driver = self
            .take_seat(Waker::noop())
            .expect("`block_on` borrows the runtime");
        context::lend_driver(&driver, || {
            while self.alive() > 0 {
                match driver.next_g() {
                    Some(g) => g.cancel(),
                    // Another thread has woken one, and is about to queue it.
                    None => std::thread::yield_now(),
                }
            }
        });
    }
}

impl Driver {
    fn own(&self) -> &Belongings {
        self.own.as_ref().expect("taken only on drop")
    }

    fn p(&self) -> &P {
        &self.sched.ps[0]
    }

    fn status(&self) -> &Status {
        &self.p().tenure.current_lane().status
    }

    /// Queues a G of this runtime that was spawned or woken on this thread.
    pub(super) fn place(&self, g: G, after_own_poll: bool) {
        self.sched.observer.emit(|| Event::Wake(g.meta().id));
        match after_own_poll.then(coop::take_yield).flatten() {
            Some(kind) => {
                self.status()
                    .forced_yields
                    .add(u64::from(kind == Yield::Forced));
                self.own().yielded.borrow_mut().push(g);
            }
            None => self.own().queue.borrow_mut().push_back(g),
        }
    }

    fn run<F: Future>(&self, root: &Root, mut future: Pin<&mut F>, site: Site) -> F::Output {
        let _on_the_way_out = yielding::WakeDeferred;
        loop {
            if root.is_woken() {
                let _span: Option<Entered> = self.sched.observe_call(Work::RootPoll, site);
                if let Poll::Ready(output) = root.poll(future.as_mut(), Budget::FULL) {
                    return output;
                }
            }
            self.run_round();
            if self.has_work(root) {
                self.look_at_events();
            } else {
                self.park(root);
            }
            self.own()
                .queue
                .borrow_mut()
                .extend(self.own().yielded.borrow_mut().drain(..));
            yielding::wake_deferred();
        }
    }

    fn run_round(&self) {
        let status: &Status = self.status();
        let first: &FirstPoll = self
            .own()
            .first_poll
            .get_or_init(|| self.sched.first_polls.add());
        for _ in 0..self.sched.config.event_interval.unwrap_or(POLLS_PER_LOOK) {
            let Some(g) = self.next_g() else { return };
            status.polls.add(1);
            coop::take_yield();
            self.sched.poll(g, first, || Some(0));
        }
        self.book_busy_time();
    }

    fn next_g(&self) -> Option<G> {
        let own: &Belongings = self.own();
        let local = || own.queue.borrow_mut().pop_front();
        // Only rings make batches, and this runtime has none in use.
        let global = || self.sched.global.pop().map(|(g, _)| g);
        let interval: u32 = self
            .sched
            .config
            .global_queue_interval
            .unwrap_or(POLLS_PER_LOOK_ON_ONE_THREAD);
        let polls: u32 = own.polls_since_global.get() + 1;
        own.polls_since_global
            .set(if polls < interval { polls } else { 0 });
        if polls < interval {
            local().or_else(global)
        } else {
            global().or_else(local)
        }
    }

    fn has_work(&self, root: &Root) -> bool {
        root.is_woken()
            || !self.own().queue.borrow().is_empty()
            || !self.own().yielded.borrow().is_empty()
            || yielding::any_deferred()
            || !self.sched.global.is_empty()
    }

    fn look_at_events(&self) {
        let max_events: usize = self.sched.config.events_per_look();
        self.sched
            .watch
            .poll(&mut self.own().batch.borrow_mut(), max_events, 0);
        self.wake_events();
    }

    /// Returns whether there were any.
    fn wake_events(&self) -> bool {
        let mut batch = self.own().batch.borrow_mut();
        let sockets: bool = !batch.is_empty();
        batch.wake_all();
        let deadline: u64 = self.p().wheel.next_deadline();
        if deadline == NEVER {
            return sockets;
        }
        let now: u64 = self.sched.clock.nanos();
        (deadline <= now && self.p().wheel.fire_due(now) > 0) | sockets
    }

    fn park(&self, root: &Root) {
        self.sched.config.on_park.call();
        if self.has_work(root) {
            self.look_at_events();
        } else if !self.sched.clock.is_paused() || !self.advance_paused_clock(root) {
            self.sleep(root);
        }
        self.sched.config.on_unpark.call();
    }

    /// Moves a paused clock to the next timer, if nothing else can happen before that.
    /// False if the thread has to sleep instead.
    fn advance_paused_clock(&self, root: &Root) -> bool {
        // Read first: a closure wakes its joiner before it stops counting.
        let may_advance: bool = self.may_advance_clock();
        self.sched.watch.poll(
            &mut self.own().batch.borrow_mut(),
            self.sched.config.events_per_wait,
            0,
        );
        if self.wake_events() || self.has_work(root) {
            return true;
        }
        if may_advance {
            loop {
                let deadline: u64 = self.p().wheel.next_deadline();
                self.sched.clock.advance_to(deadline);
                if deadline == NEVER || self.wake_events() || !self.sched.clock.is_paused() {
                    break;
                }
            }
        }
        may_advance
    }

    fn may_advance_clock(&self) -> bool {
        self.sched.clock.is_paused()
            && self.p().wheel.next_deadline() != NEVER
            && self.sched.closures.none_admitted()
    }

    fn sleep(&self, root: &Root) {
        let sched: &Sched = &self.sched;
        handoff::before_parking();
        self.book_busy_time();
        self.p().note_parked();
        sched.observer.emit(|| Event::Release { p: 0 });
        let token: PollToken<'_> = sched.netpoller().try_claim().expect("only the driver asks");
        sched.watch.wait(
            token,
            (
                &mut self.own().batch.borrow_mut(),
                sched.config.events_per_wait,
            ),
            (&sched.clock, || self.p().wheel.next_deadline()),
            || self.has_work(root) || self.may_advance_clock(),
        );
        self.p().note_unparked();
        sched.observer.emit(|| Event::Acquire { p: 0 });
        self.busy_since.set(Instant::now());
        self.wake_events();
    }

    fn book_busy_time(&self) {
        let now: Instant = Instant::now();
        self.status()
            .busy_nanos
            .add((now - self.busy_since.replace(now)).as_nanos() as u64);
    }
}
