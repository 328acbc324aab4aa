//! The stacks at which one future waits, and the names of their frames.

use std::ffi::c_void;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr};

use crate::inspect::Frame;
use crate::inspect::stack::frames_at;
use crate::observe::leaf;
use crate::observe::waits::stand_in;
use crate::sys::stack;

/// Where a future waits: one stack for each operation, such as each branch of a `select!`.
///
/// It displays as a tree, with the outermost function first. That, like
/// [`resolve_backtraces`](Self::resolve_backtraces), reads debug information, which can take a
/// second: in async code, do it in `spawn_blocking`. Stacks are taken on Linux on x86-64, and are
/// empty elsewhere.
#[derive(Debug)]
pub struct Trace {
    /// Return addresses, the innermost first.
    stacks: Vec<Arc<[usize]>>,
}

impl Trace {
    pub(super) fn new(stacks: Vec<Arc<[usize]>>) -> Trace {
        Trace { stacks }
    }

    /// Each stack, with names.
    pub fn resolve_backtraces(&self) -> Vec<Backtrace> {
        (self.stacks.iter().map(|it| Backtrace::resolve(it))).collect()
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut before, mut separator) = (Vec::new(), "");
        for backtrace in self.resolve_backtraces() {
            let symbols = backtrace.frames().flat_map(|it| &it.symbols);
            let mut lines = Vec::from_iter(symbols.map(BacktraceSymbol::line));
            lines.reverse();
            let shared = lines.iter().zip(&before).take_while(|(a, b)| a == b);
            for (depth, line) in lines.iter().enumerate().skip(shared.count()) {
                write!(f, "{separator}{:depth$}{line}", "")?;
                separator = "\n";
            }
            before = lines;
        }
        Ok(())
    }
}

/// One stack of a [`Trace`].
#[derive(Clone, Debug)]
pub struct Backtrace(Vec<BacktraceFrame>);

impl Backtrace {
    fn resolve(addresses: &[usize]) -> Backtrace {
        // The innermost frames, up to one of these functions, are those that took the stack.
        let [clone, wake] = stand_in::takers();
        let takers = [clone, wake, (leaf::stop as *const ()).addr()];
        let is_taker = |&address: &usize| takers.contains(&stack::function_start(address));
        let first = addresses.iter().rposition(is_taker).map_or(0, |it| it + 1);
        let frame = |&address: &usize| BacktraceFrame {
            address,
            symbols: Vec::from_iter(frames_at(address).iter().cloned().map(BacktraceSymbol)),
        };
        Backtrace(addresses[first..].iter().map(frame).collect())
    }

    /// Its frames, the innermost first.
    pub fn frames(&self) -> impl Iterator<Item = &BacktraceFrame> {
        self.0.iter()
    }
}

/// One call in a [`Backtrace`].
#[derive(Clone, Debug)]
pub struct BacktraceFrame {
    address: usize,
    symbols: Vec<BacktraceSymbol>,
}

impl BacktraceFrame {
    /// The address at which the function goes on after the call.
    pub fn ip(&self) -> *mut c_void {
        pointer(self.address)
    }

    /// The address at which the function starts.
    pub fn symbol_address(&self) -> *mut c_void {
        pointer(stack::function_start(self.address))
    }

    /// The function, after those that have been inlined into it. A stripped program has none.
    pub fn symbols(&self) -> impl Iterator<Item = &BacktraceSymbol> {
        let is_known = |it: &&BacktraceSymbol| it.name_raw().is_some() || it.filename().is_some();
        self.symbols.iter().filter(is_known)
    }
}

/// One function of a [`BacktraceFrame`]. Its place in the source needs debug information.
#[derive(Clone, Debug)]
pub struct BacktraceSymbol(Frame);

impl BacktraceSymbol {
    fn line(&self) -> String {
        let column = self.lineno().and(self.colno()).map(|it| format!(":{it}"));
        format!("{}{}", self.0, column.unwrap_or_default())
    }

    /// The name as the linker has it.
    pub fn name_raw(&self) -> Option<&[u8]> {
        self.0.0.raw_name.as_deref()
    }

    /// The name as the source has it.
    pub fn name_demangled(&self) -> Option<&str> {
        self.0.0.function.as_deref()
    }

    /// The address that the debug information gives for it.
    pub fn addr(&self) -> Option<*mut c_void> {
        self.0.0.address.map(pointer)
    }

    /// The file of the call.
    pub fn filename(&self) -> Option<&Path> {
        self.0.file().map(Path::new)
    }

    /// The line of the call.
    pub fn lineno(&self) -> Option<u32> {
        self.0.line()
    }

    /// The column of the call.
    pub fn colno(&self) -> Option<u32> {
        self.0.0.column
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::without_provenance_mut(address)
}
