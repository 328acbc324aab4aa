//! [`AsyncFd`], the public face of a readiness source, and its guards.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::task::{Context, Poll};
use std::{fmt, io};

use super::errors::{AsyncFdRegisterError, TryIoError};
use crate::netpoll::{Interest, Kind, Ready, ReadyEvent, Registration, Source};
use crate::runtime::current_netpoller;

const BOTH: Interest = Interest::READABLE.add(Interest::WRITABLE);

/// Lets tasks wait for a non-blocking descriptor that gmp has no type for: a terminal, a netlink
/// socket, an eventfd. Regular files cannot be polled.
///
/// The OS reports only that a descriptor has *become* ready, so the runtime takes it to be ready
/// until told otherwise. Tell it when an operation answers `WouldBlock`, and only then: a state
/// that is cleared while it holds may never be reported again. [`async_io`](Self::async_io) and
/// the guards' `try_io` do that for you.
///
/// Any number of tasks may be in the `async` methods, which are cancel safe. The `poll_*` methods
/// wake only their latest caller in each direction. Once the runtime has shut down, both fail.
///
/// ```
/// use gmp::io::{Interest, unix::AsyncFd};
/// use std::os::unix::net::UnixDatagram;
///
/// # gmp::block_on(async {
/// let (ours, theirs) = UnixDatagram::pair()?;
/// ours.set_nonblocking(true)?;
/// // SAFETY: the socket owns its descriptor, and is not replaced.
/// let ours = unsafe { AsyncFd::register(ours)? };
///
/// theirs.send(b"ping")?;
/// let length = ours.async_io(Interest::READABLE, |socket| socket.recv(&mut [0; 16])).await?;
/// assert_eq!(length, 4);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct AsyncFd<T: AsRawFd> {
    /// `None` only while `into_inner` ends.
    source: Option<Source<T>>,
}

impl<T: AsRawFd> AsyncFd<T> {
    /// Registers `inner` with the current runtime, for reading and writing.
    ///
    /// # Safety
    ///
    /// For as long as this value holds `inner`, its `as_raw_fd` must return one descriptor, which
    /// stays open and is not made to refer to another file.
    ///
    /// # Panics
    ///
    /// Outside a runtime with I/O enabled, as do all the constructors.
    #[track_caller]
    pub unsafe fn register(inner: T) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::watch(inner, BOTH)
    }

    /// Registers `inner` for just the events in `interest`.
    ///
    /// # Safety
    ///
    /// As for [`register`](Self::register).
    #[track_caller]
    pub unsafe fn register_with_interest(
        inner: T,
        interest: Interest,
    ) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::watch(inner, interest)
    }

    /// [`register`](Self::register), with its demands unmarked, and without `inner` in the error.
    #[deprecated = "nothing here keeps the descriptor open; use `AsyncFd::register`"]
    #[track_caller]
    pub fn new(inner: T) -> io::Result<Self> {
        Ok(Self::watch(inner, BOTH)?)
    }

    /// [`register_with_interest`](Self::register_with_interest), with its demands unmarked, and
    /// without `inner` in the error.
    #[deprecated = "nothing here keeps the descriptor open; use `AsyncFd::register_with_interest`"]
    #[track_caller]
    pub fn with_interest(inner: T, interest: Interest) -> io::Result<Self> {
        Ok(Self::watch(inner, interest)?)
    }

    /// [`register`](Self::register), with its demands unmarked.
    #[deprecated = "nothing here keeps the descriptor open; use `AsyncFd::register`"]
    #[track_caller]
    pub fn try_new(inner: T) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::watch(inner, BOTH)
    }

    /// [`register_with_interest`](Self::register_with_interest), with its demands unmarked.
    #[deprecated = "nothing here keeps the descriptor open; use `AsyncFd::register_with_interest`"]
    #[track_caller]
    pub fn try_with_interest(
        inner: T,
        interest: Interest,
    ) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::watch(inner, interest)
    }

    #[track_caller]
    fn watch(inner: T, interest: Interest) -> Result<Self, AsyncFdRegisterError<T>> {
        match Source::assuming(
            current_netpoller(),
            inner,
            interest,
            Kind::Foreign,
            Ready::EMPTY,
        ) {
            Ok(source) => Ok(AsyncFd {
                source: Some(source),
            }),
            Err((inner, cause)) => Err(AsyncFdRegisterError { inner, cause }),
        }
    }

    fn source(&self) -> &Source<T> {
        self.source
            .as_ref()
            .expect("only `into_inner` takes the source")
    }

    fn parts_mut(&mut self) -> (&Registration, &mut T) {
        self.source
            .as_mut()
            .expect("only `into_inner` takes the source")
            .parts_mut()
    }

    /// The object.
    pub fn get_ref(&self) -> &T {
        self.source().get_ref()
    }

    /// The object. It must keep its descriptor.
    pub fn get_mut(&mut self) -> &mut T {
        self.parts_mut().1
    }

    /// Takes the object out of the runtime, and leaves its descriptor open.
    pub fn into_inner(mut self) -> T {
        self.source
            .take()
            .expect("only `into_inner` takes the source")
            .into_inner()
    }

    /// Waits for any of the states in `interest`. The guard tells which hold, which may be none.
    pub async fn ready(&self, interest: Interest) -> io::Result<AsyncFdReadyGuard<'_, T>> {
        Ok(AsyncFdReadyGuard {
            event: self.source().ready(interest).await?,
            owner: self,
        })
    }

    /// [`ready`](Self::ready), with a guard that can change the object.
    pub async fn ready_mut(
        &mut self,
        interest: Interest,
    ) -> io::Result<AsyncFdReadyMutGuard<'_, T>> {
        let registration: &Registration = self.parts_mut().0;
        Ok(AsyncFdReadyMutGuard {
            event: registration.ready(interest).await?,
            owner: self,
        })
    }

    /// Waits until there may be something to read.
    pub async fn readable(&self) -> io::Result<AsyncFdReadyGuard<'_, T>> {
        self.ready(Interest::READABLE).await
    }

    /// [`readable`](Self::readable), with a guard that can change the object.
    pub async fn readable_mut(&mut self) -> io::Result<AsyncFdReadyMutGuard<'_, T>> {
        self.ready_mut(Interest::READABLE).await
    }

    /// Waits until there may be room to write.
    pub async fn writable(&self) -> io::Result<AsyncFdReadyGuard<'_, T>> {
        self.ready(Interest::WRITABLE).await
    }

    /// [`writable`](Self::writable), with a guard that can change the object.
    pub async fn writable_mut(&mut self) -> io::Result<AsyncFdReadyMutGuard<'_, T>> {
        self.ready_mut(Interest::WRITABLE).await
    }

    /// [`readable`](Self::readable) for a hand-written future.
    pub fn poll_read_ready<'a>(
        &'a self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyGuard<'a, T>>> {
        self.source()
            .poll_ready(cx, Interest::READABLE)
            .map_ok(|event| AsyncFdReadyGuard { event, owner: self })
    }

    /// [`readable_mut`](Self::readable_mut) for a hand-written future.
    pub fn poll_read_ready_mut<'a>(
        &'a mut self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyMutGuard<'a, T>>> {
        self.source()
            .poll_ready(cx, Interest::READABLE)
            .map_ok(|event| AsyncFdReadyMutGuard { event, owner: self })
    }

    /// [`writable`](Self::writable) for a hand-written future.
    pub fn poll_write_ready<'a>(
        &'a self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyGuard<'a, T>>> {
        self.source()
            .poll_ready(cx, Interest::WRITABLE)
            .map_ok(|event| AsyncFdReadyGuard { event, owner: self })
    }

    /// [`writable_mut`](Self::writable_mut) for a hand-written future.
    pub fn poll_write_ready_mut<'a>(
        &'a mut self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyMutGuard<'a, T>>> {
        self.source()
            .poll_ready(cx, Interest::WRITABLE)
            .map_ok(|event| AsyncFdReadyMutGuard { event, owner: self })
    }

    /// Runs `f` each time the descriptor is ready for `interest`, which should name one direction,
    /// until it does not answer `WouldBlock`.
    pub async fn async_io<R>(
        &self,
        interest: Interest,
        mut f: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.source().async_io(interest, || f(self.get_ref())).await
    }

    /// [`async_io`](Self::async_io) for an operation that changes the object.
    pub async fn async_io_mut<R>(
        &mut self,
        interest: Interest,
        mut f: impl FnMut(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        let (registration, inner): (&Registration, &mut T) = self.parts_mut();
        registration.async_io(interest, || f(inner)).await
    }

    /// Runs `f` if the descriptor is ready for `interest`, and else answers `WouldBlock`. The same
    /// answer from `f` clears that readiness.
    pub fn try_io<R>(
        &self,
        interest: Interest,
        f: impl FnOnce(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.source().try_io(interest, || f(self.get_ref()))
    }

    /// [`try_io`](Self::try_io) for an operation that changes the object.
    pub fn try_io_mut<R>(
        &mut self,
        interest: Interest,
        f: impl FnOnce(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        let (registration, inner): (&Registration, &mut T) = self.parts_mut();
        registration.try_io(interest, || f(inner))
    }
}

impl<T: AsRawFd> Drop for AsyncFd<T> {
    /// Takes the descriptor out of the runtime, and then drops the object.
    fn drop(&mut self) {
        self.source = None;
    }
}

impl<T: AsRawFd> AsRawFd for AsyncFd<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.get_ref().as_raw_fd()
    }
}

impl<T: AsRawFd> AsFd for AsyncFd<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: whoever registered the object promised that its descriptor stays open.
        unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) }
    }
}

impl<T: AsRawFd + fmt::Debug> fmt::Debug for AsyncFd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncFd").field(self.get_ref()).finish()
    }
}

/// The readiness that an [`AsyncFd`] had at one moment. Dropping it leaves that readiness set.
#[derive(Debug)]
#[must_use = "use `try_io`, or say with `clear_ready` or `retain_ready` whether it is still ready"]
pub struct AsyncFdReadyGuard<'a, T: AsRawFd> {
    event: ReadyEvent,
    owner: &'a AsyncFd<T>,
}

/// An [`AsyncFdReadyGuard`] that can change the object.
#[derive(Debug)]
#[must_use = "use `try_io`, or say with `clear_ready` or `retain_ready` whether it is still ready"]
pub struct AsyncFdReadyMutGuard<'a, T: AsRawFd> {
    event: ReadyEvent,
    owner: &'a mut AsyncFd<T>,
}

/// `$lent` is how `try_io` lends out the `AsyncFd`.
macro_rules! guard_methods {
    ($lent:ty) => {
        /// The states that held, less those that have been cleared through this guard.
        pub fn ready(&self) -> Ready {
            self.event.ready
        }

        /// Says that an operation would have blocked, so that the next wait is for a new event.
        ///
        /// An event that has come since the guard was made is kept, and so is a closed direction.
        pub fn clear_ready(&mut self) {
            self.clear_ready_matching(Ready::ALL);
        }

        /// [`clear_ready`](Self::clear_ready) for only some states. After a wait for both
        /// directions, clear just the one that would have blocked.
        pub fn clear_ready_matching(&mut self, ready: Ready) {
            self.owner
                .source()
                .clear(self.event.without(Ready::ALL - ready));
            self.event = self.event.without(ready);
        }

        /// Does nothing, and shows that the readiness is left set on purpose.
        pub fn retain_ready(&mut self) {}

        /// Runs `f`. If it answers `WouldBlock`, clears the readiness and fails: wait again.
        pub fn try_io<R>(
            &mut self,
            f: impl FnOnce($lent) -> io::Result<R>,
        ) -> Result<io::Result<R>, TryIoError> {
            match f(self.owner) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.clear_ready();
                    Err(TryIoError(()))
                }
                outcome => Ok(outcome),
            }
        }
    };
}

impl<'a, T: AsRawFd> AsyncFdReadyGuard<'a, T> {
    guard_methods!(&'a AsyncFd<T>);

    /// The `AsyncFd`.
    pub fn get_ref(&self) -> &'a AsyncFd<T> {
        self.owner
    }

    /// The object in the `AsyncFd`.
    pub fn get_inner(&self) -> &'a T {
        self.owner.get_ref()
    }
}

impl<T: AsRawFd> AsyncFdReadyMutGuard<'_, T> {
    guard_methods!(&mut AsyncFd<T>);

    /// The `AsyncFd`.
    pub fn get_ref(&self) -> &AsyncFd<T> {
        self.owner
    }

    /// The `AsyncFd`, to change.
    pub fn get_mut(&mut self) -> &mut AsyncFd<T> {
        self.owner
    }

    /// The object in the `AsyncFd`.
    pub fn get_inner(&self) -> &T {
        self.owner.get_ref()
    }

    /// The object in the `AsyncFd`, to change. It must keep its descriptor.
    pub fn get_inner_mut(&mut self) -> &mut T {
        self.owner.get_mut()
    }
}
