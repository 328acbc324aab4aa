//! Blocking closures, against Ms that park or lose their P, the cap, sysmon and a shutdown.

use std::iter::from_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::idle::{P, assert_one, lists};
use super::{Item, assert_each_taken_once, model, spawn_with};
use crate::primitive::fence;
use crate::sched::blocking::queue::{Admission, Backlog, ClosureQueue, Placed, Route};
use crate::sched::p::ownership::Ownership;

type Queue = ClosureQueue<usize>;

#[track_caller]
fn admit(queue: &Queue, closure: usize, route: Route) -> Placed<usize> {
    match queue.admit(closure, false, |_| route) {
        Admission::Admitted(placed) => placed,
        _ => panic!("it was not admitted"),
    }
}

#[test]
fn an_m_that_parks_sees_an_offered_closure_or_is_woken_for_it() {
    for first_promised in [false, true] {
        model(3, move || {
            let ((idle, _), queue) = (lists(2, 2), Arc::new(Queue::new(1)));
            let offering = spawn_with(&queue, {
                let idle = idle.clone();
                move |queue| {
                    if first_promised {
                        assert!(matches!(admit(queue, 0, Route::OwnM), Placed::Promised));
                        queue.break_promise();
                    } else {
                        assert!(matches!(admit(queue, 0, Route::AnyP), Placed::Offered));
                    }
                    fence(SeqCst);
                    idle.wake_one().is_some()
                }
            });
            let (_, wake) = idle.park(&Arc::new(1), Some(P(1)), false, || queue.any_offered());
            assert_one(&[wake.is_some(), offering.join().unwrap()]);
            assert_eq!(queue.take_ready(false), Some(0));
        });
    }
}

/// The poll may block for ever, so a promise that sysmon has missed would never be kept.
#[test]
fn a_closure_that_is_promised_as_its_m_loses_the_p_is_seen_by_sysmon() {
    model(4, || {
        let (ownership, mut lease) = Ownership::<Item, ()>::new();
        lease.hold();
        let queue = Arc::new(Queue::new(1));
        let sysmon = spawn_with(&queue, move |queue| {
            assert!(ownership.retake(ownership.epoch()).is_some());
            queue.backlog() != Backlog::default()
        });
        let route = |_: &usize| match lease.is_valid() {
            true => Route::OwnM,
            false => Route::AnyP,
        };
        let offered = matches!(
            queue.admit(0, false, route),
            Admission::Admitted(Placed::Offered)
        );
        assert!(sysmon.join().unwrap() || offered);
    });
}

#[test]
fn each_ready_closure_starts_once_whoever_takes_it() {
    for rescued in [false, true] {
        model(3, move || {
            let queue = Arc::new(Queue::new(2));
            let _offered = admit(&queue, 0, Route::AnyP);
            let promiser = spawn_with(&queue, |queue| {
                let _promised = admit(queue, 1, Route::OwnM);
                Vec::from_iter(queue.take_ready(true))
            });
            let sysmon = spawn_with(&queue, move |queue| {
                Vec::from_iter(rescued.then(|| queue.take_ready(true)).flatten())
            });
            let by_offer = Vec::from_iter(from_fn(|| queue.take_ready(false)));
            let (by_promise, by_sysmon) = (promiser.join().unwrap(), sysmon.join().unwrap());
            assert_each_taken_once(2, [by_offer, by_promise, by_sysmon]);
            // An offer that is left over would keep every M from parking.
            assert!(!queue.any_offered());
        });
    }
}

#[test]
fn a_closure_that_comes_as_the_last_one_ends_does_not_wait_for_ever() {
    model(4, || {
        let queue = Arc::new(Queue::new(1));
        let _running = admit(&queue, 0, Route::NoP);
        let ending = spawn_with(&queue, |queue| queue.admit_next(1).is_some());
        let admitted = matches!(
            queue.admit(1, false, |_| Route::NoP),
            Admission::Admitted(_)
        );
        assert_one(&[admitted, ending.join().unwrap()]);
        assert_eq!(queue.running_and_waiting(), (1, 0));
    });
}

#[test]
fn no_closure_is_left_ready_after_a_shutdown() {
    for has_waited in [false, true] {
        model(4, move || {
            let queue = Arc::new(Queue::new(1));
            if has_waited {
                let _admitted = admit(&queue, 0, Route::NoP);
            }
            let spawner = spawn_with(&queue, move |queue| {
                let admission = match has_waited {
                    true => Admission::Admitted(queue.place(0, |_| Route::AnyP)),
                    false => queue.admit(0, false, |_| Route::AnyP),
                };
                match admission {
                    Admission::Closed(own) | Admission::Admitted(Placed::WantsThread(own)) => {
                        vec![own]
                    }
                    _ => Vec::new(),
                }
            });
            queue.close();
            let swept = Vec::from_iter(from_fn(|| queue.take_ready(true)));
            assert_each_taken_once(1, [swept, spawner.join().unwrap()]);
        });
    }
}
