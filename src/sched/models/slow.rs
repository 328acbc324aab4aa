//! The slow queue, against a poll that ends, sysmon's sleep and a shutdown.

use std::panic::Location;
use std::sync::Arc;

use super::idle::assert_one;
use super::{model, spawn_with};
use crate::sched::g::raw::check_layout;
use crate::sched::m::shutdown_hold::ShutdownHold;
use crate::sched::new_g;
use crate::sched::ready::Executors;
use crate::sched::slow::order::Place;
use crate::sched::slow::queue::{Permit, SlowG, SlowQueue};
use crate::sched::slow::score::Kind;

type Queue = Arc<SlowQueue>;

/// Whether sysmon has to be woken, or `None` if the G is refused.
fn push(queue: &Queue) -> Option<bool> {
    check_layout::<Executors>();
    let (g, join) = new_g(async {}, Location::caller());
    join.detach();
    queue
        .lock(1)
        .push(SlowG { g, p: 0 }, Kind::Computing, Place::Old)
        .ok()
}

fn admit(queue: &Queue) -> Option<Permit> {
    queue.lock(1).admit(0).map(|(_, permit)| permit)
}

/// A queue whose one permit is out.
fn full() -> (Queue, Permit) {
    let queue = Queue::default();
    queue.lock(1).ceiling = 512;
    push(&queue).unwrap();
    let permit = admit(&queue).unwrap();
    (queue, permit)
}

#[test]
fn a_slow_g_that_comes_as_the_last_poll_ends_is_admitted_by_one_side() {
    model(4, || {
        let (queue, permit) = full();
        let ending = spawn_with(&queue, move |queue| {
            drop(permit);
            admit(queue)
        });
        push(&queue).unwrap();
        let (by_pusher, by_ender) = (admit(&queue), ending.join().unwrap());
        assert_one(&[by_pusher.is_some(), by_ender.is_some()]);
    });
}

#[test]
fn sysmon_sees_a_slow_g_that_waits_or_is_woken_for_it() {
    model(4, || {
        // It has been looking for the sake of the first G.
        let (queue, _permit) = full();
        let sysmon = spawn_with(&queue, |queue| queue.lock(1).needs_looks());
        let wakes = push(&queue).unwrap();
        assert!(sysmon.join().unwrap() || wakes);
    });
}

#[test]
fn no_slow_g_is_left_waiting_after_a_shutdown() {
    model(4, || {
        let (queue, _permit) = full();
        let pusher = spawn_with(&queue, |queue| {
            // As sysmon does after each check of the room.
            queue.lock(1).resume();
            push(queue).is_none()
        });
        let swept = queue.lock(1).close();
        assert_one(&[swept.len() == 1, pusher.join().unwrap()]);
    });
}

#[test]
fn a_runtime_is_never_at_rest_while_a_slow_g_goes_to_its_m() {
    model(4, || {
        let ((queue, permit), hold) = (full(), Arc::new(ShutdownHold::default()));
        let m = spawn_with(&hold, move |hold| {
            hold.take();
            permit.begin(Arc::default());
            permit
        });
        let has_arrived = queue.lock(1).all_have_begun();
        assert!(!has_arrived || hold.is_held());
        drop(m.join().unwrap());
    });
}
