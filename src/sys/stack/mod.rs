//! The stack of any thread of this process, and the names of its addresses.
//!
//! Taking a stack changes no result of the thread's. One that sleeps is only read. One that runs
//! gets a signal, which can arrive only while it is outside the kernel.

// In a build that takes no stacks, `none.rs` stands in for it.
#[cfg_attr(
    not(all(
        feature = "stacks",
        not(gmp_no_stacks),
        target_os = "linux",
        target_arch = "x86_64"
    )),
    path = "none.rs"
)]
mod linux;

use std::sync::Arc;

#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) use linux::function_start;
pub(crate) use linux::{
    MISSING, StackSignal, coarse_time, forget_symbols, here, sleeping, symbols,
};

/// Why no stack can be had. It completes the sentence "Stacks are missing, because".
pub(crate) type Missing = &'static str;

/// A thread's stack at one moment, the innermost frame first. Each address lies just past the
/// instruction that its frame is at.
pub(crate) type Sample = Arc<[usize]>;

/// The stack of a thread that sleeps, and the address of the futex that it sleeps on.
pub(crate) type Asleep = (Sample, Option<usize>);

/// A function at an address. Inlining puts several at one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Symbol {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) column: Option<u32>,
    /// The linker's name. Only tokio's unstable API shows it, so no other build keeps it.
    pub(crate) raw_name: Option<Box<[u8]>>,
    /// What the debug information gives as its address.
    pub(crate) address: Option<usize>,
    /// The file name of the program or the shared library.
    pub(crate) module: String,
    /// The address within that file, as `addr2line` takes it.
    pub(crate) offset: usize,
}
