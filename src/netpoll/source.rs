//! [`Source`]: the one way in which a non-blocking descriptor becomes something to await.

#[cfg(all(windows, feature = "net"))]
mod self_reporting;
#[cfg(feature = "net")]
mod sockets;

use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::{fmt, io};

use super::Netpoller;
use super::descriptors::Counts;
use super::readiness::{Readiness, ReadyEvent, Seat};
use crate::sys::poller::{Pollable, RawDescriptor, Watch};
use crate::sys::{Interest, Ready};
#[cfg(any(feature = "net", all(unix, feature = "process")))]
use {crate::coop, crate::torn, std::task::Context, std::task::ready};

/// What the outcome of an operation proves about a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "which kinds there are depends on the features")]
pub(crate) enum Kind {
    /// A TCP connection. A short transfer shows that the next would block, which saves the call
    /// that would find that out. Once it has had urgent data, at which a read ends, only a short
    /// write does. A closed direction stays closed.
    #[cfg(feature = "net")]
    Stream,
    /// The same for a Unix socket, where a short read proves nothing: it also ends at passed
    /// descriptors, at another sender's credentials, and at the end of a packet.
    #[cfg(feature = "net")]
    LocalStream,
    /// A pipe, a datagram socket, a listener or a pidfd. A short read may just be one packet.
    /// `WouldBlock` disproves even "closed": a FIFO can get a new peer, and a datagram's error
    /// passes.
    Discrete,
    /// Like `Discrete`, for one that the runtime opens for itself. The metrics leave it out.
    Own,
    /// A user's descriptor. Only `WouldBlock` proves anything, and a closed direction stays closed.
    #[cfg(all(unix, feature = "net"))]
    Foreign,
}

impl Kind {
    /// The kind of a stream that is connected to `peer`.
    #[cfg(feature = "net")]
    pub(crate) fn of_stream_to(peer: &socket2::SockAddr) -> Kind {
        match peer.is_ipv4() || peer.is_ipv6() {
            true => Kind::Stream,
            false => Kind::LocalStream,
        }
    }

    fn is_tcp(self) -> bool {
        match self {
            #[cfg(feature = "net")]
            Kind::Stream => true,
            _ => false,
        }
    }

    /// What gmp registers for one direction, such as a pipe or a pidfd, has no half to close.
    fn may_half_close(self, interest: Interest) -> bool {
        let is_known = matches!(self, Kind::Discrete | Kind::Own);
        interest.is_readable() && (interest.is_writable() || !is_known)
    }
}

/// A non-blocking I/O object that is registered with a netpoller.
///
/// It is registered once, and taken out again before the object is dropped. The methods for
/// waiting are those of [`Registration`], to which it derefs:
///
/// | To | Call | Waiters | Budget |
/// |---|---|---|---|
/// | write a `poll_*` method | `poll_io`, `poll_transfer`, `poll_ready` | the latest reader and the latest writer | one unit |
/// | write an `async fn` on `&self` | `async_io` | any number | one unit |
/// | only wait | `ready` | any number | none |
/// | never wait | `try_io` | | none |
/// | be called back without a task | `poll_ready_with` | as `poll_io` | none |
///
/// ```text
/// let pipe = Source::new(current_netpoller(), file, Interest::READABLE, Kind::Discrete)?;
/// pipe.poll_io(cx, Interest::READABLE, || pipe.get_ref().read(buffer))
/// ```
///
/// Once the netpoller has shut down, everything that could wait fails with the error that
/// [`is_shutdown_error`](super::is_shutdown_error) knows.
///
/// # With a waker of your own
///
/// To serve a descriptor with no task, such as a signal pipe, implement `Wake` for its owner and
/// run this both at the start and in `wake`:
///
/// ```text
/// while let Poll::Ready(Ok(event)) = source.poll_ready_with(&waker, Interest::READABLE) {
///     read_until_it_would_block();
///     source.clear(event);
/// }
/// ```
///
/// An event uses the waker up, and `Pending` means that it is in place again. `wake` runs on
/// whichever thread polled, with no lock and no token held, so it may use or drop the source. It
/// may overlap the call that left the waker. The waker is also called by `shut_down`, and dropped
/// with the source; if it owns the source, only an event or `shut_down` ends that cycle.
pub(crate) struct Source<T> {
    // The order of the fields is what deletes the descriptor before it is closed.
    registration: Registration,
    io: T,
}

impl<T: Pollable> Source<T> {
    /// Registers `io`, which must be non-blocking, and keep its descriptor open while it lives.
    #[cfg(unix)]
    pub(crate) fn new(
        netpoller: Arc<Netpoller>,
        io: T,
        interest: Interest,
        kind: Kind,
    ) -> io::Result<Self> {
        Self::assuming(netpoller, io, interest, kind, Ready::EMPTY).map_err(|(_, error)| error)
    }

    /// Like `new`, but the first operations in `assumed` are tried without waiting for an event,
    /// and a failure gives `io` back.
    pub(crate) fn assuming(
        netpoller: Arc<Netpoller>,
        io: T,
        interest: Interest,
        kind: Kind,
        assumed: Ready,
    ) -> Result<Self, (T, io::Error)> {
        let descriptor: RawDescriptor = io.descriptor();
        let watch = |key| Watch {
            descriptor,
            key,
            interest,
            may_half_close: kind.may_half_close(interest),
            hears_urgent_data: kind.is_tcp(),
        };
        let table = &netpoller.descriptors.table;
        let cell = match table.insert(|key| Readiness::new(watch(key), assumed)) {
            Ok(cell) => cell,
            Err(error) => return Err((io, error)),
        };
        // SAFETY: `io` keeps the descriptor open, and the registration, which deletes it, is
        // dropped first.
        if let Err(error) = unsafe { netpoller.descriptors.poller().add(&cell.watch) } {
            table.remove(&cell);
            return Err((io, error));
        }
        count(&netpoller, kind, |it| &it.registered);
        Ok(Source {
            registration: Registration {
                netpoller,
                cell,
                kind,
                #[cfg(any(feature = "net", all(unix, feature = "process")))]
                calls: torn::Stream::new(),
                #[cfg(feature = "net")]
                cork: Default::default(),
            },
            io,
        })
    }
}

impl<T> Source<T> {
    #[cfg(any(feature = "net", all(unix, feature = "process")))]
    #[inline]
    pub(crate) fn get_ref(&self) -> &T {
        &self.io
    }

    /// The caller must leave the object its descriptor.
    #[cfg(all(unix, feature = "net"))]
    #[inline]
    pub(crate) fn parts_mut(&mut self) -> (&Registration, &mut T) {
        (&self.registration, &mut self.io)
    }

    /// Takes the object out of the netpoller. It is still non-blocking.
    #[cfg(any(feature = "net", all(unix, feature = "process")))]
    pub(crate) fn into_inner(self) -> T {
        drop(self.registration);
        self.io
    }
}

impl<T> Deref for Source<T> {
    type Target = Registration;

    #[inline]
    fn deref(&self) -> &Registration {
        &self.registration
    }
}

impl<T: fmt::Debug> fmt::Debug for Source<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.io.fmt(f)
    }
}

/// The part of a [`Source`] that does not depend on the object's type.
pub(crate) struct Registration {
    netpoller: Arc<Netpoller>,
    cell: Arc<Readiness>,
    kind: Kind,
    #[cfg(any(feature = "net", all(unix, feature = "process")))]
    calls: torn::Stream,
    #[cfg(feature = "net")]
    cork: super::cork::LazyCork,
}

// A panic in an operation or a waker leaves the cell whole.
impl UnwindSafe for Registration {}
impl RefUnwindSafe for Registration {}

impl Registration {
    /// Forgets the states of `event`, because an operation begun after it would have blocked.
    #[inline]
    pub(crate) fn clear(&self, event: ReadyEvent) {
        let event: ReadyEvent = match matches!(self.kind, Kind::Discrete | Kind::Own) {
            true => event,
            false => event.without(Ready::CLOSED),
        };
        if self.netpoller.descriptors.poller().is_oneshot() {
            self.cell.clear_and_rearm(event, |watch, known| {
                self.netpoller.descriptors.rearm(watch, known)
            });
        } else {
            self.cell.clear(event);
        }
    }

    /// [`poll_ready`](Self::poll_ready) outside any task's budget.
    #[inline(always)]
    pub(crate) fn poll_ready_with(
        &self,
        waker: &Waker,
        interest: Interest,
    ) -> Poll<io::Result<ReadyEvent>> {
        let seat: Seat<'_> = if interest.is_writable() {
            Seat::Writer
        } else {
            Seat::Reader
        };
        self.cell.poll(interest.satisfied_by(), seat, waker)
    }

    /// Waits for `interest`, which names one direction, in place of whoever did so before.
    #[cfg(any(feature = "net", all(unix, feature = "process")))]
    #[inline(always)]
    pub(crate) fn poll_ready(
        &self,
        cx: &mut Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<ReadyEvent>> {
        self.calls.note_use(match interest.is_writable() {
            true => torn::Direction::Write,
            false => torn::Direction::Read,
        });
        let unit = ready!(coop::poll_proceed(cx));
        let outcome: io::Result<ReadyEvent> = ready!(self.poll_ready_with(cx.waker(), interest));
        unit.made_progress();
        Poll::Ready(outcome)
    }

    /// Runs `operation` whenever the descriptor is ready, until it does not answer `WouldBlock`.
    #[cfg(any(feature = "net", all(unix, feature = "process")))]
    #[inline]
    pub(crate) fn poll_io<R>(
        &self,
        cx: &mut Context<'_>,
        interest: Interest,
        mut operation: impl FnMut() -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        loop {
            let event: ReadyEvent = ready!(self.poll_ready(cx, interest))?;
            if let Some(outcome) = self.attempt(event, &mut operation) {
                return Poll::Ready(outcome);
            }
        }
    }

    /// Runs `operation` on the strength of `event`. `None` if it would block, which clears that.
    #[cfg(any(feature = "net", all(unix, feature = "process")))]
    #[inline(always)]
    pub(crate) fn attempt<R>(
        &self,
        event: ReadyEvent,
        operation: impl FnOnce() -> io::Result<R>,
    ) -> Option<io::Result<R>> {
        let outcome = operation();
        crate::explore::point();
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.clear(event);
                None
            }
            outcome => Some(outcome),
        }
    }
}

#[inline]
fn count(netpoller: &Netpoller, kind: Kind, counter: impl FnOnce(&Counts) -> &AtomicU64) {
    if let Some(counts) = (netpoller.descriptors.counts.get()).filter(|_| kind != Kind::Own) {
        counter(counts).fetch_add(1, Relaxed);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let descriptors = &self.netpoller.descriptors;
        descriptors.table.remove(&self.cell);
        // SAFETY: the watch was added when the registration was made. If the deletion fails, the
        // events that still come carry a key that nobody has.
        let _ = unsafe { descriptors.poller().delete(&self.cell.watch) };
        count(&self.netpoller, self.kind, |it| &it.deregistered);
    }
}
