//! All that running code calls in order to be seen. [`inspect`](crate::inspect) reads it.
//!
//! | File | Job |
//! |---|---|
//! | [`event`], [`observer`] | What the scheduler reports, and to whom. |
//! | [`track`], [`slot`], [`threads`], [`names`] | Where that is kept until it is read. |
//! | [`waits`], [`leaf`] | How a dump learns where a task waits. |
//! | [`instrument`], [`histogram`] | What tokio's unstable API reports. |

#[cfg(any(feature = "rt", feature = "sync"))]
pub(crate) mod instrument;
pub(crate) mod leaf;
pub(crate) mod waits;

#[cfg(feature = "rt")]
mod event;
#[cfg(feature = "rt")]
pub(crate) mod histogram;
#[cfg(feature = "rt")]
pub(crate) mod names;
#[cfg(feature = "rt")]
mod observer;
#[cfg(feature = "rt")]
pub(crate) mod slot;
#[cfg(feature = "rt")]
pub(crate) mod threads;
#[cfg(feature = "rt")]
pub(crate) mod track;

#[cfg(feature = "rt")]
pub(crate) use {
    event::{Event, Site, Span, TaskId, Work},
    observer::{Observer, Watch},
    track::Entered,
};

/// Prints to stderr in one write. Unlike `eprintln!`, it does not panic if nobody reads that.
#[cfg(feature = "rt")]
pub(crate) fn print_line(line: &str) {
    use std::io::Write;
    let _unread = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
