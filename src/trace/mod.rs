//! What a runtime is doing, for whoever asks: stall reports and timelines.
//!
//! The scheduler tells its [`Observer`] of each [`Event`] and each [`Span`], and knows nothing
//! else of this module. Until somebody listens, telling is one relaxed load.

#![allow(dead_code)]

mod event;
pub(crate) mod names;
mod observer;
mod slot;
mod track;

pub(crate) use event::{Event, Site, Span, TaskId, Work};
pub(crate) use observer::Observer;
pub(crate) use track::Entered;
