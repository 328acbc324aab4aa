//! The stack of any thread of this process, and the names of its addresses.
//!
//! Taking a stack changes no result of the thread's. One that sleeps is only read. One that runs
//! gets a signal, which can arrive only while it is outside the kernel.

#[cfg_attr(
    all(
        feature = "stacks",
        not(gmp_no_stacks),
        target_os = "linux",
        target_arch = "x86_64"
    ),
    path = "linux/mod.rs"
)]
#[cfg_attr(
    not(all(
        feature = "stacks",
        not(gmp_no_stacks),
        target_os = "linux",
        target_arch = "x86_64"
    )),
    path = "none.rs"
)]
mod os;

use std::sync::Arc;

#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) use os::function_start;
pub(crate) use os::{Sampler, StackSignal, coarse_time, forget_symbols, here, missing, symbols};

/// Why no stack can be had. It completes the sentence "Stacks are missing, because".
pub(crate) type Missing = &'static str;

/// A thread's stack at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sample {
    /// The innermost first. Each lies just past the instruction that its frame is at.
    pub(crate) addresses: Arc<[usize]>,
    /// The address of the futex that the thread sleeps on.
    pub(crate) futex: Option<usize>,
}

impl From<Arc<[usize]>> for Sample {
    fn from(addresses: Arc<[usize]>) -> Sample {
        let futex = None;
        Sample { addresses, futex }
    }
}

/// A function at an address. Inlining puts several at one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Symbol {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    /// The file name of the program or the shared library.
    pub(crate) module: String,
    /// The address within that file, as `addr2line` takes it.
    pub(crate) offset: usize,
}
