//! Carries Unix signals from their handler to wakers.
//!
//! Signals belong to the process, so all its runtimes share one [`Hub`]: a table and a pipe. The
//! handler raises the signal's flag and then writes to the pipe. Each runtime that has a listener
//! watches the pipe with a [`Relay`]. Whichever hears it first drains it, and then takes the flags
//! and wakes the listeners of every runtime. A flag raised too late for that has its byte still to
//! come.
//!
//! A new listener hears a signal whose flag is still raised, if its runtime was already watching.
//! As on tokio, a loop that makes a new `ctrl_c` at each turn then loses no press while it keeps the
//! runtime's only thread busy.
//!
//! A runtime that is built in a forked child gets a new hub, or the parent would drain its bytes.
//! The inherited hub goes on serving the inherited runtimes.

use std::ffi::c_int;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Wake, Waker};
use std::{mem, panic};

use slab::Slab;

use crate::netpoll::{Interest, Kind, Netpoller, Source, shutdown_error};
use crate::primitive::{Mutex, MutexGuard};
use crate::sys::PerProcess;

type Table = Vec<Handled>;

struct Handled {
    number: c_int,
    raised: Arc<AtomicBool>,
    deliveries: u64,
    /// A seat for each listener.
    seats: Slab<Option<Waker>>,
}

/// A process's signals and their pipe, which is never closed.
pub(crate) struct Hub {
    /// The signals that have a handler. None is ever taken out.
    table: Mutex<Table>,
    reader: UnixStream,
    writer: UnixStream,
}

impl Hub {
    /// Opens the pipe the first time. Nothing else here needs a descriptor.
    pub(crate) fn get() -> io::Result<&'static Hub> {
        static HUB: PerProcess<OnceLock<Hub>> = PerProcess::new();
        let own = HUB.get();
        if let Some(hub) = own.get() {
            return Ok(hub);
        }
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(own.get_or_init(|| Hub {
            table: Mutex::default(),
            reader,
            writer,
        }))
    }

    fn install_handler(&'static self, signal: c_int) -> io::Result<Handled> {
        if signal <= 0 || signal_hook_registry::FORBIDDEN.contains(&signal) {
            return Err(io::Error::other(format!(
                "Refusing to register signal {signal}"
            )));
        }
        let raised: Arc<AtomicBool> = Arc::default();
        let flag: Arc<AtomicBool> = raised.clone();
        let handler = move || {
            // Pairs with the swap in `deliver`.
            flag.store(true, SeqCst);
            // The code that was interrupted may be about to read `errno`, and older versions of
            // the registry do not put it back.
            let interrupted = errno::errno();
            // A full pipe is readable already.
            let _ = (&self.writer).write(&[0]);
            errno::set_errno(interrupted);
        };
        // SAFETY: an atomic store, a write and `errno` are async-signal-safe, and none panics.
        unsafe { signal_hook_registry::register(signal, handler) }?;
        Ok(Handled {
            number: signal,
            raised,
            deliveries: 0,
            seats: Slab::new(),
        })
    }

    fn drain(&self) {
        let mut bytes: [u8; 128] = [0; 128];
        loop {
            match (&self.reader).read(&mut bytes) {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    }

    /// Passes each raised signal to those who listen now.
    fn deliver(&self) {
        self.wake_listeners(|signal| {
            let raised: bool = signal.raised.swap(false, SeqCst);
            signal.deliveries += u64::from(raised);
            raised
        });
    }

    fn wake_listeners(&self, mut of_signal: impl FnMut(&mut Handled) -> bool) {
        let mut wakers: Vec<Waker> = Vec::new();
        for signal in self.table.lock().iter_mut() {
            if of_signal(signal) {
                wakers.extend(signal.seats.iter_mut().filter_map(|(_, seat)| seat.take()));
            }
        }
        for waker in wakers {
            // The panic hook has shown it, and the other listeners still need their wakes.
            let _ = panic::catch_unwind(|| waker.wake());
        }
    }

    fn with_signal<R>(&self, signal: c_int, body: impl FnOnce(&mut Handled) -> R) -> R {
        let mut table = self.table.lock();
        let handled = table.iter_mut().find(|it| it.number == signal);
        body(handled.expect("a listener's signal has a handler"))
    }
}

/// One runtime's watch on the pipe. It is its own waker, and so needs no task.
struct Relay {
    hub: &'static Hub,
    source: Source<BorrowedFd<'static>>,
    #[cfg(feature = "signal")]
    netpoller: Arc<Netpoller>,
    started: AtomicBool,
    /// What was raised before the start has been delivered.
    caught_up: AtomicBool,
    stopped: AtomicBool,
}

impl Relay {
    fn of(netpoller: &Arc<Netpoller>) -> io::Result<Arc<Relay>> {
        netpoller.attachment(|| {
            let hub: &'static Hub = Hub::get()?;
            let reader: BorrowedFd<'static> = hub.reader.as_fd();
            Ok(Relay {
                hub,
                source: Source::new(netpoller.clone(), reader, Interest::READABLE, Kind::Own)?,
                #[cfg(feature = "signal")]
                netpoller: netpoller.clone(),
                started: AtomicBool::new(false),
                caught_up: AtomicBool::new(false),
                stopped: AtomicBool::new(false),
            })
        })
    }

    fn start(self: &Arc<Self>) {
        if !self.started.swap(true, SeqCst) {
            self.run();
        }
        // While no runtime watched the pipe, a flag may have stayed raised for any length of time.
        if !self.caught_up.load(SeqCst) {
            self.hub.deliver();
            self.caught_up.store(true, SeqCst);
        }
    }

    fn run(self: &Arc<Self>) {
        let waker: Waker = Waker::from(self.clone());
        while let Poll::Ready(event) = self.source.poll_ready_with(&waker, Interest::READABLE) {
            let Ok(event) = event else {
                // Pairs with the load in `Listener::poll`: it sees this, or its waker is taken.
                self.stopped.store(true, SeqCst);
                return self.hub.wake_listeners(|_| true);
            };
            self.hub.drain();
            self.source.clear(event);
            self.hub.deliver();
        }
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.run();
    }
}

/// Hears each delivery of one signal from now on. Those between two polls count as one.
pub(crate) struct Listener {
    signal: c_int,
    seat: usize,
    deliveries_seen: u64,
    relay: Arc<Relay>,
}

impl Listener {
    pub(crate) fn new(signal: c_int, netpoller: &Arc<Netpoller>) -> io::Result<Listener> {
        // First, so that a failure leaves the signal its default action.
        let relay: Arc<Relay> = Relay::of(netpoller)?;
        // Before the seat is taken, or this listener would hear what the start delivers.
        relay.start();
        let mut table: MutexGuard<'_, Table> = relay.hub.table.lock();
        let known = table.iter().position(|it| it.number == signal);
        let at = known.unwrap_or(table.len());
        if known.is_none() {
            table.push(relay.hub.install_handler(signal)?);
        }
        let handled = &mut table[at];
        let (seat, deliveries_seen) = (handled.seats.insert(None), handled.deliveries);
        drop(table);
        Ok(Listener {
            signal,
            seat,
            deliveries_seen,
            relay,
        })
    }

    /// Relies on `netpoller` from now on, unless that has shut down.
    #[cfg(feature = "signal")]
    pub(crate) fn move_to(&mut self, netpoller: &Arc<Netpoller>) {
        if Arc::ptr_eq(&self.relay.netpoller, netpoller) {
            return;
        }
        let Ok(relay) = Relay::of(netpoller) else {
            return;
        };
        if std::ptr::eq(relay.hub, self.relay.hub) {
            relay.start();
            self.relay = relay;
        } else if let Ok(mut moved) = Listener::new(self.signal, netpoller) {
            // This one was made before a fork. What it has not heard yet is in the inherited hub.
            let has_news = self.relay.hub.with_signal(self.signal, |signal| {
                signal.raised.load(SeqCst) || signal.deliveries != self.deliveries_seen
            });
            moved.deliveries_seen = moved.deliveries_seen.wrapping_sub(has_news.into());
            *self = moved;
        }
    }

    /// Fails once the netpoller that it relies on has shut down. Even then `waker` is called if
    /// another runtime hears the signal.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<io::Result<()>> {
        let mut waker: Option<Waker> = Some(waker.clone());
        let delivered: bool = self.relay.hub.with_signal(self.signal, |signal| {
            let news: bool =
                mem::replace(&mut self.deliveries_seen, signal.deliveries) != signal.deliveries;
            if !news {
                mem::swap(&mut signal.seats[self.seat], &mut waker);
            }
            news
        });
        if delivered {
            Poll::Ready(Ok(()))
        } else if self.relay.stopped.load(SeqCst) {
            Poll::Ready(Err(shutdown_error()))
        } else {
            Poll::Pending
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let waker = self.relay.hub.with_signal(self.signal, |signal| {
            let waker = signal.seats.remove(self.seat);
            crate::seats::shrink_if_sparse(&mut signal.seats);
            waker
        });
        drop(waker);
    }
}
