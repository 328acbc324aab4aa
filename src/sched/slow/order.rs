//! The order in which slow Gs of one kind get their turns.
//!
//! It is first in, first out, with three exceptions that tokio's queues have too.
//!
//! - **A G that has inherited a turn goes first**, as from `run_next`. So a lock passes on, and a
//!   handler that has asked an actor finishes before the next begins.
//! - **A batch gets only half the time.** Each spawn site has a lane for its young Gs, and all
//!   older Gs share one. While young Gs head the queue, the other lanes take turns in the other
//!   half. Young Gs never pass older ones that came before them.
//! - **A spawner that is held back** waits behind only a part of a large batch.
//!
//! So the G that has waited longest always gets half the time, and no G waits for more than twice
//! as long as it would in one queue. In that, no poll counts for more than a second.

use std::collections::VecDeque;

use crate::sched::blocking::site_table::SiteKey;
use crate::sched::tuning::{HOLD_BACK_MAX, LONG_AGO, Nanos};

/// Where a G is to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// It has inherited a turn from that half.
    First(Share),
    /// At the end of its site's lane.
    Young(SiteKey),
    Old,
    /// In the lane of a site that it has spawned into.
    HeldBack(SiteKey),
}

/// Whose half of the time a poll is charged to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Share {
    #[default]
    Oldest,
    Others,
}

struct Lane<T> {
    /// `None` for the lane of the old Gs.
    site: Option<SiteKey>,
    /// Never empty. With each G is its number in the order of arrival.
    waiting: VecDeque<(u64, T)>,
    /// The Gs up to and with the last one that is held back.
    held_until: usize,
}

pub(crate) struct Order<T> {
    first: VecDeque<(T, Share)>,
    /// In the order of their next turns among the others.
    lanes: VecDeque<Lane<T>>,
    /// The time that the oldest have had, less that of the others.
    lead: i64,
}

impl<T> Default for Order<T> {
    fn default() -> Self {
        Self {
            first: VecDeque::new(),
            lanes: VecDeque::new(),
            lead: 0,
        }
    }
}

impl<T> Order<T> {
    pub(crate) fn len(&self) -> usize {
        self.first.len()
            + self
                .lanes
                .iter()
                .map(|lane| lane.waiting.len())
                .sum::<usize>()
    }

    /// The number of the G that has waited longest, or zero if one is to go first.
    pub(crate) fn oldest(&self) -> Option<u64> {
        let heads = self.lanes.iter().map(|lane| lane.waiting[0].0);
        self.first.front().map(|_| 0).or(heads.min())
    }

    /// The length of a site's lane.
    pub(crate) fn waiting_from(&self, site: SiteKey) -> usize {
        self.find(Some(site))
            .map_or(0, |at| self.lanes[at].waiting.len())
    }

    fn find(&self, site: Option<SiteKey>) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.site == site)
    }

    /// `number` is higher than that of any earlier push.
    pub(crate) fn push(&mut self, g: T, place: Place, number: u64) {
        let site = match place {
            Place::First(share) => return self.first.push_back((g, share)),
            Place::Young(site) | Place::HeldBack(site) => Some(site),
            Place::Old => None,
        };
        let at = self.find(site).unwrap_or_else(|| {
            self.lanes.push_back(Lane {
                site,
                waiting: VecDeque::new(),
                held_until: 0,
            });
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[at];
        let mut index = lane.waiting.len();
        if let Place::HeldBack(_) = place {
            // Each spawner lets its own share go first, or many of them would outrun the lane.
            index = index.min(lane.held_until + HOLD_BACK_MAX);
            lane.held_until = index + 1;
        }
        let number = lane.waiting.get(index).map_or(number, |next| next.0);
        lane.waiting.insert(index, (number, g));
    }

    /// Takes the G whose turn it is. Also returns the site whose lane it has left.
    pub(crate) fn pop(&mut self) -> Option<(T, Share, Option<SiteKey>)> {
        if let Some((g, share)) = self.first.pop_front() {
            return Some((g, share, None));
        }
        let head = |at: usize| self.lanes[at].waiting[0].0;
        let oldest = (0..self.lanes.len()).min_by_key(|&at| head(at))?;
        let first_old = self.find(None).map_or(u64::MAX, head);
        let other = (0..self.lanes.len()).find(|&at| at != oldest && head(at) <= first_old);
        if other.is_none() {
            // Time that nobody else wanted is not owed to anybody.
            self.lead = self.lead.min(0);
        }
        let (at, share) = match other {
            Some(other) if self.lead > 0 => (other, Share::Others),
            _ => (oldest, Share::Oldest),
        };
        let site = self.lanes[at].site;
        Some((self.pop_from(at)?, share, site))
    }

    /// Takes the first G of a site's lane out of turn, if it passes `test`.
    pub(crate) fn pop_young_if(&mut self, site: SiteKey, test: fn(&T) -> bool) -> Option<T> {
        let at = self.find(Some(site))?;
        test(&self.lanes[at].waiting[0].1).then(|| self.pop_from(at))?
    }

    fn pop_from(&mut self, at: usize) -> Option<T> {
        let mut lane = self.lanes.remove(at)?;
        let (_, g) = lane.waiting.pop_front()?;
        lane.held_until = lane.held_until.saturating_sub(1);
        if !lane.waiting.is_empty() {
            // A lane that never empties would keep the memory of its largest burst.
            if lane.waiting.capacity() > 4 * lane.waiting.len().max(HOLD_BACK_MAX) {
                lane.waiting.shrink_to(2 * lane.waiting.len());
            }
            self.lanes.push_back(lane);
        } else if self.lanes.is_empty() {
            self.lead = 0;
        }
        Some(g)
    }

    /// Charges a poll that has ended. One of a minute must not cost the others their next minute.
    pub(crate) fn charge(&mut self, share: Share, length: Nanos) {
        let length = length.min(LONG_AGO) as i64;
        self.lead += match share {
            Share::Oldest => length,
            Share::Others => -length,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order of the polls of Gs that are named by a letter, and take as long as `length` says.
    /// `a` and `b` are young Gs of two sites, `o` is old, `f` goes first, and `h` is held back.
    fn turns(pushes: &str, length: fn(char) -> Nanos) -> String {
        let mut order = Order::default();
        for (number, g) in (1..).zip(pushes.chars()) {
            let place = match g {
                'o' => Place::Old,
                'f' => Place::First(Share::Oldest),
                'h' => Place::HeldBack(SiteKey('a' as u16)),
                site => Place::Young(SiteKey(site as u16)),
            };
            order.push(g, place, number);
        }
        assert_eq!(order.len(), pushes.len());
        let next = || {
            let (g, share, _) = order.pop()?;
            order.charge(share, length(g));
            Some(g)
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn only_a_batch_of_young_gs_is_passed() {
        for (pushes, expected) in [
            ("aaaaoo", "aoaoaa"),
            ("aaaabb", "ababaa"),
            ("aaaabboo", "abaoabao"),
            ("ooooaa", "ooooaa"),
            ("oaobo", "ooaob"),
            ("ooaaf", "fooaa"),
            ("aaah", "aaah"),
        ] {
            assert_eq!(turns(pushes, |_| 1), expected);
        }
    }

    #[test]
    fn the_halves_are_of_time_and_not_of_polls() {
        assert_eq!(
            turns("aaaaaaaoo", |g| if g == 'o' { 3 } else { 1 }),
            "aoaaaoaaa"
        );
        assert_eq!(
            turns("aaaoooooo", |g| if g == 'a' { 3 } else { 1 }),
            "aoooaoooa"
        );
    }

    #[test]
    fn a_spawner_is_held_back_behind_part_of_a_large_batch() {
        let order = turns(&("a".repeat(2000) + "h"), |_| 1);
        assert_eq!(order.find('h'), Some(HOLD_BACK_MAX));
    }

    #[test]
    fn any_number_of_spawners_leave_a_lane_no_longer_than_one_round_of_their_spawns() {
        let site = SiteKey(0);
        for (spawners, each) in [(1000, 1), (1000, 3), (8, 128)] {
            let (mut order, mut numbers) = (Order::default(), 1..);
            let mut spawn = |order: &mut Order<char>| {
                for g in "a".repeat(each).chars().chain(['h']) {
                    let place = if g == 'h' {
                        Place::HeldBack(site)
                    } else {
                        Place::Young(site)
                    };
                    order.push(g, place, numbers.next().unwrap());
                }
            };
            (0..spawners).for_each(|_| spawn(&mut order));
            let mut children = 0;
            for _ in 0..20_000 {
                match order.pop().unwrap().0 {
                    'h' => spawn(&mut order),
                    _ => children += 1,
                }
                assert!(order.len() <= spawners * (each + 1) + HOLD_BACK_MAX);
            }
            assert!(children >= 9_000, "{children}");
        }
    }

    #[test]
    fn no_g_waits_for_more_than_twice_as_long_as_in_one_queue() {
        let length = |g: char| [1, 30, 7, 2]["abco".find(g).unwrap()];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let runs =
                (0..8).map(|_| ["a", "b", "c", "o"][rng.usize(..4)].repeat(rng.usize(1..40)));
            let pushes = String::from_iter(runs);
            let starts = |order: &str, lane: char| {
                let mut now = 0;
                let start = |g| {
                    now += length(g);
                    (g, now - length(g))
                };
                let own = order.chars().map(start).filter(|&(g, _)| g == lane);
                own.map(|(_, at)| at).collect::<Vec<Nanos>>()
            };
            let order = turns(&pushes, length);
            for lane in "abco".chars() {
                for (got, in_one_queue) in
                    starts(&order, lane).into_iter().zip(starts(&pushes, lane))
                {
                    assert!(got <= 2 * in_one_queue + 30, "{pushes}");
                }
            }
        }
    }
}
