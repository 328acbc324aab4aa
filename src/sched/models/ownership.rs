//! A retake against the M that holds the P: while it pushes, yields, comes back or hands off.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread::{self, JoinHandle};

use super::{Item, assert_each_taken_once, item, model, read, spawn_with};
use crate::primitive::AtomicUsize;
use crate::sched::p::ownership::{self, Pushed};
use crate::sched::p::run_queue::Owner;
use crate::sched::tuning::RING_SIZE;

/// The status is one word that is written and read with no ordering of its own.
type Ownership = ownership::Ownership<Item, AtomicUsize>;
type Lease = ownership::Lease<Item, AtomicUsize>;

fn held() -> (Arc<Ownership>, Lease) {
    let (ownership, mut lease) = Ownership::new();
    lease.hold();
    (ownership, lease)
}

fn spilled(pushed: Pushed<Item>) -> Vec<usize> {
    match pushed {
        Pushed::Spilled(items) => read(items),
        Pushed::Next | Pushed::Ring => Vec::new(),
    }
}

/// Retakes the present epoch on another thread, which returns the new lease and what it drained.
fn retake(ownership: &Arc<Ownership>) -> JoinHandle<Option<(Lease, Vec<usize>)>> {
    let seen = ownership.epoch();
    spawn_with(ownership, move |ownership| {
        ownership.queue_of(seen).status.store(1, Relaxed);
        let (lease, waiting) = ownership.retake(seen)?;
        Some((lease, read(waiting)))
    })
}

#[test]
fn nothing_stays_in_the_ring_of_a_poll_that_has_lost_its_p() {
    let pushes: [fn(&mut Lease) -> Pushed<Item>; 4] = [
        |lease| lease.push_back(item(1)),
        |lease| lease.push_next(item(1)),
        |lease| lease.push_all([item(1)]),
        |lease| {
            let mut victim = Owner::new();
            assert!(victim.push(item(1)).is_none());
            lease.steal_half(victim.queue()).unwrap().1
        },
    ];
    for push in pushes {
        model(3, move || {
            let (ownership, mut lease) = held();
            assert_eq!(spilled(lease.push_next(item(0))), []);
            let sysmon = retake(&ownership);
            let sent_on = spilled(push(&mut lease));
            let (_lease, drained) = sysmon.join().unwrap().unwrap();
            // The poll never ends, so only sysmon's next look is still to come.
            assert!(ownership.has_queues_out());
            assert_each_taken_once(2, [sent_on, drained, read(ownership.take_stranded())]);
        });
    }
}

/// The ring looks empty while it spills, and its older half comes back afterwards.
#[test]
fn nothing_stays_in_a_ring_that_overflows_as_its_p_goes() {
    model(3, || {
        let (ownership, mut lease) = held();
        assert_eq!(spilled(lease.push_all((0..RING_SIZE).map(item))), []);
        let sysmon = retake(&ownership);
        let sent_on = spilled(lease.push_back(item(RING_SIZE)));
        let (_lease, drained) = sysmon.join().unwrap().unwrap();
        let swept = read(ownership.take_stranded());
        assert_each_taken_once(RING_SIZE + 1, [sent_on, drained, swept]);
    });
}

#[test]
fn a_poll_that_has_seen_its_p_go_sends_on_even_a_lone_run_next() {
    model(3, || {
        let (ownership, mut lease) = held();
        let sysmon = retake(&ownership);
        let lost = !lease.is_valid();
        let sent_on = spilled(lease.push_next(item(0)));
        let (_lease, drained) = sysmon.join().unwrap().unwrap();
        let swept = read(ownership.take_stranded());
        assert!(!lost || swept.is_empty());
        assert_each_taken_once(1, [sent_on, drained, swept]);
    });
}

#[test]
fn of_a_release_and_a_retake_one_wins_and_the_m_that_loses_learns_why() {
    model(4, || {
        let (ownership, mut lease) = held();
        let sysmon = retake(&ownership);
        let released = lease.release();
        assert!(released || lease.status().load(Relaxed) == 1);
        let retaken = sysmon.join().unwrap();
        assert_ne!(released, retaken.is_some());
        assert_eq!(ownership.has_queues_out(), !released);
        let mut winner = retaken.map_or(lease, |(lease, _)| lease);
        winner.hold();
        assert!(winner.is_valid());
    });
}

#[test]
fn a_verdict_on_one_epoch_cannot_end_the_next() {
    model(4, || {
        let (ownership, mut lease) = held();
        let sysmon = retake(&ownership);
        let released = lease.release();
        if released {
            lease.hold();
        }
        assert_ne!(released, sysmon.join().unwrap().is_some());
        assert_eq!(lease.is_valid(), released);
    });
}

#[test]
fn whoever_sees_an_epoch_sees_what_its_holder_has_said_of_itself() {
    model(4, || {
        let (ownership, mut lease) = Ownership::new();
        let sysmon = spawn_with(&ownership, |ownership| {
            let epoch = ownership.epoch();
            assert!(!epoch.is_held() || ownership.queue_of(epoch).status.load(Relaxed) == 1);
        });
        lease.status().store(1, Relaxed);
        lease.hold();
        sysmon.join().unwrap();
    });
}

#[test]
fn a_p_that_is_handed_off_as_sysmon_looks_keeps_one_holder_and_all_its_items() {
    model(2, || {
        let (ownership, mut lease) = held();
        assert_eq!(spilled(lease.push_back(item(0))), []);
        let sysmon = spawn_with(&ownership, |ownership| {
            let seen = Some(ownership.epoch()).filter(|epoch| epoch.is_held())?;
            let (lease, waiting) = ownership.retake(seen)?;
            Some((lease, read(waiting)))
        });
        let (heir, own) = if lease.release() {
            let heir = thread::spawn(move || {
                lease.hold();
                let sent_on = spilled(lease.push_back(item(1)));
                (Some(lease), sent_on)
            });
            heir.join().unwrap()
        } else {
            (None, [read(lease.surrender()), vec![1]].concat())
        };
        let (retaken, drained) = sysmon.join().unwrap().unzip();
        let mut valid = heir.into_iter().chain(retaken).filter(Lease::is_valid);
        let queued = read(valid.next().unwrap().queue().drain());
        assert!(valid.next().is_none());
        assert_each_taken_once(2, [own, drained.unwrap_or_default(), queued]);
    });
}

#[test]
fn a_thief_may_still_be_in_a_queue_that_is_given_back_and_leased_again() {
    model(2, || {
        let (ownership, mut first) = held();
        assert_eq!(spilled(first.push_back(item(0))), []);
        let thief = spawn_with(&ownership, |ownership| {
            read(ownership.current_queue().queue.pop())
        });
        let (mut second, drained) = ownership.retake(ownership.epoch()).unwrap();
        second.hold();
        assert!(first.surrender().is_empty() && !ownership.has_queues_out());
        let (mut third, _) = ownership.retake(ownership.epoch()).unwrap();
        third.hold();
        assert_eq!(spilled(third.push_back(item(1))), []);
        let stolen = thief.join().unwrap();
        assert_eq!(ownership.statuses().count(), 2);
        assert_each_taken_once(2, [read(drained), stolen, read(third.queue().drain())]);
    });
}
