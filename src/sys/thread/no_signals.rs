//! A system whose threads have no signal mask.

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SignalMask;

impl SignalMask {
    pub(crate) fn current() -> Self {
        Self
    }

    pub(super) fn block_all() -> Self {
        Self
    }

    pub(crate) fn apply(&self) {}

    #[cfg(feature = "io-std")]
    pub(crate) fn apply_to_terminal_reads(&self) {}
}
