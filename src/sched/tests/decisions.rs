//! Who may spin, who is woken, and when sysmon looks.

use std::sync::Arc;

use super::{on, run, wait_until};
use crate::runtime::{Builder, Handle};
use crate::sched::m::idle::{Idle, Indexed, Pairing, SleepOn};
use crate::sched::m::spin::SpinPolicy;
use crate::sched::sysmon::rhythm::Outcome::{self, Acted, Busy, Light, Quiet};
use crate::sched::sysmon::rhythm::Rhythm;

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
fn a_lone_run_next_wakes_nobody_and_a_second_g_does() {
    on(
        Builder::new_multi_thread().worker_threads(2).retake(false),
        |runtime| {
            // Tried until sysmon stays out of it, which wakes the other P if this one is descheduled.
            let shows = || {
                run(runtime, async {
                    let sched = Handle::current().sched;
                    wait_until(|| sched.idle.idle_ps() == 1);
                    let (_held, released) = async_channel::bounded::<()>(1);
                    [(); 2].map(|()| {
                        let released = released.clone();
                        crate::spawn(async move { released.recv_blocking() });
                        sched.idle.idle_ps()
                    }) == [1, 0]
                })
            };
            wait_until(|| (0..5).all(|_| shows()));
        },
    );
}

/// The microseconds that sysmon pauses after each of these looks, or zero where it goes to sleep.
fn pauses<const LOOKS: usize>(looks: [Outcome; LOOKS]) -> [u128; LOOKS] {
    let mut rhythm = Rhythm::new();
    looks.map(|look| rhythm.pause_after(look).unwrap_or_default().as_micros())
}

#[test]
fn sysmon_looks_again_soon_after_it_has_acted_and_then_backs_off() {
    assert_eq!(
        pauses([Busy, Acted, Acted, Busy, Busy, Busy, Busy, Busy, Busy, Busy]),
        [1000, 20, 20, 40, 80, 160, 320, 640, 1000, 1000]
    );
}

#[test]
fn sysmon_stays_up_through_a_trickle_and_sleeps_when_that_ends() {
    assert!(!pauses([Quiet, Quiet, Quiet, Light, Quiet, Quiet, Quiet, Busy]).contains(&0));
    assert_eq!(pauses([Quiet; 5]), [2000, 2000, 2000, 0, 2000]);
}

#[test]
fn sysmon_looks_seldom_under_a_light_load_and_makes_up_for_it_when_a_p_is_held() {
    assert_eq!(
        pauses([Light, Light, Busy, Busy, Light, Light]),
        [2000, 2000, 250, 500, 1000, 2000]
    );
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
