//! What a thread inherits from its creator, and what depends on its life.

use std::io;
use std::thread::{Builder, JoinHandle};

#[cfg_attr(unix, path = "signals.rs")]
#[cfg_attr(not(unix), path = "no_signals.rs")]
mod signals;

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux.rs")]
#[cfg_attr(
    not(any(target_os = "linux", target_os = "android")),
    path = "other.rs"
)]
mod os;

pub(crate) use os::{OsThread, Settings, count_sleeps, has_children, with_exact_timeouts};
pub(crate) use signals::SignalMask;

/// Starts a thread that runs none of the program's hooks. It is born with all signals blocked, or
/// it would take those that the program has blocked on every thread that it knows of.
pub(crate) fn spawn_quiet(
    name: &str,
    main: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let builder = Builder::new().name(name.to_owned());
    let before = SignalMask::block_all();
    // Boxed, so that std's `spawn` is compiled once for all callers.
    let spawned = builder.spawn::<Box<dyn FnOnce() + Send>, ()>(Box::new(main));
    before.apply();
    spawned
}
