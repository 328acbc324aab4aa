//! Whether one more poll may go on without a P.

use super::record::Kind;
use super::tuning::{ALLOWANCE_PER_P, STUCK, UNJUDGED_PER_P};
use crate::sched::tuning::Nanos;

/// What is known of one poll that goes on without a P.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) admitted_as: Kind,
    /// What it did when it was last looked at.
    pub(crate) seen: Kind,
    /// It keeps its room among the sleepers when it wakes, since it may sleep again.
    pub(crate) has_slept: bool,
    /// Its G was not known to be slow: it was retaken, or queued only for its site's record.
    pub(crate) is_new: bool,
    /// It was retaken, and has not yet lasted long enough to count against its site.
    pub(crate) is_unjudged: bool,
    /// It may never end, so it must not keep others waiting.
    pub(crate) is_written_off: bool,
}

impl Standing {
    pub(crate) fn new(kind: Kind) -> Self {
        Self {
            admitted_as: kind,
            seen: kind,
            has_slept: kind == Kind::Sleeping,
            is_new: false,
            is_unjudged: false,
            is_written_off: false,
        }
    }
}

/// Those polls, counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) all: usize,
    pub(crate) all_computing: usize,
    /// The computing ones that were admitted to sleep.
    pub(crate) all_awoken: usize,
    pub(crate) unjudged: usize,
    /// This count and those below leave out the polls that are written off.
    pub(crate) live: usize,
    pub(crate) new: usize,
    pub(crate) computing: usize,
    pub(crate) awoken: usize,
    pub(crate) sleeping: usize,
    /// The sleeping ones that were admitted to compute.
    pub(crate) dozing: usize,
}

impl Load {
    /// Counts a poll in with a `sign` of 1, and out with -1.
    pub(crate) fn count(&mut self, poll: Standing, sign: isize) {
        let (is_live, computes) = (!poll.is_written_off, poll.seen == Kind::Computing);
        let sleeps = is_live && poll.has_slept;
        let has_awoken = computes && poll.admitted_as == Kind::Sleeping;
        for (count, applies) in [
            (&mut self.all_awoken, has_awoken),
            (&mut self.awoken, is_live && has_awoken),
            (&mut self.all, true),
            (&mut self.all_computing, computes),
            (&mut self.unjudged, poll.is_unjudged),
            (&mut self.live, is_live),
            (&mut self.new, is_live && poll.is_new),
            (&mut self.computing, is_live && computes),
            (&mut self.sleeping, sleeps),
            (
                &mut self.dozing,
                sleeps && poll.admitted_as == Kind::Computing,
            ),
        ] {
            *count = count.wrapping_add_signed(sign * isize::from(applies));
        }
    }
}

/// On what ground a poll asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// Its G has had long polls.
    Slow,
    /// Only its site speaks against it.
    New,
    /// The same, and it may well be quick.
    Doubtful,
    /// It is under way already, and holds up a P.
    Retake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) procs: usize,
    /// The controller's limit on polls that sleep. It is at least `procs`.
    pub(crate) sleepers: usize,
    /// The sleepers queue for one lock, so one more would only join them.
    pub(crate) on_one_lock: bool,
}

impl Bounds {
    /// The admission rule.
    pub(crate) fn admit(self, load: Load, kind: Kind, claim: Claim) -> bool {
        let allowance = ALLOWANCE_PER_P * self.procs;
        let may_sleep = load.sleeping < self.sleepers;
        let is_its_turn = match kind {
            // Sleepers have turned out to compute, and the next would probably do the same.
            Kind::Sleeping if load.all_awoken >= allowance => return false,
            Kind::Sleeping if load.awoken >= self.procs && claim != Claim::Retake => return false,
            Kind::Sleeping => may_sleep,
            Kind::Computing if load.all_computing >= allowance => return false,
            // A G that sleeps before it computes leaves its core free for a moment. Without the cap
            // on `dozing`, many would be admitted meanwhile, and then all compute at once.
            Kind::Computing => {
                load.computing < self.procs && (may_sleep || load.dozing < self.procs)
            }
        };
        let is_allowed = match claim {
            Claim::Slow => false,
            // New Gs do not count the others. Otherwise a quick request on a new connection would
            // wait for a whole round of the slow connections.
            Claim::New => load.new < self.procs,
            Claim::Doubtful => {
                load.live < allowance && !(kind == Kind::Sleeping && self.on_one_lock)
            }
            Claim::Retake => {
                load.unjudged < UNJUDGED_PER_P * self.procs
                    && load.live + self.procs < self.sleepers + allowance
            }
        };
        load.live < self.procs || is_its_turn || is_allowed
    }

    /// How long a poll that is refused waits, with none like it admitted, before it goes ahead
    /// anyway. It may hold what the others wait for, or they may never end. Polls that compute
    /// slow each other down, so their wait doubles each time that `procs` more of them compute.
    pub(crate) fn patience(self, load: Load, kind: Kind) -> Nanos {
        let computing = match kind {
            Kind::Sleeping => load.all_awoken,
            Kind::Computing => load.all_computing,
        };
        let doublings = (computing / self.procs).saturating_sub(1);
        STUCK.saturating_mul(2_u64.saturating_pow(doublings as u32))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use Claim::{Doubtful, Retake, Slow};
    use Kind::{Computing, Sleeping};

    const BOUNDS: Bounds = Bounds {
        procs: 2,
        sleepers: 2,
        on_one_lock: false,
    };

    /// Admits polls to `load` until one is refused, and returns how many. Each `becomes` something.
    fn fill(
        bounds: Bounds,
        load: &mut Load,
        (kind, claim): (Kind, Claim),
        becomes: fn(&mut Standing),
    ) -> usize {
        let before = load.all;
        while bounds.admit(*load, kind, claim) && load.all < 1000 {
            let mut poll = Standing::new(kind);
            becomes(&mut poll);
            load.count(poll, 1);
        }
        load.all - before
    }

    fn at_once(bounds: Bounds, who: (Kind, Claim), becomes: fn(&mut Standing)) -> usize {
        fill(bounds, &mut Load::default(), who, becomes)
    }

    #[test]
    fn slow_polls_get_one_place_for_each_p_and_sleepers_as_many_as_the_controller_says() {
        let roomy = Bounds {
            sleepers: 64,
            ..BOUNDS
        };
        assert_eq!(at_once(BOUNDS, (Sleeping, Slow), |_| {}), 2);
        assert_eq!(at_once(roomy, (Sleeping, Slow), |_| {}), 64);
        assert_eq!(at_once(roomy, (Computing, Slow), |_| {}), 2);
    }

    #[test]
    fn neither_kind_keeps_the_other_out() {
        for (first, second) in [(Sleeping, Computing), (Computing, Sleeping)] {
            let mut load = Load::default();
            assert_eq!(fill(BOUNDS, &mut load, (first, Retake), |_| {}), 8);
            assert_eq!(fill(BOUNDS, &mut load, (second, Slow), |_| {}), 2);
        }
    }

    #[test]
    fn polls_that_change_their_kind_do_not_pile_up() {
        assert_eq!(
            at_once(BOUNDS, (Sleeping, Slow), |it| it.seen = Computing),
            2
        );
        let dozes = |it: &mut Standing| (it.seen, it.has_slept) = (Sleeping, true);
        assert_eq!(at_once(BOUNDS, (Computing, Slow), dozes), 2);
    }

    #[test]
    fn sleepers_that_go_on_to_compute_stay_within_the_bounds_for_computing_whatever_the_limit() {
        let roomy = Bounds {
            sleepers: 64,
            ..BOUNDS
        };
        assert_eq!(
            at_once(roomy, (Sleeping, Doubtful), |it| it.seen = Computing),
            2
        );
        let for_ever = |it: &mut Standing| (it.seen, it.is_written_off) = (Computing, true);
        assert_eq!(at_once(roomy, (Sleeping, Slow), for_ever), 8);
    }

    #[test]
    fn retakes_wait_for_a_judgement_after_two_for_each_p() {
        assert_eq!(
            at_once(BOUNDS, (Sleeping, Retake), |it| it.is_unjudged = true),
            4
        );
    }

    #[test]
    fn a_doubtful_g_gets_the_allowance_unless_it_would_join_a_queue_for_a_lock() {
        let locked = Bounds {
            on_one_lock: true,
            ..BOUNDS
        };
        assert_eq!(at_once(BOUNDS, (Sleeping, Doubtful), |_| {}), 8);
        assert_eq!(at_once(locked, (Sleeping, Doubtful), |_| {}), 2);
        assert_eq!(at_once(locked, (Computing, Doubtful), |_| {}), 8);
    }

    #[test]
    fn polls_that_never_end_make_room_but_only_so_many_compute() {
        assert_eq!(
            at_once(BOUNDS, (Sleeping, Slow), |it| it.is_written_off = true),
            1000
        );
        assert_eq!(
            at_once(BOUNDS, (Computing, Slow), |it| it.is_written_off = true),
            8
        );
    }

    #[test]
    fn patience_grows_with_the_polls_that_compute_and_cannot_overflow() {
        let patience = |all_computing| {
            BOUNDS.patience(
                Load {
                    all_computing,
                    ..Load::default()
                },
                Computing,
            ) / STUCK
        };
        assert_eq!([0, 2, 4, 8].map(patience), [1, 1, 2, 8]);
        assert_eq!(patience(500), Nanos::MAX / STUCK);
    }
}
