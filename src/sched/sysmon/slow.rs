//! sysmon's side of the slow queue: it watches the detached polls, asks the controller how many
//! there should be, and finds threads for them.

use std::collections::HashMap;
use std::sync::Arc;

use super::limits::{self, Limit, Limits};
use crate::sched::m::Job;
use crate::sched::p::detached::DetachedPoll;
use crate::sched::shared::Sched;
use crate::sched::slow::admission::Standing;
use crate::sched::slow::controller::{Controller, Look};
use crate::sched::slow::record::{Kind, is_mostly_cpu};
use crate::sched::slow::tuning::{POLLS_PER_SURVEY, WRITE_OFF};
use crate::sched::tuning::{LONG_POLL, Nanos};
use crate::sys::Wait;

/// What sysmon has last found of one detached poll.
#[derive(Clone, Copy)]
struct Note {
    at: Nanos,
    cpu: Nanos,
    /// When `cpu`, the poll's CPU time, was last seen to grow.
    stirred_at: Nanos,
    /// `None` if the thread is awake.
    wait: Option<Wait>,
}

#[derive(Default)]
pub(crate) struct SlowWatch {
    controller: Controller,
    /// By each poll's serial number.
    notes: HashMap<u64, Note>,
    /// The last lock for which two polls were seen to wait.
    contended: Option<usize>,
    next_survey_at: Nanos,
    /// Where the next survey begins, if there are more polls than one takes.
    cursor: usize,
}

impl SlowWatch {
    pub(crate) fn look(&mut self, sched: &Arc<Sched>, limits: &mut Limits, now: Nanos) {
        if now >= self.next_survey_at {
            self.next_survey_at = now + LONG_POLL / 2;
            self.survey(sched, now);
            self.steer(sched, limits, now);
        }
        admit_all(sched, limits, now);
    }

    /// Looks again at the detached polls, with no lock held. A sleeper may have begun to compute.
    fn survey(&mut self, sched: &Sched, now: Nanos) {
        let mut polls =
            Vec::from_iter(sched.slow().detached().filter_map(|(key, poll)| {
                Some((key, poll.serial, poll.standing, poll.m.clone()?))
            }));
        let mut old_notes = std::mem::take(&mut self.notes);
        self.cursor = (self.cursor + POLLS_PER_SURVEY)
            .checked_rem(polls.len())
            .unwrap_or(0);
        polls.rotate_left(self.cursor);
        for (place, (key, serial, standing, poll)) in polls.into_iter().enumerate() {
            let mut note = old_notes.remove(&serial);
            let mut revised = standing;
            if place < POLLS_PER_SURVEY || standing.is_unjudged {
                let new = take_note(&poll, note, now);
                revised = revise(standing, note, new, now.saturating_sub(poll.began));
                note = Some(new);
            }
            if standing.is_unjudged && !revised.is_unjudged {
                poll.site
                    .inspect(|site| sched.spawn_sites.vote_long(site, revised.seen));
                poll.vitals.slice.note_long_poll(revised.seen);
            }
            if revised != standing {
                sched.slow().revise(key, serial, revised);
            }
            self.notes.extend(note.map(|note| (serial, note)));
        }
    }

    fn steer(&mut self, sched: &Sched, limits: &mut Limits, now: Nanos) {
        let recent = self
            .notes
            .values()
            .filter(|note| now < note.stirred_at + WRITE_OFF);
        let on_one_lock = on_one_lock(recent.filter_map(|note| note.wait), &mut self.contended);
        let mut slow = sched.slow();
        let (load, (ended, cpu)) = (slow.load(), slow.ended());
        let is_stuck = std::mem::take(&mut limits.sleeper_was_stuck) | slow.take_stuck_sleeper(now);
        let is_at_most = slow.is_at_most();
        drop(slow);
        let look = Look {
            now,
            procs: sched.procs(),
            sleeping: load.sleeping,
            awoken: load.awoken,
            written_off: load.all - load.live,
            on_one_lock,
            // More sleepers are no remedy while those that there are compute.
            is_stuck: is_stuck && load.all_awoken < sched.procs(),
            ended,
            cpu,
        };
        let plan =
            (self.controller).decide(look, || is_at_most || limits.has_room(sched, load.all));
        sched.slow().follow(plan);
    }
}

/// Asks the OS about a poll's thread. If its CPU time has not moved it is still in the same wait,
/// so that is not asked again.
fn take_note(poll: &DetachedPoll, last: Option<Note>, now: Nanos) -> Note {
    let cpu = poll.cpu();
    let unmoved = last.filter(|last| last.cpu == cpu);
    Note {
        at: now,
        cpu,
        stirred_at: unmoved.map_or(now, |last| last.stirred_at),
        wait: (unmoved.and_then(|last| last.wait)).or_else(|| poll.vitals.probe.get()?.wait()),
    }
}

/// What is known of a poll that has lasted for `age`, after a `new` note.
fn revise(standing: Standing, last: Option<Note>, new: Note, age: Nanos) -> Standing {
    // The state at one instant is not enough: a poll that computes may be caught in a page fault,
    // and one that makes many short calls between two of them.
    let computes =
        last.map(|last| is_mostly_cpu(new.cpu.saturating_sub(last.cpu), new.at - last.at));
    let seen = match (new.wait, computes) {
        (Some(_), Some(false)) => Kind::Sleeping,
        (None, Some(true)) if new.cpu >= LONG_POLL => Kind::Computing,
        // On a machine that is overloaded it gets little CPU time, but is always found awake.
        (None, _) if last.is_some_and(|last| last.wait.is_none()) => Kind::Computing,
        _ => standing.seen,
    };
    let quiet_for = match seen {
        Kind::Sleeping => new.at - new.stirred_at,
        Kind::Computing => age,
    };
    Standing {
        seen,
        has_slept: standing.has_slept || seen == Kind::Sleeping,
        is_unjudged: standing.is_unjudged && age < LONG_POLL,
        is_written_off: quiet_for >= WRITE_OFF,
        ..standing
    }
}

/// Do at least half of these `waits` queue for one lock? `None` if the OS does not tell. A lock
/// that two have waited for is kept in `contended`. Otherwise a queue that has shrunk to one waiter
/// could not be told from a poll that waits on its own.
fn on_one_lock(waits: impl Iterator<Item = Wait>, contended: &mut Option<usize>) -> Option<bool> {
    let (mut known, mut waiters) = (0, HashMap::<usize, usize>::new());
    for wait in waits.filter(|&wait| wait != Wait::Unknown) {
        known += 1;
        if let Wait::Lock(address) = wait {
            *waiters.entry(address).or_default() += 1;
        }
    }
    let longest = waiters.iter().max_by_key(|&(_, count)| count);
    *contended = longest
        .filter(|&(_, &count)| count > 1)
        .map(|(&lock, _)| lock)
        .or(*contended);
    let queued = contended.and_then(|lock| waiters.get(&lock)).unwrap_or(&0);
    (known > 0).then_some(2 * queued >= known)
}

/// Gives a thread to each slow G whose turn it is. Where none can be had, a P may have to do.
fn admit_all(sched: &Arc<Sched>, limits: &mut Limits, now: Nanos) {
    loop {
        let slow = sched.slow();
        let (has_next, is_at_most, detached) =
            (slow.has_next(now), slow.is_at_most(), slow.load().all);
        drop(slow);
        if !has_next {
            return;
        }
        if is_at_most {
            limits::warn(sched, Limit::MaxThreads);
        }
        let may_grow = !is_at_most && limits.has_room(sched, detached);
        let Some(recruit) = may_grow.then(|| limits::recruit(sched)).flatten() else {
            let for_ps = std::iter::from_fn(|| sched.slow().take_for_a_p(now));
            return for_ps.for_each(|waiter| sched.pardon(waiter));
        };
        let admitted = sched.slow().admit(now);
        recruit.send(admitted.map_or(Job::Nothing, |(waiter, place)| Job::Slow(waiter, place)));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use Wait::{Lock, Other, Unknown};

    #[test]
    fn sleepers_are_on_one_lock_if_half_wait_for_one_that_two_have_shared() {
        let mut contended = None;
        let mut ask = |waits: &[Wait]| on_one_lock(waits.iter().copied(), &mut contended);
        assert_eq!(ask(&[Unknown, Unknown]), None);
        assert_eq!(ask(&[Other, Lock(1)]), Some(false));
        assert_eq!(ask(&[Lock(1), Lock(2), Lock(3)]), Some(false));
        assert_eq!(ask(&[Other, Lock(1), Lock(1)]), Some(true));
        assert_eq!(ask(&[Other, Lock(1)]), Some(true));
        assert_eq!(ask(&[Other, Other, Other, Lock(1), Lock(1)]), Some(false));
    }

    #[test]
    fn a_poll_changes_its_kind_only_on_good_evidence_and_is_written_off_after_a_second() {
        const US: Nanos = 1000;
        // The kind so far, the CPU µs at two notes 2 ms apart, and what the thread waits for now.
        let after = |kind, before, cpu, wait, ms: Nanos| {
            let note = |at, cpu| Note {
                at: at * US,
                cpu: cpu * US,
                stirred_at: 0,
                wait,
            };
            let last = Note {
                wait: Some(Other),
                ..note(ms * 1000 - 2000, before)
            };
            let new = note(ms * 1000, cpu);
            let standing = revise(Standing::new(kind), Some(last), new, new.at);
            (standing.seen, standing.is_written_off)
        };
        let (sleeps, computes) = (Kind::Sleeping, Kind::Computing);
        let starved = |at| Note {
            at,
            cpu: 0,
            stirred_at: 0,
            wait: None,
        };
        assert_eq!(
            revise(Standing::new(sleeps), Some(starved(0)), starved(US), US).seen,
            computes
        );
        assert_eq!(
            after(computes, 3000, 4000, Some(Other), 5),
            (computes, false)
        );
        assert_eq!(after(computes, 4000, 4080, Some(Other), 7), (sleeps, false));
        assert_eq!(after(sleeps, 0, 1000, None, 9), (sleeps, false));
        assert_eq!(after(sleeps, 3000, 3080, None, 90), (sleeps, false));
        assert_eq!(after(sleeps, 1000, 3000, None, 9), (computes, false));
        assert_eq!(after(sleeps, 0, 0, Some(Other), 1000), (sleeps, true));
    }
}
