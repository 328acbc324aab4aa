//! The scheduler's constants, each with its reason.

use std::time::Duration;

/// A length of time, or a reading of the runtime's clock.
pub(super) type Nanos = u64;

/// Slots in a P's ring. Go's size: a burst fits, and the ring stays within 2 KiB.
/// Loom needs few enough that a model can fill them, and chaos that they overflow all the time.
pub(super) const RING_SIZE: usize = if cfg!(any(all(test, loom), gmp_chaos)) {
    4
} else {
    256
};

/// The most polls in a P's own turn. Go's figure: a prime, so that it does
/// not fall in step with a program's own cycles.
pub(super) const POLLS_PER_CHECK: u32 = 61;

/// The same for the global queue of a `current_thread` runtime. It is tokio's figure, and
/// programs can see the order that it gives.
pub(super) const POLLS_PER_CHECK_ON_ONE_THREAD: u32 = 31;

/// How long a P's own Gs run before all else gets a turn. Slow polls get there in fewer than 61.
pub(super) const TURN: Nanos = 200_000;

/// What it costs to put a thread to sleep and wake it. So a thread spins for no longer, and a G is
/// worth a wake if it would otherwise wait for longer.
pub(super) const THREAD_WAKE: Nanos = 30_000;

/// What it costs to move a G to another core, with the memory that it shares with its neighbours.
/// One that waits behind a poll or a timer for less than this is left where it is.
pub(super) const MOVE: Nanos = 10_000;

/// The least backlog that is worth a steal. It is less than a move, since Gs that are stolen
/// together mostly stay for many polls.
pub(super) const LOWEST_PRICE: Nanos = MOVE / 2;

/// A P takes this many socket events at a check even if its ring is full, so they cannot starve.
pub(super) const FEWEST_EVENTS: usize = 32;

/// Gs in a row that may run from `run_next` while the ring waits. Enough for a request to pass
/// through a few tasks on a warm cache, few enough that a pair cannot starve the ring. It is not
/// below tokio's, whose order a program may count on.
pub(super) const RUN_NEXT_STREAK: u32 = 4;

/// A G whose poll has gone on for long after it woke another is expected to do so again, until this
/// many such polls have ended promptly. A needless thread wake costs less than a G left waiting.
pub(super) const RUNS_ON_MEMORY: u8 = 3;

/// When spins keep failing, only one wait in this many tries one.
pub(super) const BACKOFF_MAX: u32 = 64;

/// Go's time slice: the longest that a poll is given the benefit of the doubt. An aborted one then
/// loses its budget, and one of which the OS tells nothing is taken to sleep.
pub(super) const TIME_SLICE: Duration = Duration::from_millis(10);

/// sysmon's pause after it has acted. One blocked poll is often followed by more.
pub(super) const SYSMON_PAUSE_MIN: Duration = Duration::from_micros(20);

/// sysmon's longest pause while it keeps watch. A thread that wakes this often costs 1 to 3% of a
/// core.
pub(super) const SYSMON_PAUSE_MAX: Duration = Duration::from_millis(1);

/// How long a P may be held before sysmon looks. To move its alarm every millisecond would add a
/// sixth to the cost of a lightly loaded service.
pub(super) const PATIENCE: Nanos = 3_000_000;

/// sysmon's sleep while every P is idle, but an M that has lost its P is still in that poll.
pub(super) const SYSMON_SWEEP_PERIOD: Duration = Duration::from_secs(1);

/// A poll is long once it has computed for this long.
pub(super) const LONG_POLL: Nanos = 2_000_000;

/// A poll is also long once it has slept for this long. Each retake brings sysmon's next look
/// nearer, so retakes of shorter ones would keep each other going, and gain nothing.
pub(super) const LONG_SLEEP: Nanos = LONG_POLL / 3;

/// The polls for which a G's spawn site speaks for it. A handler makes a few quick ones before
/// its first long one.
pub(super) const YOUTH: u8 = 4;

/// Gs in a row that inherit the turn of a slow poll, as from tokio's `run_next`.
pub(super) const INHERITED_TURNS: u8 = 3;

/// Young Gs of one site in the slow queue, from which on their spawner is held back. A reader adds
/// up to 128 in one turn, and on tokio about 170 then wait.
pub(super) const BACKLOG: usize = 64;

/// The most Gs between one spawner that is held back and the next. On tokio it waits behind a ring,
/// which takes turns with the global queue.
pub(super) const HOLD_BACK_MAX: usize = 2 * 256;

/// Retaken polls of each kind, for each P. Enough for a burst that nothing has foretold.
pub(super) const RETAKES_PER_P: usize = 3;

/// When no slow poll has ended for this long, those under way may be waiting for one that has not
/// begun. sysmon asks for the process's room as often.
pub(super) const STUCK: Nanos = 100_000_000;

/// What the slow queue has measured this long ago may no longer hold.
pub(super) const LONG_AGO: Nanos = 1_000_000_000;

/// How often a runtime that is in use asks how many cores it may have. Go's figure.
pub(super) const CORE_CHECK_PERIOD: Nanos = 1_000_000_000;

/// An M that has started a child process does not exit, since Linux might signal the child. It
/// checks for children every `thread_keep_alive`, but never more often than this.
pub(super) const CHILD_CHECK_MIN: Duration = Duration::from_millis(100);

/// How often the polls that have deferred a yield are checked for being stuck.
pub(super) const YIELD_CHECK_PERIOD: Duration = Duration::from_millis(2);

/// A blocking call that returns within this is cheaper to sit out than to switch threads for.
pub(super) const SHORT_CALL: Duration = Duration::from_micros(50);

/// Short calls in a row that make a site short again after a long one. They save about as much time
/// as one more wrong guess would cost.
pub(super) const PROBATION: u16 = 32;

/// What it costs to send a TCP segment and have it received. Each write that is held saves one, so
/// a run's bytes may wait this long for each.
pub(super) const SEGMENT: Nanos = 10_000;

/// A longer run of writes would save little more, and keep its first bytes waiting.
pub(super) const WRITES_PER_RUN: u32 = 32;

/// A larger write costs more to copy than to send. It is a full TLS record with its header.
pub(super) const LARGEST_HELD_WRITE: usize = 17 * 1024;

/// Entries in each of a runtime's two tables of sites. A call site that finds no room counts as
/// long, and a spawn site that finds none counts as quick.
pub(super) const SITES: usize = 512;

/// The most Ps that a runtime can have. Each needs a thread.
pub(crate) const MAX_PROCS: usize = 16_384;

/// A future larger than this is boxed before it is passed on, since each move may copy it on the
/// stack. Unoptimised code makes far more of those copies.
pub(crate) const LARGE_FUTURE: usize = if cfg!(debug_assertions) { 2048 } else { 16_384 };
