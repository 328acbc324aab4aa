//! One seed: a runtime, a few waves of tasks that have to succeed, and one that a shutdown cuts.
//!
//! A busy runtime hides a lost wake-up, since the next wake makes up for it. So many waves are of
//! one or two tasks, each has only a few kinds of act, and the runtime falls idle between them.

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, io, thread};

use fastrand::Rng;
use gmp::runtime::{Builder, Handle, Retake, Runtime};
use gmp::task::JoinHandle;

use crate::acts::{Acting, Errand, KINDS, Kind, Needs, Stage};
use crate::{alarm, footprint, ledger};

#[derive(Debug)]
struct Setup {
    /// `None` for a `current_thread` runtime.
    procs: Option<usize>,
    retake: Retake,
    max_retaken_threads: usize,
    max_blocking_threads: usize,
    keep_alive: Duration,
    /// The scheduler's intervals and its events for each look, unless they are the defaults.
    intervals: Option<u32>,
}

impl Setup {
    /// Any five seeds in a row have each size.
    fn new(seed: u64, rng: &mut Rng) -> Setup {
        let sizes: [Option<usize>; 5] = [Some(1), Some(2), Some(16), None, Some(rng.usize(3..8))];
        Setup {
            procs: sizes[(seed % 5) as usize],
            retake: [Retake::Never, Retake::Blocked, Retake::All, Retake::All][rng.usize(..4)],
            max_retaken_threads: if rng.u32(..5) == 0 {
                rng.usize(..4)
            } else {
                512
            },
            max_blocking_threads: 1 << (3 * rng.u32(..4)),
            keep_alive: Duration::from_micros(10_u64.pow(rng.u32(2..8))),
            intervals: (rng.u32(..4) == 0).then(|| rng.u32(1..5)),
        }
    }

    fn offers(&self) -> Needs {
        // With only blocked polls retaken, one from a site that computes keeps its P.
        let always_retakes = self.retake == Retake::All && self.max_retaken_threads == 512;
        match (self.procs, always_retakes) {
            (None, _) => Needs::Nothing,
            (Some(_), false) => Needs::ManyThreads,
            (Some(_), true) => Needs::Retake,
        }
    }

    fn build(&self) -> io::Result<Runtime> {
        let mut builder: Builder = match self.procs {
            Some(_) => Builder::new_multi_thread(),
            None => Builder::new_current_thread(),
        };
        if let Some(interval) = self.intervals {
            builder
                .global_queue_interval(interval)
                .event_interval(interval)
                .max_io_events_per_tick(interval as usize);
        }
        builder
            .worker_threads(self.procs.unwrap_or(1))
            .retake_from(self.retake)
            .max_retaken_threads(self.max_retaken_threads)
            .max_blocking_threads(self.max_blocking_threads)
            .thread_keep_alive(self.keep_alive)
            .enable_all()
            .build()
    }
}

struct Round {
    seed: u64,
    rng: Rng,
    setup: Setup,
    errands: mpsc::Sender<Errand>,
}

/// Returns how many tasks and closures there were. No other thread may be running.
pub fn run(seed: u64) -> u64 {
    // SAFETY: only this thread runs, so nothing reads the environment.
    unsafe { env::set_var("GMP_CHAOS_SEED", seed.to_string()) };
    footprint::on_own_thread(|| play(seed));
    ledger::take_count()
}

fn play(seed: u64) {
    let mut rng: Rng = Rng::with_seed(seed);
    let setup: Setup = Setup::new(seed, &mut rng);
    alarm::set_scene(format!("seed {seed}, building {setup:?}"));
    let runtime: Runtime = setup.build().expect("the runtime cannot be built");

    alarm::watch(runtime.handle().clone(), alarm::PATIENCE, || {
        let (errands, to_run): (mpsc::Sender<Errand>, mpsc::Receiver<Errand>) = mpsc::channel();
        let outsider = thread::spawn(|| to_run.into_iter().for_each(|errand| errand()));
        let mut round: Round = Round {
            seed,
            rng,
            setup,
            errands,
        };
        for _ in 0..round.rng.u32(..12) {
            round.whole_wave(&runtime);
        }
        round.cut_wave(runtime);
        outsider.join().expect("a panic ends the process");
    });
}

impl Round {
    /// Spawns from inside the runtime or from outside.
    fn start_wave(&mut self, runtime: &Runtime, label: &str) -> Vec<JoinHandle<io::Result<()>>> {
        let possible = KINDS
            .iter()
            .filter(|kind| kind.needs <= self.setup.offers());
        let variety: usize = 1 << self.rng.u32(..5);
        let kinds: Vec<&Kind> = self.rng.choose_multiple(possible, variety);
        let count: u32 = 1 << self.rng.u32(..4).pow(2).min(6);
        alarm::set_scene(format!(
            "seed {seed}, {label} of {count} with {names:?} on {setup:?}\n\
             To try it again: cargo xtask soak --seed {seed} --repeat",
            seed = self.seed,
            names = Vec::from_iter(kinds.iter().map(|kind| kind.name)),
            setup = self.setup,
        ));
        let stage: Arc<Stage> = Stage::new(kinds, self.errands.clone());
        let acts: Vec<Acting> = (0..count).map(|_| stage.act(&mut self.rng)).collect();
        let handle: Handle = runtime.handle().clone();
        let spawn_all = move || {
            Vec::from_iter(
                acts.into_iter()
                    .map(|act| handle.spawn(ledger::entered(act))),
            )
        };
        match self.rng.u32(..3) {
            0 => spawn_all(),
            1 => runtime.block_on(async { spawn_all() }),
            _ => runtime
                .block_on(runtime.spawn(async { spawn_all() }))
                .expect("spawning has failed"),
        }
    }

    fn whole_wave(&mut self, runtime: &Runtime) {
        let tasks: Vec<JoinHandle<io::Result<()>>> = self.start_wave(runtime, "a wave");
        runtime.block_on(async {
            for task in tasks {
                task.await
                    .expect("a task is lost")
                    .expect("an act has failed");
            }
        });
        // At the longest, time for sysmon to go to sleep.
        thread::sleep(Duration::from_micros(1 << self.rng.u32(..14)));
    }

    fn cut_wave(mut self, runtime: Runtime) {
        let tasks: Vec<JoinHandle<io::Result<()>>> = self.start_wave(&runtime, "the last wave");
        let handle: Handle = runtime.handle().clone();
        let pause: Duration = Duration::from_micros(self.rng.u64(..8).pow(4));
        if !pause.is_zero() {
            runtime.block_on(async { gmp::time::sleep(pause).await });
        }
        alarm::expect_shutdown();
        match self.rng.u32(..3) {
            0 => drop(runtime),
            1 => runtime.shutdown_timeout(pause),
            _ => runtime.shutdown_background(),
        }
        // Any answer will do, but there has to be one.
        tasks
            .into_iter()
            .for_each(|task| drop(handle.block_on(task)));
        while !ledger::all_ended() || handle.metrics().num_threads() > 0 {
            thread::sleep(Duration::from_micros(100));
        }
    }
}
