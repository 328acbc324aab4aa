//! What an M does: find a G, poll it, and park when there is none.
//!
//! [`g0::G0`] is the M's own state. The other files are functions that take it, and each calls only
//! those below it in this list:
//!
//! | File | Job |
//! |---|---|
//! | [`schedule`] | The loop. |
//! | [`park`] | Giving up the P, and sleeping. |
//! | [`slice`](mod@slice) | The end of a time slice, at an operation. |
//! | [`slow`] | Sending slow Gs to the slow queue, and judging polls. |
//! | [`hand_off`] | Announced calls, and the way back from them. |
//! | [`find_runnable`] | The order in which an M looks for its next G. |
//! | [`steal`] | Taking Gs from other Ps. |
//! | [`netpoll`] | Timers and sockets, without blocking. |
//! | [`put`] | Where a G goes that is woken on this thread. |
//! | [`meters`] | What is counted only under `--cfg tokio_unstable`. |
//! | [`g0`] | Holding a P. |
//! | [`fairness`], [`thief`], [`wakes`], [`call`] | The state behind those decisions. It touches no queue. |

pub(crate) mod call;
pub(crate) mod fairness;
pub(crate) mod find_runnable;
pub(crate) mod g0;
pub(crate) mod hand_off;
pub(crate) mod meters;
pub(crate) mod netpoll;
mod notes;
mod park;
pub(crate) mod put;
pub(crate) mod schedule;
pub(crate) mod slice;
pub(crate) mod slow;
mod steal;
pub(crate) mod thief;
pub(crate) mod wakes;
