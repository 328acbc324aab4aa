//! All that running code calls in order to be seen. [`inspect`](crate::inspect) reads it.
//!
//! A thread that runs the user's code opens a [`Scope`], and begins a span in it for each poll or
//! closure. That takes a few stores to the thread's own record, and one test of one flag. Whatever
//! else happens goes to [`Observer::note`].
//!
//! | File | Job |
//! |---|---|
//! | [`event`], [`observer`] | What the scheduler reports, and to whom. |
//! | [`thread`], [`slot`] | What each thread is doing. |
//! | [`counters`], [`buffer`], [`names`] | Where the rest is kept until it is read. |
//! | [`waits`], [`leaf`] | How a dump learns where a task waits. |
//! | [`instrument`], [`histogram`] | What tokio's unstable API reports. |

#[cfg(any(feature = "rt", feature = "sync"))]
pub(crate) mod instrument;
pub(crate) mod leaf;
pub(crate) mod waits;

#[cfg(feature = "rt")]
pub(crate) mod buffer;
#[cfg(feature = "rt")]
mod counters;
#[cfg(feature = "rt")]
mod event;
#[cfg(feature = "rt")]
pub(crate) mod histogram;
#[cfg(feature = "rt")]
pub(crate) mod names;
#[cfg(feature = "rt")]
mod observer;
#[cfg(feature = "rt")]
mod slot;
#[cfg(feature = "rt")]
pub(crate) mod thread;

#[cfg(feature = "rt")]
pub(crate) use {
    counters::{Counter, Counters},
    event::{Event, Site, Span, TaskId, Work},
    observer::Observer,
    slot::Reading,
    thread::{OwnRecord, Scope, ThreadRecord},
};

/// Prints to stderr in one write. Unlike `eprintln!`, it does not panic if nobody reads that.
#[cfg(feature = "rt")]
pub(crate) fn print_line(line: &str) {
    use std::io::Write;
    let _unread = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
