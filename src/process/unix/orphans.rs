//! Reaps the processes whose [`Child`](crate::process::Child) was dropped.
//!
//! An orphan is its own waker, and the netpoller that holds that waker is all that keeps it. So it
//! needs no task, and no list to be searched. When that netpoller shuts down, the orphan moves to
//! the [`Reaper`]'s.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::{io, mem, process};

use super::exit::Unreaped;
use crate::netpoll::{Batch, Netpoller};
use crate::primitive::{Mutex, MutexGuard};
use crate::sys::PerProcess;

/// Orphans for which the OS refused a thread or a descriptor. Each spawn looks at them.
static UNWATCHED: PerProcess<Mutex<Vec<process::Child>>> = PerProcess::new();

/// Reaps `process` once it has ended.
pub(super) fn adopt(process: Unreaped) {
    Orphan::watch(process, None);
}

/// Reaps those of [`UNWATCHED`] that have ended.
pub(super) fn sweep() {
    UNWATCHED
        .get()
        .lock()
        .retain_mut(|child| matches!(child.try_wait(), Ok(None)));
}

struct Orphan {
    turn: Mutex<Turn>,
    /// Keeps the thread going, if the orphan has moved there.
    reaper: Option<Arc<Reaper>>,
}

struct Turn {
    /// Out while a thread polls it, which may call this very waker.
    process: Option<Unreaped>,
    woken: bool,
}

impl Orphan {
    fn watch(process: Unreaped, reaper: Option<Arc<Reaper>>) {
        let turn: Mutex<Turn> = Mutex::new(Turn {
            process: Some(process),
            woken: false,
        });
        Arc::new(Orphan { turn, reaper }).wake();
    }

    /// The process, if it is due for a poll and no other thread is at it.
    fn take_turn(&self) -> Option<Unreaped> {
        let mut turn: MutexGuard<'_, Turn> = self.turn.lock();
        let due: bool = turn.process.is_some() && mem::take(&mut turn.woken);
        turn.process.take_if(|_| due)
    }

    fn hand_on(&self, mut process: Unreaped) {
        match self.reaper.is_none().then(Reaper::get) {
            Some(Ok(reaper)) => {
                process.move_to(reaper.netpoller.clone());
                Orphan::watch(process, Some(reaper));
            }
            _ => UNWATCHED.get().lock().push(process.child),
        }
    }
}

impl Wake for Orphan {
    fn wake(self: Arc<Self>) {
        self.turn.lock().woken = true;
        let waker: Waker = Waker::from(self.clone());
        while let Some(mut process) = self.take_turn() {
            if process.poll_reap(&waker).is_pending() {
                self.turn.lock().process = Some(process);
            } else if process.is_running() {
                // It was the netpoller that ended, or failed.
                self.hand_on(process);
            }
        }
    }
}

/// A thread that polls for the orphans with no runtime. It ends with the last of them.
struct Reaper {
    netpoller: Arc<Netpoller>,
}

impl Reaper {
    fn get() -> io::Result<Arc<Reaper>> {
        static CURRENT: PerProcess<Mutex<Weak<Reaper>>> = PerProcess::new();
        let mut current: MutexGuard<'_, Weak<Reaper>> = CURRENT.get().lock();
        if let Some(reaper) = current.upgrade() {
            return Ok(reaper);
        }
        let netpoller: Arc<Netpoller> = Netpoller::new()?;
        let reaper: Arc<Reaper> = Arc::new(Reaper {
            netpoller: netpoller.clone(),
        });
        let needed: Weak<Reaper> = Arc::downgrade(&reaper);
        crate::sys::thread::spawn_quiet("gmp-reaper", move || Reaper::run(&netpoller, &needed))?;
        *current = Arc::downgrade(&reaper);
        Ok(reaper)
    }

    fn run(netpoller: &Netpoller, needed: &Weak<Reaper>) {
        const EVENTS_PER_WAIT: usize = 64;
        let mut batch: Batch = Batch::default();
        while needed.strong_count() > 0 {
            (netpoller.try_claim().expect("no other thread polls here")).wait(
                &mut batch,
                EVENTS_PER_WAIT,
                None,
            );
            batch.wake_all();
        }
        netpoller.shut_down();
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.netpoller.interrupt();
    }
}
