//! Work stealing: `cargo run --release --example stealing`.
//!
//! One task spawns all the jobs, so they all start in the run queue of one P (a processor: the
//! right to run tasks). The other Ps find their own queues empty, and steal.

use std::hint::black_box;
use std::time::{Duration, Instant};

use gmp::runtime::worker_index;
use gmp::task::JoinHandle;

const PS: usize = 4;
/// Few enough to fit in one P's queue, so that only stealing can move them.
const JOBS: u32 = 200;

/// Where a job ran, and for how long.
type Receipt = (usize, Duration);

#[gmp::main(worker_threads = 4)]
async fn main() {
    let (home, jobs): (usize, Vec<JoinHandle<Receipt>>) = gmp::spawn(async {
        let home: usize = current_p();
        (home, (0..JOBS).map(|n| gmp::spawn(job(n))).collect())
    })
    .await
    .unwrap();

    let mut ran: [u32; PS] = [0; PS];
    let mut busy: [Duration; PS] = [Duration::ZERO; PS];
    for job in jobs {
        let (p, time): Receipt = job.await.unwrap();
        ran[p] += 1;
        busy[p] += time;
    }

    println!("{JOBS} jobs of uneven size, all spawned on P{home}:\n");
    let total: Duration = busy.iter().sum();
    for (p, (ran, busy)) in ran.iter().zip(busy).enumerate() {
        let bar: String = "#".repeat((80.0 * busy.div_duration_f64(total)) as usize);
        println!("P{p} {ran:>4} jobs {:>5} ms  {bar}", busy.as_millis());
    }
    println!("\nThe other Ps stole {}.", JOBS - ran[home]);
    assert!(ran[home] < JOBS, "idle Ps steal");
}

/// Computes for half a millisecond, and every tenth job for ten times as long.
async fn job(number: u32) -> Receipt {
    let p: usize = current_p();
    let length: Duration = Duration::from_micros(if number % 10 == 0 { 5000 } else { 500 });
    let start: Instant = Instant::now();
    while start.elapsed() < length {
        black_box(number);
    }
    (p, start.elapsed())
}

fn current_p() -> usize {
    worker_index().expect("a task starts its poll on a P")
}
