//! Has a running thread copy its own registers and stack, in the handler of a signal.
//!
//! The signal comes from a timer on the thread's CPU clock. Linux fires such a timer on the
//! thread's way back to user code, so the signal never ends a call with `EINTR`.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;
use std::{fs, mem, ptr};

use super::unwind::{self, Registers};
use super::{Missing, PROC_REFUSES, Sample, open_memory, word_at};
use crate::primitive::lock;
use crate::sys::probe::{ThreadProbe, current_tid};

/// Frames that lie further out than this are left out.
const MOST_BYTES: usize = 256 << 10;

/// The stack that the handler needs, unoptimised. The one that std keeps for signals has next to
/// nothing left beside the registers of a thread that uses Intel's AMX.
const HANDLER_BYTES: usize = 3 << 10;

/// Before this version a tick could send the signal while the thread was inside a call.
const FIRST_SAFE_KERNEL: (u32, u32) = (5, 10);

const OLD_KERNEL: Missing = "for a thread that computes they need Linux 5.10";
const NO_SIGNAL: Missing = "for a thread that computes they need a real-time signal that has no \
    handler and that the thread does not block";
const NO_TIMER: Missing = "for a thread that computes they need a timer and memory, and got none";
const SANDBOXED: Missing = "a thread that computes has a seccomp filter of its own";

/// What the handler calls, on the thread with that id.
type Request = (libc::pid_t, Box<dyn Fn(Registers) + Send>);

/// One for each timer. They are statics because a signal may outlive its timer.
static REQUESTS: [Mutex<Option<Request>>; 4096] = [const { Mutex::new(None) }; 4096];

/// Room for stacks, which the handler fills without allocating.
struct Copies<T> {
    bytes: Vec<u8>,
    /// With the place of each stack's bytes, from its stack pointer up.
    taken: Vec<(T, Registers, Range<usize>)>,
}

/// Signals to one thread, and the stacks that they have yielded. Dropping it stops them.
pub(crate) struct StackSignal<T> {
    index: usize,
    timer: Option<libc::timer_t>,
    copies: Arc<Mutex<Copies<T>>>,
}

impl<T: Send + 'static> StackSignal<T> {
    /// Signals the thread at the next tick of the kernel's that finds it running, and then after
    /// each `period` of its CPU time. Up to `room` stacks wait to be taken.
    ///
    /// A stack is copied if `label` gives it one.
    ///
    /// # Safety
    /// `label` runs in the handler, so it must neither allocate, free, nor wait for a lock.
    pub(crate) unsafe fn start(
        thread: &ThreadProbe,
        period: Duration,
        room: usize,
        label: impl Fn() -> Option<T> + Send + 'static,
    ) -> Result<StackSignal<T>, Missing> {
        static IS_SAFE: LazyLock<bool> = LazyLock::new(|| {
            let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
            let mut numbers = release.split(['.', '-']).map(|it| it.parse().ok());
            numbers.next().flatten().zip(numbers.next().flatten()) >= Some(FIRST_SAFE_KERNEL)
        });
        open_memory()?;
        if !*IS_SAFE {
            return Err(OLD_KERNEL);
        }
        let signal = signal_for(thread)?;
        // Only the pages that a stack is copied to take memory.
        let (mut bytes, taken) = (Vec::new(), Vec::with_capacity(room));
        bytes.try_reserve(room * MOST_BYTES).or(Err(NO_TIMER))?;
        let copies = Arc::new(Mutex::new(Copies { bytes, taken }));
        let shared = copies.clone();
        let on_signal = move |registers| {
            let copies = shared.try_lock().ok();
            if let Some(mut copies) = copies.filter(|it| it.taken.len() < room) {
                if let Some(label) = label() {
                    copies.add(label, registers);
                }
            }
        };
        let mut places = REQUESTS.iter().map(lock).enumerate();
        let (index, mut place) = places.find(|it| it.1.is_none()).ok_or(NO_TIMER)?;
        *place = Some((thread.tid, Box::new(on_signal)));
        drop(place);
        let timer = start_timer(thread, signal, index, period);
        let started = StackSignal {
            index,
            timer,
            copies,
        };
        timer.map(|_| started).ok_or(NO_TIMER)
    }

    /// The stacks since the last call, with their labels.
    pub(crate) fn take(&self) -> Vec<(T, Sample)> {
        let mut copies = lock(&self.copies);
        let (bytes, taken) = (copies.bytes.clone(), Vec::from_iter(copies.taken.drain(..)));
        copies.bytes.clear();
        // The handler would miss its samples for as long as the walks take.
        drop(copies);
        let walk = |(label, registers, place): (T, Registers, Range<usize>)| {
            let stack = &bytes[place];
            let mut read = |address: usize| word_at(stack, address.checked_sub(registers.sp)?);
            (label, unwind::walk(registers, &mut read))
        };
        taken.into_iter().map(walk).collect()
    }
}

impl<T> Drop for StackSignal<T> {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            // SAFETY: the timer is this value's own, and is deleted only here.
            unsafe { libc::timer_delete(timer) };
        }
        *lock(&REQUESTS[self.index]) = None;
    }
}

impl<T> Copies<T> {
    /// It reads through `/proc`, which cannot fault, as a plain copy would on a coroutine's stack.
    fn add(&mut self, label: T, registers: Registers) {
        let before = self.bytes.len();
        let place = &mut self.bytes.spare_capacity_mut()[..MOST_BYTES];
        // SAFETY: the path ends in a zero byte, and `place` is valid for the length that is given.
        // The descriptor is this call's own, or is -1 and makes the other two calls fail. Only
        // the bytes that have been read are added to the length.
        unsafe {
            // A thread's record is just above its stack. Above the main thread's, the read ends.
            let wanted = (libc::pthread_self() as usize).wrapping_sub(registers.sp);
            let memory = libc::open(c"/proc/self/mem".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            let (start, length) = (place.as_mut_ptr().cast(), wanted.min(place.len()));
            let copied = libc::pread(memory, start, length, registers.sp as libc::off_t);
            libc::close(memory);
            self.bytes.set_len(before + copied.max(0) as usize);
        }
        self.taken
            .push((label, registers, before..self.bytes.len()));
    }
}

fn start_timer(
    thread: &ThreadProbe,
    signal: c_int,
    index: usize,
    period: Duration,
) -> Option<libc::timer_t> {
    let clock = thread.clock?;
    // SAFETY: both structures are plain data, for which zeros are valid, and each pointer is valid
    // for its call. The timer is set only if it was made.
    unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread.tid;
        event.sigev_signo = signal;
        event.sigev_value.sival_ptr = ptr::without_provenance_mut(index);
        let mut timer = ptr::null_mut();
        (libc::timer_create(clock, &mut event, &mut timer) == 0).then(|| {
            let mut times: libc::itimerspec = mem::zeroed();
            times.it_value.tv_nsec = 1;
            times.it_interval.tv_sec = period.as_secs() as _;
            times.it_interval.tv_nsec = period.subsec_nanos().into();
            libc::timer_settime(timer, 0, &times, ptr::null_mut());
            timer
        })
    }
}

/// A signal that leads to [`on_signal`]. It is looked for each time, since the program may have
/// taken the last one for itself. A blocked one would stay pending, and might end a later call.
fn signal_for(thread: &ThreadProbe) -> Result<c_int, Missing> {
    let field = |thread: &ThreadProbe, name: &str, radix: u32| {
        let status = thread.read("status").ok()?;
        let value = status.lines().find_map(|it| it.strip_prefix(name))?;
        u64::from_str_radix(value.trim(), radix).ok()
    };
    let blocked = field(thread, "SigBlk:", 16).ok_or(PROC_REFUSES)?;
    // The handler's system calls could make such a filter kill the process.
    let filters = |thread| field(thread, "Seccomp_filters:", 10);
    if filters(thread) > filters(&ThreadProbe::of_current_thread()) {
        return Err(SANDBOXED);
    }
    // Programs count theirs from the lowest, and Valgrind keeps the highest.
    (libc::SIGRTMIN()..libc::SIGRTMAX())
        .rfind(|&signal| blocked >> (signal - 1) & 1 == 0 && handle(signal))
        .ok_or(NO_SIGNAL)
}

/// Installs the handler, unless the program has a use for the signal. True if it is in place.
fn handle(signal: c_int) -> bool {
    static HANDLER: Handler = on_signal;
    // SAFETY: a `sigaction` is plain data, each pointer is valid for its call, and the handler is
    // async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        if action.sa_sigaction != libc::SIG_DFL {
            return action.sa_sigaction == HANDLER as usize;
        }
        action.sa_sigaction = HANDLER as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, ptr::null_mut()) == 0
    }
}

type Handler = extern "C" fn(c_int, Option<&libc::siginfo_t>, Option<&libc::ucontext_t>);

/// A handler of the program's that chains to this one may pass null.
extern "C" fn on_signal(
    _: c_int,
    info: Option<&libc::siginfo_t>,
    context: Option<&libc::ucontext_t>,
) {
    if let (Some(info), Some(context)) = (info, context) {
        // The context lies just above this frame. Without a stack for signals, `ss_sp` is null.
        let room = (&raw const *context as usize).wrapping_sub(context.uc_stack.ss_sp as usize);
        if room >= HANDLER_BYTES {
            serve(info, &context.uc_mcontext);
        }
    }
}

/// It waits for no lock, and its only calls are to the kernel.
#[inline(never)]
fn serve(info: &libc::siginfo_t, context: &libc::mcontext_t) {
    // SAFETY: any bits will do for the value, and `errno` is this thread's own.
    let (index, errno) = unsafe { (info.si_value().sival_ptr.addr(), *libc::__errno_location()) };
    let register = |name: c_int| context.gregs[name as usize] as usize;
    if let Some(Ok(place)) = REQUESTS.get(index).map(Mutex::try_lock) {
        if let Some((_, copy)) = place.as_ref().filter(|it| it.0 == current_tid()) {
            copy(Registers {
                pc: register(libc::REG_RIP),
                sp: register(libc::REG_RSP),
                bp: Some(register(libc::REG_RBP)),
            });
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}
