//! Random operations on each channel, checked step by step against the plainest model of it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use fastrand::Rng;
use gmp::sync::mpsc::error::{TryRecvError, TrySendError};
use gmp::sync::mpsc::{self, Permit};
use gmp::sync::{broadcast, oneshot, watch};

use super::Task;

fn for_each_seed(check: impl Fn(&mut Rng)) {
    for seed in 0..400 {
        println!("seed {seed}");
        check(&mut Rng::with_seed(seed));
    }
}

/// A send, or a reservation, that has been polled and has not completed.
struct Request<'a> {
    task: Task<'a, Option<Vec<Permit<'a, u32>>>>,
    message: Option<u32>,
    wanted: usize,
    paid: usize,
}

/// The state that a bounded channel should have.
#[derive(Default)]
struct Bounded<'a> {
    free: usize,
    closed: bool,
    messages: VecDeque<u32>,
    requests: Vec<Request<'a>>,
    permits: Vec<Permit<'a, u32>>,
}

impl Bounded<'_> {
    fn release(&mut self, slots: usize) {
        self.free += slots;
        for request in self.requests.iter_mut().filter(|_| !self.closed) {
            let share = self.free.min(request.wanted - request.paid);
            request.paid += share;
            self.free -= share;
        }
    }

    fn poll_request(&mut self, index: usize) {
        let request = &mut self.requests[index];
        let outcome = request.task.poll();
        assert_eq!(
            outcome.is_ready(),
            self.closed || request.paid == request.wanted
        );
        if let Poll::Ready(outcome) = outcome {
            let Request { message, paid, .. } = self.requests.remove(index);
            assert_eq!(outcome.is_none(), self.closed);
            match outcome {
                Some(permits) => {
                    self.messages.extend(message);
                    self.permits.extend(permits);
                }
                None => self.release(paid),
            }
        }
    }
}

#[test]
fn a_bounded_channel_is_a_fair_queue() {
    for_each_seed(|rng| {
        let capacity = rng.usize(1..6);
        let (sender, mut receiver) = mpsc::channel(capacity);
        let sender = &sender;
        let mut model = Bounded {
            free: capacity,
            ..Bounded::default()
        };
        let mut receiver_wakes = None;
        for step in 0..200 {
            let request = rng.choice(0..model.requests.len());
            match (rng.u32(0..100), request) {
                (0..15, _) => {
                    let expected = match (model.closed, model.free) {
                        (true, _) => Err(TrySendError::Closed(step)),
                        (_, 0) => Err(TrySendError::Full(step)),
                        _ => Ok(()),
                    };
                    assert_eq!(sender.try_send(step), expected);
                    if expected.is_ok() {
                        model.free -= 1;
                        model.messages.push_back(step);
                    }
                }
                (kind @ 15..35, _) => {
                    let message = (kind < 30).then_some(step);
                    let wanted = message.map_or(rng.usize(0..=capacity), |_| 1);
                    let task = Task::new(async move {
                        match message {
                            Some(message) => sender.send(message).await.ok().map(|()| vec![]),
                            None => sender.reserve_many(wanted).await.ok().map(Vec::from_iter),
                        }
                    });
                    model.requests.push(Request {
                        task,
                        message,
                        wanted,
                        paid: 0,
                    });
                    model.release(0);
                    model.poll_request(model.requests.len() - 1);
                }
                (35..55, Some(index)) => model.poll_request(index),
                (55..62, Some(index)) => {
                    let paid = model.requests.remove(index).paid;
                    model.release(paid);
                }
                (62..72, _) => match model.permits.pop() {
                    Some(permit) if rng.bool() => {
                        permit.send(step);
                        model.messages.push_back(step);
                    }
                    unused => model.release(unused.into_iter().count()),
                },
                (72, _) if step > 100 => {
                    receiver.close();
                    model.closed = true;
                    receiver_wakes = None;
                }
                (73..100, _) => {
                    let limit = if rng.bool() { 1 } else { rng.usize(2..5) };
                    let finished = model.closed && model.free == capacity;
                    let count = limit.min(model.messages.len());
                    let expected: Vec<u32> = model.messages.drain(..count).collect();
                    let mut task = Task::new(poll_fn(|cx| match limit {
                        1 => receiver.poll_recv(cx).map(Vec::from_iter),
                        _ => {
                            let mut buffer = vec![];
                            receiver
                                .poll_recv_many(cx, &mut buffer, limit)
                                .map(|_| buffer)
                        }
                    }));
                    let waits = count == 0 && !finished;
                    assert_eq!(
                        task.poll(),
                        if waits {
                            Poll::Pending
                        } else {
                            Poll::Ready(expected)
                        }
                    );
                    receiver_wakes = waits.then_some(task.wakes);
                    model.release(count);
                }
                _ => {}
            }
            assert_eq!(
                (sender.capacity(), receiver.len()),
                (model.free, model.messages.len())
            );
            for request in &model.requests {
                assert_eq!(
                    request.task.is_woken(),
                    model.closed || request.paid == request.wanted
                );
            }
            if let Some(wakes) = &receiver_wakes {
                let finished = model.closed && model.free == capacity;
                assert_eq!(wakes.get() > 0, finished || !model.messages.is_empty());
            }
        }
    });
}

#[test]
fn an_unbounded_channel_is_a_queue_through_bursts() {
    for_each_seed(|rng| {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let (mut sent, mut read) = (0, 0);
        for _ in 0..10 {
            for _ in 0..rng.u64(0..60) {
                sender.send([sent; 128]).unwrap();
                sent += 1;
            }
            for _ in 0..rng.u64(0..70) {
                let expected = if read < sent {
                    Ok(read)
                } else {
                    Err(TryRecvError::Empty)
                };
                assert_eq!(receiver.try_recv().map(|message| message[127]), expected);
                read = sent.min(read + 1);
            }
            assert_eq!(receiver.len(), sent - read);
        }
    });
}

#[test]
fn a_broadcast_channel_is_a_window_on_a_log() {
    use broadcast::error::TryRecvError::{Empty, Lagged};
    for_each_seed(|rng| {
        let asked = rng.usize(1..7) * rng.choice([1, 1, 12]).unwrap();
        let window = asked.next_power_of_two() as u64;
        let sender = broadcast::Sender::new(asked);
        let mut receivers: Vec<(broadcast::Receiver<u64>, u64)> = vec![];
        let mut sent: u64 = 0;
        for _ in 0..200 {
            let oldest = sent.saturating_sub(window);
            match (rng.u32(0..20), rng.choice(0..receivers.len())) {
                (0, _) => receivers.push((sender.subscribe(), sent)),
                (1, Some(index)) => drop(receivers.remove(index)),
                (2..12, Some(index)) => {
                    let (receiver, next) = &mut receivers[index];
                    let (expected, after) = match *next {
                        next if next < oldest => (Err(Lagged(oldest - next)), oldest),
                        next if next == sent => (Err(Empty), next),
                        next => (Ok(next), next + 1),
                    };
                    assert_eq!(receiver.try_recv(), expected);
                    *next = after;
                }
                _ => {
                    assert_eq!(sender.send(sent).unwrap_or(0), receivers.len());
                    sent += u64::from(!receivers.is_empty());
                }
            }
            for (receiver, next) in &receivers {
                assert_eq!(receiver.len() as u64, sent - next);
            }
            let behind = receivers
                .iter()
                .map(|(_, next)| sent - next)
                .max()
                .unwrap_or(0);
            assert_eq!(sender.len() as u64, behind.min(window));
        }
    });
}

#[test]
fn a_watch_channel_is_a_value_and_a_flag_for_each_receiver() {
    for_each_seed(|rng| {
        let (sender, receiver) = watch::channel(0);
        let mut receivers = vec![(receiver, false)];
        let mut value = 0;
        for step in 1..100 {
            let index = rng.usize(0..receivers.len());
            let (receiver, unseen) = &mut receivers[index];
            match rng.u32(0..8) {
                0 => {
                    assert_eq!(sender.send_replace(step), value);
                    value = step;
                    receivers.iter_mut().for_each(|(_, unseen)| *unseen = true);
                }
                1 => receivers.push((sender.subscribe(), false)),
                2 => receivers.push(receivers[index].clone()),
                3 => {
                    receiver.mark_changed();
                    *unseen = true;
                }
                4 => {
                    receiver.mark_unchanged();
                    *unseen = false;
                }
                5 => assert_eq!(
                    receiver.borrow_and_update().has_changed(),
                    std::mem::take(unseen)
                ),
                _ => assert_eq!(
                    Task::new(receiver.changed()).poll().is_ready(),
                    std::mem::take(unseen)
                ),
            }
            for (receiver, unseen) in &receivers {
                assert_eq!(
                    (*receiver.borrow(), receiver.has_changed().unwrap()),
                    (value, *unseen)
                );
            }
            assert_eq!(sender.receiver_count(), receivers.len());
        }
    });
}

#[test]
fn a_oneshot_channel_delivers_what_it_accepted_once() {
    use oneshot::error::TryRecvError::{Closed, Empty};
    for_each_seed(|rng| {
        let (sender, mut receiver) = oneshot::channel();
        let mut sender = Some(sender);
        let (mut value, mut closed) = (None, false);
        for _ in 0..8 {
            match rng.u32(0..6) {
                0 => sender = None,
                1 => {
                    receiver.close();
                    closed = true;
                }
                2 | 3 => {
                    if let Some(sender) = sender.take() {
                        assert_eq!(sender.send(7).is_err(), closed);
                        value = (!closed).then_some(7);
                    }
                }
                _ => {
                    let otherwise = if closed || sender.is_none() {
                        Closed
                    } else {
                        Empty
                    };
                    assert_eq!(receiver.try_recv(), value.take().ok_or(otherwise));
                }
            }
            assert_eq!(receiver.is_empty(), value.is_none());
            assert!(
                sender
                    .as_ref()
                    .is_none_or(|sender| sender.is_closed() == closed)
            );
        }
    });
}
