use std::sync::Arc;

use futures::FutureExt;
use gmp::sync::watch;

use super::{Task, now};
use crate::support::panic_message;

#[test]
fn the_last_value_is_seen_before_the_close() {
    let (sender, mut receiver) = watch::channel(0);
    let second = sender.clone();
    let task = Task::waiting(receiver.changed());
    drop(sender);
    assert!(!task.is_woken());
    second.send(1).unwrap();
    drop(second);
    task.finish().unwrap();
    assert!(now(receiver.changed()).is_err() && receiver.has_changed().is_err());
    assert_eq!(*receiver.borrow(), 1);
}

#[test]
fn wait_for_is_shown_each_value_once_starting_with_the_present_one() {
    let (sender, mut receiver) = watch::channel(0);
    let mut shown = vec![];
    let mut task = Task::waiting(receiver.wait_for(|value| {
        shown.push(*value);
        *value > 1
    }));
    sender.send(1).unwrap();
    assert!(task.poll().is_pending() && task.poll().is_pending());
    drop(sender);
    assert!(task.finish().is_err());
    assert_eq!(shown, [0, 1]);
    assert!(
        !now(receiver.wait_for(|value| *value == 1))
            .unwrap()
            .has_changed()
    );
}

#[test]
fn a_silent_or_panicking_change_stays_and_tells_nobody() {
    let (sender, mut receiver) = watch::channel(vec![]);
    let task = Task::waiting(receiver.changed());
    assert!(!sender.send_if_modified(|list| {
        list.push(1);
        false
    }));
    panic_message(|| {
        sender.send_modify(|list| {
            list.push(2);
            panic!("midway");
        });
    });
    assert!(!task.is_woken());
    assert_eq!(sender.send_replace(vec![]), [1, 2]);
    task.finish().unwrap();
}

#[test]
fn subscribing_reopens_a_deserted_channel() {
    let (sender, receiver) = watch::channel(0);
    let closed = Task::waiting(sender.closed());
    drop(receiver);
    closed.finish();
    assert_eq!(sender.send(1).unwrap_err().0, 1);
    let receiver = sender.subscribe();
    sender.send(2).unwrap();
    assert_eq!(*receiver.borrow(), 2);
}

#[test]
fn a_value_that_wait_for_has_waited_for_counts_as_seen() {
    let (sender, mut receiver) = watch::channel(0);
    let task = Task::waiting(receiver.wait_for(|value| *value == 1));
    sender.send(1).unwrap();
    assert!(!task.finish().unwrap().has_changed());
    sender.send(2).unwrap();
    assert!(now(receiver.wait_for(|_| true)).unwrap().has_changed());
}

#[test]
fn a_receiver_that_cancels_again_and_again_wakes_only_the_task_that_waits_now() {
    let (sender, mut receiver) = watch::channel(0);
    for value in 1..4 {
        let cancelled = [(); 3].map(|()| Task::waiting(receiver.changed()).wakes);
        assert!(cancelled.iter().all(|it| Arc::strong_count(it) == 1));
        let mut task = Task::waiting(receiver.changed());
        assert!(task.poll().is_pending());
        sender.send(value).unwrap();
        task.finish().unwrap();
    }
    (0..3).for_each(|_| drop(Task::waiting(receiver.changed())));
    let task = Task::waiting(receiver.wait_for(|_| false).map(|it| it.is_err()));
    drop(sender);
    assert!(task.finish());
}

#[test]
fn a_receiver_that_has_cancelled_waits_leaves_nothing_behind() {
    let value = Arc::new(());
    let (sender, mut receiver) = watch::channel(value.clone());
    (0..3).for_each(|_| drop(Task::waiting(receiver.changed())));
    drop(receiver);
    assert!(sender.is_closed());
    drop(sender);
    assert_eq!(Arc::strong_count(&value), 1);
}
