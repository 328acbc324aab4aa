//! The OS's readiness queue, behind one interface with two backends.
//!
//! Linux has its own, where a look at the queue is one system call. Every other OS has the one
//! that rests wholly on `polling`. To test that one on Linux, build with
//! `--cfg gmp_portable_poller`; add `--cfg gmp_oneshot_poller` to run it as on an OS that has no
//! edge-triggered mode.
//!
//! A backend leaves two things to its caller: only one thread at a time calls `wait`, and
//! `notify` only counts for the `wait` that is under way or about to start.

use super::{Block, Interest};

#[cfg_attr(
    all(
        any(target_os = "linux", target_os = "android"),
        not(gmp_portable_poller)
    ),
    path = "epoll.rs"
)]
#[cfg_attr(
    not(all(
        any(target_os = "linux", target_os = "android"),
        not(gmp_portable_poller)
    )),
    path = "portable.rs"
)]
mod backend;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod descriptor;

pub(crate) use backend::{Events, Poller};
pub(crate) use descriptor::{Pollable, RawDescriptor};

/// A descriptor in the queue, and the key that its events carry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Watch {
    pub(crate) descriptor: RawDescriptor,
    pub(crate) key: usize,
    pub(crate) interest: Interest,
    /// It may be a socket, whose peer can end its stream and leave the other direction open.
    #[allow(dead_code, reason = "only Linux reports that")]
    pub(crate) may_half_close: bool,
    /// Its events are to tell of urgent data, whatever the interest.
    #[allow(dead_code, reason = "only Linux reports that")]
    pub(crate) hears_urgent_data: bool,
}
