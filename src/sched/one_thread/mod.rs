//! What runs on the thread that calls `block_on`: a root future, a `current_thread` runtime, a
//! `LocalSet`. Their Gs cannot move, so there is no stealing, no retake and no `run_next`.

pub(crate) mod block_on;
pub(crate) mod current_thread;
pub(crate) mod local_set;

use crate::sched::g::G;

/// Cancels Gs until none is alive. Their list has been closed, which has woken them all.
fn cancel_all(any_alive: impl Fn() -> bool, pop: impl Fn() -> Option<G>) {
    while any_alive() {
        match pop() {
            Some(g) => g.cancel(),
            // Another thread has woken one, and is about to queue it.
            None => std::thread::yield_now(),
        }
    }
}
