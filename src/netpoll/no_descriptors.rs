//! `descriptors` for a build whose features have nothing to register: there is never a queue.

use std::io;
use std::task::Waker;

use crate::sys::Block;

#[derive(Default)]
pub(super) struct Descriptors {}

#[derive(Default)]
pub(super) struct Events {}

impl Descriptors {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self {})
    }

    pub(super) fn is_empty(&self) -> bool {
        true
    }

    pub(super) fn discount_one(&self) {}

    pub(super) fn has_events(&self) -> bool {
        false
    }

    pub(super) fn notify(&self) -> bool {
        false
    }

    pub(super) fn fetch(&self, _: &mut Events, _max_events: usize, _: Block) -> bool {
        false
    }

    pub(super) fn dispatch(&self, _: &Events, _: &mut Vec<Waker>) {}

    pub(super) fn shut_down(&self, _: &mut Vec<Waker>) {}
}

#[cfg(tokio_unstable)]
impl Descriptors {
    #[cfg(unix)]
    pub(super) fn queue(&self) -> Option<std::os::fd::RawFd> {
        None
    }

    pub(super) fn has_filled(_: &Events, _max_events: usize) -> bool {
        false
    }
}
