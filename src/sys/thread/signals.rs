//! A thread's signal mask, on Unix.

use std::{mem, ptr};

/// Signals are numbered from 1, and no system has more than this.
const LAST_SIGNAL: libc::c_int = 128;

#[derive(Clone, Copy)]
pub(crate) struct SignalMask(libc::sigset_t);

impl SignalMask {
    /// Sets the calling thread's mask if `new` is given, and returns the one from before.
    fn exchange(new: Option<&SignalMask>) -> Self {
        let new = new.map_or(ptr::null(), |new| &raw const new.0);
        // SAFETY: a `sigset_t` is plain integers, and both pointers are valid for the call. It
        // fails only for an unknown first argument.
        unsafe {
            let mut old = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_SETMASK, new, &mut old);
            Self(old)
        }
    }

    pub(crate) fn current() -> Self {
        Self::exchange(None)
    }

    /// Returns the mask from before.
    pub(super) fn block_all() -> Self {
        // SAFETY: a `sigset_t` is plain integers, and the pointer is valid for the call.
        let all = unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            Self(all)
        };
        Self::exchange(Some(&all))
    }

    pub(crate) fn apply(&self) {
        Self::exchange(Some(self));
    }

    /// Unblocks `SIGTTIN` on the calling thread, unless this mask blocks it. A background job that
    /// reads its terminal is stopped by that signal, and with it blocked the read fails instead.
    #[cfg(feature = "io-std")]
    pub(crate) fn apply_to_terminal_reads(&self) {
        if !self.blocks(libc::SIGTTIN) {
            let mut mask = Self::current();
            // SAFETY: the pointer is valid for the call.
            unsafe { libc::sigdelset(&mut mask.0, libc::SIGTTIN) };
            mask.apply();
        }
    }

    fn blocks(&self, signal: libc::c_int) -> bool {
        // SAFETY: the pointer is valid for the call. A number that is no signal gives -1.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }
}

impl PartialEq for SignalMask {
    fn eq(&self, other: &Self) -> bool {
        (1..=LAST_SIGNAL).all(|signal| self.blocks(signal) == other.blocks(signal))
    }
}
