//! The scheduler's rules, as a program sees them through the order of its tasks and the metrics.
//!
//! Most tests turn retaking off and hold Ps at a [`Gate`](tools::Gate), which leaves the scheduler
//! only one thing that it may do. A sleep here only gives a wrong thing the time to happen.

mod closures;
#[cfg(target_os = "linux")]
mod descent;
mod fairness;
mod finding;
mod in_place;
mod layers;
mod placing;
mod preemption;
mod retake;
mod slow;
mod threads;
pub mod tools;
mod waking;
mod yielding;
