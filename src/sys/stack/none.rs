//! A build that takes no stacks.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Asleep, Missing, Sample, Symbol};
use crate::sys::ThreadProbe;

const WHY: Missing = match cfg!(all(target_os = "linux", target_arch = "x86_64")) {
    true if cfg!(gmp_no_stacks) => "gmp was built with `--cfg gmp_no_stacks`",
    true => {
        "gmp was built without its feature `stacks`. `full` turns that on, and so does tokio's `net`"
    }
    false => "gmp takes them only on Linux on x86-64",
};

pub(crate) const MISSING: Option<Missing> = Some(WHY);

pub(crate) struct StackSignal<T>(PhantomData<T>);

impl<T> StackSignal<T> {
    /// # Safety
    /// As in a build that takes stacks.
    pub(crate) unsafe fn start(
        _: &ThreadProbe,
        _: Duration,
        _: usize,
        _: impl Fn() -> Option<T>,
    ) -> Result<Self, Missing> {
        Err(WHY)
    }

    pub(crate) fn take(&self) -> Vec<(T, Sample)> {
        Vec::new()
    }
}

pub(crate) fn sleeping(_: &ThreadProbe) -> Result<Option<Asleep>, Missing> {
    Err(WHY)
}

pub(crate) fn symbols(_: usize) -> Vec<Symbol> {
    Vec::new()
}

pub(crate) fn forget_symbols() {}

pub(crate) fn here(_: usize) -> Sample {
    Sample::default()
}

pub(crate) fn coarse_time() -> Duration {
    Duration::ZERO
}

#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) fn function_start(address: usize) -> usize {
    address
}
