//! The OS runs out of descriptors or of threads. Each test lowers a limit of its own process.

use std::fs::{self, File};
use std::time::Duration;
use std::{net, thread};

use gmp::net::TcpListener;
use gmp::runtime::{Builder, Runtime};

use super::{Gate, builder, each_builder, echo_client, runtime, serve_once, still_serves, until};
use crate::own_process::in_own_process;
use crate::support::panic_message;

#[derive(Clone, Copy)]
pub enum Resource {
    Descriptors,
    AddressSpace,
    Threads,
}

/// A soft limit that is lowered until this is dropped.
struct Shortage(Resource, libc::rlim_t);

/// Returns the limit that it replaces.
pub fn set_limit(resource: Resource, soft: libc::rlim_t) -> libc::rlim_t {
    let resource = match resource {
        Resource::Descriptors => libc::RLIMIT_NOFILE,
        Resource::AddressSpace => libc::RLIMIT_AS,
        Resource::Threads => libc::RLIMIT_NPROC,
    };
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call writes only to `limit`.
    assert_eq!(unsafe { libc::getrlimit(resource, &mut limit) }, 0);
    let before = std::mem::replace(&mut limit.rlim_cur, soft);
    // SAFETY: the call reads only `limit`.
    assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
    before
}

impl Drop for Shortage {
    fn drop(&mut self) {
        set_limit(self.0, self.1);
    }
}

fn no_descriptors() -> Shortage {
    Shortage(Resource::Descriptors, set_limit(Resource::Descriptors, 0))
}

const HUGE_STACK: usize = 512 << 20;

/// Leaves no room for another huge stack. The limit on processes would not bind root.
fn no_threads() -> Shortage {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mut words = status
        .split_whitespace()
        .skip_while(|word| *word != "VmSize:");
    let mapped = words.nth(1).unwrap().parse::<libc::rlim_t>().unwrap() << 10;
    let limit = mapped + (HUGE_STACK / 4 * 3) as libc::rlim_t;
    let shortage = Shortage(
        Resource::AddressSpace,
        set_limit(Resource::AddressSpace, limit),
    );
    let probe = thread::Builder::new().stack_size(HUGE_STACK).spawn(|| ());
    assert!(probe.is_err());
    shortage
}

fn with_huge_stacks(mut builder: Builder) -> Runtime {
    builder.thread_stack_size(HUGE_STACK).build().unwrap()
}

/// Time for sysmon to ask for a thread many times. The tests hold without it, but show less.
fn let_sysmon_try() {
    thread::sleep(Duration::from_millis(50));
}

#[test]
fn connections_that_found_no_descriptor_are_accepted_once_there_are_some() {
    in_own_process(|| {
        for mut builder in each_builder() {
            builder.build().unwrap().block_on(async {
                let mut served = echo_client().await.unwrap();
                let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
                let address = listener.local_addr().unwrap();
                let clients = [(); 3].map(|()| net::TcpStream::connect(address).unwrap());

                let shortage = no_descriptors();
                for _ in 0..10 {
                    let error = listener.accept().await.unwrap_err();
                    assert_eq!(error.raw_os_error(), Some(libc::EMFILE));
                    serve_once(&mut served).await;
                }
                drop(shortage);

                // No new event announces them.
                for client in clients {
                    let (_, peer) = listener.accept().await.unwrap();
                    assert_eq!(peer, client.local_addr().unwrap());
                }
            });
        }
    });
}

#[test]
fn a_runtime_that_cannot_be_built_is_an_error_and_leaves_nothing_behind() {
    in_own_process(|| {
        let count = |what| fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
        let before = (count("task"), count("fd"));

        let shortage = no_descriptors();
        let error = Runtime::new().unwrap_err();
        drop(shortage);
        assert_eq!(error.raw_os_error(), Some(libc::EMFILE));

        // There is room for some of the threads.
        let shortage = no_threads();
        let built = builder(16).thread_stack_size(HUGE_STACK / 8).build();
        drop(shortage);
        assert_eq!(built.unwrap_err().raw_os_error(), Some(libc::EAGAIN));

        until(|| (count("task"), count("fd")) == before);
    });
}

#[test]
fn a_blocked_task_loses_its_p_although_proc_cannot_be_read() {
    in_own_process(|| {
        let (runtime, gate) = (runtime(1), Gate::default());
        let mut client = runtime.block_on(echo_client()).unwrap();
        let _shortage = no_descriptors();
        assert!(File::open("/proc/self/stat").is_err());
        runtime.spawn(gate.task());
        until(|| gate.arrived() == 1);
        runtime.block_on(serve_once(&mut client));
        assert!(runtime.metrics().worker_retake_count(0) > 0);
        gate.open();
    });
}

#[test]
fn without_new_threads_work_goes_on_and_retaking_resumes_when_there_are_some() {
    in_own_process(|| {
        let (runtime, gate) = (with_huge_stacks(builder(2)), Gate::default());
        let shortage = no_threads();
        runtime.spawn(gate.task());
        until(|| gate.arrived() == 1);
        runtime.block_on(still_serves());
        assert!(runtime.handle().set_max_procs(3).is_err());

        runtime.spawn(gate.task());
        until(|| gate.arrived() == 2);
        let stuck = runtime.spawn(still_serves());
        let_sysmon_try();
        assert!(!stuck.is_finished());
        drop(shortage);
        runtime.block_on(stuck).unwrap();
        gate.open();
    });
}

#[test]
fn closures_wait_for_a_thread_without_using_up_the_ps() {
    in_own_process(|| {
        for builder in each_builder() {
            let (runtime, gate) = (with_huge_stacks(builder), Gate::default());
            runtime.spawn_blocking(gate.closure());
            until(|| gate.arrived() == 1);
            let shortage = no_threads();
            let waiting = [(); 4].map(|()| runtime.spawn_blocking(gate.closure()));
            let_sysmon_try();
            runtime.block_on(still_serves());
            assert_eq!(gate.arrived(), 1);
            gate.open();
            // The one thread serves them all.
            for closure in waiting {
                runtime.block_on(closure).unwrap();
            }
            drop(shortage);
        }
    });
}

#[test]
fn a_closure_that_was_refused_a_thread_gets_one_when_the_os_relents() {
    in_own_process(|| {
        let (runtime, gate) = (with_huge_stacks(builder(1)), Gate::default());
        runtime.spawn_blocking(gate.closure());
        until(|| gate.arrived() == 1);
        let shortage = no_threads();
        runtime.spawn_blocking(gate.closure());
        let_sysmon_try();
        drop(shortage);
        until(|| gate.arrived() == 2);
        gate.open();
    });
}

#[test]
fn a_closure_that_no_thread_could_ever_run_is_refused_and_a_later_one_is_not() {
    in_own_process(|| {
        let runtime = with_huge_stacks(builder(1));
        let shortage = no_threads();
        let message = panic_message(|| runtime.spawn_blocking(|| ()));
        assert!(message.contains("can't spawn worker thread"), "{message}");
        let in_place = runtime.spawn(async { gmp::task::block_in_place(|| 1) });
        assert_eq!(runtime.block_on(in_place).unwrap(), 1);
        drop(shortage);
        assert_eq!(runtime.block_on(runtime.spawn_blocking(|| 2)).unwrap(), 2);
    });
}
