//! Walks a stack by the `.eh_frame` tables that every binary has, a stripped one too.
//!
//! `gimli` reads the tables. The walk is done here because of what `/proc` leaves out: it tells
//! no `rbp` of a sleeping thread, while std's frames are described relative to `rbp`. musl has no
//! tables at all, so the way out of its frames is searched for.

use std::cell::RefCell;
use std::collections::HashMap;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};

use super::module::{self, Module};
use super::{Sample, read_word};

pub(super) const MOST_FRAMES: usize = 512;

const WORD: usize = size_of::<usize>();

/// How far into its prologue a function is expected to make room for its locals.
const PROLOGUE_BYTES: usize = 64;

/// How much larger than its prologue says a frame may be, through alignment or stack probes.
const MOST_EXTRA_BYTES: usize = 1 << 16;

/// How much of the stack musl's frames are expected to take. Its resolver takes several KiB.
const MOST_MUSL_BYTES: usize = 1 << 15;

#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub(super) pc: usize,
    pub(super) sp: usize,
    pub(super) bp: Option<usize>,
}

/// How to leave a frame at one instruction. Its *top* is the stack pointer before its call.
#[derive(Clone, Copy)]
struct Rule {
    /// The top is this far from `rsp`, or from `rbp` if there is a `prologue`.
    distance: isize,
    prologue: Option<Prologue>,
    /// Where the caller's `rbp` is kept, from the top.
    saved_bp: Option<isize>,
}

/// Of a function that has a frame pointer.
#[derive(Clone, Copy)]
struct Prologue {
    /// The instruction after the one that sets `rbp`.
    address: usize,
    /// The bytes of registers that are saved below `rbp`.
    pushed: usize,
}

/// For a stub of the linker's, whose own rule is an expression. It has only a return address.
const STUB: Rule = Rule {
    distance: WORD as isize,
    prologue: None,
    saved_bp: None,
};

/// Gives the word of memory at an address.
type Read<'a> = &'a mut dyn FnMut(usize) -> Option<usize>;

thread_local! {
    /// Only readers' threads walk stacks, so these are forgotten when a reader ends.
    static RULES: RefCell<HashMap<usize, Rule>> = RefCell::default();
}

/// The stack, as far as it can be followed.
pub(super) fn walk(mut registers: Registers, read: Read<'_>) -> Sample {
    let mut addresses = vec![registers.pc.wrapping_add(1)];
    let mut rule = rule_at(registers.pc);
    if cfg!(target_env = "musl") && rule.is_none() {
        if let Some(caller) = leave_musl(registers.sp, read) {
            // musl's own frame is left out, since in a static program no name tells it apart.
            (registers, addresses[0]) = (caller, caller.pc);
            rule = rule_at(caller.pc - 1);
        }
    }
    rule = rule.or(Some(STUB));
    while let Some(caller) = rule.and_then(|it| step(it, registers, read)) {
        rule = rule_at(caller.pc.wrapping_sub(1));
        if rule.is_none() || addresses.len() == MOST_FRAMES {
            break;
        }
        addresses.push(caller.pc);
        registers = caller;
    }
    addresses.into()
}

fn step(rule: Rule, now: Registers, read: Read<'_>) -> Option<Registers> {
    let base = match (rule.prologue, now.bp) {
        (None, _) => now.sp,
        (Some(_), Some(bp)) => bp,
        (Some(prologue), None) => find_bp(prologue, now, read)?,
    };
    let top = (base.checked_add_signed(rule.distance)).filter(|&top| top > now.sp)?;
    // A place below the stack pointer has been popped already.
    let saved = rule.saved_bp.and_then(|at| top.checked_add_signed(at));
    Some(Registers {
        pc: read(top.checked_sub(WORD)?)?,
        sp: top,
        bp: saved.filter(|&at| at >= now.sp).map_or(now.bp, read),
    })
}

/// Finds a frame's `rbp`, which is just below its return address. The search starts past the
/// locals, since among those lie return addresses that earlier calls have left behind.
fn find_bp(prologue: Prologue, now: Registers, read: Read<'_>) -> Option<usize> {
    let done = now.pc.saturating_sub(prologue.address).min(PROLOGUE_BYTES);
    let locals = (0..done).find_map(|at| locals_size(read(prologue.address + at)?));
    let least = now.sp.checked_add(prologue.pushed + locals.unwrap_or(0))?;
    (least..least.checked_add(MOST_EXTRA_BYTES)?)
        .step_by(WORD)
        .map_while(|bp| Some((bp, read(bp + WORD)?)))
        .find(|&(_, word)| rule_at(word.wrapping_sub(1)).is_some())
        .map(|(bp, _)| bp)
}

/// Finds the frame that has called into musl. Earlier calls have left return addresses among
/// musl's locals, so one counts only if its call may lead to musl, and its frame has a caller.
fn leave_musl(sp: usize, read: Read<'_>) -> Option<Registers> {
    for at in (sp..sp.checked_add(MOST_MUSL_BYTES)?).step_by(WORD) {
        let (pc, sp) = (read(at)?, at + WORD);
        let frame = Registers { pc, sp, bp: None };
        let rule = rule_at(pc.wrapping_sub(1)).filter(|_| may_call_musl(pc) == Some(true));
        let caller = rule.and_then(|rule| step(rule, frame, read));
        if caller.is_some_and(|it| rule_at(it.pc.wrapping_sub(1)).is_some()) {
            return Some(frame);
        }
    }
    None
}

/// Is the instruction that ends at `address` a call through a register, or to code with no tables?
fn may_call_musl(address: usize) -> Option<bool> {
    let relative = |bytes| address.wrapping_add_signed(i32::from_le_bytes(bytes) as isize);
    Some(match read_word(address.checked_sub(WORD)?)?.to_le_bytes() {
        [.., 0xff, 0x15, a, b, c, d] => rule_at(read_word(relative([a, b, c, d]))?).is_none(),
        [.., 0xe8, a, b, c, d] => rule_at(relative([a, b, c, d])).is_none(),
        [.., 0xff, 0xd0..=0xd7] => true,
        _ => false,
    })
}

fn rule_at(address: usize) -> Option<Rule> {
    let known = RULES.with_borrow(|rules| rules.get(&address).copied());
    known.or_else(|| {
        let rule = module::containing(address, |module| look_up(module, address as u64))?;
        RULES.with_borrow_mut(|rules| rules.insert(address, rule));
        Some(rule)
    })
}

/// The operand, if `code` begins with `sub rsp`.
fn locals_size(code: usize) -> Option<usize> {
    match code.to_le_bytes() {
        [0x48, 0x83, 0xec, size @ ..0x80, ..] => Some(size.into()),
        [0x48, 0x81, 0xec, a, b, c, d, _] => Some(u32::from_le_bytes([a, b, c, d]) as usize),
        _ => None,
    }
}

/// `None` outside all code, in a thread's outermost frame, and in that of a signal's delivery.
fn look_up(module: &Module<'_>, address: u64) -> Option<Rule> {
    let index_at = module.unwind_index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
    let index = EhFrameHdr::new(module.constant_bytes(index_at)?, LittleEndian);
    let index = index.parse(&bases, WORD as u8).ok()?;
    let frames_at = index.eh_frame_ptr().direct().ok()?;
    let frames = EhFrame::new(module.constant_bytes(frames_at as usize)?, LittleEndian);
    let bases = bases.set_eh_frame(frames_at);
    let function = (index.table()?)
        .fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
        .ok()?;

    let mut context = UnwindContext::new();
    let mut rows = function.rows(&frames, &bases, &mut context).ok()?;
    let mut sets_bp_at = None;
    loop {
        let row = rows.next_row().ok()??;
        let base = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Some((register, offset)),
            CfaRule::Expression(_) => None,
        };
        if base.is_some_and(|(register, _)| register == X86_64::RBP) {
            sets_bp_at.get_or_insert(row.start_address() as usize);
        }
        if !row.contains(address) {
            continue;
        }
        let saved = |register| match row.registers().find(|it| it.0 == register)?.1 {
            RegisterRule::Offset(offset) => Some(offset as isize),
            _ => None,
        };
        let (register, distance) = base.filter(|_| saved(X86_64::RA).is_some())?;
        let lowest = row.registers().filter_map(|it| saved(it.0)).min()?;
        let prologue = match register {
            X86_64::RSP => None,
            X86_64::RBP => Some(Prologue {
                address: sets_bp_at?,
                pushed: (lowest.unsigned_abs()).saturating_sub(distance as usize),
            }),
            _ => return None,
        };
        return Some(Rule {
            distance: distance as isize,
            prologue,
            saved_bp: saved(X86_64::RBP),
        });
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_return_address_left_among_the_locals_is_not_taken_for_the_frames_own() {
        let (code, stack, returns_to) = (0x1000, 0x8000, 0x2001);
        RULES.with_borrow_mut(|rules| rules.insert(returns_to - 1, STUB));
        let prologue = Prologue {
            address: code,
            pushed: 8,
        };
        let now = Registers {
            pc: code + 100,
            sp: stack,
            bp: None,
        };
        // `push rbx`, and then `sub rsp, 24` or `sub rsp, 280`.
        for (sub, bp) in [(0x18_ec_83_48, stack + 32), (0x01_18_ec_81_48, stack + 288)] {
            let mut read = |address| match address {
                _ if address == code + 1 => Some(sub),
                _ if address == stack + 16 || address == bp + 8 => Some(returns_to),
                _ => Some(0),
            };
            assert_eq!(find_bp(prologue, now, &mut read), Some(bp));
        }
    }
}
