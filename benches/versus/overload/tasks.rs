//! Slow work that comes as new tasks.

use std::hint::black_box;
use std::sync::{Condvar, Mutex, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use super::rt::{self, runtime::Runtime, task::JoinHandle, task::JoinSet};
use crate::sustained::{Conditions, Figures};

fn join_all<T>(runtime: &Runtime, tasks: Vec<JoinHandle<T>>) -> Vec<T> {
    let join = |task: JoinHandle<T>| runtime.block_on(task).unwrap();
    tasks.into_iter().map(join).collect()
}

/// 16 slow tasks are outstanding at all times, and a quick one comes from outside each millisecond.
pub fn stream(at: Conditions) -> Figures {
    let (runtime, schedule) = (super::runtime(at), at.schedule(Duration::from_millis(1)));
    let slow = runtime.spawn(async move {
        let (mut running, mut done) = (JoinSet::new(), 0);
        for number in (0..).take_while(|_| Instant::now() < schedule.end()) {
            running.spawn(async move {
                let buffer = black_box(vec![1_u8; 8 << 20]);
                at.work
                    .of(5000 + number * 17_000 % 46_000)
                    .on(buffer[0].into())
            });
            if running.len() == 16 {
                running.join_next().await.unwrap().unwrap();
                done += usize::from(schedule.counts(Instant::now()));
            }
        }
        done
    });
    let probe = |()| {
        let sent = Instant::now();
        runtime.spawn(async move { (sent, sent.elapsed()) })
    };
    let delays = join_all(&runtime, schedule.pace().map(probe).collect());
    let done = runtime.block_on(slow).unwrap();
    Figures::new(schedule.p99(delays), schedule.rate(done), super::threads())
}

/// One line spawns them all, as an HTTP/2 server does. At random one in `every` computes for
/// 10 ms, and those use 70% of the workers' time.
pub fn one_site(at: Conditions, every: u32) -> Figures {
    const SLOW: Duration = Duration::from_millis(10);
    let period = SLOW.div_f64(0.7 * at.procs as f64) / every;
    let (runtime, schedule) = (super::runtime(at), at.schedule(period));
    let mut chance = fastrand::Rng::with_seed(14);
    let request = |()| {
        let (sent, is_slow) = (Instant::now(), chance.u32(..every) == 0);
        runtime.spawn(async move {
            at.work
                .of(u32::from(is_slow) * SLOW.as_micros() as u32)
                .on(1);
            (is_slow, sent, sent.elapsed())
        })
    };
    let requests = join_all(&runtime, schedule.pace().map(request).collect());
    let (slow, quick): (Vec<_>, Vec<_>) = requests.into_iter().partition(|it| it.0);
    let p99 = schedule.p99(quick.into_iter().map(|(_, sent, took)| (sent, took)));
    let done = slow
        .iter()
        .filter(|(_, sent, took)| schedule.counts(*sent + *took))
        .count();
    Figures::new(p99, schedule.rate(done), super::threads())
}

#[derive(Clone, Copy)]
pub enum Guard {
    Mutex,
    RwLock,
    Condvar,
}

impl Guard {
    fn hold_for(self, time: Duration) {
        static IS_TAKEN: Mutex<bool> = Mutex::new(false);
        static FREED: Condvar = Condvar::new();
        static SHARED: RwLock<()> = RwLock::new(());
        match self {
            Guard::Mutex => drop((IS_TAKEN.lock(), thread::sleep(time))),
            Guard::RwLock => drop((SHARED.write(), thread::sleep(time))),
            Guard::Condvar => {
                *FREED
                    .wait_while(IS_TAKEN.lock().unwrap(), |taken| *taken)
                    .unwrap() = true;
                thread::sleep(time);
                *IS_TAKEN.lock().unwrap() = false;
                FREED.notify_one();
            }
        }
    }
}

/// All come at once, and nothing is left out of the figures.
pub fn burst(at: Conditions, lock: Guard) -> Figures {
    const TASKS: usize = 200;
    let (runtime, began) = (super::runtime(at), Instant::now());
    let handler = move || async move {
        let buffer = black_box(vec![1_u8; 2 << 20]);
        lock.hold_for(Duration::from_millis(2));
        black_box(&buffer);
    };
    let spawn_all = async move { Vec::from_iter((0..TASKS).map(|_| rt::spawn(handler()))) };
    join_all(&runtime, runtime.block_on(spawn_all));
    Figures::new(
        0.0,
        TASKS as f64 / began.elapsed().as_secs_f64(),
        super::threads(),
    )
}
