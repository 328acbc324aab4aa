use std::sync::Arc;
use std::thread;

use gmp::sync::Semaphore;
use gmp::sync::mpsc::error::{SendError, SendTimeoutError, TryRecvError, TrySendError};
use gmp::sync::mpsc::{self, UnboundedSender};
use gmp::time::Instant;

use super::{Task, now};
use crate::support::{panic_message, watchdog};
use crate::time::{ms, paused};

#[test]
fn each_message_read_wakes_the_next_sender_at_once() {
    let (sender, mut receiver) = mpsc::channel(3);
    (0..3).for_each(|n| sender.try_send(n).unwrap());
    let mut waiting = Vec::from([3, 4, 5].map(|n| Task::waiting(sender.send(n))));
    for n in 0..3 {
        assert!(!waiting.iter().any(Task::is_woken));
        assert_eq!(receiver.try_recv(), Ok(n));
        assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)));
        waiting.remove(0).finish().unwrap();
    }
    let mut rest = vec![];
    assert_eq!(now(receiver.recv_many(&mut rest, 9)), 3);
    assert_eq!(rest, [3, 4, 5]);
}

#[test]
fn a_closed_receiver_waits_for_the_permits_that_are_out() {
    let (sender, mut receiver) = mpsc::channel(2);
    let owned = now(sender.clone().reserve_owned()).unwrap();
    let unused = sender.try_reserve().unwrap();
    let (refused, listener) = (
        Task::waiting(sender.send(2)),
        Task::waiting(sender.closed()),
    );
    receiver.close();
    assert_eq!(refused.finish(), Err(SendError(2)));
    listener.finish();
    assert!(owned.send(1).same_channel(&sender));
    assert_eq!(now(receiver.recv()), Some(1));
    let last = Task::waiting(receiver.recv());
    drop(unused);
    assert_eq!(last.finish(), None);
}

#[test]
fn weak_senders_do_not_keep_a_channel_open() {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let weak = sender.downgrade();
    weak.clone().upgrade().unwrap().send(1).unwrap();
    assert_eq!(
        (receiver.sender_strong_count(), receiver.sender_weak_count()),
        (1, 1)
    );
    assert_eq!(receiver.try_recv(), Ok(1));
    let last = Task::waiting(receiver.recv());
    drop(sender);
    assert_eq!(last.finish(), None);
    assert!(weak.upgrade().is_none());
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));
}

#[test]
fn dropping_the_receiver_drops_unread_messages_even_if_they_use_the_channel() {
    struct Echo(UnboundedSender<Option<Echo>>, Arc<()>);
    impl Drop for Echo {
        fn drop(&mut self) {
            assert!(self.0.send(None).is_err());
            assert!(Arc::strong_count(&self.1) > 1);
        }
    }
    watchdog(|| {
        let alive = Arc::new(());
        let (sender, mut receiver) = mpsc::unbounded_channel();
        sender.send(None).unwrap();
        sender
            .send(Some(Echo(sender.clone(), alive.clone())))
            .unwrap();
        assert!(receiver.try_recv().unwrap().is_none());
        sender
            .send(Some(Echo(sender.clone(), alive.clone())))
            .unwrap();
        drop(receiver);
        assert_eq!(Arc::strong_count(&alive), 1);
    });
}

#[test]
fn the_largest_capacity_costs_nothing_and_others_are_refused() {
    let (sender, mut receiver) = mpsc::channel(Semaphore::MAX_PERMITS);
    sender.try_send([7u8; 4096]).unwrap();
    assert_eq!(sender.capacity(), Semaphore::MAX_PERMITS - 1);
    assert_eq!(receiver.try_recv().unwrap()[0], 7);
    assert!(now(sender.reserve_many(usize::MAX)).is_err());
    assert!(panic_message(|| mpsc::channel::<()>(0)).contains("buffer > 0"));
    assert!(panic_message(|| mpsc::channel::<()>(usize::MAX)).contains("unbounded_channel"));
}

#[test]
fn threads_keep_their_own_order_and_lose_nothing() {
    for capacity in [1, 7, 4096] {
        watchdog(move || {
            let (sender, mut receiver) = mpsc::channel(capacity);
            for (id, sender) in vec![sender; 4].into_iter().enumerate() {
                thread::spawn(move || (0..500).try_for_each(|n| sender.blocking_send((id, n))));
            }
            let mut next = [0; 4];
            while let Some((id, n)) = receiver.blocking_recv() {
                assert_eq!(n, next[id]);
                next[id] += 1;
            }
            assert_eq!((next, receiver.capacity()), ([500; 4], capacity));
        });
    }
}

#[test]
fn a_send_that_times_out_gives_back_its_message_and_its_place() {
    paused(|| async {
        let (sender, mut receiver) = mpsc::channel(1);
        let start = Instant::now();
        assert_eq!(sender.send_timeout(1, ms(5)).await, Ok(()));
        assert_eq!(
            sender.send_timeout(2, ms(5)).await,
            Err(SendTimeoutError::Timeout(2))
        );
        assert_eq!(start.elapsed(), ms(5));

        let in_time = gmp::join!(sender.send_timeout(3, ms(5)), receiver.recv());
        assert_eq!(in_time, (Ok(()), Some(1)));
        let (refused, ()) = gmp::join!(sender.send_timeout(4, ms(5)), async { receiver.close() });
        assert_eq!(refused, Err(SendTimeoutError::Closed(4)));
        assert_eq!(
            (receiver.recv().await, receiver.recv().await),
            (Some(3), None)
        );
        assert_eq!(start.elapsed(), ms(5));
    });
}

#[test]
fn a_sender_that_never_waits_still_yields_and_keeps_its_place() {
    paused(|| async {
        let (sender, mut receiver) = mpsc::channel(1000);
        let mut sent = 0;
        let yielded = loop {
            let mut send = Task::new(sender.send(sent));
            match send.poll() {
                std::task::Poll::Ready(outcome) => outcome.unwrap(),
                std::task::Poll::Pending => break send,
            }
            sent += 1;
        };
        assert_eq!((sent, sender.capacity()), (128, 1000 - 129));
        gmp::task::yield_now().await;
        yielded.finish().unwrap();
        assert_eq!(receiver.recv_many(&mut vec![], 1000).await, 129);
    });
}

/// Sends backlogs and reads exactly what was sent, in seeded pieces, with no call that finds nothing.
macro_rules! assert_small_when_drained {
    ($channel:expr, $send:ident, $($size:literal),+) => {$(
        let mut rng = fastrand::Rng::with_seed($size);
        let mut many = Vec::with_capacity(4000);
        let before = crate::task::allocations::bytes_held();
        let (sender, mut receiver) = $channel;
        for _ in 0..40 {
            let mut unread = 0;
            for is_last in [false, false, true] {
                let most = [2, 40, 300, 1000][rng.usize(..4)];
                let sent = rng.usize(1..most);
                (0..sent).for_each(|_| sender.$send([0u8; $size]).unwrap());
                unread += sent;
                let read = if is_last { unread } else { rng.usize(..=unread) };
                match rng.u8(..3) {
                    0 => (0..read).for_each(|_| _ = receiver.try_recv().unwrap()),
                    1 => (0..read).for_each(|_| _ = now(receiver.recv()).unwrap()),
                    _ => assert_eq!(now(receiver.recv_many(&mut many, read)), read),
                }
                many.clear();
                unread -= read;
            }
            let held = crate::task::allocations::bytes_held() - before;
            assert!(held <= 4096.max(32 * $size), "{held} bytes for messages of {}", $size);
        }
    )+};
}

#[test]
fn a_drained_channel_holds_4_kib_or_room_for_32_messages() {
    assert_small_when_drained!(mpsc::channel(4000), try_send, 1, 8, 15, 120, 128, 2000);
    assert_small_when_drained!(mpsc::unbounded_channel(), send, 1, 8, 15, 120, 128, 2000);
}

#[test]
fn a_close_wakes_those_who_wait_for_room_before_those_who_wait_for_it() {
    use std::task::{Context, Wake, Waker};
    struct Named(&'static str, std::sync::mpsc::Sender<&'static str>);
    impl Wake for Named {
        fn wake(self: Arc<Self>) {
            self.1.send(self.0).unwrap();
        }
    }
    let (log, woken) = std::sync::mpsc::channel();
    let [first, second] =
        ["closed", "send"].map(|it| Waker::from(Arc::new(Named(it, log.clone()))));
    let (sender, receiver) = mpsc::channel(1);
    sender.try_send(()).unwrap();
    let (mut closed, mut send) = (Box::pin(sender.closed()), Box::pin(sender.send(())));
    assert!(
        closed
            .as_mut()
            .poll(&mut Context::from_waker(&first))
            .is_pending()
    );
    assert!(
        send.as_mut()
            .poll(&mut Context::from_waker(&second))
            .is_pending()
    );
    drop(receiver);
    assert_eq!(Vec::from_iter(woken.try_iter()), ["send", "closed"]);
}
