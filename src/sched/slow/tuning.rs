//! The slow queue's constants, each with its reason.

use std::ops::RangeInclusive;

use crate::sched::tuning::Nanos;

/// The polls for which a G is watched. A handler makes a few quick ones around each long one.
pub(crate) const WATCHED_POLLS: u8 = 4;

/// A site's score goes up by one for each long poll, and down by this for each quick G. So it
/// rises only while two in three are long.
pub(crate) const SITE_VOTE_FOR_QUICK: i8 = 2;

/// The score from which a site is slow. One long poll never does it, and a burst does at once.
pub(crate) const SITE_SLOW_AT: i8 = 2;

/// The bounds of that score, so that a few votes can turn it.
pub(crate) const SITE_SCORES: RangeInclusive<i8> = -4..=7;

/// Long polls in a row after which a site's last quick G is forgotten. Until then its new Gs are
/// *doubtful*: they may be quick, so more of them are admitted at once.
pub(crate) const SITE_DOUBT: u8 = 31;

/// Polls without a P, for each P, that are allowed where the Gs may be quick or a P is held up.
pub(crate) const ALLOWANCE_PER_P: usize = 4;

/// Retaken polls, for each P, that may be too young to count against their site. Until one does,
/// each P that is freed may start another like it, so without a cap threads would pile up.
pub(crate) const UNJUDGED_PER_P: usize = 2;

/// When no slow G has been admitted for this long, the polls under way may be waiting for one.
pub(crate) const STUCK: Nanos = 100_000_000;

/// A poll that has computed, or has not stirred, for this long may never end. It is also how long
/// the controller keeps to a verdict.
pub(crate) const WRITE_OFF: Nanos = 1_000_000_000;

/// A limit on sleepers that is not reached halves in this time.
pub(crate) const FORGET: Nanos = 10_000_000_000;

/// A G that has been granted a lock is queued as if its poll were this short, since others wait for it.
pub(crate) const EXPECTED_IF_GRANTED: Nanos = 1_000;

/// Polls without a P grow by at most one in this many between two checks of the process's room.
pub(crate) const GROWTH_DIVISOR: usize = 8;

/// The detached polls that sysmon asks the OS about in one look. Each takes some microseconds.
pub(crate) const POLLS_PER_SURVEY: usize = 16;
