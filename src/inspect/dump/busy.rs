//! The threads that stay in one poll or closure, with their stacks.

use std::sync::Arc;
use std::time::Duration;

use crate::inspect::trail::Trail;
use crate::inspect::{Background, Stack};
use crate::observe::waits::Actor;
use crate::observe::{Span, thread};
use crate::primitive::lock;
use crate::sys::stack::{Missing, Sampler};

const PAUSE: Duration = Duration::from_millis(2);

/// A poll counts as stuck if it is seen at this many looks in a row.
const FEWEST_LOOKS: u32 = 4;

/// On a crowded machine a thread that computes can take this many to give its stack.
const MOST_LOOKS: u32 = 1000;

pub(super) struct Busy {
    pub(super) span: Span,
    pub(super) actor: Actor,
    pub(super) computes: bool,
    pub(super) stack: Result<Arc<Stack>, Option<Missing>>,
}

/// It takes some 10 ms.
pub(super) fn find(runtime: u64, caller: &Background) -> Vec<Busy> {
    let in_spans = thread::in_spans(runtime).0.into_iter();
    let mut trails = Vec::from_iter(in_spans.map(|(thread, reading)| Trail::new(thread, reading)));
    let (mut found, mut sampler) = (Vec::new(), Sampler::default());
    for look in 1..=MOST_LOOKS {
        trails.retain_mut(|trail| {
            trail.follow(&mut sampler);
            if !trail.goes_on() {
                return false;
            }
            let computes = !trail.is_asleep();
            let stack = trail.stack(computes);
            let is_settled = stack.is_ok() || !trail.expects(computes);
            if look < FEWEST_LOOKS || (!is_settled && look < MOST_LOOKS) {
                return true;
            }
            found.push(Busy {
                span: trail.reading.span,
                actor: actor(trail),
                computes,
                stack,
            });
            false
        });
        if trails.is_empty() || !caller.pause(PAUSE) {
            break;
        }
    }
    found
}

/// A root inside a task or a closure takes locks in that one's name.
fn actor(trail: &Trail) -> Actor {
    let Span { task, site, .. } = trail.reading.span;
    let roots = lock(&trail.thread.roots);
    let root = roots.last().filter(|root| root.site == site);
    let outside_tasks = root.map_or(Actor::thread(trail.thread.number), |root| root.actor);
    task.map_or(outside_tasks, Actor::task)
}
