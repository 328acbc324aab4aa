//! The `current_thread` runtime: its Gs run on whichever thread is inside `block_on`.
//!
//! They run one at a time, first in first out, in the order that programs know from tokio: the
//! root future, then a round of Gs, then the timers and sockets, then those that have yielded,
//! the last one first. There is no `run_next` and no sysmon. Blocking closures run on Ms, as they
//! do on the other flavour.

#[cfg(tokio_unstable)]
pub(crate) mod hosted;

use std::cell::Cell;
use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::block_on::Root;
use super::{DRIVER, KEPT_CAPACITY, cancel_all, shrink_if_sparse, without_driver};
use crate::coop::{self, Yield};
use crate::first_panic::FirstPanic;
use crate::large_future;
use crate::netpoll::PollToken;
use crate::observe::waits::coarse;
use crate::observe::{Event, Scope, Work};
use crate::on_drop::OnDrop;
use crate::sched::g::ending::Ending;
use crate::sched::g::meta::Meta;
use crate::sched::g::registry::Executor;
use crate::sched::g::{G, current, yielding};
use crate::sched::m::wait::spin_then_sleep;
use crate::sched::p::P;
use crate::sched::p::meters::PMeters;
use crate::sched::p::status::Status;
use crate::sched::scoped::Scoped;
use crate::sched::shared::Sched;
use crate::sched::shared::driver_slot::DriverState;
use crate::sched::tuning::{POLLS_PER_CHECK, POLLS_PER_CHECK_ON_ONE_THREAD};
use crate::sched::worker::hand_off;
use crate::sys;
use crate::timers::NEVER;
use crate::unstable::UNSTABLE;

/// The thread that drives a runtime.
pub(crate) struct Driver {
    pub(crate) sched: Arc<Sched>,
    own: Option<Box<DriverState>>,
    busy_since: Cell<Instant>,
    scope: Scope,
}

/// Visits the `current_thread` runtime that this thread drives, if any.
#[inline]
pub(crate) fn with_driver<R>(visit: impl FnOnce(Option<&Driver>) -> R) -> R {
    Scoped::with(&DRIVER, visit)
}

/// Runs `future` to its end, and the runtime's Gs meanwhile unless another thread does.
pub(crate) fn drive<F: Future>(sched: &Arc<Sched>, mut future: Pin<&mut F>) -> F::Output {
    Root::with(Some(&sched.netpoll_sleep), |root| {
        root.begin_woken();
        let mut waiting = None;
        loop {
            if let Some(driver) = Driver::take_over(sched, root.waker()) {
                return driver.lend(|| driver.run(root, future));
            }
            waiting.get_or_insert_with(|| OnDrop(|| sched.driver_slot.stop_waiting(root.waker())));
            // Poll or wait, and then ask for the driver slot again. A poll uses up the root's wake,
            // which may have said that the slot is free. To sleep after it would leave no driver.
            if root.is_woken() {
                if let Poll::Ready(output) = without_driver(|| root.poll(future.as_mut())) {
                    return output;
                }
            } else {
                root.wait();
            }
        }
    })
}

/// Cancels every G of a runtime that is shutting down, on this thread.
pub(crate) fn cancel_all_here(sched: &Arc<Sched>) {
    let driver = Driver::take_over(sched, Waker::noop()).expect("`block_on` borrows the runtime");
    driver.lend(|| driver.cancel_all());
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.book_busy_time();
        self.sched.observer.note(None, Event::Release { p: 0 });
        self.sched.driver_slot.give_back(self.own.take());
        large_future::free_spare();
    }
}

impl Driver {
    /// Becomes the driver, or else has `waker` woken when the present one leaves.
    #[inline(always)]
    fn take_over(sched: &Arc<Sched>, waker: &Waker) -> Option<Driver> {
        let own = Some(sched.driver_slot.take(waker)?);
        sched.ps[0].meters.with(PMeters::note_holder);
        sched.observer.note(None, Event::Acquire { p: 0 });
        Some(Driver {
            sched: sched.clone(),
            own,
            busy_since: Cell::new(sys::now()),
            scope: Scope::enter(sched.id.get(), Work::Poll),
        })
    }

    fn lend<R>(&self, body: impl FnOnce() -> R) -> R {
        fn wake_refused(waker: &Waker) {
            // To defer a combinator's waker takes a thread to watch it. Only a paused clock, whose
            // programs repeat step by step, is worth that for a spent budget.
            let defers = |it: &&Driver| current::is_own_waker(waker) || it.sched.clock.is_paused();
            with_driver(|driver| match driver.filter(defers) {
                Some(driver) => driver.defer(waker),
                None => waker.wake_by_ref(),
            });
        }
        Scoped::lend(&DRIVER, Some(self), || {
            let _on_the_way_out = OnDrop(|| self.wake_yielded());
            coop::with_wake_on_refusal(wake_refused, body)
        })
    }

    fn own(&self) -> &DriverState {
        self.own.as_ref().expect("taken only on drop")
    }

    fn p(&self) -> &P {
        &self.sched.ps[0]
    }

    pub(crate) fn status(&self) -> &Status {
        &self.p().ownership.current_queue().status
    }

    /// Queues a G of this runtime that was spawned or woken on this thread.
    pub(crate) fn put(&self, g: G) {
        self.sched.observer.note(None, Event::Wake(g.meta().id));
        self.own().queue.borrow_mut().push_back(g);
        self.show_queue_len();
    }

    /// For a G that has been woken on this thread, before it is queued.
    #[inline]
    pub(crate) fn note_wake(&self, meta: &Meta) {
        self.sched.meters.with(|meters| {
            meters.note_ready(meta);
            self.status().metrics.woken.with(|it| it.add(1));
        });
    }

    #[inline]
    fn show_queue_len(&self) {
        if UNSTABLE {
            let len = self.own().queue.borrow().len();
            (self.p().meters).with(|it| it.driver_queue_len.store(len, Relaxed));
        }
    }

    fn cancel_all(&self) {
        cancel_all(|| self.sched.alive() > 0, || self.next_g());
    }

    /// Shuts the runtime down and panics, if a G has panicked and the builder has asked for that.
    #[inline]
    fn obey_unhandled_panic(&self) {
        if self.sched.ending().is_some_and(Ending::must_shut_down) {
            self.sched.shut_down(|| self.cancel_all());
            // Programs match on these words.
            panic!(
                "a spawned task panicked and the runtime is configured to shut down on unhandled panic"
            );
        }
    }

    /// Wakes `waker` after the next look at events. Any other wake of its G still counts at once.
    #[inline]
    pub(crate) fn defer(&self, waker: &Waker) {
        // A waker that is not gmp's may be another executor's, which would wait for it for ever.
        let watch = |list: &_| self.sched.watch_yields(list);
        let kept = current::is_own_waker(waker) || yielding::defer(waker, watch);
        let yielded = &self.own().yielded;
        if kept && !(yielded.borrow().last()).is_some_and(|last| last.will_wake(waker)) {
            let waker = waker.clone();
            yielded.borrow_mut().push(waker);
        }
    }

    /// Ends a round: wakes those that have yielded, the last one first.
    fn wake_yielded(&self) {
        yielding::forget_deferred();
        let mut first_panic = FirstPanic::default();
        std::iter::from_fn(|| self.own().yielded.borrow_mut().pop())
            .for_each(|waker| first_panic.wake(waker));
        self.own().yielded.borrow_mut().shrink_to(KEPT_CAPACITY);
        shrink_if_sparse(&mut self.own().queue.borrow_mut());
        first_panic.resume();
    }

    fn run<F: Future>(&self, root: &Root, mut future: Pin<&mut F>) -> F::Output {
        loop {
            if root.is_woken() {
                if let Poll::Ready(output) = root.poll(future.as_mut()) {
                    return output;
                }
                self.count_forced_yield();
            }
            self.run_round(self.sched.config.event_interval.unwrap_or(POLLS_PER_CHECK) as usize);
            if self.has_work(root) {
                self.look_at_events();
            } else {
                self.park(root);
            }
            self.wake_yielded();
        }
    }

    /// Polls up to `most` Gs, and returns how many there were.
    fn run_round(&self, most: usize) -> usize {
        let status = self.status();
        coarse::update_now_and_then();
        self.obey_unhandled_panic();
        for polled in 0..most {
            let Some(g) = self.next_g() else {
                return polled;
            };
            self.show_queue_len();
            status.polls.add(1);
            self.sched.execute_task(g, &self.scope, || Some(0));
            self.count_forced_yield();
            self.obey_unhandled_panic();
        }
        self.book_busy_time();
        most
    }

    #[inline]
    fn count_forced_yield(&self) {
        if coop::take_yield() == Some(Yield::Forced) {
            let counters = &self.status().metrics;
            self.sched.observer.note(counters, Event::ForcedYield);
        }
    }

    fn next_g(&self) -> Option<G> {
        let own = self.own();
        let local = || own.queue.borrow_mut().pop_front();
        let global = || self.sched.global.pop();
        let interval = self
            .sched
            .config
            .global_queue_interval
            .unwrap_or(POLLS_PER_CHECK_ON_ONE_THREAD);
        let polls = own.polls_since_global.get() + 1;
        own.polls_since_global
            .set(if polls < interval { polls } else { 0 });
        if polls < interval {
            local().or_else(global)
        } else {
            global().or_else(local)
        }
    }

    fn has_work(&self, root: &Root) -> bool {
        root.is_woken() || self.has_gs()
    }

    fn has_gs(&self) -> bool {
        !self.own().queue.borrow().is_empty()
            || !self.own().yielded.borrow().is_empty()
            || !self.sched.global.is_empty()
    }

    fn look_at_events(&self) {
        let max_events = self.sched.config.events_per_look();
        self.sched
            .netpoll_sleep
            .poll(&mut self.own().batch.borrow_mut(), max_events);
        self.wake_events();
    }

    /// Wakes the Gs of ready sockets and due timers. Returns whether there were any.
    fn wake_events(&self) -> bool {
        let mut batch = self.own().batch.borrow_mut();
        let sockets = !batch.is_empty();
        batch.wake_all();
        self.sched.clock.note_look();
        let deadline = self.p().wheel.next_deadline();
        if deadline == NEVER {
            return sockets;
        }
        let now = self.sched.clock.nanos();
        (deadline <= now && self.p().wheel.fire_due(now) > 0) | sockets
    }

    fn park(&self, root: &Root) {
        self.sched.config.on_park.call();
        if self.has_work(root) {
            self.look_at_events();
        } else if !self.sched.clock.is_paused() || !self.advance_paused_clock(root) {
            self.wait(root);
        }
        self.sched.config.on_unpark.call();
    }

    /// Most closures end sooner than this thread could sleep and be woken.
    fn wait(&self, root: &Root) {
        if self.sched.closures.is_empty() {
            return self.sleep(root);
        }
        let has_work = || self.has_work(root);
        spin_then_sleep(has_work, || match has_work() {
            true => self.look_at_events(),
            false => self.sleep(root),
        });
    }

    /// Moves a paused clock to the next timer, if nothing else can happen before that.
    /// False if the thread has to sleep instead.
    fn advance_paused_clock(&self, root: &Root) -> bool {
        // This is read before the queues. A closure wakes its joiner and only then stops counting, so
        // the other order could miss both, and move the clock past a task that is ready.
        let may_advance = self.may_advance_clock();
        self.sched.netpoll_sleep.poll(
            &mut self.own().batch.borrow_mut(),
            self.sched.config.events_per_wait,
        );
        if self.wake_events() || self.has_work(root) {
            return true;
        }
        if may_advance {
            self.advance_to_next_timer(NEVER);
        }
        may_advance
    }

    /// Moves a paused clock on until a timer fires, but not past `limit`.
    fn advance_to_next_timer(&self, limit: u64) {
        let clock = &self.sched.clock;
        loop {
            let deadline = self.p().wheel.next_deadline().min(limit);
            clock.advance_to(deadline);
            if deadline == NEVER || self.wake_events() || deadline == limit || !clock.is_paused() {
                break;
            }
        }
    }

    fn may_advance_clock(&self) -> bool {
        self.sched.clock.is_paused()
            && self.p().wheel.next_deadline() != NEVER
            && self.sched.closures.is_empty()
            && !crate::sched::explored::of(&self.sched).is_some_and(|it| it.has_closures())
    }

    fn sleep(&self, root: &Root) {
        let sched = &self.sched;
        self.while_idle(|token| {
            sched.netpoll_sleep.wait(
                token,
                (
                    &mut self.own().batch.borrow_mut(),
                    sched.config.events_per_wait,
                ),
                (&sched.clock, || self.p().wheel.next_deadline()),
                || self.has_work(root) || self.may_advance_clock(),
            );
        });
    }

    /// Counts the P as idle during `sleep`, and then wakes what has become ready.
    fn while_idle(&self, sleep: impl FnOnce(PollToken<'_>)) {
        let sched = &self.sched;
        hand_off::before_parking();
        large_future::free_spare();
        self.book_busy_time();
        self.p().note_parked();
        sched.observer.note(None, Event::Release { p: 0 });
        sleep(sched.netpoller().try_claim().expect("only the driver asks"));
        self.p().note_unparked();
        sched.observer.note(None, Event::Acquire { p: 0 });
        self.busy_since.set(sys::now());
        self.wake_events();
    }

    fn book_busy_time(&self) {
        let now = sys::now();
        self.status()
            .metrics
            .busy_nanos
            .add((now - self.busy_since.replace(now)).as_nanos() as u64);
    }
}
