//! States that a race seldom reaches, set up by hand.

use std::future::{pending, poll_fn};
use std::panic::Location;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use super::{on, run, wait_until};
use crate::runtime::{Builder, Handle, Retake};
use crate::sched::worker::find_runnable::find_runnable;
use crate::sched::worker::g0::with_g0;
use crate::sched::{self, GRef, new_g};
use crate::timers::{NEVER, Timer, WheelRef};

fn one_p() -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1);
    builder
}

fn has_p() -> bool {
    with_g0(|g0| {
        g0.unwrap()
            .with_lent(|p| p.is_some_and(|p| p.lease.is_valid()))
    })
}

/// Blocks inside a poll until sysmon has taken the P, and that has gone idle.
fn lose_the_p() {
    crate::spawn(async {});
    wait_until(|| !has_p());
    wait_until(|| Handle::current().sched.idle.busy_ps() == 0);
}

#[test]
fn a_spinner_that_loses_its_p_stops_counting_as_one() {
    on(one_p().retake_from(Retake::All), |runtime| {
        run(runtime, async {
            lose_the_p();
            let sched = Handle::current().sched;
            // Counted as a wake would count it. The M that the wake has found goes back to sleep.
            let (held, sleeper) = loop {
                if let Some(wake) = sched.idle.wake_one() {
                    break wake;
                }
            };
            drop(sched.idle.park(&sleeper.m, Some(held), false, || false));
            with_g0(|g0| g0.unwrap().is_spinning.set(true));
        });
        assert_eq!(run(runtime, async { 7 }), 7);
        wait_until(|| runtime.handle().sched.idle.spinning() == 0);
    });
}

#[test]
fn a_spinner_that_finds_work_wakes_the_next_without_sysmon() {
    on(
        Builder::new_multi_thread()
            .worker_threads(2)
            .retake_from(Retake::Never),
        |runtime| {
            let wakes_at_once = || {
                run(runtime, async {
                    let sched = Handle::current().sched;
                    wait_until(|| sched.idle.busy_ps() == 1 && sched.idle.start_spinning(1));
                    let (g, join) = new_g(async {}, Location::caller());
                    join.detach();
                    sched.list.count_spawn();
                    g.meta().set_executor(sched.id);
                    sched.submit_one(g);
                    with_g0(|g0| {
                        g0.unwrap().is_spinning.set(true);
                        g0.unwrap().stop_spinning();
                    });
                    sched.idle.busy_ps() == 2 || !sched.has_work()
                })
            };
            assert!((0..20).all(|_| wakes_at_once()));
        },
    );
}

#[test]
fn a_quick_call_that_is_about_to_park_gives_up_its_p_first() {
    on(one_p().retake_from(Retake::All), |runtime| {
        run(runtime, async {
            let (sites, site) = (&Handle::current().sched.sites, Location::caller());
            sites.record(sites.key(site), Duration::ZERO, || true);
            sched::block_in_place(site, || {
                sched::before_parking();
                assert!(!has_p());
            });
        });
    });
}

#[test]
fn a_run_next_that_a_retake_has_missed_is_swept_up() {
    on(one_p().retake_from(Retake::All), |runtime| {
        run(runtime, async {
            lose_the_p();
            let (ran, has_run) = mpsc::channel();
            let (g, join) = new_g(async move { ran.send(7) }, Location::caller());
            join.detach();
            with_g0(|g0| g0.unwrap().with_lent(|p| p.unwrap().lease.strand(g)));
            assert_eq!(has_run.recv(), Ok(7));
        });
    });
}

#[test]
fn a_search_runs_the_timers_of_a_p_that_is_stalled() {
    on(
        Builder::new_multi_thread()
            .worker_threads(2)
            .retake_from(Retake::Never),
        |runtime| {
            let ((searching, search), (armed, is_armed)) = (mpsc::channel(), mpsc::channel());
            let searcher = runtime.spawn(async move {
                searching.send(()).unwrap();
                is_armed.recv().unwrap();
                // This poll stands in for the M's loop, which would go on to park and watch.
                with_g0(|g0| {
                    let g0 = g0.unwrap();
                    wait_until(|| {
                        let (p, _) = find_runnable(g0, g0.take_lent().unwrap()).unwrap();
                        g0.set_lent(Some(p));
                        g0.sched.ps().all(|p| p.wheel.next_deadline() == NEVER)
                    });
                    g0.stop_spinning();
                });
            });
            search.recv().unwrap();
            run(runtime, async move {
                let wheel = WheelRef::new(sched::wheel(&Handle::current().sched));
                let mut timer = pin!(Timer::at(wheel, 0));
                while timer.as_mut().poll(Waker::noop()).is_ready() {
                    let soon = timer.clock().nanos() + 1_000_000;
                    timer.as_mut().reset(soon);
                }
                armed.send(()).unwrap();
                wait_until(|| searcher.is_finished());
            });
        },
    );
}

#[test]
fn a_g_enters_the_list_only_when_it_first_returns_pending() {
    on(&mut Builder::new_current_thread(), |runtime| {
        let (listed, seen) = mpsc::channel();
        let (send_own, own) = mpsc::channel::<GRef>();
        let mut polls = 0;
        let report = poll_fn(move |cx| {
            listed
                .send(own.recv().unwrap().meta().list_key().is_some())
                .unwrap();
            polls += 1;
            cx.waker().wake_by_ref();
            if polls < 2 {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        });
        let (g, join) = new_g(report, Location::caller());
        (0..2).for_each(|_| send_own.send(GRef::of(&join)).unwrap());
        assert!(sched::spawn(&runtime.handle().sched, g).is_empty());
        assert!(runtime.block_on(join).into_result().is_ok());
        assert_eq!(Vec::from_iter(seen), [false, true]);
    });
}

#[test]
fn a_g_that_is_queued_just_after_the_sweep_of_a_current_thread_runtime_is_cancelled() {
    on(&mut Builder::new_current_thread(), |runtime| {
        // Not counted as alive, so the sweep is over before it looks for this one.
        let (g, join) = new_g(pending::<()>(), Location::caller());
        let sched = &runtime.handle().sched;
        sched.global.push(g);
        sched::shut_down(sched);
        assert!(join.is_finished() && sched.lifecycle.is_over());
        join.detach();
    });
}

#[test]
fn a_block_on_that_never_got_the_seat_leaves_nothing_behind() {
    on(&mut Builder::new_current_thread(), |runtime| {
        let (leave, left) = async_channel::bounded::<()>(1);
        thread::scope(|scope| {
            scope.spawn(|| runtime.block_on(left.recv()));
            wait_until(|| runtime.metrics().worker_park_count(0) > 0);
            // Each root's waker has a share in the watch.
            let roots = || Arc::strong_count(&runtime.handle().sched.netpoll_sleep);
            let before = roots();
            (0..10).for_each(|_| runtime.block_on(async {}));
            let after = roots();
            drop(leave);
            assert_eq!(after, before);
        });
    });
}
