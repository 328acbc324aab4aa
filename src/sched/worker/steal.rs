//! The steal rule: **half of another P's ring, when that pays.**
//!
//! A G that changes cores drags its memory along, and then fights its old neighbours for whatever
//! they share. So a thief takes only Gs that would wait for longer where they are than the move
//! costs: behind a backlog, or behind a poll that does not end.

use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use super::put::{follow_up, put_behind};
use crate::observe::Event;
use crate::sched::chaos;
use crate::sched::p::{HeldP, P};
use crate::sched::shared::Sched;
use crate::sched::tuning::{MOVE, Nanos, THREAD_WAKE};

/// A P on which a thief has seen Gs wait, its count of polls then, and since when that has held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Suspect {
    index: usize,
    polls: u64,
    since: Nanos,
    has_moved: bool,
}

/// One look at another P that has Gs queued.
#[derive(Clone, Copy, Debug)]
struct Glance {
    index: usize,
    at: Nanos,
    polls: u64,
    /// The time that its ring will take, by its mean poll.
    backlog: Nanos,
}

impl Glance {
    /// The steal rule. A thief watches one `suspect` at a time. One that has moved gives way to the
    /// next P, or it could hide one that stands still.
    fn pays(self, price: Nanos, suspect: &mut Option<Suspect>) -> bool {
        let Glance {
            index, polls, at, ..
        } = self;
        let has_moved = suspect.is_some_and(|it| it.index == index && it.polls != polls);
        suspect.take_if(|it| has_moved || it.has_moved && it.index != index);
        let watched = suspect.get_or_insert(Suspect {
            index,
            polls,
            since: at,
            has_moved,
        });
        let stood_still = if watched.index == index {
            at - watched.since
        } else {
            0
        };
        self.backlog >= price || stood_still >= MOVE
    }
}

fn backlog(p: &P) -> Nanos {
    let leased = p.ownership.current_queue();
    leased.queue.len() as Nanos * leased.status.mean_poll.load(Relaxed)
}

/// [`Sched::has_work`], for a thief that has just declined to steal. It would only decline again.
pub(crate) fn has_work_that_pays(g0: &G0) -> bool {
    let sched = &g0.sched;
    !sched.global.is_empty() || sched.busy_ps(0).any(|p| backlog(p) >= g0.price.get())
}

/// For a spinner that has found work. It wakes two more Ms while the queues would keep all who spin
/// busy for longer than their wakes take. So idle Ps join a burst in a tree, not in a chain.
pub(crate) fn wake_more_thieves(sched: &Sched, own: &HeldP) {
    if sched.idle.idle_ps() == 0 {
        return;
    }
    let worth = |gs: usize, time: Nanos| gs.min((time / THREAD_WAKE) as usize);
    let global = sched.global.len();
    let mut thieves = worth(global, global as Nanos * own.turn.mean_poll());
    // Each P that is read costs cache misses, so the count stops once it justifies both wakes.
    let enough = sched.idle.spinning() + 2;
    for p in sched.busy_ps(0) {
        if thieves >= enough {
            break;
        }
        thieves += worth(p.queue_len(), backlog(p));
    }
    for _ in 0..2 {
        sched.deliver(sched.idle.wake_up_to(thieves));
    }
}

/// One pass over the busy Ps, from a random one on. True if it has taken any Gs. Otherwise there is
/// a `suspect` if Gs wait that may soon be worth taking.
pub(crate) fn steal(g0: &G0, p: &mut HeldP, now: Nanos, suspect: &mut Option<Suspect>) -> bool {
    let (own, mut is_still_suspect) = (p.p.index, false);
    let start = crate::random::generator().usize(..g0.sched.ps.count());
    for victim in g0.sched.busy_ps(start).filter(|it| it.index != own) {
        let leased = victim.ownership.current_queue();
        if leased.queue.len() == 0 && !leased.queue.has_next() {
            continue;
        }
        let (index, polls) = (victim.index, leased.status.polls.get());
        let pays = Glance {
            index,
            at: now,
            polls,
            backlog: backlog(victim),
        }
        .pays(g0.price.get(), suspect);
        if (pays || chaos::strikes()) && take_from(g0, p, victim) {
            g0.price.stole(leased.status.mean_poll.load(Relaxed));
            return true;
        }
        is_still_suspect |= suspect.is_some_and(|it| it.index == index);
    }
    suspect.take_if(|_| !is_still_suspect);
    false
}

/// Takes half of the victim's ring, or else its `run_next`.
fn take_from(g0: &G0, p: &mut HeldP, victim: &P) -> bool {
    let queue = &victim.ownership.current_queue().queue;
    let tasks = if let Some((count, pushed)) = p.lease.steal_half(queue) {
        follow_up(g0, p, pushed);
        count
    } else if let Some(g) = queue.take_next() {
        put_behind(g0, p, g);
        1
    } else {
        return false;
    };
    let event = Event::Steal {
        p: p.p.index,
        victim: victim.index,
        tasks,
    };
    g0.sched.observer.note(&p.status().metrics, event);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: Nanos = 1000;

    /// Which of these looks pay. Each is a P, the time in µs, its polls and its backlog in µs.
    fn verdicts<const LOOKS: usize>(looks: [(usize, Nanos, u64, Nanos); LOOKS]) -> [bool; LOOKS] {
        let mut suspect = None;
        looks.map(|(index, at, polls, backlog)| {
            Glance {
                index,
                at: at * US,
                polls,
                backlog: backlog * US,
            }
            .pays(MOVE, &mut suspect)
        })
    }

    #[test]
    fn a_thief_takes_only_gs_that_would_wait_for_longer_than_the_move() {
        assert_eq!(verdicts([(0, 0, 0, 2), (1, 0, 0, 20)]), [false, true]);
        assert_eq!(
            verdicts([(0, 0, 7, 0), (0, 5, 7, 0), (0, 10, 7, 0)]),
            [false, false, true]
        );
    }

    #[test]
    fn a_p_that_keeps_moving_does_not_hide_one_that_stands_still() {
        assert_eq!(
            verdicts([
                (0, 0, 1, 0),
                (0, 5, 2, 0),
                (1, 5, 1, 0),
                (0, 15, 3, 0),
                (1, 15, 1, 0)
            ]),
            [false, false, false, false, true]
        );
    }

    #[test]
    fn a_p_that_makes_progress_has_not_stood_still_nor_has_one_that_was_not_watched() {
        assert_eq!(
            verdicts([(0, 0, 1, 0), (0, 50, 2, 0), (0, 100, 3, 0)]),
            [false; 3]
        );
        assert_eq!(verdicts([(0, 0, 1, 0), (1, 50, 1, 0)]), [false; 2]);
    }
}
