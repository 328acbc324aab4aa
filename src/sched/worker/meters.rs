//! What an M counts only under `--cfg tokio_unstable`.

use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use crate::observe::Event;
use crate::sched::g::meta::Meta;

/// For a G that has been woken on this thread, before it is queued.
#[inline]
pub(crate) fn note_wake(g0: &G0, meta: &Meta) {
    g0.sched.meters.with(|meters| {
        meters.note_ready(meta);
        let counted = g0.with_p(|held| held.status().metrics.woken.with(|it| it.add(1)));
        if counted.is_none() {
            meters.count_remote_wake();
        }
    });
}

/// The P's count is kept without the flag too.
#[inline]
pub(crate) fn count_forced_yield(g0: &G0) {
    let observer = &g0.sched.observer;
    let counted = g0.with_p(|held| observer.note(&held.status().metrics, Event::ForcedYield));
    if counted.is_none() {
        g0.sched
            .meters
            .with(|it| _ = it.forced_without_p.fetch_add(1, Relaxed));
    }
}
