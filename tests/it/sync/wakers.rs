//! Wakers are foreign code: they may panic, or come back to whatever woke them.

use std::future::Future;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use gmp::sync::{Notify, Semaphore, broadcast, mpsc, oneshot, watch};

use super::Task;
use crate::support::{panic_message, watchdog};

/// Runs its closure when it is woken, and again when it is dropped.
struct Meddler<F: Fn()>(F);

impl<F: Fn()> Wake for Meddler<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

impl<F: Fn()> Drop for Meddler<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Has such a waker replaced, cancelled and woken. A lock held meanwhile would hang it.
fn meddle<S, F>(shared: S, wait: fn(Arc<S>) -> F, touch: fn(&S), wake: fn(&S))
where
    S: Send + Sync + 'static,
    F: Future + 'static,
{
    watchdog(move || {
        let shared = Arc::new(shared);
        for woken in [false, true] {
            let mut future = pin!(wait(shared.clone()));
            for _ in 0..2 {
                let shared = shared.clone();
                let waker = Waker::from(Arc::new(Meddler(move || touch(&shared))));
                assert!(
                    future
                        .as_mut()
                        .poll(&mut Context::from_waker(&waker))
                        .is_pending()
                );
            }
            if woken {
                wake(&shared);
                assert!(
                    future
                        .poll(&mut Context::from_waker(Waker::noop()))
                        .is_ready()
                );
            }
        }
    });
}

#[test]
fn a_waker_may_use_whatever_it_waits_on() {
    meddle(
        Semaphore::new(0),
        Semaphore::acquire_owned,
        |semaphore| semaphore.add_permits(0),
        |semaphore| semaphore.add_permits(1),
    );
    let (sender, receiver) = mpsc::channel::<()>(1);
    meddle(
        (sender, gmp::sync::Mutex::new(receiver)),
        |ends| async move { ends.1.lock().await.recv().await },
        |ends| assert!(ends.0.capacity() <= 1),
        |ends| ends.0.try_send(()).unwrap(),
    );
    meddle(
        broadcast::Sender::new(1),
        |sender| async move { sender.subscribe().recv().await },
        |sender| assert!(sender.len() <= 1),
        |sender| assert!(sender.send(()).is_ok()),
    );
    meddle(
        watch::Sender::new(()),
        |sender| async move { sender.subscribe().changed().await },
        |sender| assert!(!sender.send_if_modified(|()| false)),
        |sender| sender.send_replace(()),
    );
}

#[test]
fn a_waker_that_panics_costs_the_others_nothing() {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: Arc<Self>) {
            panic!("bomb");
        }
    }
    let notify = Notify::new();
    let bomb = Waker::from(Arc::new(Bomb));
    let mut armed = [(); 2].map(|()| Box::pin(notify.notified()));
    for future in &mut armed {
        assert!(
            future
                .as_mut()
                .poll(&mut Context::from_waker(&bomb))
                .is_pending()
        );
    }
    let innocent = Task::waiting(notify.notified());
    assert_eq!(panic_message(|| notify.notify_waiters()), "bomb");
    innocent.finish();
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_costs_the_others_nothing() {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: Arc<Self>) {
            std::panic::panic_any(Meddler(|| panic!("shrapnel")));
        }
    }
    let notify = Notify::new();
    let bomb = Waker::from(Arc::new(Bomb));
    let mut armed = [(); 2].map(|()| Box::pin(notify.notified()));
    for future in &mut armed {
        let poll = future.as_mut().poll(&mut Context::from_waker(&bomb));
        assert!(poll.is_pending());
    }
    let innocent = Task::waiting(notify.notified());
    std::mem::forget(std::panic::catch_unwind(|| notify.notify_waiters()).unwrap_err());
    innocent.finish();
}

/// Leaves `future` with the last reference to a waker whose destructor panics.
fn plant_bomb(future: Pin<&mut impl Future>) {
    let bomb = Waker::from(Arc::new(Meddler(|| panic!("bomb"))));
    assert!(future.poll(&mut Context::from_waker(&bomb)).is_pending());
}

#[test]
fn a_cancelled_request_gives_its_permits_back_though_its_waker_panics_when_dropped() {
    let semaphore = Semaphore::new(1);
    let mut greedy = Box::pin(semaphore.acquire_many(2));
    plant_bomb(greedy.as_mut());
    let innocent = Task::waiting(semaphore.acquire());
    assert_eq!(panic_message(|| drop(greedy)), "bomb");
    assert!(innocent.finish().is_ok());
}

#[test]
fn closing_a_oneshot_wakes_the_sender_though_the_receivers_waker_panics_when_dropped() {
    let (mut sender, mut receiver) = oneshot::channel::<()>();
    plant_bomb(Pin::new(&mut receiver));
    let innocent = Task::waiting(sender.closed());
    assert_eq!(panic_message(|| receiver.close()), "bomb");
    innocent.finish();
}
