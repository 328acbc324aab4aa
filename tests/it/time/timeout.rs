use std::future::{pending, ready};
use std::io;

use gmp::task::coop::consume_budget;
use gmp::time::{Duration, Instant, sleep, timeout, timeout_at};

use super::{ms, on_each_flavor, paused};

#[test]
fn the_earlier_of_future_and_limit_wins_and_a_tie_goes_to_the_future() {
    paused(|| async {
        for (work, in_time) in [(9, true), (10, true), (11, false)] {
            let start = Instant::now();
            assert_eq!(timeout(ms(10), sleep(ms(work))).await.is_ok(), in_time);
            assert_eq!(start.elapsed(), ms(work.min(10)));
        }
    });
}

#[test]
fn a_future_whose_first_poll_outlasts_the_timeout_is_polled_again() {
    crate::support::watchdog(|| {
        super::current_thread().block_on(async {
            let work = async {
                std::thread::sleep(super::ms(3));
                gmp::task::yield_now().await;
            };
            assert_eq!(gmp::time::timeout(super::ms(1), work).await, Ok(()));
        });
    });
}

/// With more threads, the sleep can fire between the polls of the two. That is so on tokio too.
#[test]
fn a_sleep_beats_a_later_deadline_though_both_have_passed_by_the_first_poll() {
    crate::support::watchdog(|| {
        // The second limit lies within the sleep's slack.
        for (length, gap) in [(ms(1), ms(1)), (ms(20), Duration::from_nanos(1))] {
            super::current_thread().block_on(async {
                let work = sleep(length);
                let deadline = work.deadline() + gap;
                let race = timeout_at(deadline, work);
                std::thread::sleep(deadline - Instant::now());
                assert_eq!(race.await, Ok(()));
            });
        }
    });
}

#[test]
fn a_ready_future_beats_a_past_deadline() {
    on_each_flavor(|| async {
        assert_eq!(timeout_at(Instant::now() - ms(5), ready(3)).await, Ok(3));
    });
}

#[test]
fn a_future_that_spends_every_budget_still_times_out() {
    on_each_flavor(|| async {
        let greedy = || async {
            loop {
                consume_budget().await;
            }
        };
        assert!(timeout(ms(2), greedy()).await.is_err());
        assert!(gmp::spawn(timeout(ms(2), greedy())).await.unwrap().is_err());
    });
}

#[test]
fn elapsed_converts_to_timed_out() {
    paused(|| async {
        let elapsed = timeout(ms(1), pending::<()>()).await.unwrap_err();
        assert_eq!(elapsed.to_string(), "deadline has elapsed");
        assert_eq!(io::Error::from(elapsed).kind(), io::ErrorKind::TimedOut);
    });
}
