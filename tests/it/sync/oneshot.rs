use std::sync::Arc;

use gmp::sync::oneshot::{self, error::TryRecvError};

use super::{Task, now};
use crate::support::panic_message;

#[test]
fn the_value_wakes_the_latest_poller_and_outlives_a_cancelled_wait() {
    let (sender, mut receiver) = oneshot::channel();
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    let mut task = Task::waiting(&mut receiver);
    assert!(task.poll().is_pending());
    sender.send(7).unwrap();
    assert!(task.is_woken());
    drop(task);
    assert!(!receiver.is_empty() && !receiver.is_terminated());
    assert_eq!(now(&mut receiver), Ok(7));
    assert!(receiver.is_empty() && receiver.is_terminated());
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
    assert_eq!(panic_message(|| now(receiver)), "called after complete");
}

#[test]
fn each_end_hears_the_other_go() {
    let (sender, receiver) = oneshot::channel::<()>();
    let task = Task::waiting(receiver);
    drop(sender);
    assert!(task.finish().is_err());

    let (mut sender, receiver) = oneshot::channel();
    let task = Task::waiting(sender.closed());
    drop(receiver);
    task.finish();
    assert_eq!(sender.send(7), Err(7));
}

#[test]
fn closing_refuses_a_later_value_but_keeps_an_earlier_one() {
    let (mut sender, mut receiver) = oneshot::channel();
    let task = Task::waiting(sender.closed());
    receiver.close();
    task.finish();
    assert_eq!(sender.send(7), Err(7));
    assert!(receiver.blocking_recv().is_err());

    let (sender, mut receiver) = oneshot::channel();
    sender.send(7).unwrap();
    receiver.close();
    assert_eq!(receiver.try_recv(), Ok(7));
}

#[test]
fn an_unread_value_is_dropped_with_the_receiver() {
    let value = Arc::new(());
    let (sender, receiver) = oneshot::channel();
    sender.send(value.clone()).unwrap();
    drop(receiver);
    assert_eq!(Arc::strong_count(&value), 1);
}
