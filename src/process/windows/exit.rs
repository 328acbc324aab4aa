//! Hears that a child process has ended.

use std::ffi::c_void;
use std::os::windows::io::AsRawHandle;
use std::process::{self, ExitStatus};
use std::sync::LazyLock;
use std::task::{Poll, Waker};
use std::{io, ptr};

use slab::Slab;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::{
    INFINITE, RegisterWaitForSingleObject, UnregisterWait, WT_EXECUTEONLYONCE,
};

use super::Host;
use crate::first_panic::contain;
use crate::primitive::Mutex;

/// A seat for each [`Notice`]. Its callback is given the seat's number and no pointer, so dropping
/// a notice need not wait for it. A late callback at worst wakes the seat's next owner for nothing.
static SEATS: LazyLock<Mutex<Slab<Option<Waker>>>> = LazyLock::new(Mutex::default);

/// A process whose end nobody has seen yet.
pub(in crate::process) struct Unreaped {
    /// Set up by the first wait that finds the process running. It has to go before the handle.
    notice: Option<Notice>,
    pub(in crate::process) child: process::Child,
}

impl Unreaped {
    pub(in crate::process) fn new(child: process::Child, _: &Host) -> Self {
        Unreaped {
            notice: None,
            child,
        }
    }

    /// Asks the OS again once the waker is seated, so no end slips by.
    pub(in crate::process) fn poll_wait(&mut self, waker: &Waker) -> Poll<io::Result<ExitStatus>> {
        if self.child.try_wait()?.is_none() {
            let seat: usize = match &self.notice {
                Some(notice) => notice.seat,
                None => self.notice.insert(Notice::new(&self.child)?).seat,
            };
            let waker: Waker = waker.clone();
            let _replaced: Option<Waker> = SEATS.lock()[seat].replace(waker);
        }
        self.child
            .try_wait()?
            .map_or(Poll::Pending, |status| Poll::Ready(Ok(status)))
    }

    /// Closing the handle is all that it takes.
    pub(in crate::process) fn abandon(self) {}
}

struct Notice {
    seat: usize,
    wait: HANDLE,
}

// SAFETY: any thread may unregister a wait, and nothing else is done with the handle.
unsafe impl Send for Notice {}
// SAFETY: a shared reference does nothing with the handle.
unsafe impl Sync for Notice {}

impl Notice {
    fn new(child: &process::Child) -> io::Result<Notice> {
        let seat: usize = SEATS.lock().insert(None);
        let mut wait: HANDLE = ptr::null_mut();
        // SAFETY: the process's handle outlives the notice, and the context is only a number.
        let registered: bool = unsafe {
            RegisterWaitForSingleObject(
                &mut wait,
                child.as_raw_handle(),
                Some(wake_seat),
                ptr::without_provenance(seat),
                INFINITE,
                WT_EXECUTEONLYONCE,
            )
        } != 0;
        if !registered {
            let error: io::Error = io::Error::last_os_error();
            SEATS.lock().remove(seat);
            return Err(error);
        }
        Ok(Notice { seat, wait })
    }
}

extern "system" fn wake_seat(seat: *mut c_void, _timed_out: bool) {
    let waker: Option<Waker> = SEATS.lock().get_mut(seat.addr()).and_then(Option::take);
    contain(|| waker.into_iter().for_each(Waker::wake));
}

impl Drop for Notice {
    fn drop(&mut self) {
        // SAFETY: the wait is registered. The call "fails" only to say that the callback runs.
        unsafe { UnregisterWait(self.wait) };
        let _waker: Option<Waker> = SEATS.lock().remove(self.seat);
    }
}
