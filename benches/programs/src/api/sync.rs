//! `sync`: each type alone, between tasks, and from a plain thread.

use std::hint::black_box;
use std::sync::Arc;

use tokio::sync::{
    Barrier, Mutex, Notify, OnceCell, RwLock, Semaphore, broadcast, mpsc, oneshot, watch,
};
use tokio::task::{JoinSet, yield_now};

use crate::laps::Laps;
use crate::row::multi_thread;

crate::rows! {
    "sync/blocking-send" in Thread = 3.0 => async |laps| blocking_send(laps, 16);
    "sync/blocking-request" in Thread = 5.0 => async |laps| blocking_request(laps);
    "sync/once-cell-get" in Task = 1.0 => once_get;
    "sync/blocking-send-1k" in Thread => async |laps| blocking_send(laps, 1024);
    "sync/blocking-lock" in Thread => async |laps| blocking_lock(laps);
    "sync/blocking-recv" in Thread => async |laps| blocking_recv(laps);
    "sync/mutex-alone" in Task => mutex_alone;
    "sync/mutex-16-tasks" in Task, One => mutex_shared;
    "sync/rwlock-read" in Task => rwlock_read;
    "sync/rwlock-16-tasks" in Task => rwlock_shared;
    "sync/semaphore-alone" in Task => semaphore_alone;
    "sync/semaphore-16-tasks" in Task => semaphore_shared;
    "sync/mpsc-alone" in Task => mpsc_alone;
    "sync/mpsc-stream" in Task, Main, One => |laps| mpsc_stream(laps, 1);
    "sync/mpsc-16-senders" in Task => |laps| mpsc_stream(laps, 16);
    "sync/mpsc-recv-many" in Task => recv_many;
    "sync/mpsc-create" in Task => mpsc_create;
    "sync/unbounded-burst" in Task => unbounded;
    "sync/oneshot-alone" in Task => oneshot_alone;
    "sync/request" in Task, Main, One => request;
    "sync/broadcast-alone" in Task => broadcast_alone;
    "sync/broadcast-16-tasks" in Task => broadcast_shared;
    "sync/watch-borrow" in Task => watch_borrow;
    "sync/watch-rally" in Task, One => watch_rally;
    "sync/notify-alone" in Task => notify_alone;
    "sync/notify-rally" in Task => notify_rally;
    "sync/barrier-16-tasks" in Task => barrier;
    "sync/once-cell-get-or-init" in Task => once_get_or_init;
}

type Request = (u64, oneshot::Sender<u64>);

async fn serve(mut requests: mpsc::Receiver<Request>) {
    while let Some((number, answer)) = requests.recv().await {
        answer.send(number).unwrap();
    }
}

fn blocking_send(laps: Laps, capacity: usize) {
    let (runtime, (sender, mut receiver)) = (multi_thread(), mpsc::channel(capacity));
    let counter = runtime.spawn(async move {
        let mut count = 0;
        while let Some(number) = receiver.recv().await {
            assert_eq!(number, count);
            count += 1;
        }
    });
    laps.for_each(move |lap| sender.blocking_send(lap).unwrap());
    runtime.block_on(counter).unwrap();
}

fn blocking_request(laps: Laps) {
    let (runtime, (service, requests)) = (multi_thread(), mpsc::channel(16));
    runtime.spawn(serve(requests));
    for lap in laps {
        let (answer, answered) = oneshot::channel();
        service.blocking_send((lap, answer)).unwrap();
        assert_eq!(answered.blocking_recv().unwrap(), lap);
    }
}

fn blocking_lock(laps: Laps) {
    let mutex = Mutex::new(0);
    laps.for_each(|lap| *black_box(&mutex).blocking_lock() = lap);
}

fn blocking_recv(laps: Laps) {
    let (runtime, (sender, mut receiver)) = (multi_thread(), mpsc::channel(16));
    runtime.spawn(async move { while sender.send(1).await.is_ok() {} });
    laps.for_each(|_| assert_eq!(receiver.blocking_recv(), Some(1)));
}

async fn once_get(laps: Laps) {
    let cell = OnceCell::new_with(Some(1));
    laps.for_each(|_| assert_eq!(black_box(&cell).get(), Some(&1)));
}

async fn once_get_or_init(laps: Laps) {
    let cell = OnceCell::new();
    for _ in laps {
        assert_eq!(*black_box(&cell).get_or_init(async || 1).await, 1);
    }
}

async fn mutex_alone(laps: Laps) {
    let mutex = Mutex::new(0);
    for lap in laps {
        *black_box(&mutex).lock().await = lap;
    }
}

const TASKS: u64 = 16;
const STEPS: u64 = 100;

/// In each lap, [`TASKS`] tasks take [`STEPS`] steps each.
async fn crowd<T, F>(laps: Laps, shared: T, task: fn(Arc<T>) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let shared = Arc::new(shared);
    for _ in laps.of(TASKS * STEPS) {
        let tasks: JoinSet<_> = (0..TASKS).map(|_| task(shared.clone())).collect();
        tasks.join_all().await;
    }
}

async fn mutex_shared(laps: Laps) {
    crowd(laps, Mutex::new(0), |mutex| async move {
        for _ in 0..STEPS {
            let mut count = mutex.lock().await;
            let before = *count;
            yield_now().await;
            *count = before + 1;
        }
    })
    .await;
}

async fn rwlock_read(laps: Laps) {
    let lock = RwLock::new(1);
    for _ in laps {
        assert_eq!(*black_box(&lock).read().await, 1);
    }
}

async fn rwlock_shared(laps: Laps) {
    crowd(laps, RwLock::new(0), |lock| async move {
        for step in 0..STEPS {
            match step % 10 {
                0 => *lock.write().await += 1,
                _ => assert!(*lock.read().await > 0),
            }
        }
    })
    .await;
}

async fn semaphore_alone(laps: Laps) {
    let semaphore = Arc::new(Semaphore::new(4));
    for _ in laps {
        drop(semaphore.clone().acquire_owned().await.unwrap());
    }
}

async fn semaphore_shared(laps: Laps) {
    crowd(laps, Semaphore::new(4), |semaphore| async move {
        for _ in 0..STEPS {
            let _permit = semaphore.acquire().await.unwrap();
            yield_now().await;
        }
    })
    .await;
}

async fn barrier(laps: Laps) {
    crowd(laps, Barrier::new(TASKS as usize), |barrier| async move {
        for _ in 0..STEPS {
            barrier.wait().await;
        }
    })
    .await;
}

async fn mpsc_alone(laps: Laps) {
    let (sender, mut receiver) = mpsc::channel(16);
    for lap in laps {
        sender.try_send(lap).unwrap();
        assert_eq!(receiver.try_recv(), Ok(lap));
    }
}

fn senders(count: u64) -> mpsc::Receiver<u64> {
    let (sender, receiver) = mpsc::channel(128);
    for _ in 0..count {
        let sender = sender.clone();
        tokio::spawn(async move { while sender.send(1).await.is_ok() {} });
    }
    receiver
}

async fn mpsc_stream(laps: Laps, count: u64) {
    let mut receiver = senders(count);
    for _ in laps {
        assert_eq!(receiver.recv().await, Some(1));
    }
}

async fn recv_many(laps: Laps) {
    let (mut receiver, mut batch) = (senders(1), Vec::new());
    for _ in laps.of(64) {
        batch.clear();
        while let room @ 1.. = 64 - batch.len() {
            receiver.recv_many(&mut batch, room).await;
        }
    }
    assert_eq!(batch, [1; 64]);
}

async fn mpsc_create(laps: Laps) {
    for lap in laps {
        let (sender, mut receiver) = mpsc::channel(16);
        sender.send(lap).await.unwrap();
        assert_eq!(receiver.recv().await, Some(lap));
    }
}

async fn unbounded(laps: Laps) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    for _ in laps.of(1000) {
        (0..1000).for_each(|number| sender.send(number).unwrap());
        for number in 0..1000 {
            assert_eq!(receiver.recv().await, Some(number));
        }
    }
}

async fn oneshot_alone(laps: Laps) {
    for lap in laps {
        let (sender, receiver) = oneshot::channel();
        sender.send(lap).unwrap();
        assert_eq!(receiver.await, Ok(lap));
    }
}

async fn request(laps: Laps) {
    let (service, requests) = mpsc::channel(16);
    tokio::spawn(serve(requests));
    for lap in laps {
        let (answer, answered) = oneshot::channel();
        service.send((lap, answer)).await.unwrap();
        assert_eq!(answered.await, Ok(lap));
    }
}

async fn broadcast_alone(laps: Laps) {
    let (sender, mut receiver) = broadcast::channel(16);
    for lap in laps {
        sender.send(lap).unwrap();
        assert_eq!(receiver.recv().await, Ok(lap));
    }
}

async fn broadcast_shared(laps: Laps) {
    let sender = broadcast::Sender::new(STEPS as usize);
    for _ in laps.of(TASKS * STEPS) {
        let listen = |mut receiver: broadcast::Receiver<u64>| async move {
            for step in 0..STEPS {
                assert_eq!(receiver.recv().await, Ok(step));
            }
        };
        let tasks: JoinSet<_> = (0..TASKS).map(|_| listen(sender.subscribe())).collect();
        for step in 0..STEPS {
            sender.send(step).unwrap();
            yield_now().await;
        }
        tasks.join_all().await;
    }
}

async fn watch_borrow(laps: Laps) {
    let (_sender, receiver) = watch::channel(1);
    laps.for_each(|_| assert_eq!(*black_box(&receiver).borrow(), 1));
}

async fn watch_rally(laps: Laps) {
    let ((ask, mut asked), (answer, mut answered)) = (watch::channel(0), watch::channel(0));
    tokio::spawn(async move {
        while asked.changed().await.is_ok() {
            answer.send_replace(*asked.borrow_and_update());
        }
    });
    for lap in laps {
        ask.send(lap + 1).unwrap();
        answered.wait_for(|it| *it == lap + 1).await.unwrap();
    }
}

async fn notify_alone(laps: Laps) {
    let notify = Notify::new();
    for _ in laps {
        notify.notify_one();
        notify.notified().await;
    }
}

async fn notify_rally(laps: Laps) {
    static ASK: Notify = Notify::const_new();
    static ANSWER: Notify = Notify::const_new();
    tokio::spawn(async {
        loop {
            ASK.notified().await;
            ANSWER.notify_one();
        }
    });
    for _ in laps {
        ASK.notify_one();
        ANSWER.notified().await;
    }
}
