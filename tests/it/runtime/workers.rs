//! What a program may conclude from the number of workers.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use gmp::io::AsyncWriteExt;
use gmp::runtime::{Builder, Runtime};

use crate::sched::tools::*;
use crate::support::PATIENCE;

/// Does a task run while another is blocked in mid-poll, within `wait`?
fn overlaps(runtime: &Runtime, wait: Duration) -> bool {
    run(runtime, async move {
        let (ran, has_run) = mpsc::channel();
        gmp::spawn(async move { ran.send(()) });
        has_run.recv_timeout(wait).is_ok()
    })
}

/// Several times what the monitor would take to act.
const LONG: Duration = Duration::from_millis(100);

#[test]
fn exactly_one_worker_runs_one_poll_at_a_time() {
    on(Builder::new_multi_thread().worker_threads(1), |runtime| {
        assert!(!overlaps(runtime, LONG));
    });
}

#[test]
fn with_one_worker_dropping_a_file_lets_no_other_poll_in() {
    on(Builder::new_multi_thread().worker_threads(1), |runtime| {
        run(runtime, async {
            for _ in 0..20 {
                let mut file = gmp::fs::File::from_std(tempfile::tempfile().unwrap());
                let ran = Arc::new(AtomicBool::new(false));
                let flag = ran.clone();
                file.write_all(&vec![0; 1 << 20]).await.unwrap();
                let other = gmp::spawn(async move { flag.store(true, SeqCst) });
                drop(file);
                assert!(!ran.load(SeqCst));
                other.await.unwrap();
            }
            assert_eq!(metrics().num_retaken_threads(), 0);
        });
    });
}

#[cfg(unix)]
#[test]
fn the_rescue_is_on_with_one_worker_if_it_is_set_or_only_the_cores_are_bounded() {
    crate::own_process::in_own_process(|| {
        for (variables, is_rescued) in [
            (&[("TOKIO_WORKER_THREADS", "1")][..], false),
            (
                &[("TOKIO_WORKER_THREADS", "1"), ("GMP_RETAKE", "all")],
                true,
            ),
            (&[("GMP_MAXPROCS", "1")], true),
        ] {
            for (name, value) in variables {
                // SAFETY: the test has the process to itself, and no runtime is alive.
                unsafe { std::env::set_var(name, value) };
            }
            let wait = if is_rescued { PATIENCE } else { LONG };
            let overlapped = overlaps(&Runtime::new().unwrap(), wait);
            assert_eq!(overlapped, is_rescued, "{variables:?}");
            for (name, _) in variables {
                // SAFETY: as above.
                unsafe { std::env::remove_var(name) };
            }
        }
    });
}

#[test]
fn the_scheduler_leaves_the_programs_random_numbers_alone() {
    let mut builder = procs(2);
    builder.on_thread_start(|| fastrand::seed(7));
    on(builder, |runtime| {
        let work = || async {
            for _ in 0..20 {
                gmp::time::sleep(Duration::from_micros(100)).await;
                assert_eq!(fastrand::get_seed(), 7);
            }
        };
        fastrand::seed(7);
        let tasks = [(); 8].map(|()| runtime.spawn(work()));
        runtime.block_on(work());
        runtime.block_on(async { drop(runtime.handle().dump().await) });
        join_all(runtime, tasks);
        assert_eq!(fastrand::get_seed(), 7);
    });
}

/// A cgroup's quota and the affinity go into one count, and a test can change only the second.
#[cfg(target_os = "linux")]
#[test]
fn the_workers_in_use_follow_the_cores_but_never_pass_the_count_at_the_start() {
    fn give_all_threads(cpus: &libc::cpu_set_t) {
        for task in std::fs::read_dir("/proc/self/task").unwrap() {
            let id = task.unwrap().file_name().to_str().unwrap().parse().unwrap();
            // SAFETY: the call reads one set.
            unsafe { libc::sched_setaffinity(id, size_of_val(cpus), cpus) };
        }
    }
    /// How many workers take up one blocking task each, when there is one for all.
    fn in_use(runtime: &Runtime, offered: usize) -> usize {
        let task = || async { (linger(), gmp::runtime::worker_index()).1 };
        let tasks = Vec::from_iter((0..offered).map(|_| runtime.spawn(task())));
        std::collections::HashSet::<_>::from_iter(join_all(runtime, tasks)).len()
    }
    crate::own_process::in_own_process(|| {
        // SAFETY: a set is plain integers, and each call writes within the one that it is given.
        let (all, one) = unsafe {
            let (mut all, mut one) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut all);
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
            (all, one)
        };
        let by_default = || {
            let mut builder = Builder::new_multi_thread();
            let never = gmp::runtime::Retake::Never;
            builder.retake_from(never).build().unwrap()
        };
        let (wide, set) = (by_default(), by_default());
        set.handle().set_max_procs(3).unwrap();
        let cores = wide.metrics().num_workers();
        give_all_threads(&one);
        let narrow = by_default();
        for (cpus, expected) in [(one, 1), (all, cores), (one, 1)] {
            give_all_threads(&cpus);
            wait_until(|| {
                assert_eq!(in_use(&narrow, 2), 1);
                let told = [&narrow, &wide, &set].map(|it| it.metrics().num_workers());
                assert_eq!(told, [1, cores, 3]);
                in_use(&wide, cores) == expected && in_use(&set, 3) == 3
            });
        }
    });
}
