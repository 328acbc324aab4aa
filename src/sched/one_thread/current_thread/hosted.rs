//! A `current_thread` runtime that another event loop, the host, drives one turn at a time.
//!
//! # No wake is missed
//! To the rest of the runtime, the time between two turns is one long sleep in the netpoller. So
//! whoever queues a G or arms an earlier timer then interrupts that sleep as ever, which makes the
//! netpoller's descriptor readable and calls the host. What came before the sleep began is seen by
//! [`Hosted::next_sleep`], as it is by the last look of a thread that is about to sleep.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::Driver;
use crate::observe::waits::coarse;
use crate::on_drop::OnDrop;
use crate::sched::g::yielding;
use crate::sched::m::netpoll_sleep::NetpollSleep;
use crate::sched::shared::Sched;
use crate::timers::{NEVER, saturating_nanos};

/// Ends the host's wait from any thread, or else its next one.
pub(crate) struct Unpark {
    requested: AtomicBool,
    sleep: Arc<NetpollSleep>,
}

impl Unpark {
    pub(crate) fn request(&self) {
        // Pairs with the swap in `Hosted::look`, which thus sees what the caller did before.
        self.requested.swap(true, Release);
        // Pairs with the fence with which either kind of sleep begins.
        fence(SeqCst);
        self.sleep.interrupt();
    }

    fn is_requested(&self) -> bool {
        self.requested.load(Acquire)
    }
}

/// The only driver of its runtime. It has to be dropped before that shuts down, or the host would
/// hear of the shutdown's wakes.
pub(crate) struct Hosted {
    sched: Arc<Sched>,
    pub(crate) unpark: Arc<Unpark>,
    /// The last look at the netpoller took as many events as it may. A host that waits for an edge
    /// would never hear of the rest.
    events_left: bool,
}

impl Hosted {
    pub(crate) fn new(sched: Arc<Sched>, on_work: Option<Arc<dyn Fn() + Send + Sync>>) -> Self {
        sched.netpoller().set_host(on_work);
        sched.netpoll_sleep.begin_host_sleep();
        Self {
            unpark: Arc::new(Unpark {
                requested: AtomicBool::new(false),
                sleep: sched.netpoll_sleep.clone(),
            }),
            sched,
            events_left: false,
        }
    }

    /// Calls `first`, looks at events, for which it waits up to `timeout` if there is no work, and
    /// polls up to `most` Gs. Returns how many it has polled.
    pub(crate) fn turn<R>(
        &mut self,
        first: impl FnOnce() -> R,
        timeout: Option<Duration>,
        most: usize,
    ) -> (usize, R) {
        self.sched.netpoll_sleep.end_host_sleep();
        coarse::update();
        let sleep = self.sched.netpoll_sleep.clone();
        let _awake = OnDrop(|| sleep.begin_host_sleep());
        let _on_the_way_out = yielding::WakeDeferred;
        let driver = Driver::take_over(&self.sched, Waker::noop()).expect("nobody else drives");
        driver.lend(|| {
            driver.obey_unhandled_panic();
            let output = first();
            self.look(&driver, timeout);
            (driver.run_round(most), output)
        })
    }

    fn look(&mut self, driver: &Driver, timeout: Option<Duration>) {
        let timeout_is_zero = timeout == Some(Duration::ZERO);
        let parks = !timeout_is_zero && !self.events_left && !self.has_work(driver);
        if parks {
            self.sched.config.on_park.call();
        }
        // This is read before the queues, for the reason in `Driver::advance_paused_clock`.
        let may_advance = self.may_advance_clock(timeout);
        if parks && !may_advance && !self.has_work(driver) {
            self.sleep(driver, timeout);
        } else if !self.poll(driver) && may_advance && !self.has_work(driver) {
            // A host that asks for no wait has been told that the next timer needs none.
            let wait = timeout.filter(|_| !timeout_is_zero);
            let length = wait.map_or(NEVER, saturating_nanos);
            driver.advance_to_next_timer(self.sched.clock.nanos().saturating_add(length));
        }
        self.unpark.requested.swap(false, AcqRel);
        if parks {
            self.sched.config.on_unpark.call();
        }
    }

    fn has_work(&self, driver: &Driver) -> bool {
        driver.has_gs() || self.unpark.is_requested()
    }

    /// Would a wait of up to `timeout` move a paused clock, in place of a sleep?
    fn may_advance_clock(&self, timeout: Option<Duration>) -> bool {
        self.sched.clock.is_paused()
            && (timeout.is_some_and(|it| !it.is_zero()) || self.next_deadline() != NEVER)
            && self.sched.closures.is_empty()
    }

    fn next_deadline(&self) -> u64 {
        self.sched.ps[0].wheel.next_deadline()
    }

    /// Looks at events without waiting. True if there were any, or may be more.
    fn poll(&mut self, driver: &Driver) -> bool {
        let most = self.sched.config.events_per_look();
        let mut batch = driver.own().batch.borrow_mut();
        // Even with no socket, for only this makes the descriptor unreadable again after a wake.
        (self.sched.netpoller().try_claim())
            .expect("only the driver asks")
            .poll(&mut batch, most);
        self.events_left = batch.has_filled(most);
        drop(batch);
        driver.wake_events() | self.events_left
    }

    fn sleep(&mut self, driver: &Driver, timeout: Option<Duration>) {
        let (sched, most) = (&self.sched, self.sched.config.events_per_wait);
        let limit = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // A sleep that is cancelled has not looked at the sockets.
        let mut events_left = true;
        driver.while_idle(|mut token| {
            let mut batch = driver.own().batch.borrow_mut();
            sched.netpoll_sleep.sleep_with(
                || self.next_deadline(),
                || self.has_work(driver) || self.may_advance_clock(timeout),
                |deadline| {
                    let timer = sched.clock.real_instant(deadline);
                    token.wait(&mut batch, most, timer.into_iter().chain(limit).min());
                    events_left = batch.has_filled(most);
                },
            );
        });
        self.events_left = events_left;
    }

    /// How long the host may sleep before the next turn. `None` is until it is told.
    pub(crate) fn next_sleep(&self) -> Option<Duration> {
        let p = &self.sched.ps[0];
        p.wheel.forget_cancelled();
        let is_ready = self.may_advance_clock(None)
            || self.events_left
            || self.unpark.is_requested()
            || p.meters.driver_queue_len.load(Relaxed) > 0
            || !self.sched.global.is_empty();
        let left = match self.next_deadline() {
            _ if is_ready && !self.sched.is_closed() => 0,
            NEVER => return None,
            deadline => deadline.saturating_sub(self.sched.clock.nanos()),
        };
        // A timer is due up to a millisecond after its deadline, and on tokio the wait for a long
        // timer never exceeds that timer's length. The host then waits for the rest separately.
        Some(match left {
            1_000_000_000.. => Duration::from_millis(left / 1_000_000),
            _ => Duration::from_nanos(left),
        })
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        self.sched.netpoll_sleep.end_host_sleep();
    }
}
