//! The wheel against a plain list of deadlines, and its promises one by one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::slack::Slack;
use super::{Clock, ClockError, NEVER, ShutDown, Timer, Watcher, Wheel, WheelRef};

const MS: u64 = 1_000_000;
const HOUR: u64 = 3_600_000 * MS;

#[derive(Default)]
struct Log(Mutex<Vec<u64>>);

impl Log {
    fn take(&self) -> Vec<u64> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Watcher for Log {
    fn deadline_moved_earlier(&self, deadline: u64) {
        self.0.lock().unwrap().push(deadline);
    }
}

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

fn on_wake(action: impl Fn() + Send + Sync + 'static) -> Waker {
    Waker::from(Arc::new(OnWake(action)))
}

/// With a running clock, the tests use times from an hour on, which the real time stays below.
struct Bench {
    wheel: Arc<Wheel>,
    told: Arc<Log>,
    woken: Arc<Log>,
}

impl Bench {
    fn new(paused: bool) -> Bench {
        let told = Arc::new(Log::default());
        let wheel = Wheel::new(Clock::new(true, paused), Arc::<Log>::downgrade(&told));
        let woken = Arc::default();
        Bench { wheel, told, woken }
    }

    fn waker(&self, name: u64) -> Waker {
        let woken = self.woken.clone();
        on_wake(move || woken.0.lock().unwrap().push(name))
    }

    fn armed_with(&self, deadline: u64, waker: &Waker) -> Pin<Box<Timer>> {
        let mut timer = Box::pin(Timer::at(WheelRef::new(&self.wheel), deadline));
        assert!(timer.as_mut().poll(waker).is_pending());
        timer
    }

    fn armed(&self, deadline: u64) -> Pin<Box<Timer>> {
        self.armed_with(deadline, &self.waker(deadline))
    }
}

/// Lengths of every magnitude up to `2^bits`.
fn any_length(rng: &mut fastrand::Rng, bits: u32) -> u64 {
    let magnitude = rng.u32(0..=bits);
    rng.u64(1..=1 << magnitude)
}

#[test]
fn a_paused_wheel_fires_what_a_list_of_deadlines_would() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let bits = rng.u32(22..54);
        let bench = Bench::new(true);
        let clock = bench.wheel.clock();
        // Name of the waker, due time, timer.
        let mut live: Vec<(u64, u64, Pin<Box<Timer>>)> = Vec::new();
        for step in 0..600 {
            let deadline = clock.nanos() + any_length(&mut rng, bits);
            let due = deadline.next_multiple_of(MS);
            let chosen = rng.usize(0..live.len().max(1));
            match rng.u8(0..10) {
                0..4 => live.push((step, due, bench.armed_with(deadline, &bench.waker(step)))),
                4 if !live.is_empty() => drop(live.swap_remove(chosen)),
                5 | 6 if !live.is_empty() => {
                    live[chosen].2.as_mut().reset(deadline);
                    live[chosen].1 = due;
                }
                7 if !live.is_empty() => {
                    let poll = live[chosen].2.as_mut().poll(&bench.waker(step));
                    assert!(poll.is_pending(), "seed {seed}");
                    live[chosen].0 = step;
                }
                _ => {
                    let auto_advance = rng.bool();
                    clock.advance_to(match auto_advance {
                        true => bench.wheel.next_deadline(),
                        false => deadline,
                    });
                    let now = clock.nanos();
                    let fired = bench.wheel.fire_due(now);
                    assert!(bench.wheel.next_deadline() > now, "seed {seed}");
                    let woken = bench.woken.take();
                    assert_eq!(fired, woken.len(), "seed {seed}");
                    let mut previous = 0;
                    for name in woken {
                        let at = live.iter().position(|timer| timer.0 == name).unwrap();
                        let (_, due, mut timer) = live.swap_remove(at);
                        assert!(previous <= due && due <= now, "seed {seed}");
                        assert!(!auto_advance || due == now, "seed {seed}");
                        assert_eq!(timer.as_mut().poll(Waker::noop()), Poll::Ready(Ok(())));
                        previous = due;
                    }
                }
            }
            match live.iter().map(|timer| timer.1).min() {
                Some(first) => assert!(bench.wheel.next_deadline() <= first, "seed {seed}"),
                None => assert_eq!(bench.wheel.next_deadline(), NEVER, "seed {seed}"),
            }
        }
    }
}

#[test]
fn a_running_wheel_is_never_early_and_late_by_the_slack_at_most() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let bits = rng.u32(4..54);
        let bench = Bench::new(false);
        let mut now = HOUR;
        // Deadline, latest time to fire, timer.
        let mut live: Vec<(u64, u64, Pin<Box<Timer>>)> = Vec::new();
        for _ in 0..600 {
            let length = any_length(&mut rng, bits);
            let deadline = now + length;
            let chosen = rng.usize(0..live.len().max(1));
            match rng.u8(0..8) {
                0..4 => {
                    let timer = Timer::with_length(WheelRef::new(&bench.wheel), deadline, length);
                    let mut timer = Box::pin(timer);
                    assert!(timer.as_mut().poll(Waker::noop()).is_pending());
                    // One of a millisecond or more may have joined a crowd.
                    let slack = if length < MS { length / 16 } else { MS };
                    live.push((deadline, deadline + slack, timer));
                }
                4 if !live.is_empty() => drop(live.swap_remove(chosen)),
                5 if !live.is_empty() => {
                    live[chosen].2.as_mut().reset(deadline);
                    (live[chosen].0, live[chosen].1) = (deadline, deadline + MS);
                }
                _ => {
                    now = deadline;
                    let before = live.len();
                    let fired = bench.wheel.fire_due(now);
                    live.retain(|(deadline, _, timer)| {
                        assert!(!timer.is_elapsed() || *deadline <= now, "seed {seed}");
                        !timer.is_elapsed()
                    });
                    assert_eq!(fired, before - live.len(), "seed {seed}");
                    assert!(bench.wheel.next_deadline() > now, "seed {seed}");
                }
            }
            let bound = bench.wheel.next_deadline();
            assert!(live.iter().all(|timer| bound <= timer.1), "seed {seed}");
        }
    }
}

#[test]
fn slack_saturates() {
    assert_eq!(Slack::for_length(NEVER).due(NEVER - 5), NEVER);
    assert_eq!(super::slack::due(NEVER - 5, 0, true), NEVER);
}

#[test]
fn timers_that_are_due_together_fire_in_the_order_they_were_armed() {
    let bench = Bench::new(true);
    let _timers: Vec<_> = (0..100)
        .map(|name| bench.armed_with(HOUR, &bench.waker(name)))
        .collect();
    assert_eq!(bench.wheel.fire_due(HOUR), 100);
    assert_eq!(bench.woken.take(), Vec::from_iter(0..100));
}

#[test]
fn a_lone_timer_costs_one_wake_up() {
    let bench = Bench::new(false);
    let _timer = bench.armed(1000 * HOUR + 12_345);
    assert_eq!(bench.wheel.fire_due(bench.wheel.next_deadline()), 1);
}

#[test]
fn a_stream_of_cancelled_timers_costs_one_call_and_one_wake_up() {
    let bench = Bench::new(false);
    for step in 0..1000 {
        drop(bench.armed(HOUR + step * MS));
    }
    assert_eq!(bench.told.take(), [bench.wheel.next_deadline()]);
    assert_eq!(bench.wheel.fire_due(bench.wheel.next_deadline()), 0);
    assert_eq!(bench.wheel.next_deadline(), NEVER);
}

#[test]
fn the_watcher_hears_of_each_earlier_deadline() {
    let bench = Bench::new(true);
    let mut timers = [5 * MS, 9 * MS, 3 * MS].map(|deadline| bench.armed(deadline));
    timers[1].as_mut().reset(2 * MS);
    assert_eq!(bench.told.take(), [5 * MS, 3 * MS, 2 * MS]);
}

#[test]
fn pausing_forgets_cancelled_timers_and_tells_the_watcher() {
    let bench = Bench::new(false);
    drop(bench.armed(HOUR));
    bench.told.take();
    bench.wheel.clock().pause().unwrap();
    assert_eq!(bench.wheel.next_deadline(), NEVER);
    assert_eq!(bench.told.take(), [0]);
}

#[test]
fn a_reset_into_the_past_wakes_at_once() {
    let bench = Bench::new(true);
    let mut timer = bench.armed(HOUR);
    bench.wheel.clock().advance_to(5 * MS);
    bench.wheel.clock().note_look();
    timer.as_mut().reset(4 * MS);
    assert_eq!(bench.woken.take(), [HOUR]);
    assert!(timer.is_elapsed());
}

#[test]
fn a_waker_that_panics_loses_no_other() {
    let bench = Bench::new(true);
    let _first = bench.armed_with(MS, &on_wake(|| panic!("a bad waker")));
    let _several_batches: Vec<_> = (0..100).map(|_| bench.armed(2 * MS)).collect();
    let payload = catch_unwind(AssertUnwindSafe(|| bench.wheel.fire_due(2 * MS))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"a bad waker"));
    assert_eq!(bench.woken.take(), [2 * MS; 100]);
    assert_eq!(bench.wheel.next_deadline(), NEVER);
}

#[test]
fn wakers_may_drop_timers_of_the_same_wheel() {
    let bench = Bench::new(true);
    let timers = Arc::new(Mutex::new(Vec::new()));
    let held = timers.clone();
    let waker = on_wake(move || held.lock().unwrap().clear());
    *timers.lock().unwrap() = (0..100).map(|_| bench.armed_with(MS, &waker)).collect();
    assert!(bench.wheel.fire_due(MS) < 100);
    assert_eq!(bench.wheel.next_deadline(), NEVER);

    // Here the waker's destructor does it, when it is replaced and when it is cancelled.
    let owning_waker = || {
        let inner = bench.armed(HOUR);
        on_wake(move || assert!(!inner.is_elapsed()))
    };
    let mut outer = bench.armed_with(HOUR, &owning_waker());
    assert!(outer.as_mut().poll(&owning_waker()).is_pending());
    drop(outer);
    assert_eq!(bench.wheel.next_deadline(), NEVER);
}

#[test]
fn a_thread_keeps_only_the_last_wheel_and_only_while_it_lives() {
    let [first, second] = [(); 2].map(|()| Bench::new(true));
    let wheels = [first.wheel.clone(), second.wheel.clone()];
    std::thread::spawn(move || {
        drop([(); 3].map(|()| WheelRef::new(&wheels[0])));
        assert_eq!(Arc::strong_count(&wheels[0]), 3);
        let reused = WheelRef::new(&wheels[0]);
        assert_eq!(Arc::strong_count(&wheels[0]), 3);
        drop(reused);
        let other = WheelRef::new(&wheels[1]);
        assert!(std::ptr::eq(&*other, &*wheels[1]));
        assert_eq!(Arc::strong_count(&wheels[0]), 2);
    })
    .join()
    .unwrap();
    assert_eq!(Arc::strong_count(&second.wheel), 1);
}

#[test]
fn only_shutting_down_wakes_a_timer_for_never() {
    let bench = Bench::new(true);
    let mut timer = bench.armed(NEVER);
    assert_eq!(bench.wheel.next_deadline(), NEVER);
    assert_eq!(bench.wheel.fire_due(NEVER), 0);
    bench.wheel.shut_down();
    assert_eq!(bench.woken.take(), [NEVER]);
    let poll = timer.as_mut().poll(Waker::noop());
    assert_eq!(poll, Poll::Ready(Err(ShutDown)));
}

#[test]
fn a_clock_never_goes_back() {
    let clock = Clock::new(true, false);
    let before = clock.nanos();
    clock.advance_to(HOUR);
    clock.pause().unwrap();
    assert!((before..HOUR).contains(&clock.nanos()));
    clock.advance_to(HOUR);
    clock.advance_to(MS);
    clock.advance_to(NEVER);
    assert_eq!(clock.advance(Duration::MAX), Err(ClockError::OutOfRange));
    assert_eq!(clock.nanos(), HOUR);
    assert_eq!(clock.nanos_at(clock.now()), HOUR);
    clock.resume().unwrap();
    assert!(clock.nanos() >= HOUR);
}

#[test]
fn real_instants_allow_for_the_time_that_was_skipped() {
    let clock = Clock::new(true, true);
    clock.advance_to(HOUR);
    assert_eq!(clock.real_instant(HOUR + MS), None);
    let before = std::time::Instant::now();
    clock.resume().unwrap();
    let after = std::time::Instant::now();
    let resumed = clock.real_instant(HOUR + MS).unwrap() - Duration::from_millis(1);
    assert!((before..=after).contains(&resumed));
    assert_eq!(clock.real_instant(NEVER), None);
}

#[test]
fn a_timer_has_elapsed_once_one_with_a_later_deadline_has_fired() {
    let bench = Bench::new(false);
    let arm = |deadline, length| {
        let mut timer = Box::pin(Timer::with_length(
            WheelRef::new(&bench.wheel),
            deadline,
            length,
        ));
        assert!(timer.as_mut().poll(Waker::noop()).is_pending());
        timer
    };
    let line = HOUR.next_multiple_of(1 << 19);
    let (mut earlier, _later) = (arm(line + 1, HOUR), arm(line + 1024, 1));
    assert_eq!(bench.wheel.fire_due(line + 1024), 1);
    assert!(earlier.as_mut().poll(Waker::noop()).is_ready());
    assert_eq!(bench.wheel.fire_due(line + MS), 0);
}
