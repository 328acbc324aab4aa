//! Blocking closures, against Ms that lose their P, the cap, sysmon and a shutdown.

use std::sync::Arc;

use super::idle::assert_one;
use super::{Item, assert_each_taken_once, model, spawn_with};
use crate::sched::blocking::queue::{Admission, ClosureQueue, Next, Promised};
use crate::sched::p::ownership::Ownership;

type Queue = ClosureQueue<usize, ()>;

fn is_admitted(queue: &Queue, closure: usize) -> bool {
    matches!(queue.admit(closure, || false), Admission::Admitted(_))
}

fn with_one_admitted(cap: usize) -> Arc<Queue> {
    let queue = Arc::new(Queue::new(cap));
    assert!(is_admitted(&queue, 0));
    queue
}

#[test]
fn a_closure_that_takes_the_last_ones_room_finds_its_thread() {
    model(4, || {
        let queue = with_one_admitted(1);
        let ending = spawn_with(&queue, |queue| {
            matches!(queue.end_on(&Arc::new(())), Next::Run(1))
        });
        let has_thread = is_admitted(&queue, 1) && queue.take_idle_thread().is_some();
        assert_one(&[has_thread, ending.join().unwrap()]);
    });
}

/// The poll may block for ever, so a promise that sysmon has missed would never be kept.
#[test]
fn a_closure_that_is_promised_as_its_m_loses_the_p_is_seen_by_sysmon() {
    model(4, || {
        let (ownership, mut lease) = Ownership::<Item, ()>::new();
        lease.hold();
        let promised = Arc::new(Promised::default());
        let sysmon = spawn_with(&promised, move |promised| {
            assert!(ownership.retake(ownership.epoch()).is_some());
            promised.take().is_some()
        });
        let refused = promised.put(0, || lease.is_valid()).is_err();
        assert_one(&[sysmon.join().unwrap(), refused]);
    });
}

#[test]
fn a_closure_that_comes_as_the_last_one_ends_does_not_wait_for_ever() {
    model(4, || {
        let queue = with_one_admitted(1);
        let ending = spawn_with(&queue, |queue| queue.end_one().is_some());
        assert_one(&[is_admitted(&queue, 1), ending.join().unwrap()]);
        assert_eq!((queue.is_empty(), queue.waiting()), (false, 0));
    });
}

#[test]
fn closures_that_race_for_the_last_room_stay_within_the_cap() {
    model(3, || {
        let queue = with_one_admitted(1);
        let ending = spawn_with(&queue, |queue| queue.end_one().is_some());
        let second = spawn_with(&queue, |queue| is_admitted(queue, 1));
        let third = is_admitted(&queue, 2);
        assert_one(&[ending.join().unwrap(), second.join().unwrap(), third]);
        assert_eq!((queue.wants_thread(), queue.waiting()), (false, 1));
    });
}

#[test]
fn a_closure_that_is_refused_a_thread_waits_only_for_one_that_will_end() {
    model(4, || {
        let queue = with_one_admitted(2);
        assert!(is_admitted(&queue, 1));
        let ending = spawn_with(&queue, |queue| queue.end_one().is_some());
        let given_up = queue.put_back_or_give_up(1).is_some();
        assert_one(&[given_up, ending.join().unwrap()]);
    });
}

#[test]
fn of_two_closures_that_are_both_refused_a_thread_neither_is_left_waiting() {
    model(3, || {
        let refused = |queue: &Arc<Queue>, closure| match queue.put_back_or_give_up(closure) {
            Some(own) => [own].into_iter().chain(queue.give_up_waiting()).collect(),
            None => Vec::new(),
        };
        let queue = with_one_admitted(2);
        assert!(is_admitted(&queue, 1));
        let second = spawn_with(&queue, move |queue| refused(queue, 1));
        assert_each_taken_once(2, [refused(&queue, 0), second.join().unwrap()]);
        assert!(queue.is_empty());
    });
}

#[test]
fn a_closure_thread_that_ends_its_call_as_the_runtime_ends_is_dismissed() {
    model(4, || {
        let queue = with_one_admitted(1);
        let ending = spawn_with(&queue, |queue| {
            matches!(queue.end_on(&Arc::new(())), Next::Exit)
        });
        assert_one(&[queue.dismiss_threads().len() == 1, ending.join().unwrap()]);
    });
}
