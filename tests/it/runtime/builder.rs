//! The number of Ps, and settings that no runtime can have.

use std::io;

use gmp::runtime::{Builder, LocalOptions};

use crate::sched::tools::*;
use crate::support::{panic_message, watchdog};

#[test]
fn a_setting_of_zero_is_refused_by_name() {
    type Setter = fn(&mut Builder) -> &mut Builder;
    let setters: [(&str, Setter); 6] = [
        ("worker_threads", |b| b.worker_threads(0)),
        ("max_blocking_threads", |b| b.max_blocking_threads(0)),
        ("global_queue_interval", |b| b.global_queue_interval(0)),
        ("event_interval", |b| b.event_interval(0)),
        ("max_io_events_per_tick", |b| b.max_io_events_per_tick(0)),
        ("max_io_events_per_busy_tick", |b| {
            b.max_io_events_per_busy_tick(0)
        }),
    ];
    for (name, set) in setters {
        let message = panic_message(|| _ = set(&mut procs(1)));
        assert!(message.contains(name), "{message}");
        assert!(
            message.contains('0') || message.contains("zero"),
            "{message}"
        );
    }
}

#[test]
fn too_many_workers_are_refused_with_the_setting_and_the_value() {
    let error = procs(usize::MAX).build().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
    let message = error.to_string();
    assert!(message.contains("worker_threads") && message.contains(&usize::MAX.to_string()));
}

#[test]
fn what_only_one_flavor_can_do_is_refused_on_the_other() {
    let message = panic_message(|| procs(1).start_paused(true).build());
    assert!(message.contains("start_paused"), "{message}");
    let message = panic_message(|| procs(1).build_local(LocalOptions::default()));
    assert!(message.contains("new_current_thread"), "{message}");
}

#[cfg(target_pointer_width = "64")]
#[test]
fn build_returns_the_error_when_the_os_refuses_a_thread() {
    let error = watchdog(|| procs(2).thread_stack_size(1 << 60).build().unwrap_err());
    assert!(error.raw_os_error().is_some(), "{error}");
}

#[test]
fn a_build_that_fails_half_way_leaves_no_thread_behind() {
    let (names, log) = (Log::new(), Log::new());
    let (starts, stops) = (log.clone(), log.clone());
    let mut builder = procs(4);
    builder.on_thread_start(move || starts.push(1));
    builder.on_thread_stop(move || stops.push(-1));
    builder.thread_name_fn(move || {
        names.push(());
        if names.get().len() <= 2 { "m" } else { "\0" }.to_owned()
    });
    watchdog(move || builder.build().unwrap_err());
    assert_eq!((log.get().len(), log.get().iter().sum()), (4, 0));
}

#[cfg(unix)]
mod environment {
    use std::{env, thread};

    use super::*;
    use crate::own_process::in_own_process;

    const NAMES: [&str; 2] = ["GMP_MAXPROCS", "TOKIO_WORKER_THREADS"];

    fn workers(mut builder: Builder, values: [Option<&str>; 2]) -> io::Result<usize> {
        for (name, value) in NAMES.into_iter().zip(values) {
            // SAFETY: the test has the process to itself, and no runtime is alive.
            unsafe {
                match value {
                    Some(value) => env::set_var(name, value),
                    None => env::remove_var(name),
                }
            }
        }
        Ok(builder.build()?.metrics().num_workers())
    }

    #[test]
    fn the_builder_comes_first_then_gmp_maxprocs_then_tokios_variable_then_the_cores() {
        in_own_process(|| {
            let unset = Builder::new_multi_thread;
            assert_eq!(workers(procs(3), [Some("bad"), Some("7")]).unwrap(), 3);
            assert_eq!(workers(unset(), [Some("5"), Some("7")]).unwrap(), 5);
            assert_eq!(workers(unset(), [None, Some("7")]).unwrap(), 7);
            assert_eq!(workers(unset(), [Some(" \t5 \n"), None]).unwrap(), 5);
            assert_eq!(workers(one_thread(), [Some("bad"), None]).unwrap(), 1);
            let cores = thread::available_parallelism().unwrap().get();
            assert_eq!(workers(unset(), [None, None]).unwrap(), cores);
        });
    }

    #[test]
    fn a_variable_that_is_no_positive_number_is_refused_with_its_name_and_value() {
        in_own_process(|| {
            for bad in [
                "0",
                "-1",
                "two",
                "1.5",
                "",
                "1 2",
                "99999999999999999999999",
            ] {
                for (name, values) in NAMES
                    .iter()
                    .zip([[Some(bad), Some("2")], [None, Some(bad)]])
                {
                    let message = workers(Builder::new_multi_thread(), values)
                        .unwrap_err()
                        .to_string();
                    assert!(message.contains(name), "{message}");
                    assert!(message.contains(&format!("{bad:?}")), "{message}");
                }
            }
        });
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_default_counts_only_the_cores_that_the_process_may_use() {
        in_own_process(|| {
            // SAFETY: a `cpu_set_t` is only integers, and the calls stay within its size.
            unsafe {
                let mut cores: libc::cpu_set_t = std::mem::zeroed();
                libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
                assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
            }
            assert_eq!(
                workers(Builder::new_multi_thread(), [None, None]).unwrap(),
                1
            );
        });
    }
}
