//! Blocking closures, against Ms that park or lose their P, the cap, sysmon and a shutdown.

use std::iter::from_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::idle::{P, assert_one, lists};
use super::{Item, assert_each_taken_once, model, spawn_with};
use crate::primitive::fence;
use crate::sched::blocking::queue::{Admission, ClosureQueue, Promised};
use crate::sched::p::ownership::Ownership;

type Queue = ClosureQueue<usize>;

fn is_admitted(queue: &Queue, closure: usize) -> bool {
    matches!(queue.admit(closure, || false), Admission::Admitted(_))
}

fn with_one_admitted(cap: usize) -> Arc<Queue> {
    let queue = Arc::new(Queue::new(cap));
    assert!(is_admitted(&queue, 0));
    queue
}

#[test]
fn an_m_that_parks_sees_an_offered_closure_or_is_woken_for_it() {
    model(3, || {
        let ((idle, _), queue) = (lists(2, 2), with_one_admitted(1));
        let offering = spawn_with(&queue, {
            let idle = idle.clone();
            move |queue| {
                queue.offer(0).unwrap();
                fence(SeqCst);
                idle.wake_one().is_some()
            }
        });
        let (_, wake) = idle.park(&Arc::new(1), Some(P(1)), false, || queue.any_offered());
        assert_one(&[wake.is_some(), offering.join().unwrap()]);
        assert_eq!(queue.take_offered(), Some(0));
        // An offer that is left over would keep every M from parking.
        assert!(!queue.any_offered());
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
        assert_eq!(queue.running_and_waiting(), (1, 0));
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
        assert_eq!(queue.running_and_waiting(), (1, 1));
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
fn no_closure_is_left_on_offer_after_a_shutdown() {
    model(4, || {
        let queue = with_one_admitted(2);
        let spawner = spawn_with(&queue, |queue| Vec::from_iter(queue.offer(0).err()));
        queue.close();
        let swept = Vec::from_iter(from_fn(|| queue.take_offered()));
        assert_each_taken_once(1, [swept, spawner.join().unwrap()]);
        assert!(matches!(queue.admit(1, || false), Admission::Closed(1)));
    });
}
