//! Listening for any Unix signal.

use std::ffi::c_int;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use crate::coop::{self, RestoreOnPending};
use crate::observe::waits::{WaitKind, WaitsOn};
use crate::runtime::{current_netpoller, try_current_netpoller};
use crate::signal_relay::Listener;

/// Which signal to listen for.
///
/// ```
/// use gmp::signal::unix::SignalKind;
///
/// assert_eq!(SignalKind::terminate(), SignalKind::from_raw(15));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SignalKind(c_int);

macro_rules! kinds {
    ($($(#[$attribute:meta])* $name:ident = $number:ident;)*) => {$(
        #[doc = concat!("`", stringify!($number), "`:")]
        $(#[$attribute])*
        pub const fn $name() -> Self {
            SignalKind(libc::$number)
        }
    )*};
}

impl SignalKind {
    /// The signal with this number, such as a real-time one.
    pub const fn from_raw(signum: c_int) -> Self {
        SignalKind(signum)
    }

    /// The signal's number on this system.
    pub const fn as_raw_value(&self) -> c_int {
        self.0
    }

    kinds! {
        /// a timer set with `alarm` has run out.
        alarm = SIGALRM;
        /// a child process has ended, stopped or resumed.
        child = SIGCHLD;
        /// the terminal is gone. Daemons take it as a request to reload.
        hangup = SIGHUP;
        /// the user asks how things are going, with Ctrl-T.
        #[cfg(any(
            target_os = "dragonfly",
            target_os = "freebsd",
            target_os = "illumos",
            target_os = "macos",
            target_os = "netbsd",
            target_os = "openbsd",
        ))]
        info = SIGINFO;
        /// the user has pressed Ctrl-C.
        interrupt = SIGINT;
        /// a descriptor in `O_ASYNC` mode is ready.
        io = SIGIO;
        /// a write went to a pipe that nobody reads.
        pipe = SIGPIPE;
        /// the user has pressed Ctrl-\\.
        quit = SIGQUIT;
        /// a request to exit, as from `kill` or a service manager.
        terminate = SIGTERM;
        /// its meaning is up to the program.
        user_defined1 = SIGUSR1;
        /// its meaning is up to the program.
        user_defined2 = SIGUSR2;
        /// the terminal has a new size.
        window_change = SIGWINCH;
    }
}

impl From<c_int> for SignalKind {
    fn from(signum: c_int) -> Self {
        SignalKind(signum)
    }
}

impl From<SignalKind> for c_int {
    fn from(kind: SignalKind) -> Self {
        kind.0
    }
}

/// Starts to listen for `kind`, which [loses its default effect for good](super).
///
/// # Errors
///
/// For a number that is no signal, and for `SIGKILL`, `SIGSTOP`, `SIGILL`, `SIGFPE` and `SIGSEGV`,
/// which cannot be answered later.
///
/// # Panics
///
/// Outside a runtime, or in one whose I/O is off.
#[track_caller]
pub fn signal(kind: SignalKind) -> io::Result<Signal> {
    let listener: Listener = Listener::new(kind.0, &current_netpoller())?;
    Ok(Signal { kind, listener })
}

/// A listener for one signal, made by [`signal`].
///
/// Every listener hears every arrival, in whichever runtime it is polled. Several arrivals between
/// two polls count as one.
///
/// ```
/// use gmp::signal::unix::{SignalKind, signal};
///
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// let mut child_ended = signal(SignalKind::child())?;
/// std::process::Command::new("true").status()?;
/// child_ended.recv().await;
/// # Ok(()) }
/// ```
#[must_use = "a listener does nothing unless polled"]
pub struct Signal {
    kind: SignalKind,
    listener: Listener,
}

impl Signal {
    /// Waits for the next arrival. It never gives `None`. Cancelling loses nothing.
    pub async fn recv(&mut self) -> Option<()> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    /// [`recv`](Self::recv) for a hand-written future. Only the latest waker is called.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
        let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
        if let Some(netpoller) = try_current_netpoller() {
            self.listener.move_to(&netpoller);
        }
        // A runtime's end is no arrival, and `None` would be taken for one.
        let Poll::Ready(Ok(())) = self.listener.poll(cx.waker()) else {
            return Poll::Pending.waits_on(cx.waker(), WaitKind::Signal);
        };
        unit.made_progress();
        Poll::Ready(Some(()))
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Signal").field(&self.kind).finish()
    }
}
