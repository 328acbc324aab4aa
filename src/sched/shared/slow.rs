//! The ways to the slow queue that Ms and sysmon share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Sched;
use crate::sched::config::Retake;
use crate::sched::p::detached::{DetachedPoll, Permit, SlowG};
use crate::sched::slow::admission::Standing;
use crate::sched::slow::queue::Locked;
use crate::sched::slow::record::{Kind, Record};
use crate::sched::tuning::{LONG_POLL, Nanos, TIME_SLICE};

impl Sched {
    pub(crate) fn slow(&self) -> Locked<'_, SlowG, DetachedPoll> {
        self.slow.lock(self.procs())
    }

    /// Does the user let polls of this kind go on without a P?
    pub(crate) fn detaches(&self, kind: Kind) -> bool {
        match self.config.retake {
            Retake::Never => false,
            Retake::Blocked => kind == Kind::Sleeping,
            Retake::All => true,
        }
    }

    /// For how long no P has run out of work. No G can have waited for longer.
    pub(crate) fn crowded_for(&self) -> Duration {
        let now = self.clock.nanos();
        let dry_at = match self.idle.idle_ps() {
            0 => self.held_ps().map(|it| it.dry_at.load(Relaxed)).max(),
            _ => None,
        };
        Duration::from_nanos(now.saturating_sub(dry_at.unwrap_or(now)))
    }

    /// Is every P in a long poll?
    pub(crate) fn all_ps_stall(&self) -> bool {
        let since = self.clock.nanos().saturating_sub(LONG_POLL);
        self.idle.idle_ps() == 0 && self.held_ps().all(|it| it.alive_at.load(Relaxed) <= since)
    }

    /// Lets a G that is known to compute keep a P, while the others keep up and no such G has had
    /// to go without. One more thread would then only take a core from it.
    pub(crate) fn lend_p(&self) -> Option<Permit> {
        let is_spare = self.slow.computing() == 0 && self.crowded_for() < TIME_SLICE;
        let room = is_spare.then(|| self.lent_ps.try_add(self.procs() / 2))?;
        room.map(|_room| Permit::LentP { _room })
    }

    /// Admits a poll that is under way on a P, if it may go on without. `held_for` is how long it
    /// has kept that P.
    pub(crate) fn admit_retake(
        self: &Arc<Self>,
        kind: Kind,
        held_for: Nanos,
        poll: DetachedPoll,
    ) -> Option<Permit> {
        let standing = Standing {
            is_new: true,
            is_unjudged: poll.vitals.slice.long_poll().is_none(),
            ..Standing::new(kind)
        };
        let mut slow = self.slow();
        slow.may_retake(kind, held_for).ok()?;
        Some(Permit::Slow(
            slow.new_place(standing, Some(poll.clone())),
            poll,
        ))
    }

    /// Sends a slow G back to the Ps for one poll, when no thread can be had or at a shutdown.
    pub(crate) fn pardon(&self, SlowG { g, .. }: SlowG) {
        Record::of(g.meta()).pardoned().store(g.meta());
        self.submit_one(g);
    }
}
