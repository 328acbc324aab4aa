//! Which Gs are slow.
//!
//! A G and its spawn site each have a [`Score`]. A long poll adds to both. A quick poll subtracts
//! from the G's, and a G that has had only quick ones subtracts from its site's. A G whose site has a
//! score at its first poll is *young* for a few polls, in which the site speaks for it.
//!
//! A wrong guess costs a quick G a wait in the slow queue, as it would have waited on tokio.
//! If a whole site turns out quick, its waiting Gs go back to the Ps. See `worker/slow.rs`.
//!
//! A site with many young Gs in the slow queue has a *backlog*. A G that spawns from it is *held
//! back*: its next turn comes behind them. So is the spawner of a quick G that feeds the backlog.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::order::Share;
use crate::sched::blocking::site_table::{SiteKey, SiteTable};
use crate::sched::g::meta::{Meta, Site};
use crate::sched::tuning::{LONG_POLL, LONG_SLEEP, Nanos, YOUTH};

/// What a long poll spends its time on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Sleeping,
    Computing,
}

impl Kind {
    pub(crate) const BOTH: [Kind; 2] = [Kind::Sleeping, Kind::Computing];

    /// The kind of a poll that has ended, or `None` if it was quick.
    pub(crate) fn of_poll(length: Nanos, cpu: Nanos, has_slept: bool) -> Option<Kind> {
        // A quarter of the time is enough, since polls that compute may have to share a core.
        if cpu >= LONG_POLL && (!has_slept || 4 * cpu >= length) {
            Some(Kind::Computing)
        } else {
            // One that has not slept has waited for a core, which is not its fault.
            (has_slept && length >= cpu + LONG_SLEEP).then_some(Kind::Sleeping)
        }
    }
}

/// A saturating count of recent long polls, and the kind of the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Score {
    points: u8,
    kind: Kind,
}

impl Score {
    /// What a long poll adds. A quick one subtracts 1, and a handler makes a few of those around
    /// each long one.
    const LONG: u8 = YOUTH;
    const BITS: u32 = 5;

    fn from_bits(bits: u16) -> Score {
        Score {
            points: (bits & 15) as u8,
            kind: Kind::BOTH[usize::from(bits >> 4 & 1)],
        }
    }

    /// Zero for a score of zero.
    fn bits(self) -> u16 {
        match self.points {
            0 => 0,
            points => u16::from(points) | (self.kind as u16) << 4,
        }
    }

    pub(crate) fn is_zero(self) -> bool {
        self.points == 0
    }

    /// One long poll never makes it slow, and two close together do.
    pub(crate) fn slow_kind(self) -> Option<Kind> {
        (self.points > Self::LONG).then_some(self.kind)
    }

    /// The score after a long poll of that kind, or else a quick one.
    pub(crate) fn after(self, long: Option<Kind>) -> Score {
        match long {
            Some(kind) => Score {
                points: (self.points + Self::LONG).min(2 * Self::LONG),
                kind,
            },
            None => Score {
                points: self.points.saturating_sub(1),
                ..self
            },
        }
    }
}

/// What the scheduler remembers of a G's polls. One comparison tells that there is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) score: Score,
    /// The polls that it has begun while it was young, and after that one more than [`YOUTH`].
    pub(crate) age: u8,
    /// It has inherited the turn of the poll that woke it, as the so-manyth in a row.
    pub(crate) streak: u8,
    /// The half of the time that this turn is charged to.
    pub(crate) share: Share,
    /// It has spawned into a backlog, and takes its next turn behind that.
    pub(crate) is_held_back: bool,
    /// For so many more polls it is expected to run on after a wake. See `worker/runs_on.rs`.
    pub(crate) runs_on: u8,
}

impl Standing {
    /// The bits of a G of which nothing is left to note.
    pub(crate) const PLAIN: u16 = YOUTH as u16 + 1;

    #[inline]
    pub(crate) fn of(meta: &Meta) -> Standing {
        let bits = meta.standing();
        Standing {
            age: (bits & 7) as u8,
            streak: (bits >> 3 & 3) as u8,
            is_held_back: bits >> 5 & 1 != 0,
            score: Score::from_bits(bits >> 6),
            runs_on: (bits >> 11 & 3) as u8,
            share: [Share::Oldest, Share::Others][usize::from(bits >> 13 & 1)],
        }
    }

    #[inline]
    pub(crate) fn store(self, meta: &Meta) {
        let small = self.age | self.streak << 3 | u8::from(self.is_held_back) << 5;
        let high = self.runs_on | (self.share as u8) << 2;
        meta.set_standing(u16::from(small) | self.score.bits() << 6 | u16::from(high) << 11);
    }

    /// Is the poll that it begins next one of its first few?
    pub(crate) fn is_young(self) -> bool {
        self.age < YOUTH
    }
}

/// What the slow queue keeps for each spawn site. These are guesses, so accesses are relaxed.
///
/// Only a site that has had a long poll, or has spawned into a backlog, has an entry. One that
/// finds the table full is never slow.
#[derive(Default)]
pub(crate) struct SpawnSites {
    table: SiteTable,
    /// The sites that have a backlog. While there are none, a spawn looks nothing up.
    backlogs: AtomicUsize,
}

/// Many of the site's young Gs wait in the slow queue.
const HAS_BACKLOG: u16 = 1 << Score::BITS;
/// The bits from here up are one more than the key of a site whose backlog this site's Gs feed.
const FEEDS_SHIFT: u32 = Score::BITS + 1;
const SCORE_MASK: u16 = HAS_BACKLOG - 1;

impl SpawnSites {
    pub(crate) fn key(&self, site: Site) -> SiteKey {
        self.table.key(site)
    }

    #[inline(always)]
    pub(crate) fn score(&self, site: Site) -> Score {
        let found = self.table.may_have(site).then(|| self.table.find(site));
        Score::from_bits(found.flatten().map_or(0, |(_, bits)| bits))
    }

    /// Counts a long poll of that kind, or else a quick G.
    pub(crate) fn vote(&self, site: Site, long: Option<Kind>) {
        self.rescore(self.key(site), |score| score.after(long));
    }

    /// For a long poll that was counted while it ran, and may have gone on to do something else.
    pub(crate) fn set_kind(&self, site: Site, kind: Kind) {
        self.rescore(self.key(site), |score| Score { kind, ..score });
    }

    fn rescore(&self, key: SiteKey, change: impl Fn(Score) -> Score) {
        self.table.update(key, |bits| {
            bits & !SCORE_MASK | change(Score::from_bits(bits)).bits()
        });
    }

    /// Lets the sites that have no G waiting forget a little. Otherwise one whose old Gs have been
    /// slow would keep its next quick ones waiting, however much later they came.
    pub(crate) fn age(&self, has_waiting: impl Fn(SiteKey) -> bool) {
        for key in self.table.keys().filter(|&key| !has_waiting(key)) {
            self.table.update(key, |bits| {
                bits & HAS_BACKLOG | Score::from_bits(bits).after(None).bits()
            });
        }
    }

    /// The caller holds the queue's lock.
    pub(crate) fn set_backlog(&self, key: SiteKey, has_backlog: bool) {
        let bits = self.table.get(key);
        if bits.is_some_and(|bits| (bits & HAS_BACKLOG != 0) != has_backlog) {
            self.table.update(key, |bits| bits ^ HAS_BACKLOG);
            let change = if has_backlog { 1 } else { usize::MAX };
            self.backlogs.fetch_add(change, Relaxed);
        }
    }

    /// Notes that the Gs of `site` spawn into the backlog of `fed`.
    pub(crate) fn set_feeds(&self, site: Site, fed: SiteKey) {
        let own = (1 << FEEDS_SHIFT) - 1;
        self.table.update(self.key(site), |bits| {
            bits & own | (fed.0 + 1) << FEEDS_SHIFT
        });
    }

    /// The backlog that a G from `site` adds to: by waiting in it, or by what it spawns.
    #[inline]
    pub(crate) fn backlog_of(&self, site: Site) -> Option<SiteKey> {
        if self.backlogs.load(Relaxed) == 0 {
            return None;
        }
        let (key, bits) = self.table.find(site)?;
        if bits & HAS_BACKLOG != 0 {
            return Some(key);
        }
        let fed = SiteKey((bits >> FEEDS_SHIFT).checked_sub(1)?);
        (self.table.get(fed)? & HAS_BACKLOG != 0).then_some(fed)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;

    const MS: Nanos = 1_000_000;

    fn is_slow_after(polls: &str) -> bool {
        let long = |poll| (poll == 'L').then_some(Kind::Computing);
        let score = polls.chars().map(long).fold(Score::default(), Score::after);
        assert_eq!(
            Score::from_bits(score.bits()).slow_kind(),
            score.slow_kind()
        );
        score.slow_kind().is_some()
    }

    #[test]
    fn two_long_polls_close_together_are_slow_until_four_quick_ones_follow() {
        let table = [
            ("L", false),
            ("LL", true),
            ("LqqqL", true),
            ("LqqqqL", false),
            ("LLLLLLqqq", true),
            ("LLLLLLqqqq", false),
        ];
        for (polls, expected) in table {
            assert_eq!(is_slow_after(polls), expected, "{polls}");
        }
    }

    #[test]
    fn a_poll_that_only_waited_for_a_core_is_quick() {
        // The length, the CPU time, whether it has slept, and the verdict.
        let table = [
            (1, 1, false, None),
            (1, 0, true, Some(Kind::Sleeping)),
            (1, 1, true, None),
            (50, 1, false, None),
            (50, 1, true, Some(Kind::Sleeping)),
            (50, 5, true, Some(Kind::Sleeping)),
            (50, 5, false, Some(Kind::Computing)),
            (35, 30, true, Some(Kind::Computing)),
        ];
        for (length, cpu, has_slept, expected) in table {
            assert_eq!(Kind::of_poll(length * MS, cpu * MS, has_slept), expected);
        }
    }

    #[test]
    fn a_site_that_feeds_a_backlog_counts_as_having_it_for_as_long_as_that_lasts() {
        let (sites, child) = (SpawnSites::default(), Location::caller());
        let worker = Location::caller();
        let key = sites.key(worker);
        sites.set_backlog(key, true);
        assert_eq!(
            [worker, child].map(|it| sites.backlog_of(it)),
            [Some(key), None]
        );
        sites.set_feeds(child, key);
        sites.vote(child, None);
        assert_eq!(sites.backlog_of(child), Some(key));
        sites.set_backlog(key, false);
        assert_eq!(sites.backlog_of(child), None);
    }

    #[test]
    fn a_slow_site_is_forgotten_only_while_none_of_its_gs_waits() {
        let (sites, site) = (SpawnSites::default(), Location::caller());
        (0..2).for_each(|_| sites.vote(site, Some(Kind::Sleeping)));
        (0..9).for_each(|_| sites.age(|_| true));
        assert_eq!(sites.score(site).slow_kind(), Some(Kind::Sleeping));
        (0..4).for_each(|_| sites.age(|_| false));
        assert_eq!(sites.score(site).slow_kind(), None);
    }
}
