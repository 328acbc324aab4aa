//! The two long sleeps: the watcher's in the netpoller, and sysmon's.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use super::idle::{Idle, P, lists};
use super::{model, spawn_with};
use crate::primitive::{AtomicBool, AtomicU64, Mutex, fence};
use crate::sched::m::deadlines::{Bound, WheelWatch};
use crate::sched::m::netpoll_sleep::Alarm;
use crate::sched::m::sysmon_sleep::SysmonSleep;
use crate::timers::{Clock, NEVER, Timer, Watcher, Wheel, WheelRef};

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

#[test]
fn a_bound_that_is_raised_stays_below_a_timer_that_is_armed_meanwhile() {
    model(4, || {
        let bound = Bound::new(Arc::new(Watch::default()));
        let watch = WheelWatch(bound.clone().into());
        // The group's last timer has fired since, and left its wheel empty.
        watch.deadline_moved_earlier(MS);
        let wheel = Arc::new(AtomicU64::new(NEVER));
        let arming = spawn_with(&wheel, move |wheel| {
            wheel.store(3 * MS, Relaxed);
            watch.deadline_moved_earlier(3 * MS);
        });
        bound.get(2 * MS, || wheel.load(Relaxed));
        arming.join().unwrap();
        assert!(bound.get(0, || unreachable!()) <= 3 * MS);
    });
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

/// An alarm that never rings. It keeps whether it is set.
#[derive(Clone, Default)]
struct Silent(Arc<Mutex<bool>>);

impl crate::sys::alarm::Alarm for Silent {
    fn set(&self, delay: Option<Duration>) {
        *self.0.lock() = delay.is_some();
    }

    fn wait(&self, _: Option<Duration>) {}
}

/// Has sysmon go to sleep while `ms` runs, which leaves a P held. The alarm must then be set.
fn sysmon_sleeps_beside(idle: Arc<Idle>, ms: fn(&Arc<Idle>, &Arc<SysmonSleep>)) {
    let alarm = Silent::default();
    let sleep = Arc::new(SysmonSleep::new(Box::new(alarm.clone())));
    let others = spawn_with(&sleep, {
        let idle = idle.clone();
        move |sleep| ms(&idle, sleep)
    });
    let look_again = || {
        if idle.busy_ps() > 0 {
            sleep.p_is_busy(0, false);
        }
        others.join().unwrap();
        assert!(*alarm.0.lock());
        None
    };
    sleep.sleep(look_again);
}

#[test]
fn sysmon_does_not_sleep_unwatched_while_a_p_is_taken() {
    model(3, || {
        sysmon_sleeps_beside(lists(1, 0).0, |idle, sleep| {
            assert!(idle.take_p(None).is_some());
            sleep.p_is_busy(0, false);
        });
    });
}

#[test]
fn the_last_m_to_park_does_not_cancel_the_alarm_of_one_that_takes_a_p() {
    model(2, parks_as_another_takes_a_p::<NEVER>);
    model(2, parks_as_another_takes_a_p::<MS>);
}

fn parks_as_another_takes_a_p<const NEXT_TIMER: u64>() {
    sysmon_sleeps_beside(lists(2, 1).0, |idle, sleep| {
        let parking = spawn_with(sleep, {
            let idle = idle.clone();
            move |sleep| {
                drop(idle.park(&Arc::new(0), Some(P(0)), false, || false));
                if idle.busy_ps() == 0 {
                    sleep.all_ps_are_idle(0, || NEXT_TIMER, || idle.busy_ps() == 0);
                }
            }
        });
        assert!(idle.take_p(None).is_some());
        sleep.p_is_busy(MS, false);
        parking.join().unwrap();
    });
}
