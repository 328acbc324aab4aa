//! What an M counts only under `--cfg tokio_unstable`.

use std::sync::atomic::Ordering::Relaxed;

use super::g0::G0;
use crate::sched::g::meta::Meta;
use crate::sched::p::meters::HolderMeters;
use crate::unstable::UNSTABLE;

/// For a G that has been woken on this thread, before it is queued.
#[inline]
pub(crate) fn note_wake(g0: &G0, meta: &Meta) {
    g0.sched.meters.with(|meters| {
        meters.note_ready(meta);
        if !count(g0, |own| own.woken.add(1)) {
            meters.count_remote_wake();
        }
    });
}

/// The P's count is kept without the flag too.
#[inline]
pub(crate) fn count_forced_yield(g0: &G0) {
    if (g0.with_p(|held| held.status().metrics.forced_yields.add(1))).is_none() {
        (g0.sched.meters).with(|it| _ = it.forced_without_p.fetch_add(1, Relaxed));
    }
}

/// Counts on the M's P. False if it has none.
#[inline]
pub(crate) fn count(g0: &G0, count: impl FnOnce(&HolderMeters)) -> bool {
    UNSTABLE && g0.with_p(|held| held.status().meters.with(count)).is_some()
}
