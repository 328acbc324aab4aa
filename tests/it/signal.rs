//! Each test has a process of its own, and signals only that.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use futures::FutureExt;
use gmp::runtime::{Builder, Runtime};
use gmp::signal::unix::{Signal, SignalKind, signal};

use crate::own_process::{in_forked_child, in_own_process};
use crate::support::{WakeCount, panic_message};

const FIRST: SignalKind = SignalKind::user_defined1();
const SECOND: SignalKind = SignalKind::user_defined2();

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_io().build().unwrap()
}

fn listen(runtime: &Runtime, kind: SignalKind) -> Signal {
    let _inside = runtime.enter();
    signal(kind).unwrap()
}

/// Returns when the handler has run.
fn raise(kind: SignalKind) {
    // SAFETY: the call touches no memory.
    assert_eq!(unsafe { libc::raise(kind.into()) }, 0);
}

#[test]
fn every_listener_hears_its_own_signal_and_a_burst_counts_once() {
    in_own_process(|| {
        runtime().block_on(async {
            let [mut a, mut b, mut other] =
                [FIRST, FIRST, SECOND].map(|kind| signal(kind).unwrap());
            // More than the pipe holds.
            (0..10_000).for_each(|_| raise(FIRST));
            assert_eq!((a.recv().await, b.recv().await), (Some(()), Some(())));
            let mut late = signal(FIRST).unwrap();
            assert_eq!(other.recv().now_or_never(), None);

            raise(SECOND);
            other.recv().await;
            for listener in [&mut a, &mut b, &mut late] {
                assert_eq!(listener.recv().now_or_never(), None);
            }
        });
    });
}

#[test]
fn no_signal_is_lost_while_runtimes_race_for_the_pipe() {
    in_own_process(|| {
        const ROUNDS: usize = 300;
        let (heard, answers) = mpsc::channel();
        let threads = [runtime(), runtime(), Runtime::new().unwrap()].map(|runtime| {
            let (mut listener, heard) = (listen(&runtime, FIRST), heard.clone());
            thread::spawn(move || {
                for _ in 0..ROUNDS {
                    heard.send(runtime.block_on(listener.recv())).unwrap();
                }
            })
        });
        for _ in 0..ROUNDS {
            raise(FIRST);
            assert_eq!(
                answers.iter().take(threads.len()).flatten().count(),
                threads.len()
            );
        }
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_listener_outlives_its_runtime() {
    in_own_process(|| {
        let mut listener = listen(&runtime(), FIRST);
        assert_eq!(listener.recv().now_or_never(), None);
        raise(FIRST);
        assert_eq!(runtime().block_on(listener.recv()), Some(()));
    });
}

#[test]
fn a_runtimes_first_listener_ignores_what_came_while_nobody_listened() {
    in_own_process(|| {
        for kind in [FIRST, SignalKind::interrupt()] {
            drop(listen(&runtime(), kind));
            raise(kind);
            runtime().block_on(async {
                let [mut late, mut other] = [kind, SECOND].map(|kind| signal(kind).unwrap());
                let mut ctrl_c = Box::pin(gmp::signal::ctrl_c());
                assert!((&mut ctrl_c).now_or_never().is_none());
                // Once this is heard, all that was pending has been delivered.
                raise(SECOND);
                other.recv().await;
                assert!(late.recv().now_or_never().is_none() && ctrl_c.now_or_never().is_none());
                raise(kind);
                late.recv().await;
            });
        }
    });
}

#[test]
fn a_loop_that_makes_a_new_ctrl_c_at_each_turn_hears_a_press_between_two_turns() {
    in_own_process(|| {
        runtime().block_on(async {
            assert!(gmp::signal::ctrl_c().now_or_never().is_none());
            raise(SignalKind::interrupt());
            gmp::signal::ctrl_c().await.unwrap();
        });
    });
}

#[test]
fn a_forked_child_hears_its_signals_though_its_parent_drains_the_pipe() {
    use std::io::{Read, Write};

    in_own_process(|| {
        let parent = runtime();
        let [mut inherited, mut fence] = [FIRST, SECOND].map(|kind| listen(&parent, kind));
        let mut parents = listen(&parent, FIRST);
        let (mut ours, mut theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        let parent = thread::spawn(move || {
            ours.write_all(&[0]).unwrap();
            while ours.read(&mut [0]).unwrap() > 0 {
                raise(SECOND);
                parent.block_on(fence.recv());
                ours.write_all(&[0]).unwrap();
            }
            parents.recv().now_or_never()
        });
        theirs.read_exact(&mut [0]).unwrap();
        in_forked_child(|| {
            let runtime = runtime();
            raise(FIRST);
            runtime.block_on(inherited.recv());
            let mut own = listen(&runtime, FIRST);
            for _ in 0..3 {
                raise(FIRST);
                theirs.write_all(&[0]).unwrap();
                theirs.read_exact(&mut [0]).unwrap();
                runtime.block_on(async { (own.recv().await, inherited.recv().await) });
            }
        });
        drop(theirs);
        assert_eq!(parent.join().unwrap(), None);
    });
}

#[test]
fn a_forked_child_that_keeps_the_inherited_runtime_hears_its_signals() {
    in_own_process(|| {
        let runtime = runtime();
        let mut inherited = listen(&runtime, FIRST);
        in_forked_child(|| {
            let mut new = listen(&runtime, SECOND);
            [FIRST, SECOND].into_iter().for_each(raise);
            runtime.block_on(async { (inherited.recv().await, new.recv().await) });
        });
    });
}

#[test]
fn another_executor_can_wait_while_a_runtime_runs() {
    in_own_process(|| {
        let runtime = Runtime::new().unwrap();
        let mut listener = listen(&runtime, FIRST);
        raise(FIRST);
        assert_eq!(futures::executor::block_on(listener.recv()), Some(()));
    });
}

#[test]
fn only_the_latest_waker_is_kept_and_one_that_panics_harms_no_other() {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("a bad waker");
        }
    }
    in_own_process(|| {
        runtime().block_on(async {
            let [mut bad, mut good, mut dropped] = [FIRST; 3].map(|kind| signal(kind).unwrap());
            let (stale, waker) = WakeCount::new();
            assert!(
                bad.poll_recv(&mut Context::from_waker(&Waker::from(Arc::new(Panics))))
                    .is_pending()
            );
            assert!(
                good.poll_recv(&mut Context::from_waker(&waker))
                    .is_pending()
            );
            assert!(
                dropped
                    .poll_recv(&mut Context::from_waker(&waker))
                    .is_pending()
            );
            drop((dropped, waker));
            raise(FIRST);
            poll_fn(|cx| good.poll_recv(cx)).await;
            assert_eq!((stale.get(), Arc::strong_count(&stale)), (0, 1));
        });
    });
}

#[test]
fn ctrl_c_hears_sigint_and_an_earlier_handler_still_runs() {
    static CALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn earlier(_: libc::c_int) {
        CALLED.store(true, SeqCst);
    }
    in_own_process(|| {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(libc::SIGINT, earlier as *const () as libc::sighandler_t) };
        runtime().block_on(async {
            let (heard, ()) =
                gmp::join!(biased; gmp::signal::ctrl_c(), async { raise(SignalKind::interrupt()) });
            heard.unwrap();
        });
        assert!(CALLED.load(SeqCst));
    });
}

#[test]
fn what_cannot_be_handled_is_refused() {
    let runtime = runtime();
    let _inside = runtime.enter();
    for number in [i32::MIN, -1, 0, libc::SIGKILL, libc::SIGSTOP, libc::SIGSEGV] {
        let error = signal(number.into()).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("Refusing to register signal {number}")
        );
    }
    assert_eq!(
        signal(i32::MAX.into()).unwrap_err().raw_os_error(),
        Some(libc::EINVAL)
    );
}

#[test]
fn listening_needs_a_runtime_with_io() {
    assert!(panic_message(|| signal(FIRST)).contains("there is no reactor running"));
    let runtime = Builder::new_current_thread().build().unwrap();
    let _inside = runtime.enter();
    assert!(panic_message(|| signal(FIRST)).contains("enable_io"));
}
