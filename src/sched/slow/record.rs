//! Which Gs are slow: what is remembered of a G and of its spawn site, and what follows from it.
//!
//! A G is *watched* for its first few polls, and for a few after each long one. One that has two
//! long polls in one watch is slow. The quick polls in between do not acquit it, since a handler
//! makes a few for each request. Until a G has shown itself, its site speaks for it.

use super::tuning::{
    ALLOWANCE_PER_P, SITE_DOUBT, SITE_SCORES, SITE_SLOW_AT, SITE_VOTE_FOR_QUICK, WATCHED_POLLS,
};
use crate::sched::g::meta::Meta;
use crate::sched::tuning::{LONG_POLL, Nanos};

/// What a long poll spends its time on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Sleeping,
    Computing,
}

impl Kind {
    pub(crate) const BOTH: [Kind; 2] = [Kind::Sleeping, Kind::Computing];

    fn from_bit(bit: u16) -> Kind {
        Kind::BOTH[usize::from(bit & 1)]
    }
}

/// Is `cpu` so much of `length` that the poll computes? Among the most that may, it gets only a
/// share of a core.
pub(crate) fn is_mostly_cpu(cpu: Nanos, length: Nanos) -> bool {
    cpu * 2 * ALLOWANCE_PER_P as Nanos >= length
}

/// The kind of a detached poll that has ended, if it was long.
pub(crate) fn judge_detached(length: Nanos, cpu: Nanos, has_slept: bool) -> Option<Kind> {
    if cpu >= LONG_POLL && (!has_slept || is_mostly_cpu(cpu, length)) {
        Some(Kind::Computing)
    } else {
        // One that has not slept has waited for a core, which is not its fault.
        (has_slept && length >= LONG_POLL).then_some(Kind::Sleeping)
    }
}

/// Why a G is sent to the slow queue, which decides when it comes out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) kind: Kind,
    /// It has had no long poll, so only its site speaks against it.
    pub(crate) is_new: bool,
    /// It is new, and may well be quick.
    pub(crate) is_doubtful: bool,
    /// Roughly how long its poll will be, by its own last long poll or else its site's.
    pub(crate) expected: Nanos,
    /// It has waited for a lock or a permit, so it holds that now and others wait for it.
    pub(crate) is_granted: bool,
}

/// What is remembered of a G. Only the M that is about to poll it, or is polling it, writes this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    /// Polls begun in this watch. Beyond `WATCHED_POLLS` the watch is over.
    age: u8,
    /// Long polls in this watch, up to two.
    longs: u8,
    /// The kind of the last long poll, and below it the log2 of its length in milliseconds.
    kind: Kind,
    length: u8,
    waits_for_lock: bool,
    /// No M could be had for it, so its next poll is on a P.
    is_pardoned: bool,
    /// It has been quick in the slow queue, so only its own long polls can send it there again.
    is_cleared: bool,
}

/// The length that a record's zero stands for: about a millisecond.
const SHORTEST_BITS: u32 = 20;

/// A length in the four bits that a record has for it.
fn log_of(length: Nanos) -> u8 {
    (length >> SHORTEST_BITS | 1).ilog2().min(15) as u8
}

impl Record {
    #[inline]
    pub(crate) fn of(meta: &Meta) -> Record {
        let bits = meta.slow_bits();
        Record {
            age: (bits & 7) as u8,
            longs: (bits >> 3 & 3) as u8,
            kind: Kind::from_bit(bits >> 5),
            length: (bits >> 6 & 15) as u8,
            waits_for_lock: bits >> 10 & 1 != 0,
            is_pardoned: bits >> 11 & 1 != 0,
            is_cleared: bits >> 12 & 1 != 0,
        }
    }

    #[inline]
    pub(crate) fn store(self, meta: &Meta) {
        meta.set_slow_bits(
            u16::from(self.age)
                | u16::from(self.longs) << 3
                | (self.kind as u16) << 5
                | u16::from(self.length) << 6
                | u16::from(self.waits_for_lock) << 10
                | u16::from(self.is_pardoned) << 11
                | u16::from(self.is_cleared) << 12,
        );
    }

    /// What [`older`](Self::older) does for a G that has never had a long poll and is not yet
    /// acquitted, which is nearly every new G. False for any other.
    #[inline]
    pub(crate) fn count_plain_poll(meta: &Meta) -> bool {
        let bits = meta.slow_bits();
        let is_plain = bits < WATCHED_POLLS.into();
        if is_plain {
            meta.set_slow_bits(bits + 1);
        }
        is_plain
    }

    #[inline]
    pub(crate) fn is_watched(self) -> bool {
        self.age <= WATCHED_POLLS
    }

    /// Its watch has had all its polls, and the last of them were quick.
    #[inline]
    pub(crate) fn is_acquitted(self) -> bool {
        self.age == WATCHED_POLLS
    }

    /// Is it in its first watch, with no long poll so far?
    #[inline]
    pub(crate) fn is_young_and_quick(self) -> bool {
        self.is_watched() && self.longs == 0
    }

    /// Has the G had two long polls in this watch? It is then slow, whatever its site's record.
    pub(crate) fn is_slow(self) -> bool {
        self.longs >= 2
    }

    /// For a watched G whose poll begins.
    #[inline]
    pub(crate) fn older(self) -> Record {
        Record {
            age: self.age + 1,
            longs: if self.is_acquitted() { 0 } else { self.longs },
            waits_for_lock: false,
            is_pardoned: false,
            ..self
        }
    }

    pub(crate) fn after_long_poll(self, kind: Kind, length: Nanos) -> Record {
        Record {
            age: 0,
            longs: (self.longs + 1).min(2),
            kind,
            length: log_of(length),
            is_cleared: false,
            ..self
        }
    }

    /// For a poll from the slow queue that was quick.
    pub(crate) fn cleared(self) -> Record {
        Record {
            is_cleared: true,
            ..self
        }
    }

    pub(crate) fn waiting_for_lock(self, waits_for_lock: bool) -> Record {
        Record {
            waits_for_lock,
            ..self
        }
    }

    pub(crate) fn pardoned(self) -> Record {
        Record {
            is_pardoned: true,
            ..self
        }
    }

    /// For a watched G. `None` if its next poll belongs on a P. While retaken polls `pile_up`, one
    /// long poll is enough, since each second chance would stall a P that cannot be retaken.
    pub(crate) fn ticket(self, site: SiteRecord, pile_up: bool) -> Option<Ticket> {
        let (is_slow, kind) = match (self.longs, self.age) {
            _ if self.is_acquitted() || self.is_pardoned => return None,
            (2, _) => (true, self.kind),
            _ if self.is_cleared => return None,
            (0, age) if age != site.age => return None,
            (0, 0) => (site.is_slow(), site.kind),
            // All its polls so far were quick, so it is slow only if its site has the top score.
            (0, _) => (site.score == *SITE_SCORES.end(), site.kind),
            _ => (site.is_slow() || pile_up, self.kind),
        };
        let is_new = self.longs == 0;
        // A few more sleepers cost little, but each G that computes slows all the others.
        let is_doubtful = is_new && (site.doubt > 0 || kind == Kind::Sleeping);
        let length = match is_new {
            false => self.length,
            true if site.doubt > 0 => 0,
            true => site.length,
        };
        is_slow.then_some(Ticket {
            kind,
            is_new,
            is_doubtful,
            expected: 1 << (SHORTEST_BITS + u32::from(length)),
            is_granted: self.waits_for_lock,
        })
    }
}

/// What is remembered of a spawn site: the votes of its Gs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SiteRecord {
    score: i8,
    /// The long polls that it takes to forget the last quick G.
    doubt: u8,
    /// The kind of the last long poll, and below it the log2 of its length in milliseconds.
    kind: Kind,
    length: u8,
    /// How many quick polls its Gs make before their first long one, as in waiting for a request.
    age: u8,
}

impl SiteRecord {
    pub(crate) fn from_bits(bits: u16) -> SiteRecord {
        SiteRecord {
            score: (bits as i16 >> 12) as i8,
            doubt: (bits >> 7 & 31) as u8,
            kind: Kind::from_bit(bits >> 6),
            length: (bits >> 2 & 15) as u8,
            age: (bits & 3) as u8,
        }
    }

    pub(crate) fn bits(self) -> u16 {
        (self.score as u16) << 12
            | u16::from(self.doubt) << 7
            | (self.kind as u16) << 6
            | u16::from(self.length) << 2
            | u16::from(self.age)
    }

    pub(crate) fn is_slow(self) -> bool {
        self.score >= SITE_SLOW_AT
    }

    pub(crate) fn kind(self) -> Kind {
        self.kind
    }

    pub(crate) fn after_quick_g(self) -> SiteRecord {
        SiteRecord {
            score: (self.score - SITE_VOTE_FOR_QUICK).max(*SITE_SCORES.start()),
            doubt: SITE_DOUBT,
            ..self
        }
    }

    pub(crate) fn after_long_poll(self, kind: Kind) -> SiteRecord {
        SiteRecord {
            score: (self.score + 1).min(*SITE_SCORES.end()),
            doubt: self.doubt.saturating_sub(1),
            kind,
            ..self
        }
    }

    /// For a long poll that has ended, of a G with that `record`. Its vote may have been cast
    /// before these were known.
    pub(crate) fn like(self, kind: Kind, length: Nanos, record: Record) -> SiteRecord {
        let is_first = record.is_young_and_quick();
        SiteRecord {
            kind,
            length: log_of(length),
            age: if is_first {
                record.age.saturating_sub(1)
            } else {
                self.age
            },
            ..self
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    /// A site after these votes: `L` for a long poll, and `q` for a quick G.
    fn site(votes: &str) -> SiteRecord {
        votes
            .chars()
            .fold(SiteRecord::default(), |site, vote| match vote {
                'L' => site.after_long_poll(Kind::Computing),
                _ => site.after_quick_g(),
            })
    }

    /// Where each of a G's `polls` runs: `P`, or `s` for the slow queue.
    fn places(site: SiteRecord, polls: &str) -> String {
        let mut record = Record::default();
        let poll = |length| {
            let slow = record.is_watched() && record.ticket(site, false).is_some();
            if record.is_watched() {
                record = record.older();
            }
            if length == 'L' {
                record = record.after_long_poll(Kind::Computing, 30 * MS);
            } else if slow {
                record = record.cleared();
            }
            if slow { 's' } else { 'P' }
        };
        polls.chars().map(poll).collect()
    }

    #[test]
    fn one_long_poll_condemns_no_g_and_two_do_until_it_turns_quick() {
        assert_eq!(places(site(""), "qLqqqqqLqq"), "PPPPPPPPPP");
        assert_eq!(places(site(""), "LqqLqqLqqqqqq"), "PPPPsssssssPP");
    }

    #[test]
    fn a_site_speaks_for_a_g_until_that_has_shown_itself() {
        assert_eq!(places(site("L"), "qq"), "PP");
        assert_eq!(places(site("LL"), "qqqqqLq"), "sPPPPPs");
        let second_poll = Record::default().older().older();
        let late = |votes| site(votes).like(Kind::Computing, 30 * MS, second_poll);
        assert_eq!(places(late("LL"), "qqqq"), "PPPP");
        assert_eq!(places(late("LLLLLLL"), "qqqq"), "PsPP");
    }

    #[test]
    fn a_site_is_slow_only_while_most_of_its_gs_are() {
        let slow = [
            "LL",
            "qqLLLLL",
            "qqLLLLLL",
            "LLLLLLLLqq",
            "LLLLLLLLLLqqq",
            "qLqLqLqL",
        ];
        let slow = slow.map(|votes| site(votes).is_slow());
        assert_eq!(slow, [true, false, true, true, false, false]);
    }

    #[test]
    fn a_new_g_that_may_compute_is_doubtful_while_its_site_has_had_a_quick_one_lately() {
        let doubtful = |longs| {
            let site = site(&format!("q{}", "L".repeat(longs)));
            Record::default().ticket(site, false).unwrap().is_doubtful
        };
        assert_eq!([30, 31].map(doubtful), [true, false]);
    }

    #[test]
    fn a_detached_poll_is_judged_by_what_it_did_and_never_by_a_wait_for_a_core() {
        let (sleeps, computes) = (Some(Kind::Sleeping), Some(Kind::Computing));
        for (length, cpu, has_slept, expected) in [
            (0, 0, true, None),
            (50, 0, false, None),
            (500, 3, false, computes),
            (50, 2, true, sleeps),
            (35, 30, true, computes),
        ] {
            assert_eq!(judge_detached(length * MS, cpu * MS, has_slept), expected);
        }
    }

    #[test]
    fn in_a_pile_up_one_long_poll_is_enough_until_a_quick_one_follows() {
        let once = Record::default().after_long_poll(Kind::Computing, 30 * MS);
        let is_slow = |record: Record| record.ticket(site("qq"), true).is_some();
        assert_eq!(
            [Record::default(), once, once.cleared()].map(is_slow),
            [false, true, false]
        );
    }

    #[test]
    fn a_pardon_lasts_for_one_poll() {
        let slow = (0..2).fold(Record::default(), |it, _| {
            it.after_long_poll(Kind::Sleeping, MS)
        });
        assert_eq!(slow.pardoned().ticket(site(""), false), None);
        assert!(slow.pardoned().older().ticket(site(""), false).is_some());
    }

    #[test]
    fn records_come_back_from_their_bits() {
        for votes in ["", "qq", "qLLL", "LLLLLLLLL"] {
            let site = site(votes).like(
                Kind::Computing,
                30 * MS,
                Record {
                    age: 4,
                    ..Record::default()
                },
            );
            assert_eq!(SiteRecord::from_bits(site.bits()), site);
        }
        let meta = Meta::new(std::panic::Location::caller());
        let long = Record::default().after_long_poll(Kind::Computing, Nanos::MAX);
        for record in [
            long,
            long.older().waiting_for_lock(true).pardoned().cleared(),
        ] {
            record.store(&meta);
            assert_eq!((Record::of(&meta), meta.executor()), (record, None));
        }
    }
}
