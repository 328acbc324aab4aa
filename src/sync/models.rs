//! Loom models of the wait queue and of what is built on it. A lost wake-up shows as a deadlock.

use std::future::Future;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use loom::cell::UnsafeCell;
use loom::future::block_on;
use loom::thread::{self, JoinHandle};

use super::queue::{Status, WaitQueue};
use super::{
    Barrier, Mutex, Notify, OnceCell, RwLock, Semaphore, SetOnce, broadcast, mpsc, oneshot, watch,
};
use crate::spin_lock::SpinLock;

fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(body);
}

fn spawn_with<S: 'static, R: 'static>(
    shared: &Arc<S>,
    body: impl FnOnce(&S) -> R + 'static,
) -> JoinHandle<R> {
    let shared = shared.clone();
    thread::spawn(move || body(&shared))
}

/// Polls with a waker that goes nowhere.
fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// A counter on which loom reports any two accesses that nothing orders.
#[derive(Default)]
struct Unguarded(UnsafeCell<u32>);

impl Unguarded {
    fn bump(&self) -> u32 {
        // SAFETY: loom runs one thread at a time.
        self.0.with_mut(|count| unsafe {
            *count += 1;
            *count
        })
    }

    fn get(&self) -> u32 {
        // SAFETY: loom runs one thread at a time.
        self.0.with(|count| unsafe { *count })
    }

    /// Written once, by this thread.
    fn one() -> Self {
        let counter = Self::default();
        counter.bump();
        counter
    }
}

#[test]
fn the_spin_lock_excludes() {
    model(4, || {
        let lock = Arc::new(SpinLock::new(0, 0));
        let other = spawn_with(&lock, |lock| *lock.lock() += 1);
        *lock.lock() += 1;
        other.join().unwrap();
        assert_eq!(*lock.lock(), 2);
    });
}

#[test]
fn the_queue_wakes_the_latest_waker_and_publishes_what_came_before() {
    model(4, || {
        let shared = Arc::new((WaitQueue::new(0, ()), Unguarded::default()));
        let changer = spawn_with(&shared, |(queue, data)| {
            data.bump();
            queue.lock().advance();
        });
        let mut wait = pin!(shared.0.wait(0));
        if poll_once(wait.as_mut()).is_pending() {
            block_on(wait);
        }
        assert_eq!(shared.1.bump(), 2);
        changer.join().unwrap();
    });
}

#[test]
fn the_queue_stays_whole_when_a_waiter_leaves_as_it_is_picked() {
    model(4, || {
        let queue = Arc::new(WaitQueue::new(0, ()));
        let mut waits = [(); 3].map(|()| Box::pin(queue.wait(0)));
        for wait in &mut waits {
            assert!(poll_once(wait.as_mut()).is_pending());
        }
        let picker = spawn_with(&queue, |queue| {
            assert!(queue.lock().pick(Status::PickedFirst));
            assert!(queue.lock().pick(Status::PickedFirst));
        });
        let [mut first, second, mut third] = waits;
        drop(second);
        picker.join().unwrap();
        assert!(poll_once(first.as_mut()).is_ready());
        let third_waits = poll_once(third.as_mut()).is_pending();
        assert_eq!(queue.lock().pick(Status::PickedLast), third_waits);
        assert!(!queue.lock().has_waiters());
    });
}

#[test]
fn a_permit_orders_its_holders() {
    model(3, || {
        let shared = Arc::new((Semaphore::new(1), Unguarded::default()));
        let enter = |(semaphore, data): &(Semaphore, Unguarded)| {
            let _permit = block_on(semaphore.acquire()).unwrap();
            data.bump()
        };
        let other = spawn_with(&shared, enter);
        assert_eq!(enter(&shared) + other.join().unwrap(), 3);
        assert_eq!(shared.0.available_permits(), 1);
    });
}

#[test]
fn a_cancelled_request_gives_back_whatever_it_was_paid() {
    model(3, || {
        let semaphore = Arc::new(Semaphore::new(1));
        let mut greedy = Box::pin(semaphore.acquire_many(2));
        assert!(poll_once(greedy.as_mut()).is_pending());
        let next = spawn_with(&semaphore, |semaphore| {
            semaphore.add_permits(1);
            block_on(semaphore.acquire_many(2)).unwrap().forget();
        });
        drop(greedy);
        next.join().unwrap();
        assert_eq!(semaphore.available_permits(), 0);
    });
}

#[test]
fn closing_a_semaphore_fails_its_waiter_and_keeps_its_permits() {
    model(4, || {
        let semaphore = Arc::new(Semaphore::new(1));
        let closer = spawn_with(&semaphore, Semaphore::close);
        assert!(block_on(semaphore.acquire_many(2)).is_err());
        closer.join().unwrap();
        assert_eq!(semaphore.available_permits(), 1);
    });
}

#[test]
fn a_mutex_passes_over_a_waiter_that_gives_up() {
    model(3, || {
        let mutex = Arc::new(Mutex::new(Unguarded::default()));
        let guard = mutex.try_lock().unwrap();
        let mut quitter = Box::pin(mutex.clone().lock_owned());
        assert!(poll_once(quitter.as_mut()).is_pending());
        let other = spawn_with(&mutex, |mutex| {
            drop(quitter);
            block_on(mutex.lock()).bump()
        });
        guard.bump();
        drop(guard);
        assert_eq!(other.join().unwrap(), 2);
    });
}

#[test]
fn no_writer_gets_into_a_downgrade() {
    model(3, || {
        let lock = Arc::new(RwLock::with_max_readers(Unguarded::default(), 2));
        let writer = spawn_with(&lock, |lock| block_on(lock.write()).bump());
        let guard = block_on(lock.write());
        let written = guard.bump();
        assert_eq!(guard.downgrade().get(), written);
        assert_eq!(written + writer.join().unwrap(), 3);
    });
}

#[test]
fn a_barrier_has_one_leader_and_publishes_what_came_before() {
    model(3, || {
        let shared = Arc::new((Barrier::new(2), Unguarded::default()));
        let other = spawn_with(&shared, |(barrier, data)| {
            data.bump();
            block_on(barrier.wait()).is_leader()
        });
        let leader = block_on(shared.0.wait()).is_leader();
        assert_eq!(shared.1.bump(), 2);
        assert_ne!(leader, other.join().unwrap());
    });
}

#[test]
fn a_cell_is_initialised_once_even_after_a_failure() {
    model(3, || {
        let cell = Arc::new(OnceCell::new());
        let init = |cell: &OnceCell<Unguarded>| {
            block_on(cell.get_or_init(|| async { Unguarded::one() })).get()
        };
        let other = spawn_with(&cell, init);
        let _ = block_on(cell.get_or_try_init(|| async { Err(()) }));
        assert_eq!((init(&cell), other.join().unwrap()), (1, 1));
    });
}

#[test]
fn whoever_waits_for_a_value_sees_all_of_it() {
    model(4, || {
        let cell = Arc::new(SetOnce::new());
        spawn_with(&cell, |cell| assert!(cell.set(Unguarded::one()).is_ok()));
        assert_eq!(block_on(cell.wait()).get(), 1);
    });
}

#[test]
fn a_notification_survives_the_drop_of_the_waiter_that_got_it() {
    model(3, || {
        let notify = Arc::new(Notify::new());
        let mut quitter = Box::pin(notify.notified());
        assert!(!quitter.as_mut().enable());
        let other = spawn_with(&notify, |notify| {
            notify.notify_one();
            block_on(notify.notified());
        });
        drop(quitter);
        other.join().unwrap();
        assert!(!pin!(notify.notified()).enable());
    });
}

#[test]
fn notify_waiters_reaches_every_future_made_before_it_at_one_instant() {
    model(4, || {
        let notify = Arc::new(Notify::new());
        let (unpolled, mut queued) = (notify.notified(), pin!(notify.notified()));
        queued.as_mut().enable();
        let other = spawn_with(&notify, Notify::notify_waiters);
        block_on(unpolled);
        assert!(poll_once(queued).is_ready());
        other.join().unwrap();
    });
}

#[test]
fn a_waiter_whose_permit_is_snatched_is_still_woken() {
    model(3, || {
        let notify = Arc::new(Notify::new());
        notify.notify_one();
        let pass_on = |notify: &Notify| {
            block_on(notify.notified());
            notify.notify_one();
        };
        let other = spawn_with(&notify, pass_on);
        pass_on(&notify);
        other.join().unwrap();
    });
}

#[test]
fn a_oneshot_reaches_the_latest_waker() {
    model(4, || {
        let (sender, mut receiver) = oneshot::channel();
        thread::spawn(move || sender.send(7));
        let value = match poll_once(Pin::new(&mut receiver)) {
            Poll::Ready(value) => value,
            Poll::Pending => block_on(receiver),
        };
        assert_eq!(value, Ok(7));
    });
}

#[test]
fn a_oneshot_value_ends_up_on_exactly_one_side_of_a_close() {
    model(4, || {
        let (sender, mut receiver) = oneshot::channel();
        let sent = thread::spawn(move || sender.send(7));
        receiver.close();
        assert_eq!(receiver.try_recv().is_ok(), sent.join().unwrap().is_ok());
    });
}

#[test]
fn a_oneshot_sender_hears_the_receiver_go_and_all_is_freed() {
    model(4, || {
        let (mut sender, receiver) = oneshot::channel::<()>();
        thread::spawn(move || drop(receiver));
        block_on(sender.closed());
    });
}

#[test]
fn a_slot_freed_without_the_lock_reaches_a_sender_about_to_wait() {
    model(4, || {
        let (sender, mut receiver) = mpsc::channel(2);
        (1..=2).for_each(|n| sender.try_send(n).unwrap());
        assert_eq!(receiver.try_recv(), Ok(1));
        sender.try_send(3).unwrap();
        let producer = thread::spawn(move || block_on(sender.send(4)));
        assert_eq!(receiver.try_recv(), Ok(2));
        producer.join().unwrap().unwrap();
        assert_eq!((receiver.len(), receiver.capacity()), (2, 0));
    });
}

#[test]
fn a_full_channel_delivers_in_order_and_then_ends() {
    model(1, || {
        let (sender, mut receiver) = mpsc::channel(1);
        thread::spawn(move || (1..=2).for_each(|n| block_on(sender.send(n)).unwrap()));
        for expected in [Some(1), Some(2), None] {
            assert_eq!(block_on(receiver.recv()), expected);
        }
    });
}

#[test]
fn a_closed_receiver_gets_exactly_what_was_accepted() {
    model(3, || {
        let (sender, mut receiver) = mpsc::channel(1);
        sender.try_send(1).unwrap();
        let second = sender.clone();
        let producer = thread::spawn(move || block_on(second.send(2)));
        assert_eq!(receiver.try_recv(), Ok(1));
        receiver.close();
        let received = block_on(receiver.recv());
        assert_eq!(received.is_some(), producer.join().unwrap().is_ok());
        assert_eq!(sender.capacity(), 1);
    });
}

#[test]
fn a_closed_receiver_waits_for_a_permit_to_be_used_or_dropped() {
    for used in [false, true] {
        model(3, move || {
            let (sender, mut receiver) = mpsc::channel(1);
            let permit = sender.clone().try_reserve_owned().unwrap();
            thread::spawn(move || used.then(|| permit.send(7)));
            receiver.close();
            assert_eq!(block_on(receiver.recv()), used.then_some(7));
        });
    }
}

#[test]
fn an_unbounded_channel_ends_after_the_last_of_two_senders() {
    model(2, || {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let second = sender.clone();
        thread::spawn(move || second.send(2));
        sender.send(1).unwrap();
        drop(sender);
        let sum: u32 = std::iter::from_fn(|| block_on(receiver.recv())).sum();
        assert_eq!(sum, 3);
    });
}

#[test]
fn a_sender_hears_the_receiver_go() {
    model(4, || {
        let (sender, receiver) = mpsc::channel::<()>(1);
        thread::spawn(move || drop(receiver));
        block_on(sender.closed());
        assert!(sender.is_closed());
    });
}

#[test]
fn a_broadcast_receiver_reads_or_is_told_of_every_message() {
    model(2, || {
        let (sender, mut receiver) = broadcast::channel(1);
        thread::spawn(move || (0..3).for_each(|n| assert!(sender.send(n).is_ok())));
        let mut next = 0;
        loop {
            next += match block_on(receiver.recv()) {
                Ok(n) => u64::from(n == next),
                Err(broadcast::error::RecvError::Lagged(missed)) => missed,
                Err(broadcast::error::RecvError::Closed) => break,
            };
        }
        assert_eq!(next, 3);
    });
}

/// A message on which loom reports any two clones, or a clone and the drop, that nothing orders.
/// The `Arc` counts the messages that are alive.
struct Fragile(Unguarded, Arc<()>);

impl Clone for Fragile {
    fn clone(&self) -> Self {
        self.0.bump();
        Self(Unguarded::default(), self.1.clone())
    }
}

impl Drop for Fragile {
    fn drop(&mut self) {
        self.0.bump();
    }
}

fn send_fragile(sender: &broadcast::Sender<Fragile>, alive: &Arc<()>) {
    assert!(
        sender
            .send(Fragile(Unguarded::one(), alive.clone()))
            .is_ok()
    );
}

#[test]
fn broadcast_receivers_clone_in_turn_and_the_last_drops_the_message() {
    model(2, || {
        let (sender, mut first) = broadcast::channel(2);
        let mut second = sender.subscribe();
        let alive = Arc::new(());
        // Both take hold of the block now, or the model would spend its time at the channel's lock.
        send_fragile(&sender, &alive);
        assert!(first.try_recv().is_ok() && second.try_recv().is_ok());
        let quitter = sender.subscribe();
        send_fragile(&sender, &alive);
        let other = thread::spawn(move || (second.try_recv().is_ok(), second));
        let quitter = thread::spawn(move || drop(quitter));
        assert!(first.try_recv().is_ok());
        let (has_read, _second) = other.join().unwrap();
        quitter.join().unwrap();
        assert!(has_read);
        assert_eq!(Arc::strong_count(&alive), 1);
    });
}

#[test]
fn a_broadcast_message_that_is_evicted_during_a_clone_is_dropped_after_it() {
    model(3, || {
        let (sender, mut reader) = broadcast::channel(1);
        let _idle = sender.subscribe();
        let (evicted, later) = (Arc::new(()), Arc::new(()));
        send_fragile(&sender, &evicted);
        let reader = thread::spawn(move || (reader.try_recv().map(drop), reader));
        send_fragile(&sender, &later);
        let (outcome, _reader) = reader.join().unwrap();
        assert!(matches!(
            outcome,
            Ok(()) | Err(broadcast::error::TryRecvError::Lagged(1))
        ));
        assert_eq!(Arc::strong_count(&evicted), 1);
    });
}

#[test]
fn a_broadcast_receiver_that_holds_a_block_sees_all_of_the_next_message() {
    model(3, || {
        let (sender, mut receiver) = broadcast::channel(2);
        let alive = Arc::new(());
        send_fragile(&sender, &alive);
        assert!(receiver.try_recv().is_ok());
        let sender = thread::spawn(move || (send_fragile(&sender, &alive), sender));
        assert!(block_on(receiver.recv()).is_ok());
        sender.join().unwrap();
    });
}

#[test]
fn a_broadcast_sender_hears_the_last_receiver_go() {
    model(3, || {
        let (sender, mut reader) = broadcast::channel(1);
        let quitter = sender.subscribe();
        sender.send(7).unwrap();
        thread::spawn(move || assert_eq!(reader.try_recv(), Ok(7)));
        drop(quitter);
        block_on(sender.closed());
        assert!(sender.is_empty());
    });
}

#[test]
fn a_watcher_sees_each_version_once_and_the_last_before_the_close() {
    model(3, || {
        let (sender, mut receiver) = watch::channel(0);
        thread::spawn(move || (1..=2).for_each(|n| sender.send(n).unwrap()));
        let mut last = 0;
        while block_on(receiver.changed()).is_ok() {
            let value = *receiver.borrow_and_update();
            assert!(value > last);
            last = value;
        }
        assert_eq!(last, 2);
    });
}

#[test]
fn a_watcher_whose_waits_were_cancelled_hears_the_next_change() {
    // After a change, the place that it keeps is out of the queue and has to join again.
    for has_changed_before in [false, true] {
        model(3, move || {
            let (sender, mut receiver) = watch::channel(());
            (0..2).for_each(|_| assert!(poll_once(pin!(receiver.changed())).is_pending()));
            if has_changed_before {
                sender.send(()).unwrap();
                receiver.mark_unchanged();
                assert!(poll_once(pin!(receiver.changed())).is_pending());
            }
            // The sender stays, or its drop would make up for a wake that was lost.
            let sender = thread::spawn(move || (sender.send(()).unwrap(), sender));
            block_on(receiver.changed()).unwrap();
            sender.join().unwrap();
        });
    }
}

#[test]
fn wait_for_is_shown_the_last_value() {
    model(4, || {
        let (sender, mut receiver) = watch::channel(0);
        thread::spawn(move || sender.send_replace(1));
        assert!(block_on(receiver.wait_for(|value| *value == 1)).is_ok());
    });
}
