//! The thread that waits for standard input, and reads it.
//!
//! A read of a terminal can last for ever and cannot be cancelled, and a stream is not told when its
//! caller gives up. So the thread reads only input that was there when a caller polled. Otherwise it
//! waits for input, takes none, and wakes the callers: one that still wants it polls again.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::io::offload::{Baton, Held, Incoming};
use crate::primitive::lock;
use crate::sys::PerProcess;
use crate::sys::stdin::{Bell, is_buffered, is_readable};
use crate::sys::thread::{SignalMask, spawn_quiet};

/// How long the thread waits for another order before it exits.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// A look into std's buffer costs a thread. Where the buffer is probably empty, the OS gets this
/// long to bring input first, which also limits how often a loop around `select!` causes a look.
const BEFORE_A_LOOK: Duration = Duration::from_millis(10);

/// One for the process, so that input outlives the handle and the runtime that asked for it.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) input: Baton<Incoming>,
    desk: Mutex<Desk>,
    ordered: Condvar,
    /// Made for the first wait.
    bell: OnceLock<Option<Bell>>,
}

#[derive(Default)]
struct Desk {
    /// What the thread has yet to begin.
    order: Option<Order>,
    has_thread: bool,
}

struct Order {
    incoming: Held<Incoming>,
    len: usize,
    /// The OS had input when the caller polled.
    was_readable: bool,
}

impl Reader {
    pub(super) fn get() -> &'static Reader {
        static READER: PerProcess<Reader> = PerProcess::new();
        READER.get()
    }

    /// `incoming` comes back with up to `len` bytes, or empty once there are some to order.
    /// Fails if the OS refuses the thread.
    pub(super) fn order(&'static self, mut incoming: Held<Incoming>, len: usize) -> io::Result<()> {
        incoming.begin_call();
        let was_readable = is_readable(Duration::ZERO);
        let mut desk = self.desk();
        if !desk.has_thread {
            let mask = SignalMask::current();
            spawn_quiet("gmp-stdin", move || {
                mask.apply_to_terminal_reads();
                self.serve();
            })?;
            desk.has_thread = true;
        }
        desk.order = Some(Order {
            incoming,
            len,
            was_readable,
        });
        drop(desk);
        self.ordered.notify_one();
        Ok(())
    }

    /// For a caller that finds an older order under way. Since that began, a reader of
    /// [`std::io::stdin`] may have left input in std's buffer, of which the OS says nothing.
    pub(super) fn look_again(&self) {
        if let Some(Some(bell)) = self.bell.get() {
            bell.ring();
        }
    }

    fn desk(&self) -> MutexGuard<'_, Desk> {
        lock(&self.desk)
    }

    fn serve(&self) {
        // A read that got less than it asked for has emptied std's buffer.
        let mut was_short = false;
        while let Some(mut order) = self.next_order() {
            if order.was_readable || self.wait_unless_buffered(was_short) {
                order.incoming.fetch(io::stdin(), order.len);
                was_short = order.incoming.ahead() < order.len;
            } else {
                // Input has come, perhaps into std's buffer. The next order is not to wait for more.
                was_short = false;
            }
        }
    }

    fn next_order(&self) -> Option<Order> {
        let (mut desk, _) = (self.ordered)
            .wait_timeout_while(self.desk(), KEEP_ALIVE, |desk| desk.order.is_none())
            .unwrap_or_else(PoisonError::into_inner);
        desk.has_thread = desk.order.is_some();
        desk.order.take()
    }

    /// True if the thread is to read now: std's buffer has input, or there is no way to find out.
    /// False once new input has come.
    fn wait_unless_buffered(&self, probably_empty: bool) -> bool {
        let Some(bell) = self.bell.get_or_init(Bell::new) else {
            return true;
        };
        if probably_empty && is_readable(BEFORE_A_LOOK) {
            return false;
        }
        if is_buffered() != Some(false) {
            return true;
        }
        let has_come = || is_readable(BEFORE_A_LOOK) || is_buffered() != Some(false);
        while !bell.wait_for_input() && !has_come() {}
        false
    }
}
