//! Runs one G, and tells whoever watches. Every executor's polls go through here.

use super::Sched;
use super::observe::FirstPoll;
use crate::coop::Budget;
use crate::observe::{Span, Work};
use crate::sched::g::G;

impl Sched {
    /// Runs `g` as that kind of `work`, on the P that `p` names.
    #[inline(always)]
    pub(crate) fn execute(&self, g: G, work: Work, p: impl FnOnce() -> Option<usize>) {
        let budget = match work {
            Work::Closure => Budget::UNLIMITED,
            _ => Budget::FULL,
        };
        let run = |g: G| match self.observer.wants_spans() {
            true => self.execute_in_span(g, work, p(), budget),
            false => g.run(budget),
        };
        match work {
            Work::Closure => self.with_closure_hook(g, run),
            _ => run(g),
        }
    }

    /// Polls one of the runtime's own Gs. One that no list has yet is shown to dumps in `first`.
    #[inline(always)]
    pub(crate) fn execute_task(&self, g: G, first: &FirstPoll, p: impl Fn() -> Option<usize>) {
        let watched = self.before_poll(g.meta(), &p);
        if g.meta().list_key().is_some() {
            self.execute(g, Work::Poll, p);
        } else {
            first.0.store(Some(g.meta().site));
            self.execute(g, Work::Poll, p);
            first.0.store(None);
        }
        if let Some(watched) = watched {
            self.after_poll(*watched);
        }
    }

    #[cold]
    #[inline(never)]
    fn execute_in_span(&self, g: G, work: Work, p: Option<usize>, budget: Budget) {
        let _span = self.observer.enter(Span {
            work,
            task: Some(g.meta().id),
            site: g.meta().site,
            p,
        });
        g.run(budget);
    }
}
