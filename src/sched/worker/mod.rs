//! What an M does: find a G, poll it, and park when there is none.
//!
//! The M's loop owns its P as a value, and passes it to these functions. One that runs the
//! program's code takes the P and returns it, or `None` if the P was lost meanwhile. Each file
//! calls only those below it in this list:
//!
//! | File | Job |
//! |---|---|
//! | [`schedule`] | The loop, one poll, and the end of a turn. |
//! | [`park`] | Giving up the P, and sleeping. |
//! | [`hand_off`] | Announced calls, and the way back from them. |
//! | [`find_runnable`] | The search of a P that has run dry. |
//! | [`steal`] | Taking Gs from other Ps. |
//! | [`netpoll`] | Timers and sockets, without blocking. |
//! | [`put`] | Where a G goes that is woken on this thread, and whom that wakes. |
//! | [`slow`] | Diverting slow Gs, polling them, and judging polls. |
//! | [`unwanted`] | Ending a long poll that has been aborted. |
//! | [`held_writes`] | Corking a socket for a poll's small writes in a row. |
//! | [`g0`] | What only the M's own thread knows, and how it takes and gives up a P. |
//! | [`runs_on`], [`notes`] | What it notes during a poll that is not plain. |

pub(crate) mod find_runnable;
pub(crate) mod g0;
pub(crate) mod hand_off;
pub(crate) mod held_writes;
pub(crate) mod netpoll;
mod notes;
mod park;
mod price;
pub(crate) mod put;
mod runs_on;
pub(crate) mod schedule;
pub(crate) mod slow;
mod steal;
pub(crate) mod unwanted;
