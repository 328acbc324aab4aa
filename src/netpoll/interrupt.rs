//! Decides when ending a blocking wait takes a system call.
//!
//! Every step is a read-modify-write of one word, so an interrupt falls either before a wait
//! begins, and that wait does not block, or inside it, and the first such interrupt notifies the
//! OS. A notification can arrive after its wait has ended. It then ends a later wait early or is
//! swallowed by a poll, and neither matters.

use std::sync::atomic::Ordering::SeqCst;

use crate::primitive::AtomicU8;

const WAITING: u8 = 1;
const RAISED: u8 = 2;

#[derive(Default)]
pub(super) struct InterruptFlag(AtomicU8);

impl InterruptFlag {
    /// Returns whether the caller must notify the OS. Publishes the caller's writes to `end_wait`.
    #[must_use]
    pub(super) fn raise(&self) -> bool {
        self.0.fetch_or(RAISED, SeqCst) == WAITING
    }

    pub(super) fn is_raised(&self) -> bool {
        self.0.load(SeqCst) & RAISED != 0
    }

    /// Returns whether the wait may block. Only the token's holder calls it, and then `end_wait`.
    #[must_use]
    pub(super) fn begin_wait(&self) -> bool {
        self.0.compare_exchange(0, WAITING, SeqCst, SeqCst).is_ok()
    }

    /// Uses up every interrupt so far. It is a swap so as to see what their callers published.
    pub(super) fn end_wait(&self) {
        self.0.swap(0, SeqCst);
    }
}
