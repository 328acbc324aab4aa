//! The scheduler: Go's Gs, Ms and Ps.
//!
//! A **G** is a task. A **P** is the right to run Gs, with a local queue and a timer wheel. An
//! **M** is a thread, and polls Gs while it holds a P. So the Ps bound how much runs at once, while
//! Ms may block for as long as they like: their P moves on to another M. A G whose polls keep
//! blocking or computing for long is *slow*, and is polled by an M with no P.
//!
//! `docs/scheduler.md` has the six rules. The folders build on each other, and each imports only
//! from those after it in this table. To read the code, start at the bottom.
//!
//! | Folder | Job |
//! |---|---|
//! | [`spawn`](mod@spawn), [`ready`], [`start_stop`] | The ways in. Only these choose among the executors. |
//! | [`one_thread`], [`explored`] | `block_on`, `current_thread` and `LocalSet`; the executor of `cargo gmp test --explore`. |
//! | [`sysmon`] | The thread that takes a P from an M that is stuck. |
//! | [`worker`] | What an M does: `schedule`, `find_runnable`, `park`, `hand_off`. |
//! | [`shared`] | [`Sched`]: the global queue, the threads, and the shutdown. |
//! | [`m`] | An M, the idle lists, and the handshakes by which threads sleep. |
//! | [`p`] | A P, its ring and `run_next`, and who owns it. |
//! | [`slow`] | The slow queue: which Gs get no P, and how many polls go on without one. |
//! | [`blocking`] | Closures that wait, and quick call sites. |
//! | [`g`] | One task, and one poll of it. |
//! | [`tuning`], [`config`], [`options`], [`scoped`], [`chaos`] | Constants, settings, and chance for the soak. |
//!
//! # Words
//!
//! | Word | Meaning |
//! |---|---|
//! | executor | What a G belongs to: a runtime of either flavour, or a `LocalSet`. |
//! | ring, `run_next` | A P's queue of 256, and the slot that runs before it. |
//! | ready | To queue a G that has been woken. |
//! | notify | To wake an M for queued work, if a P is idle and no M is spinning. |
//! | spinning | Searching for work while holding a P, and counted as doing so. |
//! | idle, parked | A P that no M holds; an M that sleeps. |
//! | spare | A parked M that no idle P needs. It may be *recruited* for a job, or *retire*. |
//! | watcher | The one parked M that sleeps in the netpoller. |
//! | announced call | `block_in_place`, or a closure of `spawn_blocking`. |
//! | hand off, retake | An M gives its P to another in mid-poll; sysmon does that for it. |
//! | epoch, lease | One stretch of a P's ownership; the P in hand, with the right to fill its ring. |
//! | detached | A poll that goes on without a P: it was retaken, or comes from the slow queue. |
//! | permit | A poll's right to go on without a P. |
//! | site | A line of the program. *Call sites* block, and *spawn sites* spawn tasks. |
//! | short, quick | A call that returns within 50 µs; a poll that computes for under 2 ms, and sleeps for under 0.7. |
//! | young | A G from a spawn site that has a score, in its first 4 polls. The site speaks for it. |
//! | plain | A poll that is not timed, and has nothing to do with the slow queue. |
//! | closure thread | A thread that runs closures, and never takes a P. |
//! | sleeper | In `m`, a parked M. In `slow` and `sysmon`, a detached poll that blocks. |
//! | worker | In the API, a P. In the `worker` folder and in `Role`, an M. |
//! | operation | A call into gmp by a poll, which checks the budget and the abort flag. |
//! | turn, nudge | The polls that a P gives its own Gs before all else; sysmon ends it early. |

mod blocking;
#[cfg_attr(gmp_chaos, path = "chaos/on.rs")]
#[cfg_attr(not(gmp_chaos), path = "chaos/off.rs")]
mod chaos;
mod config;
#[cfg_attr(feature = "explore", path = "explored/on.rs")]
#[cfg_attr(not(feature = "explore"), path = "explored/off.rs")]
pub(crate) mod explored;
mod g;
mod m;
mod one_thread;
mod options;
mod p;
mod ready;
mod scoped;
mod shared;
mod slow;
mod spawn;
mod start_stop;
mod sysmon;
mod tuning;
mod worker;

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, feature = "rt-multi-thread", not(loom)))]
mod tests;

pub(crate) use blocking::sites::ClosureType;
pub use config::Retake;
pub(crate) use config::{Config, Flavor, Hook};
pub(crate) use g::G;
pub(crate) use g::current::{
    Mode, ModeGuard, current_actor, current_g_id, enter_mode, is_own_waker, mode,
};
pub(crate) use g::meta::next_id as unused_g_id;
pub(crate) use g::meta::{ExecutorId, GId, GState};
pub(crate) use g::outcome::Failure;
pub(crate) use g::raw::{GRef, Join};
pub(crate) use m::cores::count_cores;
#[cfg(any(feature = "net", feature = "sync"))]
pub(crate) use m::wait::spin_then_sleep;
pub(crate) use one_thread::block_on::block_on;
pub(crate) use one_thread::current_thread::drive;
#[cfg(tokio_unstable)]
pub(crate) use one_thread::current_thread::hosted::{Hosted, Unpark};
pub(crate) use one_thread::local_set::LocalTasks;
#[cfg(tokio_unstable)]
pub(crate) use options::{Options, TaskFacts, TaskHook};
pub(crate) use p::P;
#[cfg(feature = "fs")]
pub(crate) use ready::may_lose_p;
#[cfg(feature = "time")]
pub(crate) use ready::wheel;
pub(crate) use ready::{wake_after_others, worker_index};
pub(crate) use shared::Sched;
pub(crate) use shared::closures::{Blocking, Refused};
pub(crate) use shared::current::{NoRuntime, RuntimeGuard, enter, with_current};
pub(crate) use shared::meters::SeedFor;
#[cfg(test)]
#[allow(
    unused_imports,
    reason = "which tests there are depends on the features"
)]
use spawn::new_g;
pub(crate) use spawn::{new_labelled_g, new_local_g, spawn};
pub(crate) use start_stop::{join_threads, set_procs, shut_down, start, start_local_set};
pub(crate) use tuning::{LARGE_FUTURE, MAX_PROCS};
pub(crate) use worker::hand_off::{before_parking, block_in_place, spawn_closure};
#[cfg(feature = "net")]
pub(crate) use worker::held_writes::{before_write, push_held_writes};
