//! A TCP socket's cork, under which a run of small writes leaves as one segment.
//!
//! To send a segment costs ten times as much as to add bytes to one. The kernel has the bytes from
//! each write on, so none is reordered, and a short write or an error is the caller's as ever.
//!
//! **A socket's run is held if most of its last ones had several writes, and were pushed promptly.**
//! This file has that rule. The scheduler finds the runs, and sees to it that each is pushed.

#![cfg_attr(not(feature = "net"), allow(dead_code, reason = "there is no socket"))]

use std::ffi::c_int;
use std::sync::atomic::{AtomicI16, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crate::primitive::lock;
use crate::sys;

/// Runs are held while the score is above zero. A new socket first has to show four, so a greeting
/// or a short exchange goes out write by write.
const AT_FIRST: i16 = -3;

/// The highest score. To hold a lone write wastes a quarter of what one more segment would cost, so
/// a few of those are let pass.
const TRUSTED: i16 = 3;

/// The score after a late push. A socket whose runs are always late delays 1 in 257.
const DISTRUSTED: i16 = -255;

/// How a run of writes has gone.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Run {
    Several,
    /// It had one write, or could not be held.
    Wasted,
    /// Its bytes have waited for longer than to hold them has saved.
    Late,
}

fn score_after(score: i16, run: Run) -> i16 {
    match run {
        Run::Several => TRUSTED.min(score + 1),
        Run::Wasted => score - i16::from(score > 0),
        Run::Late => DISTRUSTED,
    }
}

pub(crate) struct Cork {
    /// Valid while `is_in`, since the socket's owner pulls the cork before it closes that.
    socket: c_int,
    /// Locked across each system call, so no thread corks or uncorks a descriptor that has closed.
    is_in: Mutex<bool>,
    /// A hint, so an update may be lost.
    score: AtomicI16,
}

impl Cork {
    #[inline]
    pub(crate) fn is_worth_it(&self) -> bool {
        self.score.load(Relaxed) > 0
    }

    pub(crate) fn record(&self, run: Run) {
        let score = score_after(self.score.load(Relaxed), run);
        self.score.store(score, Relaxed);
    }

    /// Holds the socket's writes back until [`pull`](Self::pull), unless it returns false. The
    /// caller borrows the socket.
    ///
    /// First it has to `list` the cork for those who pull it. That is under the lock, so a pull by
    /// one who finds it there comes after the cork is in.
    pub(crate) fn insert(&self, list: impl FnOnce() -> bool) -> bool {
        let mut is_in = lock(&self.is_in);
        let has_worked =
            sys::cork::suits(self.socket) && list() && sys::cork::set(self.socket, true);
        *is_in |= has_worked;
        has_worked
    }

    /// Sends what is held. Any thread may call it at any time, also after the socket has closed.
    pub(crate) fn pull(&self) {
        self.pull_locked(&mut lock(&self.is_in));
    }

    /// The same, unless another thread is at the cork. The peer that its push wakes may preempt
    /// that one, and sysmon must not wait for it.
    pub(crate) fn try_pull(&self) {
        if let Ok(mut is_in) = self.is_in.try_lock() {
            self.pull_locked(&mut is_in);
        }
    }

    fn pull_locked(&self, is_in: &mut bool) {
        if std::mem::take(is_in) {
            sys::cork::set(self.socket, false);
        }
    }
}

/// A socket's own share of its cork, which is made at the first run of several writes.
#[derive(Default)]
pub(crate) struct LazyCork(OnceLock<Arc<Cork>>);

impl LazyCork {
    #[inline]
    pub(crate) fn get(&self) -> Option<&Arc<Cork>> {
        self.0.get()
    }

    /// Sends what any thread's poll holds back.
    #[inline]
    pub(crate) fn pull(&self) {
        if let Some(cork) = self.get() {
            cork.pull();
        }
    }

    /// The caller keeps `socket` open until it has dropped this.
    pub(crate) fn get_or_make(&self, socket: c_int) -> &Cork {
        self.0.get_or_init(|| {
            Arc::new(Cork {
                socket,
                is_in: Mutex::new(false),
                score: AtomicI16::new(AT_FIRST),
            })
        })
    }
}

/// A close that resets the connection would throw held bytes away, and `into_std` must not pass
/// the cork on.
impl Drop for LazyCork {
    fn drop(&mut self) {
        self.pull();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of these runs are held, if only those can be found lone or late.
    fn held(runs: impl IntoIterator<Item = Run>) -> Vec<usize> {
        let (mut score, mut held) = (AT_FIRST, Vec::new());
        for (index, run) in runs.into_iter().enumerate() {
            held.extend((score > 0).then_some(index));
            score = match run {
                Run::Late if score <= 0 => score_after(score, Run::Several),
                _ => score_after(score, run),
            };
        }
        held
    }

    #[test]
    fn runs_are_held_from_the_fifth_until_three_were_lone() {
        let runs = [[Run::Several; 8], [Run::Wasted; 8]].concat();
        assert_eq!(held(runs), [4, 5, 6, 7, 8, 9, 10]);
        assert!(held([Run::Wasted; 100]).is_empty());
    }

    #[test]
    fn a_rare_run_of_several_has_one_lone_write_held() {
        let mut runs = [Run::Wasted; 30];
        runs.iter_mut().step_by(5).for_each(|it| *it = Run::Several);
        assert_eq!(held(runs), [16, 21, 26]);
    }

    #[test]
    fn a_socket_whose_pushes_are_late_delays_one_run_in_257() {
        assert_eq!(held([Run::Late; 600]), [4, 261, 518]);
    }
}
