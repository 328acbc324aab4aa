use std::pin::pin;

use futures::channel::oneshot;
use futures::{FutureExt, poll};
use gmp::task::JoinSet;
use gmp::time::{Duration, Instant, advance, pause, resume, sleep};

use super::{current_thread, ms, multi_thread, paused};
use crate::support::{PATIENCE, panic_message, watchdog};

#[test]
fn auto_advance_stops_at_every_timer() {
    paused(|| async {
        let start = Instant::now();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut lengths: Vec<u64> = (0..360).map(|n| rng.u64(1..2 << (n % 36))).collect();
        let sleepers = lengths.iter().map(|&length| async move {
            sleep(ms(length)).await;
            assert_eq!(start.elapsed(), ms(length));
            length
        });
        let woken = JoinSet::from_iter(sleepers).join_all().await;
        lengths.sort_unstable();
        assert_eq!(woken, lengths);
    });
}

#[test]
fn deadlines_round_up_to_milliseconds() {
    paused(|| async {
        let start = Instant::now();
        sleep(Duration::from_micros(2001)).await;
        assert_eq!(start.elapsed(), ms(3));
    });
}

#[test]
fn the_clock_does_not_jump_for_a_cancelled_timer() {
    paused(|| async {
        let start = Instant::now();
        assert!(poll!(pin!(sleep(ms(500)))).is_pending());
        let (done, finished) = oneshot::channel();
        std::thread::spawn(move || {
            // Gives the runtime the chance to go idle. The test passes however long this takes.
            std::thread::sleep(ms(10));
            done.send(()).unwrap();
        });
        finished.await.unwrap();
        assert_eq!(start.elapsed(), Duration::ZERO);
    });
}

#[test]
fn a_timer_armed_before_the_pause_is_skipped_to() {
    watchdog(|| {
        current_thread().block_on(async {
            let mut timer = pin!(sleep(PATIENCE * 10));
            assert!(poll!(timer.as_mut()).is_pending());
            pause();
            timer.as_mut().await;
            assert!(timer.deadline().elapsed() < ms(1));
            assert!(Instant::now() >= timer.deadline());
        });
    });
}

#[test]
fn a_resumed_clock_runs_on_from_where_it_was_advanced_to() {
    paused(|| async {
        let start = Instant::now();
        advance(PATIENCE * 10).await;
        let real_start = std::time::Instant::now();
        resume();
        sleep(ms(3)).await;
        assert!(real_start.elapsed() >= ms(3));
        assert!(start.elapsed() >= PATIENCE * 10 + ms(3));
    });
}

#[test]
fn pausing_from_another_thread_reaches_a_runtime_that_waits() {
    watchdog(|| {
        let runtime = current_thread();
        let handle = runtime.handle().clone();
        runtime.block_on(async {
            let mut timer = pin!(sleep(PATIENCE * 10));
            assert!(poll!(timer.as_mut()).is_pending());
            std::thread::spawn(move || {
                let _entered = handle.enter();
                // As above, only a chance to go idle.
                std::thread::sleep(ms(10));
                pause();
            });
            timer.await;
        });
    });
}

#[test]
fn misuse_names_the_cause() {
    assert!(panic_message(pause).contains("outside"));
    multi_thread().block_on(async { assert!(panic_message(pause).contains("current_thread")) });
    current_thread().block_on(async {
        assert!(panic_message(resume).contains("not frozen"));
        assert!(panic_message(|| advance(ms(1)).now_or_never()).contains("not frozen"));
        pause();
        assert!(panic_message(pause).contains("already frozen"));
        assert!(panic_message(|| advance(Duration::MAX).now_or_never()).contains("overflow"));
    });
}

#[test]
fn a_runtime_can_be_used_across_a_caught_misuse() {
    let runtime = super::current_thread();
    let pause = || runtime.block_on(async { gmp::time::pause() });
    assert!(std::panic::catch_unwind(pause).is_ok());
    assert!(std::panic::catch_unwind(pause).is_err());
    runtime.block_on(async { gmp::time::resume() });
}

#[test]
fn after_an_advance_a_new_timer_does_not_overtake_an_older_one() {
    paused(|| async {
        let mut older = pin!(sleep(ms(1)));
        assert!(poll!(&mut older).is_pending());
        assert!(poll!(pin!(advance(ms(2)))).is_pending());
        let mut newer = pin!(sleep(ms(0)));
        assert!(poll!(&mut newer).is_pending());
        older.await;
        assert!(poll!(newer).is_ready() && poll!(pin!(sleep(ms(0)))).is_ready());
    });
}

#[test]
fn a_timer_that_is_put_off_goes_behind_those_that_were_due_then_already() {
    paused(|| async {
        for _ in 0..64 {
            let deadline = Instant::now() + ms(5);
            let mut tasks = JoinSet::new();
            tasks.spawn(async move {
                let mut timer = pin!(sleep(ms(2)));
                assert!(poll!(&mut timer).is_pending());
                timer.as_mut().reset(deadline);
                timer.await;
                "put off"
            });
            tasks.spawn(sleep(ms(5)).map(|()| "plain"));
            assert_eq!(tasks.join_all().await, ["plain", "put off"]);
        }
    });
}

#[test]
fn timers_that_are_due_together_fire_in_the_order_of_their_resets() {
    paused(|| async {
        let deadline = Instant::now() + ms(5);
        let mut timers = ["first", "second"].map(|name| (name, Box::pin(sleep(ms(1)))));
        for (_, timer) in &mut timers {
            timer.as_mut().reset(deadline);
        }
        let tasks = (timers.into_iter().rev()).map(|(name, timer)| timer.map(move |()| name));
        assert_eq!(
            JoinSet::from_iter(tasks).join_all().await,
            ["first", "second"]
        );
    });
}

#[test]
fn a_tick_takes_its_place_though_the_budget_is_spent() {
    paused(|| async {
        let mut tasks = JoinSet::new();
        for (name, spends) in [("first", true), ("second", false)] {
            let mut ticks = gmp::time::interval(ms(3));
            ticks.tick().await;
            tasks.spawn(async move {
                while spends && gmp::task::coop::has_budget_remaining() {
                    gmp::task::coop::consume_budget().await;
                }
                ticks.tick().await;
                name
            });
        }
        assert_eq!(tasks.join_all().await, ["first", "second"]);
    });
}
