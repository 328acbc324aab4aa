//! The stacks at which one future waits, and the names of their frames.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, ptr};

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
            let mut lines = Vec::from_iter(backtrace.frames().flat_map(BacktraceFrame::lines));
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
        Backtrace(
            addresses[first..]
                .iter()
                .copied()
                .map(BacktraceFrame::resolve)
                .collect(),
        )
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
    fn resolve(address: usize) -> BacktraceFrame {
        let mut symbols = Vec::new();
        backtrace::resolve(pointer(address), |symbol| {
            let name = symbol.name();
            symbols.push(BacktraceSymbol {
                raw_name: name.as_ref().map(|name| name.as_bytes().into()),
                name: name.map(|name| format!("{name:#}")),
                address: symbol.addr().map(|address| address.addr()),
                file: symbol.filename().map(Path::to_owned),
                line: symbol.lineno(),
                column: symbol.colno(),
            });
        });
        BacktraceFrame { address, symbols }
    }

    /// One for each function, the innermost first.
    fn lines(&self) -> Vec<String> {
        let address = || format!("{:#x}", self.address);
        let line = |symbol: &BacktraceSymbol| {
            let name = symbol.name.clone().unwrap_or_else(address);
            match (symbol.filename(), symbol.line, symbol.column.unwrap_or(0)) {
                (Some(file), Some(line), column) => {
                    format!("{name} at {}:{line}:{column}", file.display())
                }
                _ => name,
            }
        };
        match self.symbols.is_empty() {
            true => vec![address()],
            false => self.symbols().map(line).collect(),
        }
    }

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
        self.symbols.iter()
    }
}

/// One function of a [`BacktraceFrame`]. Its place in the source needs debug information.
#[derive(Clone, Debug)]
pub struct BacktraceSymbol {
    raw_name: Option<Box<[u8]>>,
    name: Option<String>,
    address: Option<usize>,
    file: Option<PathBuf>,
    line: Option<u32>,
    column: Option<u32>,
}

impl BacktraceSymbol {
    /// The name as the linker has it.
    pub fn name_raw(&self) -> Option<&[u8]> {
        self.raw_name.as_deref()
    }

    /// The name as the source has it.
    pub fn name_demangled(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The address that the debug information gives for it.
    pub fn addr(&self) -> Option<*mut c_void> {
        self.address.map(pointer)
    }

    /// The file of the call.
    pub fn filename(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The line of the call.
    pub fn lineno(&self) -> Option<u32> {
        self.line
    }

    /// The column of the call.
    pub fn colno(&self) -> Option<u32> {
        self.column
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::without_provenance_mut(address)
}
