//! The programs of `cargo xtask lines`. Every worker is kept busy with tasks of its own, which share
//! nothing with another worker's. Each prints the address at which it was loaded, and for how many
//! microseconds it was traced.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::{Runtime, api};
use crate::{simulator, valgrind};
use api::io::{AsyncReadExt, AsyncWriteExt};
use api::net::UnixStream;
use api::sync::mpsc;
use api::task::yield_now;
use api::time::{sleep, timeout};

const WARM_UP: Duration = Duration::from_micros(800);

/// Two long polls fit in this.
const TRACED: Duration = Duration::from_micros(1600);

/// What each task does between two operations. Tracing is slow, so they cannot be many.
const STEP: Duration = Duration::from_micros(20);

unsafe extern "C" {
    /// The linker puts this at the start of the program.
    safe static __executable_start: u8;
}

pub fn run(runtime: &Runtime, workload: &str) {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    let workload: &str = workload.to_owned().leak();
    let workers = runtime.metrics().num_workers();
    for worker in 0..workers {
        runtime.spawn(async move {
            // No worker gets two of these, since none lets go of its first until all have one.
            ARRIVED.fetch_add(1, Relaxed);
            while ARRIVED.load(Relaxed) < workers {
                step();
            }
            keep_busy(workload, worker).await;
        });
    }
    thread::sleep(WARM_UP);
    assert_eq!(ARRIVED.load(Relaxed), workers);
    valgrind::begin();
    thread::sleep(TRACED);
    valgrind::end();
    let address = (&raw const __executable_start).addr();
    println!("{address} {}", TRACED.as_micros());
}

async fn keep_busy(workload: &str, worker: usize) {
    match workload {
        "yields" => yield_after(1).await,
        "long-polls" if worker == 0 => yield_after(40).await,
        "long-polls" => yield_after(1).await,
        "spawns" => loop {
            api::spawn(async { step() }).await.unwrap();
        },
        "channels" => {
            let ((ping, mut pings), (pong, mut pongs)) = (mpsc::channel(1), mpsc::channel(1));
            api::spawn(async move {
                while pings.recv().await.is_some() {
                    pong.send(()).await.unwrap();
                }
            });
            loop {
                step();
                ping.send(()).await.unwrap();
                pongs.recv().await;
            }
        }
        "timers" => {
            api::spawn(async {
                loop {
                    sleep(5 * STEP).await;
                }
            });
            loop {
                step();
                let never_fires = timeout(Duration::from_secs(5), yield_now());
                never_fires.await.unwrap();
            }
        }
        "wakes-from-threads" => {
            let (sender, mut receiver) = mpsc::unbounded_channel();
            api::spawn(async move { while receiver.recv().await.is_some() {} });
            thread::spawn(move || {
                while sender.send(()).is_ok() {
                    thread::sleep(15 * STEP);
                }
            });
            yield_after(1).await;
        }
        // Any worker may take an event, and the task then moves there. So each socket is used only
        // once, or in the end all workers would have written to it.
        "sockets" => loop {
            let (mut near, mut far) = UnixStream::pair().unwrap();
            api::spawn(async move { far.read_u8().await.unwrap() });
            api::spawn(async move { near.write_u8(1).await.unwrap() });
            for _ in 0..5 {
                step();
                yield_now().await;
            }
        },
        _ => panic!("there is no workload `{workload}`"),
    }
}

/// The reading of the clock lets the other threads catch up.
fn step() {
    simulator::work(STEP.as_nanos() as u64);
    let _ = Instant::now();
}

async fn yield_after(steps: u32) {
    loop {
        (0..steps).for_each(|_| step());
        yield_now().await;
    }
}
