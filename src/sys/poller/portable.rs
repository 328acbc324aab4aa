//! The backend for every OS that `polling` supports: edge-triggered where it can be, else oneshot.

use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use polling::{Event, PollMode};

use super::{Block, Watch, descriptor};
use crate::sys::{Interest, Ready};

/// A wait for a later deadline ends early. Apple's `kevent` refuses a timeout of some years.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Poller {
    queue: polling::Poller,
    mode: PollMode,
}

impl Poller {
    /// The end of a stream may hide behind the same event as its last bytes.
    #[cfg(feature = "net")]
    pub(crate) const REPORTS_HALF_CLOSE: bool = false;

    pub(crate) fn new() -> io::Result<Poller> {
        let queue: polling::Poller = polling::Poller::new()?;
        let edge: bool = queue.supports_edge() && !cfg!(gmp_oneshot_poller);
        Ok(Poller {
            queue,
            mode: if edge {
                PollMode::Edge
            } else {
                PollMode::Oneshot
            },
        })
    }

    /// # Safety
    ///
    /// The descriptor stays open until it has been passed to [`Poller::delete`].
    pub(crate) unsafe fn add(&self, watch: &Watch) -> io::Result<()> {
        descriptor::validate(watch.descriptor)?;
        let event: Event = request(watch, Ready::EMPTY);
        // SAFETY: the caller's promise, for both calls.
        let added: io::Result<()> = unsafe {
            self.queue
                .add_with_mode(watch.descriptor, event, self.mode)
                .and_then(|()| self.confirm(watch, event))
        };
        added.inspect_err(|error| {
            // `polling` lists a descriptor before it asks the OS. Left there, it would have every
            // later one with this number refused as a duplicate.
            if error.kind() != io::ErrorKind::AlreadyExists {
                // SAFETY: the descriptor is validated and open, and nobody else has added it.
                let _ = unsafe { self.delete(watch) };
            }
        })
    }

    /// # Safety
    ///
    /// `watch` was added, and has not been deleted.
    pub(crate) unsafe fn delete(&self, watch: &Watch) -> io::Result<()> {
        if reports_itself(watch) {
            return Ok(());
        }
        // SAFETY: `add` validated the descriptor, and its caller keeps it open.
        self.queue
            .delete(unsafe { descriptor::borrow(watch.descriptor) })
    }

    /// Tells whether each event disarms its descriptor until [`Poller::rearm`].
    #[inline]
    pub(crate) fn is_oneshot(&self) -> bool {
        self.mode == PollMode::Oneshot
    }

    /// Asks for one more event, about whatever is not `known` to be ready already.
    ///
    /// # Safety
    ///
    /// As for [`Poller::delete`].
    pub(crate) unsafe fn rearm(&self, watch: &Watch, known: Ready) -> io::Result<()> {
        let event: Event = request(watch, known);
        let is_wanted = event.readable || event.writable || event.is_priority();
        if !self.is_oneshot() || !is_wanted || reports_itself(watch) {
            return Ok(());
        }
        // SAFETY: `add` validated the descriptor, and its caller keeps it open.
        unsafe {
            self.queue
                .modify(descriptor::borrow(watch.descriptor), event)?;
            self.confirm(watch, event)
        }
    }

    /// Makes sure that a wait which has just begun knows of the request for `event`.
    ///
    /// On Windows, `polling` looks whether a wait is under way, and if not queues the request for
    /// the next. A wait that begins between those two steps misses it, and may sleep for ever. A
    /// second request either finds that wait and goes to the OS, or shows that the first was queued
    /// in time. It makes no system call otherwise.
    ///
    /// # Safety
    ///
    /// As for [`Poller::delete`].
    unsafe fn confirm(&self, watch: &Watch, event: Event) -> io::Result<()> {
        if !cfg!(windows) {
            return Ok(());
        }
        // Pairs with the swap by which a wait announces itself before it empties that queue.
        fence(SeqCst);
        // SAFETY: the caller's promise.
        self.queue
            .modify(unsafe { descriptor::borrow(watch.descriptor) }, event)
    }

    pub(crate) fn notify(&self) {
        self.queue
            .notify()
            .expect("gmp cannot wake the thread that waits for I/O");
    }

    #[cfg(all(unix, tokio_unstable))]
    pub(crate) fn descriptor(&self) -> Option<std::os::fd::RawFd> {
        descriptor::queue_of(&self.queue)
    }

    pub(crate) fn has_events(&self) -> bool {
        descriptor::has_events(&self.queue)
    }

    /// Replaces `events` with at most `limit` new ones. `limit` is positive.
    pub(crate) fn wait(&self, events: &mut Events, limit: usize, block: Block) -> io::Result<()> {
        let list: &mut polling::Events = events.emptied(limit);
        match block {
            Block::Never => self.queue.wait(list, Some(Duration::ZERO)),
            Block::Until(deadline) => {
                let delay = deadline.saturating_duration_since(Instant::now());
                self.queue.wait(list, Some(delay.min(LONGEST_WAIT)))
            }
            Block::Forever => self.queue.wait(list, None),
        }
        .map(drop)
    }
}

/// A named pipe of Windows has a cell in the netpoller, and no descriptor in the queue.
fn reports_itself(watch: &Watch) -> bool {
    descriptor::validate(watch.descriptor).is_err()
}

fn request(watch: &Watch, known: Ready) -> Event {
    let interest: Interest = watch.interest;
    // Errors come unasked, but only with a direction: kqueue has no filter for them alone.
    let reads: bool = interest.is_readable() || interest == Interest::ERROR;
    let writes: bool = interest.is_writable();
    let mut event: Event = Event::new(
        watch.key,
        reads && !known.is_readable(),
        writes && !known.is_writable(),
    );
    event.set_priority(interest.is_urgent() && !known.meets(Ready::URGENT | Ready::READ_CLOSED));
    event
}

/// `is_err` says the same on Windows, macOS and the BSDs, but needs a `polling` that would force
/// updates on older lock files.
#[allow(deprecated)]
fn has_failed(event: &Event) -> bool {
    event.is_connect_failed() == Some(true)
}

/// kqueue has an event for each direction, and `polling` shows the end of input as both at once.
fn is_end_of_input(event: &Event) -> bool {
    let is_kqueue = cfg!(any(
        target_vendor = "apple",
        target_os = "freebsd",
        target_os = "netbsd",
        target_os = "openbsd",
        target_os = "dragonfly",
    ));
    is_kqueue && event.readable && event.writable
}

/// What one `wait` found.
///
/// The limit of a `polling` list is its capacity, so there is a list for each limit in use. The
/// latest comes first.
#[derive(Default)]
pub(crate) struct Events(Vec<(usize, polling::Events)>);

impl Events {
    fn emptied(&mut self, limit: usize) -> &mut polling::Events {
        let place: usize = self
            .0
            .iter()
            .position(|(own, _)| *own == limit)
            .unwrap_or_else(|| {
                let capacity: NonZeroUsize = NonZeroUsize::new(limit).unwrap_or(NonZeroUsize::MIN);
                self.0
                    .push((limit, polling::Events::with_capacity(capacity)));
                self.0.len() - 1
            });
        self.0.swap(0, place);
        self.0[0].1.clear();
        &mut self.0[0].1
    }

    #[cfg(tokio_unstable)]
    pub(crate) fn len(&self) -> usize {
        self.0.first().map_or(0, |(_, list)| list.len())
    }

    /// Each event's key and readiness.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, Ready)> {
        self.0
            .iter()
            .take(1)
            .flat_map(|(_, list)| list.iter())
            .map(|event| {
                let ready: Ready = Ready::READABLE.only_if(event.readable)
                    | Ready::WRITABLE.only_if(event.writable)
                    | Ready::READ_CLOSED.only_if(is_end_of_input(&event))
                    | Ready::CLOSED.only_if(event.is_interrupt())
                    | Ready::URGENT.only_if(event.is_priority())
                    | Ready::ERROR.only_if(has_failed(&event));
                (event.key, ready)
            })
    }
}
