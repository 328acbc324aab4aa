//! `Notify`, `Barrier` and the two cells.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use gmp::sync::{Barrier, Notify, OnceCell, SetError, SetOnce, SetOnceError};

use super::{Task, now};

#[test]
fn notify_stores_one_permit_at_most() {
    let notify = Notify::new();
    notify.notify_one();
    notify.notify_last();
    now(notify.notified());
    Task::waiting(notify.notified());
}

#[test]
fn an_unseen_notification_moves_on_in_the_direction_that_it_was_sent() {
    let notify = Arc::new(Notify::new());
    let [a, b, c, d, e] = [(); 5].map(|()| Task::waiting(notify.clone().notified_owned()));
    notify.notify_one();
    notify.notify_last();
    drop((a, e));
    b.finish();
    d.finish();
    assert!(!c.is_woken());
    notify.notify_one();
    drop(c);
    now(notify.notified());
}

#[test]
fn notify_waiters_reaches_only_futures_made_before_and_leaves_the_permit() {
    let notify = Notify::new();
    let (unpolled, polled) = (notify.notified(), Task::waiting(notify.notified()));
    notify.notify_waiters();
    polled.finish();
    Task::waiting(notify.notified());
    notify.notify_one();
    now(unpolled);
    now(notify.notified());
}

#[test]
fn enabled_futures_each_get_a_notification_and_stay_complete() {
    let notify = Notify::new();
    let (mut first, mut second) = (pin!(notify.notified()), pin!(notify.notified()));
    assert!(!first.as_mut().enable() && !second.as_mut().enable());
    let polled = Task::waiting(second);
    notify.notify_one();
    notify.notify_one();
    polled.finish();
    now(first.as_mut());
    assert!(first.enable());
}

#[test]
fn a_barrier_keeps_its_rounds_apart() {
    let barrier = Barrier::new(3);
    let early = [(); 2].map(|()| Task::waiting(barrier.wait()));
    assert!(now(barrier.wait()).is_leader());
    let next_round = Task::waiting(barrier.wait());
    assert_eq!(early.map(|task| task.finish().is_leader()), [false; 2]);
    assert!(!next_round.is_woken());
    assert!(now(Barrier::new(0).wait()).is_leader());
}

#[test]
fn the_next_caller_takes_over_a_cancelled_or_failed_initialisation() {
    let cell = OnceCell::new();
    let stuck = Task::waiting(cell.get_or_init(pending));
    let failing = Task::waiting(cell.get_or_try_init(|| async { Err("down") }));
    let working = Task::waiting(cell.get_or_init(|| async { 1 }));
    let late = Task::waiting(cell.get_or_init(|| async { 2 }));
    assert_eq!(cell.set(3), Err(SetError::InitializingError(3)));
    drop(stuck);
    assert_eq!(failing.finish(), Err("down"));
    assert_eq!((working.finish(), late.finish()), (&1, &1));
    assert_eq!(cell.set(4), Err(SetError::AlreadyInitializedError(4)));
}

#[test]
fn a_cell_drops_its_value_once_and_can_be_refilled() {
    let value = Arc::new(());
    let mut cell = OnceCell::from(value.clone());
    let copy = cell.clone();
    assert!(cell.take().is_some() && cell.get_mut().is_none());
    cell.set(value.clone()).unwrap();
    assert_eq!((Arc::strong_count(&value), &cell), (3, &copy));
    drop((
        cell.into_inner(),
        copy,
        SetOnce::new_with(Some(value.clone())),
    ));
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn set_once_wakes_every_waiter_and_keeps_the_first_value() {
    let cell = SetOnce::new();
    let waiters = [(); 3].map(|()| Task::waiting(cell.wait()));
    assert_eq!((cell.set(1), cell.set(2)), (Ok(()), Err(SetOnceError(2))));
    assert_eq!(waiters.map(Task::finish), [&1; 3]);
    assert_eq!(now(cell.wait()), &1);
}
