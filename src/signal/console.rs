//! Carries Windows's console events to wakers.
//!
//! Windows calls the handler on a new thread, so it may lock and wake, and needs no runtime.

use std::sync::LazyLock;
use std::task::{Poll, Waker};
use std::{io, thread};

use slab::Slab;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

use crate::first_panic::contain;
use crate::primitive::{Mutex, MutexGuard};

/// A seat for each listener.
static SEATS: LazyLock<Mutex<Slab<Seat>>> = LazyLock::new(Mutex::default);

struct Seat {
    event: u32,
    arrived: bool,
    waker: Option<Waker>,
}

/// Hears each arrival of one event from now on. Those between two polls count as one.
#[derive(Debug)]
pub(super) struct Listener {
    seat: usize,
}

impl Listener {
    pub(super) fn new(event: u32) -> io::Result<Listener> {
        install_handler()?;
        let seat: usize = SEATS.lock().insert(Seat {
            event,
            arrived: false,
            waker: None,
        });
        Ok(Listener { seat })
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<()> {
        // Declared first, so that whichever waker ends up here is dropped after the lock.
        let mut waker: Option<Waker> = Some(waker.clone());
        let mut seats: MutexGuard<'_, Slab<Seat>> = SEATS.lock();
        let seat: &mut Seat = &mut seats[self.seat];
        if std::mem::take(&mut seat.arrived) {
            return Poll::Ready(());
        }
        std::mem::swap(&mut seat.waker, &mut waker);
        Poll::Pending
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _seat: Seat = SEATS.lock().remove(self.seat);
    }
}

fn install_handler() -> io::Result<()> {
    // Not the lock of the seats: Windows may hold one of its own while it calls the handler.
    static INSTALLED: LazyLock<Mutex<bool>> = LazyLock::new(Mutex::default);
    let mut installed: MutexGuard<'_, bool> = INSTALLED.lock();
    // SAFETY: the handler may be called on any thread, for as long as the process lives.
    if !*installed && unsafe { SetConsoleCtrlHandler(Some(handle), 1) } == 0 {
        return Err(io::Error::last_os_error());
    }
    *installed = true;
    Ok(())
}

/// Tells Windows whether anybody listens. If not, the event goes on to the next handler.
extern "system" fn handle(event: u32) -> BOOL {
    let wakers: Vec<Option<Waker>> = (SEATS.lock().iter_mut())
        .filter(|(_, seat)| seat.event == event)
        .map(|(_, seat)| {
            seat.arrived = true;
            seat.waker.take()
        })
        .collect();
    let heard: bool = !wakers.is_empty();
    for waker in wakers.into_iter().flatten() {
        contain(|| waker.wake());
    }
    // After any other event the process ends when this returns, before a listener has had its say.
    if heard && !matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        loop {
            thread::park();
        }
    }
    heard.into()
}
