//! Whatever reads a runtime: stall reports, dumps, timelines, and the requests of `cargo gmp`.
//!
//! It reads what [`observe`](crate::observe) keeps. Each reader has a thread of its own, so a
//! thread that runs tasks never waits for I/O or for a user's callback.
//!
//! | File | Job |
//! |---|---|
//! | [`diagnostics`], [`environment`] | Starts what the builder or a variable asks for. |
//! | [`attach`] | Starts what `cargo gmp` asks for. |
//! | [`watcher`], [`suspect`], [`trail`] | Finds the polls that do not end, and where they are. |
//! | [`stall`], [`stall_log`] | Reports them. |
//! | [`dump`] | Lists the tasks, where they wait, and their deadlocks. |
//! | [`timeline`] | Writes each poll to a trace file. |
//! | [`stack`], [`frame`] | Gives stacks their names. |
//! | [`background`] | The readers' threads. |

#[cfg_attr(
    not(all(
        feature = "stacks",
        not(gmp_no_stacks),
        target_os = "linux",
        target_arch = "x86_64"
    )),
    path = "attach/none.rs"
)]
mod attach;
mod background;
mod diagnostics;
pub mod dump;
mod environment;
#[cfg(feature = "explore")]
mod explored;
mod frame;
mod stack;
mod stall;
mod stall_log;
mod suspect;
mod timeline;
mod trail;
mod watcher;

use background::Background;
pub(crate) use diagnostics::{Diagnostics, Settings};
pub use frame::Frame;
use frame::{OneLine, short_site};
use stack::Stack;
use stall::Stage;
pub use stall::{Stall, StallKind};
