use std::cell::Cell;
use std::sync::Arc;
use std::thread;

use gmp::sync::broadcast::{self, error::RecvError};

use super::{Task, now};
use crate::support::{panic_message, watchdog};

#[test]
fn a_send_and_the_last_sender_s_drop_wake_every_receiver() {
    let sender = broadcast::Sender::new(1);
    let weak = sender.downgrade();
    assert_eq!(sender.send(0).unwrap_err().0, 0);
    let mut receivers = [(); 3].map(|()| sender.subscribe());
    let waiting = receivers
        .each_mut()
        .map(|receiver| Task::waiting(receiver.recv()));
    assert_eq!(weak.upgrade().unwrap().send(1).unwrap(), 3);
    assert_eq!(waiting.map(Task::finish), [Ok(1), Ok(1), Ok(1)]);
    let waiting = receivers
        .each_mut()
        .map(|receiver| Task::waiting(receiver.recv()));
    drop(sender);
    assert!(
        waiting
            .into_iter()
            .all(|task| task.finish() == Err(RecvError::Closed))
    );
    assert!(weak.upgrade().is_none());
}

#[test]
fn a_message_lives_only_until_its_last_receiver_has_read_it_or_left() {
    let message = Arc::new(());
    let (sender, mut reader) = broadcast::channel(usize::MAX / 2);
    let quitter = reader.resubscribe();
    sender.send(message.clone()).unwrap();
    let _latecomer = sender.subscribe();
    now(reader.recv()).unwrap();
    assert_eq!(Arc::strong_count(&message), 2);
    drop(quitter);
    assert_eq!(Arc::strong_count(&message), 1);
}

#[test]
fn closed_waits_on_if_someone_subscribes_in_time() {
    let (sender, first) = broadcast::channel::<()>(1);
    let mut closed = Task::waiting(sender.closed());
    drop(first);
    let second = sender.subscribe();
    assert!(closed.poll().is_pending());
    drop(second);
    closed.finish();
}

#[test]
fn a_message_that_is_not_sync_is_cloned_by_one_thread_at_a_time() {
    struct Solitary(Cell<bool>);
    impl Clone for Solitary {
        fn clone(&self) -> Self {
            assert!(!self.0.replace(true));
            thread::yield_now();
            self.0.set(false);
            Self(Cell::new(false))
        }
    }
    watchdog(|| {
        let sender = broadcast::Sender::new(64);
        let readers = [(); 3].map(|()| {
            let mut receiver = sender.subscribe();
            thread::spawn(move || std::iter::from_fn(|| receiver.blocking_recv().ok()).count())
        });
        (0..64).for_each(|_| assert!(sender.send(Solitary(Cell::new(false))).is_ok()));
        drop(sender);
        assert_eq!(readers.map(|reader| reader.join().unwrap()), [64; 3]);
    });
}

#[test]
fn the_future_of_a_message_that_is_not_sync_is_sync() {
    fn shared<F: Send + Sync>(future: F) -> F {
        future
    }
    let (sender, mut receiver) = broadcast::channel(1);
    sender.send(Cell::new(7)).unwrap();
    assert_eq!(now(shared(receiver.recv())).unwrap().get(), 7);
}

#[test]
fn a_clone_that_panics_counts_as_a_read_and_holds_up_nobody() {
    struct Once(Cell<bool>);
    impl Clone for Once {
        fn clone(&self) -> Self {
            assert!(self.0.replace(true), "the first clone");
            Self(Cell::new(true))
        }
    }
    watchdog(|| {
        let (sender, mut first) = broadcast::channel(1);
        let mut second = sender.subscribe();
        assert!(sender.send(Once(Cell::new(false))).is_ok());
        assert_eq!(panic_message(|| drop(first.try_recv())), "the first clone");
        assert!(first.is_empty());
        assert!(second.try_recv().is_ok());
        assert!(sender.is_empty());
    });
}

#[test]
fn a_clone_may_push_its_own_message_out() {
    #[derive(Debug)]
    struct Echo(Option<broadcast::WeakSender<Echo>>, Arc<()>);
    impl Clone for Echo {
        fn clone(&self) -> Self {
            if let Some(sender) = self.0.as_ref().and_then(|weak| weak.upgrade()) {
                sender.send(Echo(None, Arc::default())).unwrap();
            }
            Echo(None, self.1.clone())
        }
    }
    watchdog(|| {
        let (sender, mut first) = broadcast::channel(1);
        let mut second = sender.subscribe();
        let alive = Arc::new(());
        sender
            .send(Echo(Some(sender.downgrade()), alive.clone()))
            .unwrap();
        first.try_recv().unwrap();
        assert_eq!(Arc::strong_count(&alive), 1);
        assert_eq!(now(second.recv()).unwrap_err(), RecvError::Lagged(1));
    });
}

#[test]
fn receivers_on_many_threads_read_or_are_told_of_every_message() {
    const MESSAGES: u64 = 20_000;
    fn check<const PADDING: usize>(capacity: usize) {
        let sender = broadcast::Sender::<(Arc<u64>, [u8; PADDING])>::new(capacity);
        let readers = [(); 3].map(|()| {
            let mut receiver = sender.subscribe();
            thread::spawn(move || {
                let mut next = 0;
                loop {
                    match receiver.blocking_recv() {
                        Ok((number, _)) => assert_eq!(*number, next),
                        Err(RecvError::Lagged(missed)) => next += missed - 1,
                        Err(RecvError::Closed) => return next,
                    }
                    next += 1;
                }
            })
        });
        for number in 0..MESSAGES {
            assert!(sender.send((Arc::new(number), [0; PADDING])).is_ok());
        }
        drop(sender);
        assert_eq!(readers.map(|reader| reader.join().unwrap()), [MESSAGES; 3]);
    }
    watchdog(|| {
        check::<0>(1);
        check::<0>(256);
        check::<4096>(8);
    });
}

#[test]
fn a_capacity_out_of_range_is_refused() {
    assert!(panic_message(|| broadcast::channel::<()>(0)).contains("zero"));
    assert!(panic_message(|| broadcast::channel::<()>(usize::MAX)).contains("exceeded"));
}
