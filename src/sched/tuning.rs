//! The scheduler's constants, each with its reason.

use std::time::Duration;

/// Slots in a P's ring. Go's size: a burst fits, and the ring stays within 2 KiB.
/// Loom needs few enough that a model can fill them, and chaos that they overflow all the time.
pub(super) const RING_SIZE: usize = if cfg!(any(all(test, loom), gmp_chaos)) {
    4
} else {
    256
};

/// Polls between two looks at the global queue, and at the timers and sockets. Go's figure: a
/// prime, so that it does not fall in step with a program's own cycles.
pub(super) const POLLS_PER_LOOK: u32 = 61;

/// The same for the global queue of a `current_thread` runtime. It is tokio's figure, and
/// programs can see the order that it gives.
pub(super) const POLLS_PER_LOOK_ON_ONE_THREAD: u32 = 31;

/// When polls are slow, a P looks after fewer of them, so that about this long passes.
pub(super) const TIME_PER_LOOK: Duration = Duration::from_micros(200);

/// A busy P's look takes one G from the global queue, and this often a whole batch.
/// Taking every batch would unfold a tree of tasks breadth first, far beyond the caches.
pub(super) const TIME_PER_BATCH: Duration = Duration::from_millis(1);

/// A busy P leaves the netpoller alone if any M has asked it this recently. Asking is a system
/// call, which costs as much as several short polls.
pub(super) const NETPOLL_FRESH_FOR: Duration = Duration::from_micros(25);

/// A P takes this many socket events at a look even if its ring is full, so they cannot starve.
pub(super) const FEWEST_EVENTS: usize = 32;

/// Gs in a row that may run from `run_next` while the ring waits. Enough for a request to pass
/// through a few tasks on a warm cache, few enough that a pair cannot starve the ring.
pub(super) const RUN_NEXT_STREAK: u32 = 8;

/// Passes over the other Ps before a search has failed.
pub(super) const STEAL_PASSES: u32 = 4;

/// How long a thief lets a poll run before it takes the `run_next` behind it. Most polls that
/// wake a G end sooner, and their own P then runs it with a warm cache.
pub(super) const RUN_NEXT_GRACE: Duration = Duration::from_micros(3);

/// A poll shorter than this gains nothing from moving to another core.
pub(super) const TINY_POLL: Duration = Duration::from_micros(2);

/// Stolen work that lasts this long was worth the trip, however tiny its polls.
pub(super) const WORTHWHILE_HAUL: Duration = Duration::from_micros(20);

/// How long a thief leaves tiny polls to their owner: at most about what a thread wake takes.
pub(super) const STEAL_WAIT_MIN: Duration = Duration::from_micros(1);
pub(super) const STEAL_WAIT_MAX: Duration = Duration::from_micros(64);

/// How long a thread with nothing to do may spin: about the cost of a sleep and a wake.
pub(super) const SPIN_WINDOW: Duration = Duration::from_micros(30);

/// When spins keep failing, only one wait in this many still tries one.
pub(super) const SPIN_BACKOFF_MAX: u32 = 64;

/// A spinner that has yielded its core and not had it back for this long was in somebody's way.
pub(super) const SPIN_YIELD_LIMIT: Duration = Duration::from_millis(1);

/// A time slice older than this is flagged, and a poll that has computed this long loses its P.
pub(super) const TIME_SLICE: Duration = Duration::from_millis(10);

/// sysmon's pause after it has acted. One blocked poll is often followed by more.
pub(super) const SYSMON_PAUSE_MIN: Duration = Duration::from_micros(20);

/// sysmon's pause when all is well. A thread that wakes this often costs about 1% of a core.
pub(super) const SYSMON_PAUSE_MAX: Duration = Duration::from_millis(1);

/// sysmon's pause while it keeps finding every P idle. It is most of what a light load costs.
pub(super) const SYSMON_PAUSE_LIGHT: Duration = Duration::from_millis(2);

/// Looks in a row at which nothing has run, before sysmon sleeps. It stays up through the gaps
/// of a steady trickle, where waking it for each request would cost more.
pub(super) const SYSMON_QUIET_LOOKS: u32 = 4;

/// sysmon's sleep while every P is idle, but an M that has lost its P is still in that poll.
pub(super) const SYSMON_SWEEP_PERIOD: Duration = Duration::from_secs(1);

/// Ms that may be detached from their P without having announced it.
pub(super) const MAX_RETAKEN: usize = 512;

/// Of those, the ones that compute, for each P. More would only fight over the cores.
pub(super) const MAX_COMPUTING_PER_P: usize = 4;

/// A thread that stays for the sake of a child asks again after `thread_keep_alive`, or this if
/// that is less.
pub(super) const CHILD_CHECK_MIN: Duration = Duration::from_millis(100);

/// How often the polls that have deferred a yield are checked for being stuck.
pub(super) const YIELD_CHECK_PERIOD: Duration = Duration::from_millis(2);

/// A blocking call that returns within this is cheaper to sit out than to switch threads for.
pub(super) const SHORT_CALL: Duration = Duration::from_micros(50);

/// Short calls in a row that make a site short again, after a call that was long.
pub(super) const PROBATION_AFTER_LONG_CALL: u8 = 4;

/// The same after a call that held up a P until sysmon came.
pub(super) const PROBATION_AFTER_RESCUE: u8 = 64;

/// Call sites that a runtime remembers. Any beyond these count as long.
pub(super) const SITES: usize = 512;

/// The most Ps that a runtime can have. Each needs a thread.
pub(crate) const MAX_PROCS: usize = 16_384;

/// A future larger than this is boxed before it is passed on, since each move may copy it on the
/// stack. Unoptimised code makes far more of those copies.
pub(crate) const LARGE_FUTURE: usize = if cfg!(debug_assertions) { 2048 } else { 16_384 };
