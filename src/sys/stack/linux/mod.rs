//! Stacks on Linux on x86-64. They need `/proc`, and neither frame pointers nor any privilege.

mod module;
mod signal;
mod symbol_table;
mod unwind;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use std::{mem, ptr};

use self::unwind::{MOST_FRAMES, Registers};
use super::{Asleep, Missing, Sample, Symbol};
use crate::sys::probe::{Sleep, ThreadProbe};

pub(crate) use signal::StackSignal;

const PROC_REFUSES: Missing = "the process cannot read its own threads in /proc. That is so when \
    /proc is not mounted, when the process has changed its user or is not dumpable, and when it \
    has no descriptor left";

const PAGE: usize = 4096;

/// Reading through this file cannot fault, and is no data race. It is opened for each use, or a
/// forked child that gives up its rights could still read its parent.
fn open_memory() -> Result<File, Missing> {
    File::open("/proc/self/mem").map_err(|_| PROC_REFUSES)
}

fn word_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(usize::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Why this build takes no stacks at all, if it does not.
pub(crate) const MISSING: Option<Missing> = None;

/// The calling thread's stack, out to the frame in which the address `top` lies.
pub(crate) fn here(top: usize) -> Sample {
    let mut addresses = Vec::new();
    let visit = |frame: &backtrace::Frame| {
        let is_within = frame.sp().addr() <= top && addresses.len() < MOST_FRAMES;
        addresses.extend(is_within.then(|| frame.ip().addr()));
        is_within
    };
    // SAFETY: on Linux this only calls the system's unwinder, which any thread may do at any time.
    // The synchronised form would wait, on a worker, for a thread that reads debug information.
    unsafe { backtrace::trace_unsynchronized(visit) };
    addresses.into()
}

/// Where the function starts that has this return address in it.
#[cfg(all(tokio_unstable, feature = "taskdump"))]
pub(crate) fn function_start(address: usize) -> usize {
    // SAFETY: std links the unwinder, and this is its signature. It only looks the address up.
    unsafe extern "C" {
        safe fn _Unwind_FindEnclosingFunction(address: *mut libc::c_void) -> *mut libc::c_void;
    }
    _Unwind_FindEnclosingFunction(ptr::without_provenance_mut(address)).addr()
}

/// The word at an address that other threads may be writing or may have unmapped.
fn read_word(address: usize) -> Option<usize> {
    let (memory, mut bytes) = (open_memory().ok()?, [0; size_of::<usize>()]);
    memory.read_at(&mut bytes, address as u64).ok()?;
    Some(usize::from_le_bytes(bytes))
}

/// The monotonic time of the kernel's last tick, which is far cheaper to read than the exact one.
#[inline]
pub(crate) fn coarse_time() -> Duration {
    // SAFETY: a `timespec` is only integers, and the pointer is valid for the call.
    let time = unsafe {
        let mut time = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The stack of a thread that sleeps, or `None` if it is awake. The result is nonsense if the
/// thread runs during the call, which the caller can tell from its CPU time.
pub(crate) fn sleeping(thread: &ThreadProbe) -> Result<Option<Asleep>, Missing> {
    let Some(Sleep { futex, sp, pc }) = thread.sleep().map_err(|_| PROC_REFUSES)? else {
        return Ok(None);
    };
    let memory = open_memory()?;
    let (mut page, mut start, mut length) = ([0; PAGE], 0, 0);
    let addresses = unwind::walk(Registers { pc, sp, bp: None }, &mut |address| {
        let cached = address.checked_sub(start);
        (cached.and_then(|offset| word_at(&page[..length], offset))).or_else(|| {
            (start, length) = (address, memory.read_at(&mut page, address as u64).ok()?);
            word_at(&page[..length], 0)
        })
    });
    Ok(Some((addresses, futex)))
}

/// The functions at an address of a [`Sample`], the innermost first. There is at least one.
///
/// The first call for a module reads its debug information, which can take a second.
pub(crate) fn symbols(address: usize) -> Vec<Symbol> {
    let at = address.wrapping_sub(1);
    let (module, offset) = module::containing(at, |it| Some((it.name(), it.offset(at))))
        .unwrap_or((String::new(), at));
    let bare = Symbol {
        module,
        offset,
        ..Symbol::default()
    };
    let mut found = Vec::new();
    backtrace::resolve(ptr::without_provenance_mut(address), |symbol| {
        let raw_name = symbol.name().filter(|_| cfg!(tokio_unstable));
        found.push(Symbol {
            function: symbol.name().map(|name| format!("{name:#}")),
            file: symbol.filename().map(|path| path.display().to_string()),
            line: symbol.lineno().filter(|&line| line > 0),
            column: symbol.colno(),
            raw_name: raw_name.map(|name| name.as_bytes().into()),
            address: symbol.addr().map(|address| address.addr()),
            ..bare.clone()
        });
    });
    // Only the outermost function has a symbol. The others were inlined into it.
    let mut outermost = found.pop().unwrap_or(bare);
    if (outermost.function.as_ref()).is_some_and(|name| name.starts_with('{')) {
        let file = module::containing(at, |it| Some(it.file()));
        let whole = file.and_then(|file| symbol_table::function_at(&file, offset));
        outermost.function = whole.or(outermost.function);
    }
    found.push(outermost);
    found
}

/// Gives the OS back the memory that [`symbols`] has taken.
pub(crate) fn forget_symbols() {
    backtrace::clear_symbol_cache();
    // glibc would keep it in this thread's arena, which the program may never use.
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and any thread may make it.
    unsafe {
        libc::malloc_trim(0)
    };
}
