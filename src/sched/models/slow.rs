//! The slow queue, against a poll that ends, sysmon's sleep and a shutdown.

use std::sync::Arc;

use super::idle::assert_one;
use super::{assert_each_taken_once, model, spawn_with};
use crate::sched::m::shutdown_hold::ShutdownHold;
use crate::sched::slow::queue::{Place, SlowQueue};
use crate::sched::slow::record::{Kind, Ticket};

type Queue = Arc<SlowQueue<usize, ()>>;

fn push(queue: &Queue, g: usize) -> Result<(), usize> {
    let ticket = Ticket {
        kind: Kind::Computing,
        is_new: false,
        is_doubtful: false,
        expected: 1,
        is_granted: false,
    };
    queue.lock(1).push(g, ticket, 0)
}

fn admit(queue: &Queue) -> Option<(usize, Place<usize, ()>)> {
    queue.lock(1).admit(0)
}

/// A queue whose one place is taken.
fn full() -> (Queue, Place<usize, ()>) {
    let queue = SlowQueue::new(512);
    push(&queue, 0).unwrap();
    let (_, place) = admit(&queue).unwrap();
    (queue, place)
}

#[test]
fn a_slow_g_that_comes_as_the_last_poll_ends_is_admitted_by_one_side() {
    model(4, || {
        let (queue, place) = full();
        let ending = spawn_with(&queue, move |queue| {
            drop(place);
            admit(queue)
        });
        push(&queue, 1).unwrap();
        let (by_pusher, by_ender) = (admit(&queue), ending.join().unwrap());
        assert_one(&[by_pusher.is_some(), by_ender.is_some()]);
    });
}

#[test]
fn sysmon_sees_a_slow_g_that_waits_or_is_woken_for_it() {
    model(4, || {
        let (queue, _place) = full();
        // It has been looking for the sake of an earlier G.
        push(&queue, 1).unwrap();
        assert!(queue.needs_looks(1));
        assert_eq!(queue.lock(2).take_for_a_p(0), Some(1));
        let sysmon = spawn_with(&queue, |queue| queue.needs_looks(1));
        push(&queue, 2).unwrap();
        let wakes = queue.lock(1).must_wake_sysmon();
        assert!(sysmon.join().unwrap() || wakes);
    });
}

#[test]
fn no_slow_g_is_left_waiting_after_a_shutdown() {
    model(4, || {
        let (queue, _place) = full();
        let pusher = spawn_with(&queue, |queue| Vec::from_iter(push(queue, 0).err()));
        let swept = queue.lock(1).close();
        assert_each_taken_once(1, [swept, pusher.join().unwrap()]);
    });
}

#[test]
fn a_runtime_is_never_at_rest_while_a_slow_g_goes_to_its_m() {
    model(4, || {
        let ((queue, place), hold) = (full(), Arc::new(ShutdownHold::default()));
        let m = spawn_with(&hold, move |hold| {
            hold.take();
            place.begin(());
            place
        });
        let has_arrived = queue.lock(1).is_at_rest();
        assert!(!has_arrived || hold.is_held());
        drop(m.join().unwrap());
    });
}
