//! The two long sleeps: the watcher's in the netpoller, and sysmon's.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::Waker;

use loom::thread;

use super::idle::lists;
use super::{model, spawn_with};
use crate::primitive::{AtomicBool, fence};
use crate::sched::m::netpoll_sleep::Alarm;
use crate::sched::m::sysmon_sleep::SysmonSleep;
use crate::timers::{Clock, Timer, Watcher, Wheel, WheelRef};

const MS: u64 = 1_000_000;

#[derive(Default)]
struct Watch {
    alarm: Alarm,
    interrupted: AtomicBool,
}

impl Watcher for Watch {
    fn deadline_moved_earlier(&self, deadline: u64) {
        if self.alarm.must_ring_for(deadline) {
            self.interrupted.store(true, Relaxed);
        }
    }
}

#[test]
fn the_watcher_never_sleeps_past_a_timer_that_is_armed_meanwhile() {
    for has_later_timer in [false, true] {
        model(4, move || {
            let watch = Arc::new(Watch::default());
            let wheel = Wheel::new(Clock::new(true, true), Arc::<Watch>::downgrade(&watch));
            let arm = |wheel: &Arc<Wheel>, deadline| {
                let mut timer = Box::pin(Timer::at(WheelRef::new(wheel), deadline));
                assert!(timer.as_mut().poll(Waker::noop()).is_pending());
                timer
            };
            let _later = has_later_timer.then(|| arm(&wheel, 2 * MS));
            let mut arming = Some(spawn_with(&wheel, move |wheel| arm(wheel, MS)));
            let sleep = |deadline| {
                let _timer = arming.take().unwrap().join().unwrap();
                assert!(deadline <= MS || watch.interrupted.load(Relaxed));
            };
            watch.alarm.sleep(|| wheel.next_deadline(), || false, sleep);
            drop(arming.map(|arming| arming.join().unwrap()));
            assert!(!watch.alarm.is_set());
        });
    }
}

/// The task may free the timer at once, so that has to come after the M's last touch.
#[test]
fn a_task_that_finds_its_timer_fired_comes_after_the_m_that_fired_it() {
    model(4, || {
        let wheel = Wheel::new(Clock::new(true, true), Weak::<Watch>::new());
        let mut timer = Box::pin(Timer::at(WheelRef::new(&wheel), MS));
        assert!(timer.as_mut().poll(Waker::noop()).is_pending());
        let firing = Arc::new(AtomicBool::new(false));
        let watcher = spawn_with(&firing, move |firing| {
            firing.store(true, Relaxed);
            wheel.fire_due(MS)
        });
        let fired = timer.as_mut().poll(Waker::noop()).is_ready();
        assert!(!fired || firing.load(Relaxed));
        assert_eq!(watcher.join().unwrap(), 1);
    });
}

#[test]
fn the_watcher_sees_new_work_or_is_seen_to_sleep() {
    model(4, || {
        let shared = Arc::new((Alarm::default(), AtomicBool::new(false)));
        let mut producing = Some(spawn_with(&shared, |shared| {
            shared.1.store(true, Relaxed);
            fence(SeqCst);
            shared.0.is_set()
        }));
        let sleep = |_| assert!(producing.take().unwrap().join().unwrap());
        shared.0.sleep(|| MS, || shared.1.load(Relaxed), sleep);
        producing.map(|producing| producing.join().unwrap());
    });
}

/// A sysmon that stays asleep shows as a deadlock.
#[test]
fn sysmon_does_not_sleep_while_a_p_is_busy() {
    for by_a_wake in [false, true] {
        model(3, move || {
            let ((idle, _), sleep) = (lists(1, 0), Arc::new(SysmonSleep::default()));
            let sysmon = spawn_with(&sleep, {
                let idle = idle.clone();
                move |sleep| sleep.sleep(|| idle.busy_ps() > 0, thread::park)
            });
            let thread = sysmon.thread().clone();
            let acquire =
                move |sleep: &Arc<SysmonSleep>| sleep.must_wake().then(|| thread.unpark());
            if by_a_wake {
                // One thread takes the P off the list, and another starts to hold it.
                assert!(idle.wake_one().is_some());
                spawn_with(&sleep, acquire).join().unwrap();
            } else {
                assert!(idle.take_p(None).is_some());
                acquire(&sleep);
            }
            sysmon.join().unwrap();
        });
    }
}
