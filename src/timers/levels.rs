//! The hierarchical wheel proper: a radix sort of entries by due time, done as late as possible.
//!
//! Read a time as 11 digits in base 64. The `cursor` is a time that the clock has reached. An
//! entry's level is the highest digit in which its due time differs from the cursor, and its slot
//! is the value of that digit. So the levels cover every `u64` and never wrap, and the lowest slot
//! of the lowest level holds the earliest entries.
//!
//! The cursor enters a slot only by emptying it into the levels below. Until then an entry's place
//! follows from its due time and the cursor, and need not be stored.
//!
//! Each slot remembers the earliest due time put into it, and the cursor jumps straight there. A
//! lone timer therefore costs one wake-up and one move, however long it is.

use std::{array, mem};

use super::entry::{Link, List};
use super::{NEVER, slack};

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

pub(super) struct Levels {
    cursor: u64,
    /// The entries that are due exactly at the cursor.
    ripe: List,
    /// For each level, a bit for each slot that has entries.
    occupied: [u64; LEVELS],
    slots: Box<[[Slot; SLOTS]; LEVELS]>,
}

struct Slot {
    entries: List,
    /// No entry here is due before this. Removing an entry does not raise it.
    earliest: u64,
}

impl Default for Slot {
    fn default() -> Slot {
        Slot {
            entries: List::default(),
            earliest: NEVER,
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    level: usize,
    slot: usize,
}

impl Levels {
    pub(super) fn new() -> Levels {
        // Built on the heap, a level at a time: loom's threads have tiny stacks.
        let slots: Box<[[Slot; SLOTS]]> = (0..LEVELS)
            .map(|_| array::from_fn(|_| Slot::default()))
            .collect();
        Levels {
            cursor: 0,
            ripe: List::default(),
            occupied: [0; LEVELS],
            slots: slots.try_into().ok().expect("one array for each level"),
        }
    }

    #[cfg(feature = "time")]
    #[inline]
    pub(super) fn cursor(&self) -> u64 {
        self.cursor
    }

    /// A time before which no entry is due.
    pub(super) fn earliest(&self) -> u64 {
        if !self.ripe.is_empty() {
            return self.cursor;
        }
        self.first_occupied()
            .map_or(NEVER, |place| self.slots[place.level][place.slot].earliest)
    }

    /// Adds an entry that is in no list, and is not due before the cursor.
    #[inline]
    pub(super) fn insert(&mut self, link: Link) {
        let due: u64 = link.due();
        let Some(place) = self.place_of(due) else {
            return self.ripe.push_back(link);
        };
        let slot: &mut Slot = &mut self.slots[place.level][place.slot];
        slot.entries.push_back(link);
        slot.earliest = slot.earliest.min(due);
        self.occupied[place.level] |= 1 << place.slot;
    }

    /// # Safety
    /// The entry is in these levels.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn remove(&mut self, link: Link) {
        let Some(place) = self.place_of(link.due()) else {
            // SAFETY: an entry without a slot is ripe.
            return unsafe { self.ripe.remove(link) };
        };
        let entries: &mut List = &mut self.slots[place.level][place.slot].entries;
        // SAFETY: the cursor has not entered the slot since the entry went in, as the header says.
        unsafe { entries.remove(link) };
        if entries.is_empty() {
            self.take_slot(place);
        }
    }

    /// Takes out the earliest entry that is due by `now`, which the clock has reached.
    ///
    /// An entry whose deadline was raised is moved when it is met, to where that is due. On a
    /// `paused` clock it waits for its old time, or the order of a test's timers would depend on
    /// which of them share a slot.
    #[inline]
    pub(super) fn pop_due(&mut self, now: u64, paused: bool) -> Option<Link> {
        let follow_deadline = |link: Link| -> bool {
            let deadline: u64 = link.deadline();
            let raised: bool = deadline > link.due();
            if raised {
                link.set_due(slack::due(deadline, now, paused));
            }
            raised
        };
        loop {
            while let Some(link) = self.ripe.pop_front() {
                if !follow_deadline(link) {
                    return Some(link);
                }
                self.insert(link);
            }
            let Some(place) = self
                .first_occupied()
                .filter(|&place| self.start_of(place) <= now)
            else {
                self.cursor = self.cursor.max(now);
                return None;
            };
            let slot: Slot = self.take_slot(place);
            self.cursor = slot.earliest.min(now);
            slot.entries.drain(|link| {
                if !paused {
                    follow_deadline(link);
                }
                self.insert(link);
            });
        }
    }

    /// Takes out some entry, due or not.
    pub(super) fn pop_any(&mut self) -> Option<Link> {
        self.ripe.pop_front().or_else(|| {
            let place: Place = self.first_occupied()?;
            let entries: &mut List = &mut self.slots[place.level][place.slot].entries;
            let link: Option<Link> = entries.pop_front();
            if entries.is_empty() {
                self.take_slot(place);
            }
            link
        })
    }

    #[inline]
    fn take_slot(&mut self, place: Place) -> Slot {
        self.occupied[place.level] &= !(1 << place.slot);
        mem::take(&mut self.slots[place.level][place.slot])
    }

    /// `None` for an entry that is ripe.
    #[inline]
    fn place_of(&self, due: u64) -> Option<Place> {
        debug_assert!(due >= self.cursor);
        let level: u32 = (due ^ self.cursor).checked_ilog2()? / DIGIT_BITS;
        Some(Place {
            level: level as usize,
            slot: (due >> (level * DIGIT_BITS)) as usize % SLOTS,
        })
    }

    fn first_occupied(&self) -> Option<Place> {
        let level: usize = self.occupied.iter().position(|&slots| slots != 0)?;
        let slot: usize = self.occupied[level].trailing_zeros() as usize;
        Some(Place { level, slot })
    }

    /// The first time that falls into a slot.
    fn start_of(&self, place: Place) -> u64 {
        let shift: u32 = place.level as u32 * DIGIT_BITS;
        let higher_digits: u64 = (self.cursor >> shift) & !(SLOTS as u64 - 1);
        (higher_digits | place.slot as u64) << shift
    }
}
