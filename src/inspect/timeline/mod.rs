//! A timeline of each poll, wake and move of a P, as a trace file.
//!
//! | File | Job |
//! |---|---|
//! | [`recording`] | Collects the threads' events, in order. |
//! | [`slices`] | Pairs them up. |
//! | [`long_polls`] | Adds the stacks of long polls. |
//! | [`json`], [`output`] | Writes the result. |

mod json;
mod long_polls;
mod output;
mod recording;
mod slices;

pub(crate) use output::Output;
pub(crate) use recording::Recording;
