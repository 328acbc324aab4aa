//! The stacks in stall reports.

use std::hint::{black_box, spin_loop};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};
use std::{env, fs, mem, ptr, thread};

use gmp::runtime::{Builder, Stall};

use super::environment::{Running, program};
use super::gate;
use super::stalls::{next, one_worker, watched};
use crate::own_process::in_own_process;
use crate::support::PATIENCE;

/// Is the stack in these functions of this file, the innermost first, and in nothing else?
fn assert_in(stall: &Stall, functions: &[&str]) {
    let frames = stall.frames();
    let is_it = |(frame, name): (&gmp::runtime::Frame, &&str)| {
        frame.function().unwrap().ends_with(name) && frame.file().unwrap().ends_with(file!())
    };
    assert!(frames.len() >= functions.len(), "{stall:#}");
    assert!(frames.iter().zip(functions).all(is_it), "{stall:#}");
    // The task's own block is the only other one.
    assert_eq!(frames.len(), functions.len() + 1, "{stall:#}");
}

#[inline(never)]
fn outer(line: &AtomicU32, lock: &Mutex<()>) {
    // This leaves return addresses where the next call's frames will be.
    black_box(format!("{:?}", [[1.5]]));
    inner(line, lock);
    black_box(());
}

#[inline(never)]
fn inner(line: &AtomicU32, lock: &Mutex<()>) {
    drop((line.store(line!(), SeqCst), lock.lock()));
}

#[test]
fn a_poll_that_sleeps_has_its_functions_and_its_line() {
    let (runtime, reports) = watched(&mut one_worker());
    let shared = Arc::new((AtomicU32::new(0), Mutex::new(())));
    let (_held, for_task) = (shared.1.lock().unwrap(), shared.clone());
    runtime.spawn(async move { outer(&for_task.0, &for_task.1) });
    let stall = next(&reports, |it| format!("{it:#}").contains("std lock"));
    assert_in(&stall, &["inner", "outer"]);
    assert_eq!(stall.frames()[0].line(), Some(shared.0.load(SeqCst)));
    assert!(!stall.to_string().contains('\n'));
}

#[inline(never)]
fn spin(done: &AtomicBool) {
    while !done.load(SeqCst) {
        spin_loop();
    }
}

/// The first report of a poll that computes until then.
fn computing_stall(builder: &mut Builder) -> Stall {
    let (runtime, reports) = watched(builder);
    let done = Arc::new(AtomicBool::new(false));
    let seen = done.clone();
    runtime.spawn(async move { spin(&seen) });
    let stall = reports.recv_timeout(PATIENCE);
    done.store(true, SeqCst);
    stall.unwrap()
}

#[test]
fn so_has_one_that_computes() {
    assert_in(&computing_stall(&mut one_worker()), &["spin"]);
}

#[test]
fn waiters_for_a_lock_are_counted_and_a_poll_that_only_parks_is_none_of_them() {
    let lock = Arc::new(RwLock::new(()));
    let (runtime, reports) = watched(&mut one_worker());
    let _held = lock.write().unwrap();
    let (_open, wait) = gate();
    let parked = runtime.spawn(async { wait() });
    let stall = next(&reports, |it| {
        it.id() == Some(parked.id()) && it.is_repeat()
    });
    assert!(!stall.frames().is_empty() && !format!("{stall:#}").contains("std lock"));
    for lock in [lock.clone(), lock.clone(), lock.clone()] {
        runtime.spawn(async move { drop(lock.read()) });
    }
    next(&reports, |it| {
        format!("{it:#}").contains("one of 3 threads")
    });
}

/// `poll` is never restarted after a handler, and this one spends most of its time in the kernel.
#[test]
fn taking_stacks_interrupts_no_call() {
    let (runtime, reports) = watched(one_worker().stall_threshold(Duration::from_millis(1)));
    let mut caught = 0;
    let began = Instant::now();
    while caught < 10 {
        assert!(began.elapsed() < PATIENCE);
        let calls = runtime.spawn(async {
            for round in 0..30_000 {
                let timeout = i32::from(round % 10_000 == 9_999);
                // SAFETY: with no descriptors, the pointer is not used.
                assert_eq!(unsafe { libc::poll(ptr::null_mut(), 0, timeout) }, 0);
            }
        });
        runtime.block_on(calls).unwrap();
        let by_signal =
            |it: &Stall| it.to_string().ends_with("computing") && !it.frames().is_empty();
        caught += reports.try_iter().filter(by_signal).count();
    }
}

/// std's stack for signals is as full as the smallest of these on a thread that uses AMX.
#[test]
fn the_handler_stays_within_a_small_stack_for_signals() {
    const GUARD: usize = 16 << 10;
    in_own_process(|| {
        // SAFETY: the call takes no pointer. The number is `AT_MINSIGSTKSZ`.
        let least = unsafe { libc::getauxval(51) as usize }.max(libc::MINSIGSTKSZ);
        for spare in [0, 2048, 2560, 3072, 3584, 16_384] {
            let memory = vec![0xa5_u8; GUARD + least + spare].leak();
            let start = memory.as_mut_ptr().expose_provenance();
            let stall = computing_stall(one_worker().on_thread_start(move || {
                let stack = libc::stack_t {
                    ss_sp: ptr::with_exposed_provenance_mut(start + GUARD),
                    ss_flags: 0,
                    ss_size: least + spare,
                };
                // SAFETY: the memory is leaked, and only the thread that computes gets a signal.
                assert_eq!(unsafe { libc::sigaltstack(&stack, ptr::null_mut()) }, 0);
            }));
            assert!(
                black_box(memory)[..GUARD].iter().all(|&it| it == 0xa5),
                "{spare}"
            );
            assert!(spare < 16_384 || !stall.frames().is_empty());
        }
    });
}

#[test]
fn a_thread_with_a_seccomp_filter_of_its_own_gets_no_signal() {
    let die_at_pread = || {
        let step = |code: u32, k, jf| libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf,
            k,
        };
        let mut steps = [
            step(libc::BPF_LD | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_pread64 as u32, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let program = libc::sock_fprog {
            len: 4,
            filter: steps.as_mut_ptr(),
        };
        // SAFETY: the program is valid for the call.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(
                libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
                0
            );
        }
    };
    in_own_process(move || {
        let stall = computing_stall(one_worker().on_thread_start(die_at_pread));
        assert!(stall.frames().is_empty());
    });
}

#[test]
fn a_signal_that_the_program_handles_or_blocks_is_never_sent() {
    static HEARD: AtomicBool = AtomicBool::new(false);
    extern "C" fn hear(_: libc::c_int) {
        HEARD.store(true, SeqCst);
    }
    let take = |signal| {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, hear as extern "C" fn(_) as usize) };
    };
    in_own_process(move || {
        // The second is the one that gmp has used by then.
        for signal in [libc::SIGRTMAX() - 1, libc::SIGRTMAX() - 2] {
            take(signal);
            assert_in(&computing_stall(&mut one_worker()), &["spin"]);
        }
        let stall = computing_stall(one_worker().on_thread_start(|| {
            // SAFETY: a `sigset_t` is plain integers, and the pointers are valid for the calls.
            unsafe {
                let mut all = mem::zeroed();
                libc::sigfillset(&mut all);
                libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
            }
        }));
        assert!(stall.frames().is_empty() && !HEARD.load(SeqCst));
    });
}

#[inline(never)]
fn sleep_for_good() {
    thread::sleep(PATIENCE);
    black_box(());
}

fn block_a_task(block: fn()) {
    let runtime = one_worker().build().unwrap();
    let task = runtime.spawn(async move { block() });
    runtime.block_on(task).unwrap();
}

#[test]
fn a_wait_for_a_lock_does_not_hide_what_the_poll_does_next() {
    static LOCK: Mutex<()> = Mutex::new(());
    let mut program = program(|| {
        let held = LOCK.lock();
        thread::spawn(|| {
            block_a_task(|| {
                let _held = LOCK.lock();
                sleep_for_good();
            });
        });
        std::io::stdin().lines().for_each(drop);
        drop(held);
        thread::sleep(PATIENCE);
    });
    program.env("GMP_DEBUG", "stalls");
    let mut running = Running::start(program.stdin(std::process::Stdio::piped()));
    running.line_with("waits for the std lock at 0x");
    drop(running.child.stdin.take());
    // Its first report as a stall of its own, and no repeat of the wait's.
    assert!(!running.line_with("has held").contains("so far"));
    running.line_with("sleep_for_good at ");
}

#[test]
fn a_stripped_binary_gives_addresses_and_says_how_to_get_names() {
    let program = program(|| block_a_task(sleep_for_good));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (whole, stripped) = (env::current_exe().unwrap(), folder.path().join("bare"));
    let mut strip = Command::new("strip");
    assert!(
        strip
            .arg("-o")
            .args([&stripped, &whole])
            .status()
            .unwrap()
            .success()
    );
    let mut bare = Command::new(&stripped);
    bare.args(program.get_args()).env("GMP_DEBUG", "stalls");
    bare.envs((program.get_envs()).filter_map(|(name, value)| Some((name, value?))));
    let mut running = Running::start(&mut bare);
    assert!(running.line_with("is stripped").contains("STRIP=none"));
    let addresses = [(); 6].map(|()| running.line_with("bare+0x").replace("    bare+", ""));
    let mut names = Command::new("addr2line");
    let names = names
        .arg("-Cfie")
        .arg(whole)
        .args(addresses)
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&names.stdout).contains("sleep_for_good"));
}

#[test]
fn where_proc_refuses_a_report_has_its_site_and_the_reason() {
    let mut program = program(|| {
        // SAFETY: neither call takes a pointer. The first fails for a user who is not root.
        unsafe {
            libc::setuid(65534);
            libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
        }
        assert!(fs::File::open("/proc/self/mem").is_err());
        block_a_task(sleep_for_good);
    });
    let mut running = Running::start(program.env("GMP_DEBUG", "stalls"));
    running.line_with("Stacks are missing, because the process cannot read its own threads");
    assert!(running.line_with("gmp: stall: ").contains(file!()));
}
