//! Tells valgrind's tools what to measure, through the client requests of `valgrind.h`.

use std::arch::asm;
use std::ffi::CStr;
use std::sync::OnceLock;

#[derive(Clone, Copy)]
pub enum Tool {
    /// Counts instructions.
    Callgrind,
    /// Logs every access to memory. Lines in the same log say which of them count.
    Lackey,
}

static TOOL: OnceLock<Tool> = OnceLock::new();

const PRINTF: usize = 0x1403;
const CALLGRIND: usize = (b'C' as usize) << 24 | (b'T' as usize) << 16;
const DUMP_STATS: usize = CALLGRIND;
const ZERO_STATS: usize = CALLGRIND + 1;
const TOGGLE_COLLECT: usize = CALLGRIND + 2;

pub fn expect(tool: Tool) {
    TOOL.get_or_init(|| tool);
}

/// What all threads do from here on counts.
pub fn begin() {
    tell(ZERO_STATS, c"begin\n");
}

pub fn end() {
    tell(DUMP_STATS, c"end\n");
}

/// What this thread does stops counting, or starts again.
#[inline(always)]
pub fn toggle() {
    tell(TOGGLE_COLLECT, c"toggle\n");
}

#[inline(always)]
fn tell(callgrind: usize, lackey: &CStr) {
    match TOOL.get() {
        Some(Tool::Callgrind) => request(&[callgrind, 0, 0, 0, 0, 0]),
        Some(Tool::Lackey) => print(lackey),
        None => {}
    }
}

#[cold]
fn print(line: &CStr) {
    // The line has no `%`, so an empty `va_list` serves.
    let arguments = [0_usize; 3];
    let (line, arguments) = (line.as_ptr().addr(), arguments.as_ptr().expose_provenance());
    request(&[PRINTF, line, arguments, 0, 0, 0]);
}

#[inline(always)]
fn request(words: &[usize; 6]) {
    // SAFETY: the rotations add up to 128 bits, so a real CPU changes only its flags. valgrind
    // knows the sequence, reads the request at `rax`, and answers in `rdx`.
    unsafe {
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(),
            inout("rdx") 0_usize => _,
            options(nostack),
        );
    }
}
