//! The scheduler's rules as pure decisions: who may spin, steal or is woken, and when sysmon looks.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::sched::m::idle::{Idle, Indexed, Pairing, SleepOn};
use crate::sched::m::spin::SpinPolicy;
use crate::sched::m::sysmon_sleep::SysmonSleep;
use crate::sched::p::ownership::{Ownership, Pushed};
use crate::sched::sysmon::Outcome::{self, Acted, Busy, Quiet};
use crate::sched::sysmon::next_pause;
use crate::sched::worker::find_runnable::share_of;
use crate::sys::alarm::Alarm;
use crate::timers::NEVER;

const US: u64 = 1000;

struct P(usize);

impl Indexed for P {
    fn index(&self) -> usize {
        self.0
    }
}

/// Each idle P's M is named by that P's index. The first of them watches.
fn lists(busy: usize, idle_ps: usize) -> Idle<P, usize> {
    let idle = Idle::new(false);
    for p in (0..busy + idle_ps).filter_map(|_| idle.add_p(P)).skip(busy) {
        assert!(
            idle.park(&Arc::new(p.0), Some(p), false, || false)
                .1
                .is_none()
        );
    }
    idle
}

#[test]
fn at_most_half_as_many_ms_spin_as_there_are_busy_ps() {
    // busy Ps, idle Ps, the limit that the cores set, spinners
    let table = [
        (1, 7, 9, 1),
        (2, 6, 9, 1),
        (3, 0, 9, 2),
        (8, 8, 9, 4),
        (8, 0, 2, 2),
    ];
    for (busy, idle_ps, most, expected) in table {
        let idle = lists(busy, idle_ps);
        let spinners = (0..busy).filter(|_| idle.start_spinning(most)).count();
        assert_eq!(spinners, expected, "{busy} busy");
    }
}

#[test]
fn an_m_is_woken_only_if_none_spins_and_each_wakes_the_next_while_there_is_work() {
    let idle = lists(1, 3);
    let woken = |wake: Option<Pairing<P, usize>>| wake.map(|(_, m)| *m.m);
    // The M that parked last has the warmest cache, and the watcher is the last to be disturbed.
    assert_eq!(woken(idle.wake_one()), Some(3));
    assert_eq!(woken(idle.wake_one()), None);
    assert_eq!(woken(idle.stop_spinning(|| true)), Some(2));
    assert_eq!(woken(idle.stop_spinning(|| false)), None);
    assert_eq!(woken(idle.wake_one()), Some(1));
    assert_eq!(woken(idle.stop_spinning(|| true)), None);
}

#[test]
fn spins_that_keep_failing_grow_rare_and_come_back_with_success() {
    let policy = SpinPolicy::default();
    policy.slept(50 * US);
    let waits_sat_out = |succeeds: bool| {
        let skipped = (0..1000).take_while(|_| !policy.should_spin()).count();
        policy.report(succeeds);
        skipped
    };
    assert_eq!(
        [false; 10].map(waits_sat_out),
        [0, 0, 1, 3, 7, 15, 31, 63, 64, 64]
    );
    assert_eq!([true; 3].map(waits_sat_out), [64, 0, 0]);
}

#[test]
fn a_thread_spins_only_after_a_short_wait() {
    let policy = SpinPolicy::default();
    assert!(!policy.should_spin());
    let spins_after = |micros| (policy.slept(micros * US), policy.should_spin()).1;
    assert_eq!([50, 5000, 150].map(spins_after), [true, false, true]);
}

#[test]
fn a_thread_does_not_spin_for_a_socket() {
    let policy = SpinPolicy::default();
    policy.slept(50 * US);
    policy.waited_for_a_socket();
    assert!(!policy.should_spin());
}

#[test]
fn a_lone_run_next_wakes_nobody_and_a_second_g_does() {
    let (_ownership, mut lease) = Ownership::<Box<u8>, ()>::new();
    lease.hold();
    assert!(matches!(lease.push_next(Box::new(1)), Pushed::Next));
    assert!(matches!(lease.push_next(Box::new(2)), Pushed::Ring));
}

#[test]
fn an_m_that_comes_back_takes_its_old_p_or_else_any_that_is_idle() {
    let idle = lists(1, 3);
    let taken = [2, 0, 2, 2].map(|old| idle.take_p(Some(old)).map(|p| p.0));
    assert_eq!(taken, [Some(2), Some(3), Some(1), None]);
}

#[test]
fn an_empty_p_takes_its_share_of_the_global_queue_and_at_most_128_or_a_turn() {
    let shares = [
        (100, 4, 0),
        (1, 4, 0),
        (500, 1, 1),
        (500, 1, 50),
        (500, 1, 5000),
    ]
    .map(|(waiting, procs, mean_poll)| share_of(waiting, procs, mean_poll * US));
    assert_eq!(shares, [26, 1, 128, 4, 1]);
}

/// The microseconds that sysmon pauses after each of these looks, or zero where it goes to sleep.
fn pauses<const LOOKS: usize>(looks: [Outcome; LOOKS]) -> [u128; LOOKS] {
    let mut pause = None;
    looks.map(|look| {
        pause = next_pause(pause, look, false);
        pause.unwrap_or_default().as_micros()
    })
}

#[test]
fn sysmon_looks_again_soon_after_it_has_acted_and_then_backs_off() {
    assert_eq!(
        pauses([Busy, Acted, Acted, Busy, Busy, Busy, Busy, Busy, Busy, Busy]),
        [200, 20, 20, 40, 80, 160, 320, 640, 1000, 1000]
    );
    assert_eq!(pauses([Busy, Quiet, Busy, Busy]), [200, 0, 200, 400]);
}

/// The delays, in µs, to which sysmon's alarm is set while `ms` do their part.
fn alarm_settings(ms: impl FnOnce(&SysmonSleep)) -> Vec<Option<u128>> {
    struct Logged(Arc<Mutex<Vec<Option<u128>>>>);
    impl Alarm for Logged {
        fn set(&self, delay: Option<Duration>) {
            self.0.lock().unwrap().push(delay.map(|it| it.as_micros()));
        }
        fn wait(&self, _: Option<Duration>) {}
    }
    let log = Arc::default();
    let sleep = SysmonSleep::new(Box::new(Logged(Arc::clone(&log))));
    sleep.sleep(|| (ms(&sleep), None).1);
    log.lock().unwrap().clone()
}

#[test]
fn only_an_m_that_is_alone_puts_the_alarm_off() {
    let with_a_request_each_ms = |is_alone| {
        alarm_settings(|sleep| (0..6).for_each(|ms| sleep.p_is_busy(ms * 1000 * US, is_alone)))
    };
    assert_eq!(with_a_request_each_ms(true), [Some(3000); 3]);
    assert_eq!(with_a_request_each_ms(false), [Some(3000)]);
}

#[test]
fn a_tick_moves_the_alarm_once_and_an_idle_runtime_has_none() {
    let settings = alarm_settings(|sleep| {
        for (now, next_timer) in [
            (0, 10_000 * US),
            (10_030 * US, 20_000 * US),
            (20_030 * US, NEVER),
        ] {
            sleep.p_is_busy(now, true);
            sleep.all_ps_are_idle(now, || next_timer, || true);
        }
    });
    assert_eq!(settings, [Some(3000), Some(13_000), Some(12_970), None]);
}

#[test]
fn with_park_hooks_an_idle_p_goes_only_to_an_m_that_gave_one_up() {
    let idle = Idle::<P, &str>::new(true);
    let park = |m, p| idle.park(&Arc::new(m), p, false, || false).0;
    let p = idle.add_p(P);
    assert_eq!(park("worker", p), SleepOn::Netpoller);
    assert_eq!(park("spare", None), SleepOn::Mailbox);
    assert!(idle.take_p(Some(0)).is_none());
    assert_eq!(idle.wake_one().map(|(_, m)| *m.m), Some("worker"));
    assert_eq!(idle.recruit().map(|m| *m.m), Some("spare"));
}

#[test]
fn a_search_sees_each_busy_p_once_and_no_idle_one() {
    let idle = lists(70, 130);
    assert_eq!(idle.take_p(Some(150)).map(|p| p.0), Some(150));
    for start in [0, 5, 64, 199] {
        let mut busy = Vec::from_iter(idle.busy(start, 200));
        busy.sort_unstable();
        assert_eq!(busy, Vec::from_iter((0..70).chain([150])));
    }
}
