//! The programs of `cargo xtask count`. Each warms up, and prints how many operations were counted.

use std::io::Write;
use std::os::unix::net;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::operations::{compute, hand_over_mutex, ping_pong, spawn_and_join, yields};
use super::{Runtime, api, in_task};
use crate::valgrind;
use api::io::AsyncReadExt;
use api::net::UnixStream;
use api::sync::Notify;

const OPERATIONS: u64 = 40_000;
const EVENTS: u64 = 400;

/// The time between two events. Every worker has long been asleep when the next one comes.
const PERIOD: Duration = Duration::from_millis(1);

pub fn run(runtime: &Runtime, operation: &str) {
    let batches = |count| spawn_and_join(count, 1000);
    let count = match operation {
        "spawn-join" => hot(runtime, batches),
        "spawn-join-after-long-poll" => {
            in_task(runtime, async {
                let _waits_behind = api::spawn(async {});
                compute(Duration::from_millis(30));
            });
            hot(runtime, batches)
        }
        "spawn-join-one" => hot(runtime, |count| spawn_and_join(count, 1)),
        "ping-pong" => hot(runtime, ping_pong),
        "yield" => hot(runtime, |count| yields(count, 50)),
        "mutex" => hot(runtime, hand_over_mutex),
        "wake" => wakes(runtime),
        "socket" => socket_events(runtime),
        "timer" => timers(runtime),
        _ => panic!("there is no operation `{operation}`"),
    };
    println!("{count}");
}

fn hot<F>(runtime: &Runtime, operations: impl Fn(u64) -> F + Send + 'static) -> u64
where
    F: Future<Output = ()> + Send,
{
    // Lets every worker start, and go to sleep.
    thread::sleep(20 * PERIOD);
    in_task(runtime, async move {
        operations(OPERATIONS / 10).await;
        valgrind::begin();
        operations(OPERATIONS).await;
        valgrind::end();
    });
    OPERATIONS
}

/// Has this thread cause one `event` in each period. Some task must count each in `handled`.
fn events(handled: &AtomicU64, mut event: impl FnMut()) -> u64 {
    let mut series = |count: u64| {
        for _ in 0..count {
            event();
            thread::sleep(PERIOD);
        }
        assert_eq!(handled.swap(0, Relaxed), count);
    };
    thread::sleep(20 * PERIOD);
    series(EVENTS / 10);
    valgrind::begin();
    series(EVENTS);
    valgrind::end();
    EVENTS
}

/// A plain thread wakes a task. A worker wakes up, runs it, searches for more, and parks.
fn wakes(runtime: &Runtime) -> u64 {
    let shared = Arc::new((Notify::new(), AtomicU64::new(0)));
    let for_task = shared.clone();
    runtime.spawn(async move {
        loop {
            for_task.0.notified().await;
            for_task.1.fetch_add(1, Relaxed);
        }
    });
    events(&shared.1, || shared.0.notify_one())
}

fn socket_events(runtime: &Runtime) -> u64 {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    let (mut sender, receiver) = net::UnixStream::pair().unwrap();
    receiver.set_nonblocking(true).unwrap();
    runtime.spawn(async move {
        let (mut receiver, mut buffer) = (UnixStream::from_std(receiver).unwrap(), [0; 64]);
        while receiver.read(&mut buffer).await.unwrap() > 0 {
            HANDLED.fetch_add(1, Relaxed);
        }
    });
    events(&HANDLED, || sender.write_all(b"event").unwrap())
}

fn timers(runtime: &Runtime) -> u64 {
    let series = |count: u64| async move {
        for _ in 0..count {
            api::time::sleep(PERIOD).await;
        }
    };
    in_task(runtime, async move {
        series(EVENTS / 10).await;
        valgrind::begin();
        series(EVENTS).await;
        valgrind::end();
    });
    EVENTS
}
