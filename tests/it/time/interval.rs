use gmp::time::MissedTickBehavior::{Burst, Delay, Skip};
use gmp::time::{Duration, Instant, interval, sleep, timeout};

use super::{ms, on_each_flavor, paused};
use crate::support::panic_message;

#[test]
fn each_behavior_goes_on_from_a_late_tick_as_documented() {
    // When the tick for 100 ms is taken; then when each of the next is scheduled and delivered.
    let cases = [
        (Burst, 340, [(200, 340), (300, 340), (400, 400)]),
        (Delay, 340, [(440, 440), (540, 540), (640, 640)]),
        (Skip, 340, [(400, 400), (500, 500), (600, 600)]),
        (Skip, 300, [(400, 400), (500, 500), (600, 600)]),
        (Delay, 105, [(200, 200), (300, 300), (400, 400)]),
        (Delay, 106, [(206, 206), (306, 306), (406, 406)]),
    ];
    for (behavior, taken, ticks) in cases {
        paused(move || async move {
            let mut ticker = interval(ms(100));
            ticker.set_missed_tick_behavior(behavior);
            let start = ticker.tick().await;
            sleep(ms(taken)).await;
            assert_eq!(ticker.tick().await - start, ms(100));
            for (scheduled, delivered) in ticks {
                assert_eq!(ticker.tick().await - start, ms(scheduled), "{behavior:?}");
                assert_eq!(start.elapsed(), ms(delivered), "{behavior:?}");
            }
        });
    }
}

#[test]
fn ticks_neither_drift_nor_come_early() {
    on_each_flavor(|| async {
        let period = Duration::from_micros(300);
        let mut ticker = interval(period);
        let start = ticker.tick().await;
        for count in 1..50 {
            assert_eq!(ticker.tick().await, start + period * count);
            assert!(start.elapsed() >= period * count);
        }
    });
}

#[test]
fn cancelling_loses_no_tick() {
    paused(|| async {
        let mut ticker = interval(ms(100));
        let start = ticker.tick().await;
        assert!(timeout(ms(60), ticker.tick()).await.is_err());
        assert_eq!(ticker.tick().await - start, ms(100));
    });
}

#[test]
fn resets_start_a_new_schedule() {
    paused(|| async {
        let start = Instant::now();
        let mut ticker = interval(ms(100));
        sleep(ms(250)).await;
        ticker.reset();
        assert_eq!(ticker.tick().await - start, ms(350));
        ticker.reset_immediately();
        assert_eq!(ticker.tick().await - start, ms(350));
        ticker.reset_after(ms(7));
        assert_eq!(ticker.tick().await - start, ms(357));
        assert_eq!(ticker.deadline() - start, ms(457));
    });
}

#[test]
fn an_endless_period_does_not_overflow() {
    for behavior in [Burst, Delay, Skip] {
        paused(move || async move {
            let mut ticker = interval(Duration::MAX);
            ticker.set_missed_tick_behavior(behavior);
            sleep(ms(10)).await;
            ticker.tick().await;
            assert!(timeout(ms(1000), ticker.tick()).await.is_err());
            ticker.reset();
            assert!(timeout(ms(1000), ticker.tick()).await.is_err());
        });
    }
}

#[test]
fn a_period_of_zero_is_refused() {
    assert!(panic_message(|| interval(Duration::ZERO)).contains("must be non-zero"));
}
