//! What the other tasks suffer while twice as many tasks as workers hog their threads.
//!
//! Two probes have something due every millisecond: a timer in a task, and an echo client on a
//! plain thread. Each delay counts from when the probe was due, not from when the one before it
//! ended. Otherwise a stall of any length would spoil one sample, and the p99 would miss it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use super::harness::{late_by, runtime, sum_of_tasks};
use super::net::{Message, start_echo_server};
use super::rt::{self, runtime::Runtime, task::JoinHandle, time::sleep_until};
use crate::workload::{Setup, percentile};

const HOG_TIME: Duration = Duration::from_millis(200);
const PERIOD: Duration = Duration::from_millis(1);
/// The probes run this many times before the hogs start, and those delays do not count.
const WARM_UP_PROBES: u32 = 50;
/// As long as the hogs last when they take turns at the workers.
const PROBES: u32 = 400;

/// The p99 delay of the timer, and that of the echo client.
pub fn delays(setup: Setup, hog: fn(Duration)) -> Vec<f64> {
    let runtime: Runtime = runtime(setup);
    let stream: TcpStream = TcpStream::connect(runtime.block_on(start_echo_server(1))).unwrap();
    stream.set_nodelay(true).unwrap();

    let start: Instant = Instant::now();
    let client: thread::JoinHandle<f64> = thread::spawn(move || probe_echo(stream, start));
    let timer: f64 = runtime.block_on(async {
        let timer: JoinHandle<f64> = rt::spawn(probe_timer(start));
        sleep_until((start + PERIOD * WARM_UP_PROBES).into()).await;
        let hogs: u64 = 2 * setup.procs as u64;
        let finished: u64 = sum_of_tasks(hogs, |_| async move {
            hog(HOG_TIME);
            1
        })
        .await;
        assert_eq!(finished, hogs);
        timer.await.unwrap()
    });
    vec![timer, client.join().unwrap()]
}

async fn probe_timer(start: Instant) -> f64 {
    let mut delays: Vec<f64> = Vec::new();
    for due in schedule(start) {
        sleep_until(due.into()).await;
        delays.push(late_by(due));
    }
    p99(delays)
}

fn probe_echo(mut stream: TcpStream, start: Instant) -> f64 {
    let mut delays: Vec<f64> = Vec::new();
    let mut reply: Message = [0; 64];
    for due in schedule(start) {
        let message: Message = [delays.len() as u8; 64];
        thread::sleep(due.saturating_duration_since(Instant::now()));
        stream.write_all(&message).unwrap();
        stream.read_exact(&mut reply).unwrap();
        delays.push(late_by(due));
        assert_eq!(reply, message);
    }
    p99(delays)
}

fn schedule(start: Instant) -> impl Iterator<Item = Instant> {
    (1..=WARM_UP_PROBES + PROBES).map(move |probe| start + PERIOD * probe)
}

fn p99(mut delays: Vec<f64>) -> f64 {
    percentile(delays.split_off(WARM_UP_PROBES as usize), 0.99)
}
