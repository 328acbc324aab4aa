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
//! | `readiness` | One descriptor's state and waiters. |
//! | `table` | From an event's key to its cell, with no lock. |
//! | `interrupt` | Ending a blocking wait, with no system call unless there is one. |
//! | `attachments` | Values that live as long as the runtime's I/O does. |

// `process` and `signal` use a part of this, and `rt` alone only sleeps here.
#![cfg_attr(not(all(unix, feature = "net")), allow(dead_code, unused_imports))]

mod attachments;
mod interrupt;
mod readiness;
mod source;
mod table;

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, unix, not(loom)))]
mod tests;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;
use std::time::Instant;
use std::{fmt, io};

use crossbeam_utils::CachePadded;

use crate::first_panic::FirstPanic;
use crate::parker::Parker;
use crate::sys;
use crate::sys::poller::{Block, Events, Poller, Watch};
use attachments::Attachments;
use interrupt::InterruptFlag;
use table::Table;

pub(crate) use crate::sys::{Interest, Ready};
pub(crate) use readiness::ReadyEvent;
pub(crate) use source::{Kind, Registration, Source};

/// One look takes no more events than this, whatever it is asked for. The rest wait for the next.
const MOST_EVENTS: usize = 1 << 16;

/// tokio's words, which programs match on.
const SHUTDOWN_MESSAGE: &str = "A Tokio 1.x context was found, but it is being shutdown.";

/// One runtime's descriptors, and the queue in which the OS reports on them.
pub(crate) struct Netpoller {
    /// `None` on a runtime without I/O, which holds no descriptor and sleeps on `parker`.
    poller: Option<Poller>,
    parker: Parker,
    table: Table,
    claimed: CachePadded<AtomicBool>,
    interrupt: CachePadded<InterruptFlag>,
    attachments: Attachments,
}

impl Netpoller {
    pub(crate) fn new() -> io::Result<Arc<Self>> {
        Ok(Self::over(Some(Poller::new()?)))
    }

    /// One that is only slept in. No source may be registered with it.
    pub(crate) fn without_io() -> Arc<Self> {
        Self::over(None)
    }

    fn over(poller: Option<Poller>) -> Arc<Self> {
        Arc::new(Netpoller {
            poller,
            parker: Parker::default(),
            table: Table::default(),
            claimed: CachePadded::default(),
            interrupt: CachePadded::default(),
            attachments: Attachments::default(),
        })
    }

    #[inline]
    fn poller(&self) -> &Poller {
        self.poller
            .as_ref()
            .expect("a runtime without I/O refuses sources")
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
        if self.interrupt.raise() {
            match &self.poller {
                Some(poller) => poller.notify(),
                None => self.parker.unpark(),
            }
        }
    }

    /// Tells whether any descriptor is registered. The answer may be a little stale.
    #[inline]
    pub(crate) fn has_sources(&self) -> bool {
        !self.table.is_empty()
    }

    /// Tells whether a `poll` would find something, without the token and without taking it.
    ///
    /// Where the OS cannot tell, any descriptor counts. So does the interrupt or the deadline of
    /// a wait that had already ended, but only until the next `poll` or `wait`.
    pub(crate) fn has_pending_events(&self) -> bool {
        self.has_sources() && self.poller().has_events()
    }

    /// Wakes every waiter and drops the attachments. From here on, waiting and registering fail.
    pub(crate) fn shut_down(&self) {
        let mut batch: Batch = Batch::default();
        self.table.shut_down(&mut batch.wakers);
        self.interrupt();
        let panic: FirstPanic = batch.wake_each();
        self.attachments.release();
        panic.resume();
    }

    /// This runtime's one value of type `T`, which `make` builds when it is first asked for.
    ///
    /// `make` may register sources and ask for attachments of other types. The netpoller lets go
    /// of the value in [`shut_down`](Self::shut_down), which is what ends the cycle through any
    /// [`Source`] in it.
    #[cfg_attr(
        not(all(unix, any(feature = "process", feature = "signal"))),
        allow(dead_code)
    )]
    pub(crate) fn attachment<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Arc<T>> {
        self.attachments.get_or_make(make)
    }

    /// Tells whether a oneshot descriptor is armed again. Called under its cell's lock.
    #[inline]
    fn rearm(&self, watch: &Watch, known: Ready) -> bool {
        // SAFETY: a cell hands out its watch only while it is occupied, and a registration vacates
        // the cell, under the same lock, before it deletes the watch.
        unsafe { self.poller().rearm(watch, known).is_ok() }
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
        self.dispatch(batch);
    }

    /// Like `poll`, but first blocks until an event, an interrupt or `deadline`. It may end early.
    pub(crate) fn wait(&mut self, batch: &mut Batch, max_events: usize, deadline: Option<Instant>) {
        let block: Block = if self.0.interrupt.begin_wait() {
            deadline.map_or(Block::Forever, Block::Until)
        } else {
            Block::Never
        };
        self.fetch(batch, max_events, block);
        self.0.interrupt.end_wait();
        self.dispatch(batch);
    }

    #[inline]
    fn fetch(&mut self, batch: &mut Batch, max_events: usize, block: Block) {
        let Some(poller) = &self.0.poller else {
            return self.sleep(block);
        };
        match poller.wait(&mut batch.events, max_events.clamp(1, MOST_EVENTS), block) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                panic!("gmp cannot wait for I/O; was one of its descriptors closed? {error}")
            }
            _ => {}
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

    fn dispatch(&mut self, batch: &mut Batch) {
        for (key, ready) in batch.events.iter() {
            self.0
                .table
                .cell(key)
                .report(key, ready, &mut batch.wakers, |watch, known| {
                    self.0.rearm(watch, known)
                });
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
