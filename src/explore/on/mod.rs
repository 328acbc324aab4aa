//! Runs a test under one seeded schedule, for `cargo gmp test --explore`.
//!
//! The threads that run async code or blocking closures are *players*, and only the one that has
//! the *turn* runs. At each *point*, which gmp's operations call, the turn may pass to another. The
//! poll is then paused and keeps its thread, as if the OS had preempted it, so no ready operation
//! answers `Pending`. Without `GMP_EXPLORE` there are no players, and each hook returns at once.
//!
//! A player that blocks or computes between two points loses the turn, and is *loose* until its
//! next point. Any other thread runs freely, and makes a run less likely to repeat.
//!
//! | File | Job |
//! |---|---|
//! | this | The hooks that the rest of gmp calls. |
//! | `waker` | Makes points of the clones and wakes that other libraries make. |
//! | `monitor` | Frees the turn, lets time pass, and finds hangs. |
//! | `turn` | How a player passes the turn and waits for it. |
//! | `state` | The players and the queued jobs, and one decision among them. |
//! | `search` | The seeded choice. |
//! | `story` | Puts the switches of a shrunken schedule into words. |
//! | `clock` | The time that the test sees. |
//! | `settings` | What the tool asks for, and what it is told. |

mod clock;
mod monitor;
mod search;
mod settings;
mod state;
mod story;
mod turn;
mod waker;

use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Instant;

use self::settings::Settings;
use self::state::Reason;

pub(crate) use self::state::{Events, Job, Kind, Pool, Serve};
pub(crate) use self::story::{Dump, Namer};
pub(crate) use self::turn::{Explorer, own_pool};

static EXPLORER: OnceLock<Option<&'static Explorer>> = OnceLock::new();

/// The explorer, once a runtime has been built under it.
pub(crate) fn explorer() -> Option<&'static Explorer> {
    *EXPLORER.get()?
}

/// For a thread that builds a runtime. If the tool has asked for a schedule, it becomes a player.
///
/// # Panics
/// If `GMP_EXPLORE` is not understood.
pub(crate) fn start() -> Option<&'static Explorer> {
    let explorer = *EXPLORER.get_or_init(|| {
        let explorer = &*Box::leak(Box::new(Explorer::new(Settings::from_environment()?)));
        explorer.join();
        monitor::start(explorer);
        Some(explorer)
    });
    explorer.inspect(|it| it.join())
}

/// The turn may pass here.
#[inline]
pub(crate) fn point() {
    point_at(std::ptr::null::<()>());
}

/// A point next to an operation on `object`. A report prefers to show another one on the same.
#[inline]
pub(crate) fn point_at<T>(object: *const T) {
    if let Some(seat) = turn::own_seat() {
        seat.pass(Reason::Point(object.addr()));
    }
}

/// Suspends points while this thread holds a spin lock, on which the next player would spin.
#[inline]
pub(crate) fn after_lock() {
    turn::mute();
}

#[inline]
pub(crate) fn after_unlock<T>(object: *const T) {
    turn::unmute();
    point_at(object);
}

/// For a loop that spins until another thread has done something.
pub(crate) fn give_way() {
    if let Some(seat) = turn::own_seat() {
        seat.pass(Reason::Yield);
    }
}

/// Lets the others run until `is_over` or the deadline. False at once if this thread is no player.
///
/// Other threads call `is_over`. It must not wait for a lock under which there is a point.
#[inline]
pub(crate) fn wait_until(deadline: Option<Instant>, is_over: impl Fn() -> bool + Sync) -> bool {
    let seat = turn::own_seat();
    seat.inspect(|it| it.wait_until(deadline, &is_over))
        .is_some()
}

/// The time by the explorer's clock, if there is an explorer.
#[inline]
pub(crate) fn now() -> Option<Instant> {
    explorer().map(Explorer::now)
}

/// For the start of a task's poll. Returns the waker to poll with.
///
/// # Safety
/// All wakers that are passed to this function, and their clones, have interchangeable vtables.
#[inline]
pub(crate) unsafe fn task_poll(waker: &Waker) -> impl Deref<Target = Waker> {
    turn::own_seat().inspect(|seat| seat.begin_poll());
    // SAFETY: the caller's promise.
    unsafe { waker::with_points::<{ waker::TASK }>(waker) }
}

/// The same for the future of a `block_on`, whose thread becomes a player.
///
/// # Safety
/// As for [`task_poll`].
#[inline]
pub(crate) unsafe fn root_poll(waker: &Waker) -> impl Deref<Target = Waker> {
    explorer().inspect(|it| it.join());
    turn::own_seat().inspect(|seat| seat.begin_poll());
    // SAFETY: the caller's promise.
    unsafe { waker::with_points::<{ waker::ROOT }>(waker) }
}

impl Explorer {
    /// Has the explorer fire the timers and poll the sockets of a runtime, until it is over.
    pub(crate) fn add_events(&'static self, events: Arc<dyn Events>) {
        self.lock().events.push(events);
    }

    /// Gives the explorer the means to report on a runtime.
    pub(crate) fn add_reporter(&'static self, dump: Dump, namer: Namer) {
        let mut state = self.lock();
        state.dumps.push(dump);
        state.story.namer = Some(namer);
    }

    /// May the runtime of a test attribute have several workers? If so, the tool is told.
    pub(crate) fn widens_test(&self) -> bool {
        if !self.settings.one_thread {
            self.settings.record(format_args!("widened"));
        }
        !self.settings.one_thread
    }
}
