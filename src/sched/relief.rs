//! How a busy P relieves one that stands still.
//!
//! Thieves come only when they have no work, so on a busy runtime nobody would take the Gs behind
//! a long poll, or those of an M that the OS has descheduled, until sysmon or the OS gets round to
//! it. So each busy P keeps an eye on one other, and steals if that has begun no poll for a while.

use std::cell::Cell;

use super::g0::G0;
use super::p::P;
use super::tuning::TIME_PER_LOOK;

/// The P that an M keeps an eye on, its count of polls, and when that was read.
#[derive(Clone, Copy, Default)]
struct Glance {
    index: usize,
    polls: u64,
    at: u64,
}

#[derive(Default)]
pub(super) struct Neighbour(Cell<Glance>);

impl G0 {
    pub(super) fn relieve_neighbour(&self, now: u64) {
        let last: Glance = self.neighbour.0.get();
        if now < last.at + TIME_PER_LOOK.as_nanos() as u64 || self.sched.idle.busy_ps() < 2 {
            return;
        }
        let polls_of = |p: &P| p.tenure.current_lane().status.polls.get();
        let own: Option<usize> = self.p_index();
        let relieved: bool = (self.sched.p(last.index))
            .filter(|p| Some(p.index) != own && polls_of(p) == last.polls)
            .is_some_and(|p| self.steal_half(p) | self.steal_run_next(p));
        let count: usize = self.sched.ps.count();
        let next: Option<&P> = (usize::from(!relieved)..=count)
            .filter_map(|step| self.sched.p((last.index + step) % count))
            .find(|p| Some(p.index) != own);
        if let Some(p) = next {
            self.neighbour.0.set(Glance {
                index: p.index,
                polls: polls_of(p),
                at: now,
            });
        }
    }
}
