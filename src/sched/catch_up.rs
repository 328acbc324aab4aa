//! What runs first on a P that comes from a poll that blocks or computes.
//!
//! The timers and sockets that nobody has served do, since some of the Gs that waited behind that
//! poll may well stall it again. But if every poll stalls, each term is one poll long and has no
//! look. So this is also where the ring's older Gs and the global queue are sure of their turn.

use super::g::{G, GId};
use super::g0::G0;
use super::tuning::RING_SIZE;

/// The oldest G that overdue ones have been put in front of, and how many were last ahead of it.
#[derive(Default)]
pub(super) struct Overtaken(Option<(GId, usize)>);

impl Overtaken {
    /// May the `overdue` Gs go in front of the `older`? Not while those of last time still are.
    fn allow(&mut self, mut older: impl Iterator<Item = GId> + Clone, overdue: usize) -> bool {
        // Further back it is the same G, but has had its turn.
        let still: Option<(GId, usize)> = self.0.and_then(|(id, ahead)| {
            Some((id, older.clone().take(ahead).position(|other| other == id)?))
        });
        self.0 = still.or_else(|| Some((older.next()?, overdue)));
        still.is_none()
    }
}

impl G0 {
    pub(super) fn catch_up(&self) {
        if self.hand_over_if_surplus() {
            return;
        }
        // It would inherit a time slice that is over.
        if let Some(g) = self.with_p(|held| held.lease.queue().take_next()).flatten() {
            self.place_behind(g);
        }
        let waiting: usize = self.ring_len();
        self.look_at_events(self.sched.clock.nanos(), true);
        let overdue: usize = self.ring_len().saturating_sub(waiting);
        if overdue > 0 && waiting > 0 {
            self.bring_forward(overdue);
        }
        self.own_turn_until
            .set(self.polls.get() + overdue as u64 + 1);
        if let Some((g, mut rest)) = self.sched.global.pop() {
            if self.ring_len() + rest.len() + 1 >= RING_SIZE {
                self.sched.submit_batch(std::mem::take(&mut rest));
            }
            rest.insert(0, g);
            self.push_all(rest);
        }
    }

    /// Moves the last `overdue` Gs of the ring to its head, if that starves nobody.
    fn bring_forward(&self, overdue: usize) {
        let reordered: Option<Vec<G>> = self.with_p(|held| {
            let mut gs: Vec<G> = std::iter::from_fn(|| held.lease.queue().pop()).collect();
            // Thieves may have taken some from the head.
            let older: usize = gs.len().saturating_sub(overdue);
            let ids = gs[..older].iter().map(|g| g.meta().id);
            if held.p.overtaken.lock().allow(ids, overdue) {
                gs.rotate_left(older);
            }
            gs
        });
        self.push_all(reordered.unwrap_or_default());
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_g_is_overtaken_once_before_its_turn() {
        let mut overtaken = Overtaken::default();
        // The ring before the overdue Gs, how many those are, and whether they go first.
        for (older, overdue, allowed) in [
            (&[1, 2][..], 2, true),
            (&[4, 1, 2], 1, false),
            (&[1, 2, 5], 1, false),
            (&[2, 5, 6], 1, true),
            // 2 has run, and is queued again.
            (&[5, 6, 2], 1, true),
            (&[], 1, true),
        ] {
            let ids = older.iter().map(|&id| GId::new(id).unwrap());
            assert_eq!(overtaken.allow(ids, overdue), allowed, "{older:?}");
        }
    }
}
