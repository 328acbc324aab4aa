//! The netpoller, the timers and the clock of the runtime that is current on this thread.

use crate::sched::{self, Sched};
#[cfg(feature = "time")]
use crate::timers::{Clock, WheelRef};
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
use {crate::netpoll::Netpoller, std::sync::Arc};

/// The part of the current runtime that `get` picks, unless the builder has left it disabled.
#[inline]
#[track_caller]
fn driver<T>(get: impl FnOnce(&Sched) -> Option<T>, if_disabled: &str) -> T {
    match sched::with_current(|current| current.map(|sched| get(sched))) {
        Ok(Some(driver)) => driver,
        Ok(None) => panic!("A Tokio 1.x context was found, but {if_disabled}"),
        Err(why) => why.panic(),
    }
}

#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
fn netpoller_of(sched: &Sched) -> Option<Arc<Netpoller>> {
    sched.config.io_enabled.then(|| sched.netpoller().clone())
}

#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
#[track_caller]
pub(crate) fn current_netpoller() -> Arc<Netpoller> {
    driver(
        netpoller_of,
        "IO is disabled. Call `enable_io` on the runtime builder to enable IO.",
    )
}

#[cfg(all(unix, any(feature = "process", feature = "signal")))]
pub(crate) fn try_current_netpoller() -> Option<Arc<Netpoller>> {
    sched::with_current(|current| netpoller_of(current.ok()?))
}

#[cfg(feature = "time")]
#[inline]
#[track_caller]
pub(crate) fn current_wheel() -> WheelRef {
    crate::explore::point();
    driver(
        |sched| {
            sched
                .config
                .time_enabled
                .then(|| WheelRef::new(sched::wheel(sched)))
        },
        "timers are disabled. Call `enable_time` on the runtime builder to enable timers.",
    )
}

#[cfg(feature = "time")]
#[inline]
pub(crate) fn with_clock<R>(visit: impl FnOnce(Option<&Clock>) -> R) -> R {
    sched::with_current(|current| visit(current.ok().map(|sched| &*sched.clock)))
}
