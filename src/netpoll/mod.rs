//! The netpoller: turns the OS's readiness events into wakes.
//!
//! It has no thread. Whoever holds the [`PollToken`] asks the OS for events, records each in its
//! descriptor's readiness cell, and collects the wakers in a [`Batch`] to call once the token is
//! free again. It is also where an idle thread sleeps until the next timer, so every runtime has
//! one.
//!
//! | File | Job |
//! |---|---|
//! | `source` | [`Source`]: an I/O object with its registration. Everything else is built on it. |
//! | `descriptors` | The OS's queue and what is in it. A build that has no sources gets `no_descriptors`. |
//! | `readiness` | One descriptor's state and waiters. |
//! | `table` | From an event's key to its cell. |
//! | `interrupt` | Ending a blocking wait, with no system call unless there is one. |
//! | `cork` | Whether a TCP socket's small writes are held back, to leave together. |
//! | `host` | Letting another event loop wait in the netpoller's place. |
//! | `attachments` | Values that live as long as the runtime's I/O does. |

#[cfg(all(unix, any(feature = "process", feature = "signal")))]
mod attachments;
pub(crate) mod cork;
#[cfg_attr(
    not(any(
        feature = "net",
        all(unix, any(feature = "process", feature = "signal"))
    )),
    path = "no_descriptors.rs"
)]
mod descriptors;
#[cfg(tokio_unstable)]
mod host;
mod interrupt;
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod readiness;
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod source;
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod table;

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, unix, feature = "net", not(loom)))]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use std::task::Waker;
use std::time::Instant;
use std::{fmt, io};

use crossbeam_utils::CachePadded;

use crate::first_panic::FirstPanic;
use crate::observe::waits::{self, coarse};
use crate::parker::Parker;
use crate::sys::{self, Block};
use descriptors::{Descriptors, Events};
use interrupt::InterruptFlag;

#[cfg(feature = "net")]
pub(crate) use crate::sys::Ready;
#[cfg(all(unix, any(feature = "net", feature = "process")))]
pub(crate) use readiness::ReadyEvent;
#[cfg(all(unix, feature = "net"))]
pub(crate) use source::Registration;
#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
pub(crate) use {crate::sys::Interest, source::Kind, source::Source};

/// tokio's words, which programs match on.
const SHUTDOWN_MESSAGE: &str = "A Tokio 1.x context was found, but it is being shutdown.";

/// One runtime's descriptors, and the queue in which the OS reports on them.
pub(crate) struct Netpoller {
    descriptors: Descriptors,
    /// Where a runtime without I/O sleeps.
    /// Zero, unless one source is discounted. Then one more than the coarse time of the last look.
    looked_at: AtomicU32,
    parker: Parker,
    claimed: CachePadded<AtomicBool>,
    interrupt: CachePadded<InterruptFlag>,
    #[cfg(tokio_unstable)]
    host: host::Host,
    #[cfg(all(unix, any(feature = "process", feature = "signal")))]
    attachments: attachments::Attachments,
}

impl Netpoller {
    pub(crate) fn new() -> io::Result<Arc<Self>> {
        Ok(Self::over(Descriptors::open()?))
    }

    /// One that is only slept in. No source may be registered with it.
    pub(crate) fn without_io() -> Arc<Self> {
        Self::over(Descriptors::default())
    }

    fn over(descriptors: Descriptors) -> Arc<Self> {
        Arc::new(Netpoller {
            descriptors,
            looked_at: AtomicU32::new(0),
            parker: Parker::default(),
            claimed: CachePadded::default(),
            interrupt: CachePadded::default(),
            #[cfg(tokio_unstable)]
            host: Default::default(),
            #[cfg(all(unix, any(feature = "process", feature = "signal")))]
            attachments: Default::default(),
        })
    }

    /// Takes the one right to ask the OS for events, if it is free.
    ///
    /// Claims, releases and [`is_claimed`](Self::is_claimed) are `SeqCst`, so that the scheduler
    /// can order them against its own announcements.
    #[inline]
    pub(crate) fn try_claim(&self) -> Option<PollToken<'_>> {
        let won: bool = !self.is_claimed()
            && self
                .claimed
                .compare_exchange(false, true, SeqCst, SeqCst)
                .is_ok();
        won.then(|| PollToken(self))
    }

    #[inline]
    pub(crate) fn is_claimed(&self) -> bool {
        self.claimed.load(SeqCst)
    }

    /// Ends the current [`PollToken::wait`], or else the next one. A `poll` does not use it up.
    ///
    /// What the caller did before is visible to the thread that comes out of that wait.
    pub(crate) fn interrupt(&self) {
        if !self.interrupt.raise() {
            return;
        }
        if !self.descriptors.notify() {
            self.parker.unpark();
        }
        #[cfg(tokio_unstable)]
        self.host.tell();
    }

    #[cfg(all(tokio_unstable, feature = "net"))]
    pub(crate) fn counts(&self) -> &descriptors::Counts {
        &self.descriptors.counts
    }

    /// Tells whether any descriptor is registered. The answer may be a little stale.
    #[inline]
    pub(crate) fn has_sources(&self) -> bool {
        !self.descriptors.is_empty()
    }

    /// That, or the discounted source has not been looked at since the coarse clock last moved.
    #[inline]
    pub(crate) fn is_worth_a_look(&self) -> bool {
        self.has_sources() || self.discounted_is_due()
    }

    #[inline]
    fn discounted_is_due(&self) -> bool {
        waits::ON && ![0, coarse::now() + 1].contains(&self.looked_at.load(Relaxed))
    }

    /// Leaves one source, which stays to the end, out of [`Self::has_sources`]. Or a program with no
    /// sockets of its own would pay a system call at each look.
    #[cfg_attr(
        not(all(
            feature = "stacks",
            not(gmp_no_stacks),
            target_os = "linux",
            target_arch = "x86_64"
        )),
        allow(dead_code)
    )]
    pub(crate) fn discount_one_source(&self) {
        self.descriptors.discount_one();
        self.looked_at.store(coarse::now() + 1, Relaxed);
    }

    /// Tells whether a `poll` would find something, without the token and without taking it.
    ///
    /// Where the OS cannot tell, any descriptor counts. So does the interrupt or the deadline of
    /// a wait that had already ended, but only until the next `poll` or `wait`.
    pub(crate) fn has_pending_events(&self) -> bool {
        self.is_worth_a_look() && self.descriptors.has_events()
    }

    /// Wakes every waiter and drops the attachments. From here on, waiting and registering fail.
    pub(crate) fn shut_down(&self) {
        let mut batch: Batch = Batch::default();
        self.descriptors.shut_down(&mut batch.wakers);
        self.interrupt();
        let panic: FirstPanic = batch.wake_each();
        #[cfg(all(unix, any(feature = "process", feature = "signal")))]
        self.attachments.release();
        panic.resume();
    }

    /// This runtime's one value of type `T`, which `make` builds when it is first asked for.
    ///
    /// `make` may register sources and ask for attachments of other types. The netpoller lets go
    /// of the value in [`shut_down`](Self::shut_down), which is what ends the cycle through any
    /// [`Source`] in it.
    #[cfg(all(unix, any(feature = "process", feature = "signal")))]
    pub(crate) fn attachment<T: std::any::Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Arc<T>> {
        self.attachments.get_or_make(make)
    }
}

impl fmt::Debug for Netpoller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Netpoller")
            .field("claimed", &self.is_claimed())
            .finish_non_exhaustive()
    }
}

/// The right to ask the OS for events. Nothing done with it runs a user's code.
#[must_use = "dropping the token gives it back"]
pub(crate) struct PollToken<'a>(&'a Netpoller);

impl PollToken<'_> {
    /// Adds to `batch` the wakers of up to `max_events` events that are there now.
    pub(crate) fn poll(&mut self, batch: &mut Batch, max_events: usize) {
        self.fetch(batch, max_events, Block::Never);
        (self.0.descriptors).dispatch(&batch.events, &mut batch.wakers);
    }

    /// Like `poll`, but first blocks until an event, an interrupt or `deadline`. It may end early.
    #[inline(always)]
    pub(crate) fn wait(&mut self, batch: &mut Batch, max_events: usize, deadline: Option<Instant>) {
        // An explored thread waits in the explorer, by its clock, and then only looks.
        let has_news = || self.0.interrupt.is_raised() || self.0.has_pending_events();
        if crate::explore::wait_until(deadline, has_news) {
            self.0.interrupt();
        }
        let block: Block = if self.0.interrupt.begin_wait() {
            deadline.map_or(Block::Forever, Block::Until)
        } else {
            Block::Never
        };
        self.fetch(batch, max_events, block);
        self.0.interrupt.end_wait();
        coarse::update();
        (self.0.descriptors).dispatch(&batch.events, &mut batch.wakers);
    }

    #[inline(always)]
    fn fetch(&mut self, batch: &mut Batch, max_events: usize, block: Block) {
        if self.0.discounted_is_due() {
            self.0.looked_at.store(coarse::now() + 1, Relaxed);
        }
        if !(self.0.descriptors).fetch(&mut batch.events, max_events, block) {
            self.sleep(block);
        }
    }

    fn sleep(&self, block: Block) {
        let parker = &self.0.parker;
        match block {
            Block::Never => {}
            Block::Until(deadline) => sys::thread::with_exact_timeouts(|| {
                parker.park_timeout(deadline.saturating_duration_since(Instant::now()));
            }),
            Block::Forever => parker.park(),
        }
    }
}

impl Drop for PollToken<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.claimed.store(false, SeqCst);
    }
}

/// The wakers that a look at the OS has earned. A thread keeps one, to reuse its buffers.
#[derive(Default)]
pub(crate) struct Batch {
    events: Events,
    wakers: Vec<Waker>,
}

impl Batch {
    pub(crate) fn is_empty(&self) -> bool {
        self.wakers.is_empty()
    }

    /// Calls the wakers, in the order of their events. Drop the token first.
    ///
    /// If a waker panics, the panic goes on once all the others have been woken.
    pub(crate) fn wake_all(&mut self) {
        self.wake_each().resume();
    }

    fn wake_each(&mut self) -> FirstPanic {
        let mut panic: FirstPanic = FirstPanic::default();
        self.wakers.drain(..).for_each(|waker| panic.wake(waker));
        panic
    }
}

#[cfg(any(
    feature = "io-std",
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
#[cold]
pub(crate) fn shutdown_error() -> io::Error {
    io::Error::other(SHUTDOWN_MESSAGE)
}

/// Tells whether `error` is what an operation gives once its runtime has shut down.
pub(crate) fn is_shutdown_error(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Other
        && error
            .get_ref()
            .is_some_and(|cause| cause.to_string() == SHUTDOWN_MESSAGE)
}
