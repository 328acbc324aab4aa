//! What a runtime is doing, for whoever asks: stall reports and timelines.
//!
//! The scheduler tells its [`Observer`] of each [`Event`] and each [`Span`], and knows nothing
//! else of this module. Until somebody listens, telling is one relaxed load. Each listener has a
//! thread of its own, so a thread that tells never waits for I/O or for a user's callback.
//!
//! | File | Job |
//! |---|---|
//! | [`event`], [`observer`] | What the scheduler tells, and to whom. |
//! | [`track`], [`slot`], [`names`] | Where that is kept until it is read. |
//! | [`stalls`], [`trail`] | Finds the polls that do not end, and where they are. |
//! | [`threads`] | Finds them for a dump, when nobody has been listening. |
//! | [`stack`], [`frame`] | Gives their stacks names. |
//! | [`recording`], [`timeline`], [`json`], [`output`] | Collects events, pairs them up, and writes them. |
//! | [`long_polls`] | Adds their stacks to a timeline. |
//! | [`background`] | The listeners' threads. |

mod background;
mod event;
mod frame;
mod json;
mod long_polls;
pub(crate) mod names;
mod observer;
mod output;
mod recording;
mod slot;
mod stack;
mod stalls;
pub(crate) mod threads;
mod timeline;
mod track;
mod trail;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use background::{Background, print_line};
pub(crate) use event::{Event, Site, Span, TaskId, Work};
pub use frame::Frame;
pub(crate) use frame::{OneLine, short_site};
pub(crate) use observer::{Observer, Watch};
pub(crate) use output::Output;
pub(crate) use stack::Stack;
pub use stalls::StallKind;
pub(crate) use stalls::{Finding, Listener, Stage};
pub(crate) use track::Entered;

/// Ignores poisoning. These locks are std's even under loom, since some are statics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
