//! What the tests of every area share.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{env, thread};

/// Long enough that only a hang gets there, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `test` on a thread of its own, and fails if it hangs.
pub fn watchdog<T: Send + 'static>(test: impl FnOnce() -> T + Send + 'static) -> T {
    let (alive, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        let _alive = alive;
        test()
    });
    assert_ne!(
        ended.recv_timeout(PATIENCE),
        Err(RecvTimeoutError::Timeout),
        "the test hangs"
    );
    runner
        .join()
        .unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Runs `test` on each kind of runtime.
pub fn on_each_runtime(test: impl AsyncFn() -> std::io::Result<()> + Send + 'static) {
    watchdog(move || {
        for mut builder in [
            gmp::runtime::Builder::new_current_thread(),
            gmp::runtime::Builder::new_multi_thread(),
        ] {
            let runtime = builder.worker_threads(2).enable_all().build().unwrap();
            runtime.block_on(test()).unwrap();
        }
    });
}

/// The program of these tests, under the emulator that it runs in, if any.
#[cfg_attr(not(unix), allow(dead_code))]
pub fn this_program() -> Command {
    let runner = env::var("GMP_TEST_RUNNER").ok();
    let mut words = (runner
        .iter()
        .flat_map(|it| it.split(' '))
        .map(PathBuf::from))
    .chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// The message that `body` panics with.
pub fn panic_message<T>(body: impl FnOnce() -> T) -> String {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(body)) else {
        panic!("expected a panic");
    };
    match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(payload) => payload
            .downcast_ref::<&str>()
            .expect("a text payload")
            .to_string(),
    }
}

/// A waker that counts its wakes, for polling a future by hand.
#[derive(Default)]
pub struct WakeCount(AtomicUsize);

impl WakeCount {
    pub fn new() -> (Arc<Self>, Waker) {
        let count = Arc::new(Self::default());
        (count.clone(), Waker::from(count))
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Calls `poll` a hundred times, each with a new waker. Tells how many of those are still held.
#[cfg_attr(not(unix), allow(dead_code))]
pub fn wakers_kept(mut poll: impl FnMut(&mut Context<'_>)) -> usize {
    let counts = Vec::from_iter((0..100).map(|_| {
        let (count, waker) = WakeCount::new();
        poll(&mut Context::from_waker(&waker));
        count
    }));
    counts.iter().filter(|it| Arc::strong_count(it) > 1).count()
}

/// The threads beyond the workers' that are not idle.
pub fn busy_blocking_threads(metrics: &gmp::runtime::RuntimeMetrics) -> usize {
    let threads = metrics.num_blocking_threads();
    threads.saturating_sub(metrics.num_idle_blocking_threads())
}
