//! The threads that stay in one poll or closure. Each is judged as a stall watcher would judge it.

use std::time::Duration;

use crate::inspect::Background;
use crate::inspect::suspect::Suspect;
use crate::observe::waits::Actor;
use crate::observe::{Span, thread};
use crate::primitive::lock;

const PAUSE: Duration = Duration::from_millis(2);

/// A span that lasts so long counts as stuck.
const THRESHOLD: Duration = Duration::from_millis(6);

/// On a crowded machine a thread that computes can take this many to give its stack.
const MOST_LOOKS: u32 = 1000;

/// It takes some 10 ms. One that has had next to no CPU during all the looks has no report.
pub(super) fn find(runtime: u64, caller: &Background) -> Vec<Suspect> {
    let (spans, _) = thread::in_spans(|id| id == runtime);
    let mut suspects = Vec::from_iter(spans.into_iter().map(Suspect::new));
    for _ in 0..MOST_LOOKS {
        suspects.retain_mut(|it| it.reported.is_some() || it.look(THRESHOLD, &|_| {}));
        if suspects.iter().all(|it| it.reported.is_some()) || !caller.pause(PAUSE) {
            break;
        }
    }
    suspects
}

/// A root inside a task or a closure takes locks in that one's name.
pub(super) fn actor(busy: &Suspect) -> Actor {
    let Span { task, site, .. } = busy.reading.span;
    let roots = lock(&busy.thread.roots);
    let root = roots.last().filter(|root| root.site == site);
    let outside_tasks = root.map_or(Actor::thread(busy.thread.number), |root| root.actor);
    task.map_or(outside_tasks, Actor::task)
}
