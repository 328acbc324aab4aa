//! The steps of a shutdown, against Ms that park, Gs that end and spawns that come late.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::idle::{Idle, P, assert_one, lists};
use super::{assert_each_taken_once, model, spawn_with};
use crate::primitive::{AtomicUsize, fence};
use crate::sched::g::list::GList;
use crate::sched::m::shutdown_hold::ShutdownHold;
use crate::sched::shared::global_queue::GlobalQueue;
use crate::sched::shared::lifecycle::Lifecycle;

struct Runtime {
    lifecycle: Lifecycle,
    idle: Arc<Idle>,
    list: GList,
    global: GlobalQueue<usize>,
    drains: AtomicUsize,
    hold: ShutdownHold,
}

impl Runtime {
    fn new(procs: usize, busy: usize, alive: usize) -> Arc<Self> {
        let list = GList::new(1);
        (0..alive).for_each(|_| list.count_spawn());
        Arc::new(Self {
            lifecycle: Lifecycle::default(),
            idle: lists(procs, busy).0,
            list,
            global: GlobalQueue::new(),
            drains: AtomicUsize::new(0),
            hold: ShutdownHold::default(),
        })
    }

    fn advance(&self) -> bool {
        self.lifecycle.advance(
            || self.idle.all_ps_are_idle() && !self.hold.is_held(),
            || assert_eq!(self.drains.fetch_add(1, Relaxed), 0),
            || self.list.alive(|| 0, || 0) == 0,
        )
    }

    /// Tells whether this thread has ended the runtime, as `park` does.
    fn shut_down(&self) -> bool {
        assert!(self.lifecycle.close());
        self.lifecycle.swept();
        self.advance()
    }

    fn park(&self, p: Option<P>) -> bool {
        let (_, wake) = self.idle.park(&Arc::new(9), p, false, || false);
        assert!(wake.is_none());
        self.advance()
    }
}

#[test]
fn a_shutdown_ends_however_the_last_ps_go_idle() {
    model(2, || {
        let runtime = Runtime::new(2, 2, 0);
        let ms = [0, 1].map(|index| spawn_with(&runtime, move |rt| rt.park(Some(P(index)))));
        let ended = runtime.shut_down();
        let [first, second] = ms.map(|m| m.join().unwrap());
        assert_one(&[ended, first, second]);
        assert_eq!(runtime.drains.load(Relaxed), 1);
    });
}

#[test]
fn a_shutdown_ends_when_its_last_g_does_on_an_m_with_no_p() {
    model(3, || {
        let runtime = Runtime::new(1, 0, 1);
        let m = spawn_with(&runtime, |runtime| {
            assert!(!runtime.lifecycle.is_over());
            runtime.list.count_end();
            runtime.park(None)
        });
        assert_one(&[runtime.shut_down(), m.join().unwrap()]);
    });
}

#[test]
fn a_g_that_is_queued_as_the_runtime_ends_is_taken_by_one_side() {
    model(3, || {
        let runtime = Runtime::new(1, 0, 0);
        let spawner = spawn_with(&runtime, |runtime| {
            runtime.global.push(0);
            fence(SeqCst);
            runtime.lifecycle.take_stragglers(&runtime.global)
        });
        assert!(runtime.shut_down());
        let taken = runtime.lifecycle.take_stragglers(&runtime.global);
        assert_each_taken_once(1, [taken, spawner.join().unwrap()]);
    });
}

/// The call may wait for the drain, so its M takes no further step.
#[test]
fn a_call_that_is_announced_as_the_runtime_closes_is_waited_for_or_does_not_stop_the_drain() {
    model(4, || {
        let runtime = Runtime::new(1, 0, 1);
        runtime.hold.take();
        let m = spawn_with(&runtime, |runtime| {
            runtime
                .hold
                .release_unless_closed(|| runtime.lifecycle.is_closed());
            runtime.hold.is_held()
        });
        assert!(!runtime.shut_down());
        let is_waited_for = m.join().unwrap();
        assert!(is_waited_for || runtime.drains.load(Relaxed) == 1);
    });
}
