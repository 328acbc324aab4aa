//! Common races, each beside its mend. They are run by the tests in `main.rs`.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Poll, Waker};
use std::time::Duration;

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::sync::{Mutex, Notify, OnceCell, RwLock, Semaphore, broadcast, mpsc, oneshot, watch};
use gmp::time::{sleep, timeout};
use gmp::{fs, io, spawn, task};

/// Makes the tests `NAME::racy` and `NAME::mended` of one body.
macro_rules! races {
    ($($name:ident($mended:ident $(, $($options:tt)*)?) $body:block)*) => {
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(mod $name {
            use super::*;

            async fn run($mended: bool) $body

            #[gmp::test($($($options)*)?)]
            #[ignore = "it is explored by another test"]
            async fn racy() {
                run(false).await;
            }

            #[gmp::test($($($options)*)?)]
            #[ignore = "it is explored by another test"]
            async fn mended() {
                run(true).await;
            }
        })*
    };
}

/// Runs two tasks on one value, and returns that.
async fn both<T, F>(value: T, task: impl Fn(Arc<T>, usize) -> F) -> Arc<T>
where
    F: Future<Output = ()> + Send + 'static,
{
    let value = Arc::new(value);
    for handle in [0, 1].map(|index| spawn(task(value.clone(), index))) {
        handle.await.unwrap();
    }
    value
}

races! {
    lost_update(mended) {
        let count = both(Mutex::new(0), move |count, _| async move {
            if mended {
                return *count.lock().await += 1;
            }
            let seen = *count.lock().await;
            *count.lock().await = seen + 1;
        });
        assert_eq!(*count.await.lock().await, 2);
    }

    lost_notification(mended) {
        both((AtomicBool::new(false), Notify::new()), move |shared, index| async move {
            let (done, notify) = &*shared;
            if index == 1 {
                done.store(true, SeqCst);
                return notify.notify_waiters(); // the notifier's line
            }
            let early = mended.then(|| notify.notified());
            if !done.load(SeqCst) {
                early.unwrap_or_else(|| notify.notified()).await; // the waiter's line
            }
        })
        .await;
    }

    one_permit_for_two_consumers(mended) {
        let shared = Arc::new((std::sync::Mutex::new(0), Notify::new()));
        let consumer = |shared: Arc<(std::sync::Mutex<u32>, Notify)>| async move {
            loop {
                let mut notified = std::pin::pin!(shared.1.notified());
                if mended {
                    notified.as_mut().enable();
                }
                if let Ok(mut items) = shared.0.lock() {
                    if *items > 0 {
                        return *items -= 1;
                    }
                }
                notified.await;
            }
        };
        let consumers = [(); 2].map(|()| spawn(consumer(shared.clone())));
        for _ in 0..2 {
            *shared.0.lock().unwrap() += 1;
            shared.1.notify_one();
        }
        for consumer in consumers {
            consumer.await.unwrap();
        }
    }

    lock_order(mended) {
        both([Mutex::new(()), Mutex::new(())], move |locks, index| async move {
            let first = if mended { 0 } else { index };
            let _first = locks[first].lock().await;
            let _second = locks[1 - first].lock().await;
        })
        .await;
    }

    std_lock_order(mended) {
        let shared = ([(); 2].map(std::sync::Mutex::new), Notify::new());
        both(shared, move |shared, index| async move {
            let first = if mended { 0 } else { index };
            let _first = shared.0[first].lock();
            shared.1.notify_one();
            let _second = shared.0[1 - first].lock();
        })
        .await;
    }

    second_read_lock_behind_a_writer(mended) {
        both(RwLock::new(()), move |lock, index| async move {
            if index == 1 {
                return drop(lock.write().await);
            }
            let _outer = Some(lock.read().await).filter(|_| !mended);
            drop(lock.read().await);
        })
        .await;
    }

    reply_before_the_write(mended) {
        let (stored, (reply, replied)) = (Arc::new(AtomicBool::new(false)), oneshot::channel());
        let own = stored.clone();
        spawn(async move {
            own.store(mended, SeqCst);
            reply.send(()).unwrap();
            own.store(true, SeqCst);
        });
        replied.await.unwrap();
        assert!(stored.load(SeqCst));
    }

    reply_through_another_library(mended) {
        let stored = Arc::new(AtomicBool::new(false));
        let (own, (reply, replied)) = (stored.clone(), futures::channel::oneshot::channel());
        spawn(async move {
            own.store(mended, SeqCst);
            reply.send(()).unwrap();
            own.store(true, SeqCst);
        });
        replied.await.unwrap();
        assert!(stored.load(SeqCst));
    }

    counted_after_the_spawn(mended) {
        let running = Arc::new(AtomicUsize::new(mended.into()));
        let own = running.clone();
        let task = spawn(async move { assert!(own.fetch_sub(1, SeqCst) > 0) });
        running.fetch_add((!mended).into(), SeqCst);
        task.await.unwrap();
    }

    subscribed_too_late(mended) {
        let (events, _kept) = broadcast::channel(1);
        let (own, early) = (events.clone(), mended.then(|| events.subscribe()));
        let listener = spawn(async move { early.unwrap_or_else(|| own.subscribe()).recv().await });
        task::yield_now().await;
        events.send(()).unwrap();
        listener.await.unwrap().unwrap();
    }

    change_seen_twice(mended) {
        let (sender, mut receiver) = watch::channel(0);
        spawn(async move {
            for value in 1..=2 {
                sender.send_replace(value);
                task::yield_now().await;
            }
        });
        let mut last = 0;
        while receiver.changed().await.is_ok() {
            let value = if mended { *receiver.borrow_and_update() } else { *receiver.borrow() };
            assert!(value > std::mem::replace(&mut last, value));
        }
    }

    waker_stored_after_the_check(mended) {
        let shared = (AtomicBool::new(false), std::sync::Mutex::new(None::<Waker>));
        both(shared, move |shared, index| async move {
            let (done, slot) = &*shared;
            if index == 1 {
                done.store(true, SeqCst);
                let waker = slot.lock().unwrap().take();
                return waker.into_iter().for_each(Waker::wake);
            }
            poll_fn(|cx| {
                if done.load(SeqCst) {
                    return Poll::Ready(());
                }
                *slot.lock().unwrap() = Some(cx.waker().clone());
                if mended && done.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
        })
        .await;
    }

    shutdown_overtakes_a_message(mended) {
        let ((send, mut messages), (stop, mut stopped)) = (mpsc::channel(1), oneshot::channel());
        send.send(()).await.unwrap();
        stop.send(()).unwrap();
        let mut handled = false;
        loop {
            gmp::select! {
                _ = messages.recv() => handled = true,
                _ = &mut stopped, if !mended || messages.is_empty() => break,
            }
        }
        assert!(handled);
    }

    permit_checked_and_then_taken(mended) {
        both(Semaphore::new(1), move |permits, _| async move {
            if permits.available_permits() > 0 {
                assert!(permits.try_acquire().is_ok() || mended);
            }
        })
        .await;
    }

    set_up_twice(mended) {
        let shared = both((OnceCell::new(), AtomicUsize::new(0)), move |shared, _| async move {
            let set_up = || async { shared.1.fetch_add(1, SeqCst) };
            if mended {
                shared.0.get_or_init(set_up).await;
            } else if !shared.0.initialized() {
                let _ = shared.0.set(set_up().await);
            }
        });
        assert_eq!(shared.await.1.load(SeqCst), 1);
    }

    last_message_missed(mended) {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        spawn(async move { sender.send(()) });
        loop {
            let was_closed = mended && receiver.is_closed();
            if receiver.try_recv().is_ok() {
                break;
            }
            assert!(!if mended { was_closed } else { receiver.is_closed() });
            task::yield_now().await;
        }
    }

    abort_is_not_a_join(mended) {
        let held = Arc::new(());
        let own = held.clone();
        let task = spawn(async move { std::future::pending::<()>().await; drop(own) });
        task.abort();
        if mended {
            task.await.unwrap_err();
        } else {
            task::yield_now().await;
        }
        assert_eq!(Arc::strong_count(&held), 1);
    }

    closures_in_any_order(mended) {
        let (sender, mut receiver) = mpsc::channel(2);
        for number in 0..2 {
            let sender = sender.clone();
            let closure = task::spawn_blocking(move || sender.blocking_send(number));
            if mended {
                closure.await.unwrap().unwrap();
            }
        }
        assert_eq!(receiver.recv().await, Some(0));
    }

    after_timers_that_fire_together(mended) {
        let count = both(Mutex::new(0), move |count, _| async move {
            sleep(Duration::from_millis(2)).await;
            let mut guard = count.lock().await;
            let seen = *guard;
            if !mended {
                drop(guard);
                guard = count.lock().await;
            }
            *guard = seen + 1;
        });
        assert_eq!(*count.await.lock().await, 2);
    }

    on_a_paused_clock(mended, start_paused = true) {
        both((AtomicBool::new(false), Notify::new()), move |shared, index| async move {
            sleep(Duration::from_secs(60)).await;
            let (done, notify) = &*shared;
            if index == 1 {
                done.store(true, SeqCst);
                return if mended { notify.notify_one() } else { notify.notify_waiters() };
            }
            if !done.load(SeqCst) {
                timeout(Duration::from_secs(60), notify.notified()).await.unwrap();
            }
        })
        .await;
    }

    frames_interleaved(mended) {
        let (near, mut far) = io::duplex(64);
        both(Mutex::new(near), move |stream, index| async move {
            let mut guard = stream.lock().await;
            guard.write_u8(index as u8).await.unwrap();
            if !mended {
                drop(guard);
                guard = stream.lock().await;
            }
            guard.write_u8(index as u8).await.unwrap();
        })
        .await;
        assert_eq!(far.read_u8().await.unwrap(), far.read_u8().await.unwrap());
    }

    file_read_before_its_flush(mended) {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let mut file = fs::File::create(&path).await.unwrap();
        file.write_all(b"saved").await.unwrap();
        if mended {
            file.flush().await.unwrap();
        }
        assert_eq!(fs::read(&path).await.unwrap(), b"saved");
    }

    owner_alive_after_its_reply(mended) {
        let (value, (reply, replied)) = (Arc::new(()), oneshot::channel());
        let own = value.clone();
        let task = spawn(async move {
            let _own = own;
            reply.send(()).unwrap();
        });
        replied.await.unwrap();
        if mended {
            task.await.unwrap();
        }
        Arc::try_unwrap(value).unwrap();
    }

    request_to_an_actor_that_retires(mended) {
        let (requests, mut inbox) = mpsc::unbounded_channel::<oneshot::Sender<()>>();
        spawn(async move {
            if mended {
                inbox.close();
            }
            while let Ok(reply) = inbox.try_recv() {
                reply.send(()).unwrap();
            }
        });
        let (reply, replied) = oneshot::channel();
        if requests.send(reply).is_ok() {
            replied.await.unwrap();
        }
    }

    three_readers_before_any_write(mended) {
        let shared = Arc::new((watch::Sender::new(0), Mutex::new(())));
        let add = |shared: Arc<(watch::Sender<u32>, Mutex<()>)>| async move {
            let _serial = if mended { Some(shared.1.lock().await) } else { None };
            let seen = *shared.0.borrow();
            shared.0.send_replace(seen + 1);
            seen
        };
        let tasks = task::JoinSet::from_iter((0..3).map(|_| add(shared.clone())));
        assert_ne!(tasks.join_all().await, [0, 0, 0]);
    }

    late_in_a_long_test(mended, flavor = "multi_thread") {
        let (sender, mut receiver) = mpsc::channel(4);
        spawn(async move { for number in 0..100 { sender.send(number).await.unwrap() } });
        while receiver.recv().await.is_some() {}
        both([Mutex::new(()), Mutex::new(())], move |locks, index| async move {
            let first = if mended { 0 } else { index };
            let _first = locks[first].lock().await;
            let _second = locks[1 - first].lock().await;
        })
        .await;
    }
}
