//! The declarative macros, and what their expansions call. Nothing here is API but the macros.

#[cfg(feature = "macros")]
mod join;
mod pin;
#[cfg(feature = "macros")]
mod select;
#[cfg(feature = "macros")]
mod unhandled_panic;

/// What expansions name. std's items are here at the paths where tokio has them, since editors
/// have imported them from there into many a program.
pub mod support {
    pub use std::future::{Future, IntoFuture, poll_fn};
    pub use std::pin::Pin;
    pub use std::task::{Context, Poll};

    #[cfg(feature = "macros")]
    pub use super::join::{InOrder, Rotating, Slot, infallible};
    #[cfg(feature = "macros")]
    pub use super::select::race;
    #[cfg(feature = "macros")]
    pub use crate::__shut_down_on_panic as shut_down_on_panic;
    #[cfg(feature = "macros")]
    pub use crate::random::random_below as thread_rng_n;
}
