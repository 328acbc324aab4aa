use std::future::Future;
use std::pin::pin;
use std::task::Context;

use futures::poll;
use gmp::runtime::Builder;
use gmp::task::JoinSet;
use gmp::time::{Duration, Instant, advance, sleep, sleep_until};

use super::{current_thread, ms, multi_thread, on_each_flavor, paused};
use crate::support::{PATIENCE, WakeCount, panic_message, watchdog};

#[test]
fn no_sleep_is_early_or_lost() {
    on_each_flavor(|| async {
        let sleepers = (0..200).map(|seed| async move {
            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..10 {
                let mut length = || Duration::from_micros(rng.u64(0..3000));
                let mut timer = pin!(sleep(length()));
                if seed % 2 == 0 && poll!(timer.as_mut()).is_pending() {
                    timer.as_mut().reset(Instant::now() + length());
                }
                timer.as_mut().await;
                assert!(std::time::Instant::now() >= timer.deadline().into_std());
            }
        });
        assert_eq!(JoinSet::from_iter(sleepers).join_all().await.len(), 200);
    });
}

#[test]
fn an_earlier_timer_from_another_thread_interrupts_the_wait_for_a_later_one() {
    on_each_flavor(|| async {
        let _later = gmp::spawn(sleep(PATIENCE * 10));
        let handle = gmp::runtime::Handle::current();
        let (done, finished) = futures::channel::oneshot::channel();
        std::thread::spawn(move || {
            let _entered = handle.enter();
            for _ in 0..20 {
                futures::executor::block_on(sleep(ms(1)));
            }
            done.send(()).unwrap();
        });
        finished.await.unwrap();
    });
}

#[test]
fn a_sleep_of_zero_yields_and_a_past_deadline_does_not() {
    watchdog(|| {
        current_thread().block_on(async {
            assert!(poll!(pin!(sleep_until(Instant::now()))).is_ready());
            let start = Instant::now();
            while start.elapsed().is_zero() {}
            assert!(poll!(pin!(sleep(Duration::ZERO))).is_pending());
        });
    });
}

#[test]
fn a_reset_keeps_the_waker_in_either_direction() {
    for new_length in [5, 50] {
        paused(move || async move {
            let (wakes, waker) = WakeCount::new();
            let mut timer = pin!(sleep(ms(20)));
            let poll = timer.as_mut().poll(&mut Context::from_waker(&waker));
            assert!(poll.is_pending());
            timer.as_mut().reset(Instant::now() + ms(new_length));
            sleep(ms(new_length - 1)).await;
            assert_eq!((wakes.get(), timer.is_elapsed()), (0, false));
            sleep(ms(1)).await;
            assert_eq!((wakes.get(), timer.is_elapsed()), (1, true));
        });
    }
}

#[test]
fn a_reset_sleep_elapses_without_being_polled() {
    paused(|| async {
        let mut timer = pin!(sleep(ms(1)));
        timer.as_mut().await;
        timer.as_mut().reset(Instant::now() + ms(10));
        assert!(!timer.is_elapsed());
        advance(ms(10)).await;
        assert!(timer.is_elapsed());
    });
}

#[test]
fn a_reset_sleep_has_elapsed_once_a_later_one_has_ended() {
    crate::support::watchdog(|| {
        current_thread().block_on(async {
            let after = |start: Instant, micros| sleep_until(start + Duration::from_micros(micros));
            for _ in 0..10 {
                let (mut timer, start) = (pin!(sleep(ms(1000))), Instant::now() + ms(2));
                timer.as_mut().reset(start);
                gmp::spawn(after(start, 900));
                after(start, 1).await;
                assert!(timer.is_elapsed());
            }
        });
    });
}

#[test]
fn endless_sleeps_stay_pending_and_disturb_no_other() {
    on_each_flavor(|| async {
        let lengths = [Duration::MAX, Duration::from_secs(1 << 40)];
        let mut endless = lengths.map(|length| Box::pin(sleep(length)));
        for _ in 0..2 {
            for timer in &mut endless {
                assert!(poll!(timer).is_pending());
            }
            sleep(ms(1)).await;
        }
    });
}

#[test]
fn a_loop_of_elapsed_sleeps_lets_other_tasks_run() {
    paused(|| async {
        let other = gmp::spawn(async {});
        while !other.is_finished() {
            sleep(Duration::ZERO).await;
        }
    });
}

#[test]
fn shutting_down_wakes_a_sleep_whose_next_poll_panics() {
    watchdog(|| {
        for runtime in [current_thread(), multi_thread()] {
            let (wakes, waker) = WakeCount::new();
            let mut cx = Context::from_waker(&waker);
            let mut timer = {
                let _entered = runtime.enter();
                Box::pin(sleep(PATIENCE * 10))
            };
            assert!(timer.as_mut().poll(&mut cx).is_pending());
            drop(runtime);
            assert_eq!(wakes.get(), 1);
            assert!(panic_message(|| timer.as_mut().poll(&mut cx)).contains("being shutdown"));
        }
    });
}

#[test]
fn a_sleep_needs_a_runtime_with_timers() {
    assert!(panic_message(|| sleep(ms(1))).contains("runtime"));
    let runtime = Builder::new_current_thread().build().unwrap();
    let _entered = runtime.enter();
    assert!(panic_message(|| sleep(ms(1))).contains("enable_time"));
}

#[test]
fn a_sleep_tells_its_deadline_exactly_even_outside_the_clocks_range() {
    paused(|| async {
        let now = Instant::now();
        let year = Duration::from_secs(365 * 24 * 60 * 60);
        for length in [
            Duration::ZERO,
            Duration::from_nanos(1_234_567),
            500 * year,
            600 * year,
        ] {
            assert_eq!(sleep(length).deadline(), now + length);
        }
        assert_eq!(sleep(Duration::MAX).deadline(), now + 30 * year);
        let before_the_runtime = now - ms(1);
        assert_eq!(
            sleep_until(before_the_runtime).deadline(),
            before_the_runtime
        );
    });
}
