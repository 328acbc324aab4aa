//! Checks that each task ends exactly once, and is polled by one thread at a time until then.
//!
//! All accesses are relaxed, so that the checks do not order what the scheduler has failed to.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::task::Poll;

/// Tickets share these, but with so many a double drop seldom has a neighbour to hide behind.
const SLOTS: usize = 1 << 12;

static OPEN: [AtomicU32; SLOTS] = [const { AtomicU32::new(0) }; SLOTS];
static ISSUED: AtomicU64 = AtomicU64::new(0);

/// Has to be dropped, and only once.
pub struct Ticket(&'static AtomicU32);

impl Ticket {
    pub fn issue() -> Ticket {
        let slot: &AtomicU32 = &OPEN[ISSUED.fetch_add(1, Relaxed) as usize % SLOTS];
        slot.fetch_add(1, Relaxed);
        Ticket(slot)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        assert!(self.0.fetch_sub(1, Relaxed) > 0, "a task has ended twice");
    }
}

pub fn all_ended() -> bool {
    OPEN.iter().all(|slot| slot.load(Relaxed) == 0)
}

/// The number of tickets since the last call.
pub fn take_count() -> u64 {
    ISSUED.swap(0, Relaxed)
}

/// Gives `future` a ticket. Being `async`, the result also panics if it is polled after its end.
pub fn entered<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let ticket: Ticket = Ticket::issue();
    async move {
        let _ticket: Ticket = ticket;
        let mut future: Pin<&mut F> = pin!(future);
        let in_poll: AtomicBool = AtomicBool::new(false);
        poll_fn(|cx| {
            assert!(!in_poll.swap(true, Relaxed), "two polls of a task overlap");
            let polled: Poll<F::Output> = future.as_mut().poll(cx);
            in_poll.store(false, Relaxed);
            polled
        })
        .await
    }
}

/// `spawn`, with a ticket.
#[track_caller]
pub fn spawn<F>(future: F) -> gmp::task::JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    gmp::spawn(entered(future))
}

/// `spawn_blocking`, with a ticket.
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> gmp::task::JoinHandle<T> {
    let ticket: Ticket = Ticket::issue();
    gmp::task::spawn_blocking(move || {
        let _ticket: Ticket = ticket;
        call()
    })
}
