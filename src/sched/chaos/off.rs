//! What stands in for chaos in every ordinary build: nothing.

pub(super) fn reseed() {}

#[inline(always)]
pub(super) fn strikes() -> bool {
    false
}

#[inline(always)]
pub(super) fn race_window() {}
