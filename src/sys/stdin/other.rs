//! A system on which gmp cannot wait for standard input without taking it.

use std::time::Duration;

/// Always true, so that the wait happens in the read.
pub(crate) fn is_readable(_within: Duration) -> bool {
    true
}

pub(crate) fn is_buffered() -> Option<bool> {
    None
}

pub(crate) struct Bell;

impl Bell {
    pub(crate) fn new() -> Option<Bell> {
        None
    }

    pub(crate) fn ring(&self) {}

    pub(crate) fn wait_for_input(&self) -> bool {
        true
    }
}
