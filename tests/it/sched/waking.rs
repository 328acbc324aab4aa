//! No G waits while a P is idle, and no more run at once than there are Ps.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use gmp::runtime::{RuntimeMetrics, worker_index};
use gmp::task::{block_in_place, spawn_blocking, yield_now};
use gmp::time::sleep;

use super::tools::*;

/// Futures that end only if each has a thread at the same time.
pub fn meeting(count: usize) -> Vec<impl Future<Output = usize> + Send> {
    let barrier = Arc::new(Barrier::new(count));
    let attend = |barrier: Arc<Barrier>| async move {
        barrier.wait();
        worker_index().unwrap()
    };
    (0..count).map(|_| attend(barrier.clone())).collect()
}

#[test]
fn a_burst_from_outside_reaches_every_p() {
    on(no_retake(4), |runtime| {
        for _ in 0..20 {
            settle(&runtime.metrics());
            let tasks: Vec<_> = meeting(4).into_iter().map(|g| runtime.spawn(g)).collect();
            let mut ps = join_all(runtime, tasks);
            ps.sort_unstable();
            assert_eq!(ps, [0, 1, 2, 3]);
        }
    });
}

#[test]
fn a_burst_from_a_task_reaches_every_p() {
    on(no_retake(4), |runtime| {
        for _ in 0..20 {
            settle(&runtime.metrics());
            let spawn_all = async { meeting(4).into_iter().map(gmp::spawn).collect::<Vec<_>>() };
            let mut ps = join_all(runtime, run(runtime, spawn_all));
            ps.sort_unstable();
            assert_eq!(ps, [0, 1, 2, 3]);
        }
    });
}

#[test]
fn a_lone_run_next_is_not_stranded_behind_a_poll_that_blocks() {
    on_procs(2, |runtime| {
        for _ in 0..5 {
            run(runtime, async {
                let (gate, own) = (Gate::default(), worker_index().unwrap());
                wait_until(|| is_idle(&metrics(), 1 - own));
                gmp::spawn(gate.opener());
                gate.block();
            });
        }
    });
}

#[test]
fn no_wake_is_lost_at_any_stage_of_going_to_sleep() {
    for builder in [procs(1), procs(3)] {
        on(builder, |runtime| {
            let mut rng = fastrand::Rng::with_seed(61);
            for round in 0..1000 {
                assert_eq!(run(runtime, async move { round }), round);
                (0..rng.u32(..1500)).for_each(|_| std::hint::spin_loop());
            }
        });
    }
}

#[test]
fn an_earlier_timer_interrupts_the_sleep_in_the_netpoller() {
    on(procs(2), |runtime| {
        runtime.spawn(async { sleep(Duration::from_secs(3600)).await });
        for _ in 0..5 {
            settle(&runtime.metrics());
            runtime.block_on(async { sleep(Duration::from_millis(1)).await });
        }
    });
}

#[test]
fn sysmon_watches_when_the_m_from_the_netpoller_has_blocked() {
    on_procs(2, |runtime| {
        let (bell, rung) = runtime.block_on(async { Bell::new() });
        let (reader, gate) = (runtime.spawn(rung), Gate::default());
        let block = gate.blocker();
        runtime.spawn(async {
            sleep(Duration::from_millis(20)).await;
            block();
        });
        gate.wait_for(1);
        bell.ring();
        join(runtime, reader);
        gate.open();
    });
}

#[test]
fn no_more_tasks_run_at_once_than_there_are_ps_however_many_ms_there_are() {
    on(no_retake(2), |runtime| {
        let crowd = Crowd::default();
        let nap = || thread::sleep(Duration::from_millis(1));
        let visit = |crowd: Crowd| async move {
            for _ in 0..5 {
                block_in_place(nap);
                // The poll that made the call may end with no P. The next one has one.
                yield_now().await;
                crowd.visit();
                spawn_blocking(nap).await.unwrap();
                crowd.visit();
            }
        };
        let tasks: Vec<_> = (0..16)
            .map(|_| runtime.spawn(visit(crowd.clone())))
            .collect();
        join_all(runtime, tasks);
        assert!(total(&runtime.metrics(), RuntimeMetrics::worker_handoff_count) > 0);
        assert!(crowd.most() <= 2, "{}", crowd.most());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_runtime_sleeps() {
    /// How often the threads other than this one have left a CPU, and for how long they had one.
    fn activity() -> Vec<String> {
        let own = std::fs::canonicalize("/proc/thread-self").unwrap();
        let threads = std::fs::read_dir(own.parent().unwrap()).unwrap();
        let others = threads
            .map(|entry| entry.unwrap().path())
            .filter(|path| *path != own);
        let read = |path: std::path::PathBuf| {
            let file = |name| std::fs::read_to_string(path.join(name)).unwrap_or_default();
            let status = file("status");
            let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
            switches.collect::<String>() + &file("schedstat")
        };
        others.map(read).collect()
    }

    crate::own_process::in_own_process(|| {
        let runtime = procs(4).build().unwrap();
        runtime.spawn(async { sleep(Duration::from_secs(3600)).await });
        run(&runtime, async { spawn_blocking(|| {}).await.unwrap() });
        wait_until(|| {
            let before = activity();
            linger();
            activity() == before
        });
    });
}
