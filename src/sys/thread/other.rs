//! A system that ties no child to a thread, and that gmp does not ask about priorities.

#[derive(PartialEq)]
pub(crate) struct Placement;

impl Placement {
    pub(super) fn current() -> Self {
        Self
    }
}

pub(crate) fn has_children() -> bool {
    false
}

pub(crate) fn with_exact_timeouts(sleep: impl FnOnce()) {
    sleep();
}

pub(crate) fn count_sleeps() -> Option<u64> {
    None
}
