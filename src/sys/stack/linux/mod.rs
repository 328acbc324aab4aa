//! Stacks on Linux on x86-64. They need `/proc`, and neither frame pointers nor any privilege.

mod alarm;
mod module;
mod unwind;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, ptr};

use self::unwind::{MOST_FRAMES, Registers, Unwinder};
use super::{Missing, Sample, Symbol};

pub(crate) use alarm::Alarm;

const PROC_REFUSES: Missing = "the process cannot read its own threads in /proc. That is so when \
    /proc is not mounted, when the process has changed its user or is not dumpable, and when it \
    has no descriptor left";

const PAGE: usize = 4096;

/// A thread of this process, by the kernel's id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadRef(libc::pid_t);

impl ThreadRef {
    pub(crate) fn current() -> Self {
        // SAFETY: this call takes no arguments and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t)
    }

    fn read(self, file: &str) -> Result<String, Missing> {
        let bytes = fs::read(format!("/proc/self/task/{}/{file}", self.0));
        Ok(String::from_utf8_lossy(&bytes.map_err(|_| PROC_REFUSES)?).into_owned())
    }
}

/// Reading through this file cannot fault, and is no data race. It is opened for each use, or a
/// forked child that gives up its rights could still read its parent.
fn open_memory() -> Result<File, Missing> {
    File::open("/proc/self/mem").map_err(|_| PROC_REFUSES)
}

fn word_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(usize::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Why this build takes no stacks at all, if it does not.
pub(crate) fn missing() -> Option<Missing> {
    None
}

/// The calling thread's addresses for a [`Sample`], out to the frame in which the address `top` lies.
pub(crate) fn here(top: usize) -> Arc<[usize]> {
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

/// The words at these addresses, which other threads may be writing or may have unmapped.
pub(crate) fn read_words<const N: usize>(at: [usize; N]) -> Result<[Option<usize>; N], Missing> {
    let memory = open_memory()?;
    Ok(at.map(|address| {
        let mut bytes = [0; size_of::<usize>()];
        let read = memory.read_at(&mut bytes, address as u64);
        read.is_ok().then_some(usize::from_le_bytes(bytes))
    }))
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

/// Takes stacks, and remembers what it has learnt of the program's code.
#[derive(Default)]
pub(crate) struct Sampler(Unwinder);

impl Sampler {
    /// The stack of a thread that sleeps, or `None` if it is awake. The result is nonsense if the
    /// thread runs during the call, which the caller can tell from its CPU time.
    pub(crate) fn sleeping(&mut self, thread: ThreadRef) -> Result<Option<Sample>, Missing> {
        let Some((registers, futex)) = parse_syscall(&thread.read("syscall")?) else {
            return Ok(None);
        };
        let memory = open_memory()?;
        let (mut page, mut start, mut length) = ([0; PAGE], 0, 0);
        let addresses = self.0.walk(registers, |address| {
            let cached = address.checked_sub(start);
            (cached.and_then(|offset| word_at(&page[..length], offset))).or_else(|| {
                (start, length) = (address, memory.read_at(&mut page, address as u64).ok()?);
                word_at(&page[..length], 0)
            })
        });
        Ok(Some(Sample { addresses, futex }))
    }

    /// Has a thread copy its own stack at the next tick of the kernel's that finds it running.
    pub(crate) fn set_alarm(&self, thread: ThreadRef) -> Result<Alarm, Missing> {
        Alarm::set(thread)
    }

    /// The stack that the alarm's thread has copied, if it has by now.
    pub(crate) fn collect(&mut self, alarm: &Alarm) -> Option<Sample> {
        let (registers, stack) = alarm.take()?;
        let read = |address: usize| word_at(&stack, address.checked_sub(registers.sp)?);
        Some(Sample {
            addresses: self.0.walk(registers, read),
            futex: None,
        })
    }
}

/// The line is `running`, or else the call's number and arguments, the stack pointer and the
/// program counter. Outside a call, as in a page fault, the number is -1 and has no arguments.
fn parse_syscall(line: &str) -> Option<(Registers, Option<usize>)> {
    let (call, rest) = line.trim_end().split_once(' ')?;
    let hex = |word: &str| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let numbers: Vec<usize> = rest.split(' ').map(hex).collect::<Option<_>>()?;
    let (arguments, &[sp, pc]) = numbers.split_last_chunk()?;
    let futex = (arguments.first().copied()).filter(|_| call.parse() == Ok(libc::SYS_futex));
    Some((Registers { pc, sp, bp: None }, futex))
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
        found.push(Symbol {
            function: symbol.name().map(|name| format!("{name:#}")),
            file: symbol.filename().map(|path| path.display().to_string()),
            line: symbol.lineno().filter(|&line| line > 0),
            ..bare.clone()
        });
    });
    if found.is_empty() {
        found.push(bare);
    }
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

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_line_is_understood() {
        let parse = |line| parse_syscall(line).map(|(it, futex)| (it.sp, it.pc, futex));
        assert_eq!(parse("running\n"), None);
        assert_eq!(parse("-1 0x10 0x20\n"), Some((16, 32, None)));
        let arguments = "0xa 0x1 0x2 0x3 0x4 0x5 0x10 0x20\n";
        let (futex, read) = (format!("202 {arguments}"), format!("0 {arguments}"));
        assert_eq!(parse(&futex), Some((16, 32, Some(10))));
        assert_eq!(parse(&read), Some((16, 32, None)));
    }
}
