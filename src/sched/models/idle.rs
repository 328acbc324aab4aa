//! Parking and waking, Ms that come back or are recruited, and changes to the number of Ps.

use std::sync::Arc;

use loom::thread::JoinHandle;

use super::{Item, item, model, spawn_with};
use crate::sched::m::idle::{self, Indexed, SleepOn};
use crate::sched::p::ownership::{Ownership, Pushed};

#[derive(Debug, PartialEq)]
pub(super) struct P(pub(super) usize);

impl Indexed for P {
    fn index(&self) -> usize {
        self.0
    }
}

/// An M is the index of the P that it began with.
pub(super) type Idle = idle::Idle<P, usize>;

/// `procs` Ps, of which those from `busy` on are idle. Also returns their Ms, the watcher first.
pub(super) fn lists(procs: usize, busy: usize) -> (Arc<Idle>, Vec<Arc<usize>>) {
    let idle = Arc::new(Idle::new(false));
    let ps: Vec<P> = (0..procs).map(|_| idle.add_p(P).unwrap()).collect();
    let park = |p: P| {
        let m = Arc::new(p.0);
        assert!(idle.park(&m, Some(p), false, || false).1.is_none());
        m
    };
    let parked = ps.into_iter().skip(busy).map(park).collect();
    (idle, parked)
}

/// An M that pushes to its ring and tells whether it has woken another, and a look at that ring.
fn producer(idle: &Arc<Idle>) -> (JoinHandle<bool>, impl Fn() -> bool + Clone + use<>) {
    let (ownership, mut lease) = Ownership::<Item, ()>::new();
    lease.hold();
    let queue = ownership.current_queue().queue.clone();
    let producing = spawn_with(idle, move |idle| {
        assert!(matches!(lease.push_back(item(0)), Pushed::Ring));
        idle.wake_one().is_some()
    });
    (producing, move || queue.len() > 0)
}

#[track_caller]
pub(super) fn assert_one(outcomes: &[bool]) {
    assert_eq!(
        outcomes.iter().filter(|&&yes| yes).count(),
        1,
        "{outcomes:?}"
    );
}

#[test]
fn an_m_that_parks_sees_the_new_item_or_is_woken_for_it() {
    for was_spinning in [false, true] {
        model(4, move || {
            let (idle, _) = lists(2, 2);
            assert!(!was_spinning || idle.start_spinning(1));
            let (producing, has_work) = producer(&idle);
            let (_, wake) = idle.park(&Arc::new(1), Some(P(1)), was_spinning, has_work);
            assert_one(&[wake.is_some(), producing.join().unwrap()]);
            assert_eq!((idle.spinning(), idle.idle_ps()), (1, 0));
        });
    }
}

#[test]
fn a_spinner_that_finds_other_work_passes_on_the_wake_that_it_has_held_back() {
    model(4, || {
        let (idle, _) = lists(3, 2);
        assert!(idle.start_spinning(1));
        let (producing, has_work) = producer(&idle);
        assert_one(&[
            idle.stop_spinning(has_work).is_some(),
            producing.join().unwrap(),
        ]);
    });
}

#[test]
fn an_item_is_not_left_between_a_spinner_that_stops_and_an_m_that_parks() {
    model(2, || {
        let (idle, _) = lists(3, 3);
        assert!(idle.start_spinning(1));
        let (producing, has_work) = producer(&idle);
        let stopping = spawn_with(&idle, {
            let has_work = has_work.clone();
            |idle| idle.stop_spinning(has_work).is_some()
        });
        let (_, wake) = idle.park(&Arc::new(2), Some(P(2)), false, has_work);
        assert_one(&[
            wake.is_some(),
            producing.join().unwrap(),
            stopping.join().unwrap(),
        ]);
    });
}

#[test]
fn two_producers_wake_one_m() {
    model(4, || {
        let (idle, _) = lists(4, 2);
        let other = spawn_with(&idle, |idle| idle.wake_one().is_some());
        assert_one(&[idle.wake_one().is_some(), other.join().unwrap()]);
    });
}

#[test]
fn an_idle_p_goes_to_one_of_a_wake_the_watcher_and_an_m_that_comes_back() {
    model(3, || {
        let (idle, parked) = lists(1, 0);
        let waking = spawn_with(&idle, |idle| idle.wake_one());
        let coming_back = spawn_with(&idle, |idle| idle.take_p(Some(0)));
        let left = idle.leave_watch(&parked[0]);
        let (woken, taken) = (waking.join().unwrap(), coming_back.join().unwrap());
        assert_one(&[
            woken.is_some(),
            taken.is_some(),
            matches!(left, Some(Some(_))),
        ]);
        // The watcher waits for a job exactly if it is sent one, and that interrupts its sleep.
        assert_eq!(left.is_none(), woken.is_some_and(|(_, m)| m.was_watcher));
    });
}

#[test]
fn neither_a_handoff_nor_a_retirement_takes_the_m_that_an_idle_p_needs() {
    model(3, || {
        let (idle, parked) = lists(4, 1);
        // An M that has come back takes one of the idle Ps, which leaves one parked M over.
        assert!(idle.take_p(None).is_some());
        let recruiting = spawn_with(&idle, |idle| idle.recruit().is_some());
        let retiring = spawn_with(&idle, move |idle| idle.retire(&parked[1]));
        assert!(idle.wake_one().is_some());
        assert_one(&[recruiting.join().unwrap(), retiring.join().unwrap()]);
        assert!(idle.stop_spinning(|| true).is_some());
    });
}

#[test]
fn when_the_last_p_goes_idle_one_m_watches() {
    model(4, || {
        let (idle, parked) = lists(2, 1);
        let park = |idle: &Idle, m, p| idle.park(&m, p, false, || false).0 == SleepOn::Netpoller;
        let watcher = spawn_with(&idle, move |idle| {
            let p = idle.leave_watch(&parked[0]).unwrap();
            park(idle, parked[0].clone(), p)
        });
        assert_one(&[
            park(&idle, Arc::new(0), Some(P(0))),
            watcher.join().unwrap(),
        ]);
        assert_eq!(idle.busy_ps(), 0);
    });
}

#[test]
fn a_p_that_parks_as_the_limit_falls_does_not_stay_idle() {
    model(4, || {
        let (idle, _) = lists(2, 2);
        let resizing = spawn_with(&idle, |idle| idle.lower_limit(1));
        assert!(
            idle.park(&Arc::new(1), Some(P(1)), false, || false)
                .1
                .is_none()
        );
        resizing.join().unwrap();
        assert_eq!((idle.take_p(Some(1)), idle.busy_ps()), (None, 1));
    });
}

#[test]
fn a_p_that_parks_as_the_limit_falls_and_rises_is_in_service_once() {
    model(4, || {
        let (idle, _) = lists(2, 2);
        let resizing = spawn_with(&idle, |idle| {
            idle.lower_limit(1);
            idle.add_p(P)
        });
        assert!(
            idle.park(&Arc::new(1), Some(P(1)), false, || false)
                .1
                .is_none()
        );
        assert_one(&[
            resizing.join().unwrap().is_some(),
            idle.take_p(None).is_some(),
        ]);
        assert_eq!((idle.procs(), idle.busy_ps()), (2, 2));
    });
}

#[test]
fn an_m_that_parks_as_the_runtime_ends_is_dismissed() {
    model(4, || {
        let (idle, _) = lists(1, 1);
        let ending = spawn_with(&idle, |idle| idle.dismiss_all(|_| {}).len());
        let (sleep_on, _) = idle.park(&Arc::new(0), Some(P(0)), false, || false);
        assert_one(&[sleep_on == SleepOn::Nothing, ending.join().unwrap() == 1]);
        assert_eq!(idle.take_p(None), None);
    });
}
