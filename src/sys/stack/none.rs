//! A build that takes no stacks.

use std::sync::Arc;
use std::time::Duration;

use super::{Missing, Sample, Symbol};

const WHY: Missing = match cfg!(all(target_os = "linux", target_arch = "x86_64")) {
    true if cfg!(gmp_no_stacks) => "gmp was built with `--cfg gmp_no_stacks`",
    true => {
        "gmp was built without its feature `stacks`. `full` turns that on, and so does tokio's `net`"
    }
    false => "gmp takes them only on Linux on x86-64",
};

#[derive(Clone, Copy)]
pub(crate) struct ThreadRef;

impl ThreadRef {
    pub(crate) fn current() -> Self {
        Self
    }
}

pub(crate) enum Alarm {}

#[derive(Default)]
pub(crate) struct Sampler(());

impl Sampler {
    pub(crate) fn sleeping(&mut self, _: ThreadRef) -> Result<Option<Sample>, Missing> {
        Err(WHY)
    }

    pub(crate) fn set_alarm(&self, _: ThreadRef) -> Result<Alarm, Missing> {
        Err(WHY)
    }

    pub(crate) fn collect(&mut self, alarm: &Alarm) -> Option<Sample> {
        match *alarm {}
    }
}

pub(crate) fn symbols(_: usize) -> Vec<Symbol> {
    Vec::new()
}

pub(crate) fn forget_symbols() {}

pub(crate) fn missing() -> Option<Missing> {
    Some(WHY)
}

pub(crate) fn here(_: usize) -> Arc<[usize]> {
    Arc::new([])
}

pub(crate) fn read_words<const N: usize>(_: [usize; N]) -> Result<[Option<usize>; N], Missing> {
    Err(WHY)
}

pub(crate) fn coarse_time() -> Duration {
    Duration::ZERO
}

#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) fn function_start(address: usize) -> usize {
    address
}
