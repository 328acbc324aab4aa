//! What runs on the thread that calls `block_on`: a root future, a `current_thread` runtime, a
//! `LocalSet`. Their Gs cannot move, so there is no stealing, no retake and no `run_next`.

pub(crate) mod block_on;
pub(crate) mod current_thread;
pub(crate) mod local_set;

use std::collections::VecDeque;

use crate::sched::g::G;
use crate::sched::scoped::Scoped;
use current_thread::Driver;

/// A queue with room for no more entries than this keeps it.
const KEPT_CAPACITY: usize = 1 << 12;

thread_local!(static DRIVER: Scoped<Driver> = const { Scoped::new() });

/// Polls a root future that drives no runtime. If a task of a `current_thread` runtime is further
/// up the stack, that runtime's driver would keep the root's yields, and never get to wake them.
#[inline]
fn without_driver<R>(poll: impl FnOnce() -> R) -> R {
    Scoped::lend(&DRIVER, None, poll)
}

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

/// Gives back the memory that a burst has left in a run queue. It is called once for each round.
#[inline]
fn shrink_if_sparse(queue: &mut VecDeque<G>) {
    if queue.capacity() > KEPT_CAPACITY && queue.len() < queue.capacity() / 8 {
        queue.shrink_to(KEPT_CAPACITY.max(2 * queue.len()));
    }
}
