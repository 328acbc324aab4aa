//! Runs one G, and tells whoever watches. Every executor's polls go through here.

use super::Sched;
use crate::coop::Budget;
use crate::observe::{Scope, Span, Work};
use crate::sched::g::G;

impl Sched {
    /// Polls one of the runtime's own Gs, on the P that `p` names.
    #[inline(always)]
    pub(crate) fn execute_task(&self, g: G, scope: &Scope, p: impl Fn() -> Option<usize>) {
        match self.poll_watchers() {
            None => execute(Some(self), g, scope, Budget::FULL, p),
            Some(meters) => self.watch_poll(meters, g, p(), |g| {
                execute(Some(self), g, scope, Budget::FULL, p);
            }),
        }
    }

    pub(crate) fn execute_closure(&self, g: G, p: impl FnOnce() -> Option<usize>) {
        let scope = Scope::enter(self.id.get(), Work::Closure);
        self.with_closure_hook(g, |g| execute(Some(self), g, &scope, Budget::UNLIMITED, p));
    }
}

/// Runs `g` as a span in `scope`. A `LocalSet` may have no runtime to report that to.
#[inline(always)]
pub(crate) fn execute(
    sched: Option<&Sched>,
    g: G,
    scope: &Scope,
    budget: Budget,
    p: impl FnOnce() -> Option<usize>,
) {
    let _in_span = scope.begin(Some(g.meta().id), g.meta().site);
    match sched {
        Some(sched) if sched.observer.is_on() => execute_observed(sched, g, scope, budget, p()),
        _ => g.run(budget),
    }
}

#[cold]
#[inline(never)]
fn execute_observed(sched: &Sched, g: G, scope: &Scope, budget: Budget, p: Option<usize>) {
    let (work, task, site) = (scope.work, Some(g.meta().id), g.meta().site);
    let _recorded = sched.observer.note_span(Span { work, task, site }, p);
    g.run(budget);
}
