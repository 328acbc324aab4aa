//! Has a running thread copy its own registers and stack, in the handler of a signal.
//!
//! The signal comes from a timer on the thread's CPU clock. Linux fires such a timer on the
//! thread's way back to user code, so the signal never ends a call with `EINTR`.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

use super::unwind::Registers;
use super::{Missing, ThreadRef, open_memory};

/// Frames that lie further out than this are left out.
const MOST_BYTES: usize = 256 << 10;

/// Before this version a tick could send the signal while the thread was inside a call.
const FIRST_SAFE_KERNEL: (u32, u32) = (5, 10);

const OLD_KERNEL: Missing = "for a poll that computes they need Linux 5.10";
const NO_SIGNAL: Missing = "for a poll that computes they need a real-time signal that has no \
    handler and that its thread does not block";
const NO_TIMER: Missing = "for a poll that computes they need a timer, and none was to be had";

/// One for each alarm that is set. They are statics because a signal may outlive its timer.
static REQUESTS: [Mutex<Option<Request>>; 256] = [const { Mutex::new(None) }; 256];

/// All that the handler needs, so that it allocates nothing.
struct Request {
    thread: ThreadRef,
    memory: File,
    stack: Vec<u8>,
    registers: Option<Registers>,
}

fn request(index: usize) -> MutexGuard<'static, Option<Request>> {
    (REQUESTS[index].lock()).unwrap_or_else(PoisonError::into_inner)
}

/// Dropping it stops the signals.
pub(crate) struct Alarm {
    index: usize,
    timer: Option<libc::timer_t>,
}

impl Alarm {
    pub(super) fn set(thread: ThreadRef) -> Result<Alarm, Missing> {
        static IS_SAFE: LazyLock<bool> = LazyLock::new(|| {
            let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
            let mut numbers = release.split(['.', '-']).map(|it| it.parse().ok());
            numbers.next().flatten().zip(numbers.next().flatten()) >= Some(FIRST_SAFE_KERNEL)
        });
        let mut new = Some(Request {
            thread,
            memory: open_memory()?,
            stack: vec![0; MOST_BYTES],
            registers: None,
        });
        if !*IS_SAFE {
            return Err(OLD_KERNEL);
        }
        let signal = signal_for(thread)?;
        let claim = |&index: &usize| {
            let mut place = request(index);
            place.is_none() && mem::replace(&mut *place, new.take()).is_none()
        };
        let index = (0..REQUESTS.len()).find(claim).ok_or(NO_TIMER)?;
        let mut alarm = Alarm { index, timer: None };
        alarm.timer = Some(start_timer(thread, signal, index).ok_or(NO_TIMER)?);
        Ok(alarm)
    }

    /// The registers, and the stack from the stack pointer up.
    pub(super) fn take(&self) -> Option<(Registers, Vec<u8>)> {
        let mut place = request(self.index);
        let request = place.as_mut()?;
        Some((request.registers?, mem::take(&mut request.stack)))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            // SAFETY: the timer is this value's own, and is deleted only here.
            unsafe { libc::timer_delete(timer) };
        }
        *request(self.index) = None;
    }
}

/// It repeats, since the handler gives up if it finds its request locked.
fn start_timer(thread: ThreadRef, signal: c_int, index: usize) -> Option<libc::timer_t> {
    // The kernel's encoding of a thread's CPU clock.
    let clock: libc::clockid_t = (!thread.0 << 3) | 6;
    // SAFETY: both structures are plain data, for which zeros are valid, and each pointer is valid
    // for its call. The timer is set only if it was made.
    unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread.0;
        event.sigev_signo = signal;
        event.sigev_value.sival_ptr = ptr::without_provenance_mut(index);
        let mut timer = ptr::null_mut();
        (libc::timer_create(clock, &mut event, &mut timer) == 0).then(|| {
            let mut times: libc::itimerspec = mem::zeroed();
            (times.it_value.tv_nsec, times.it_interval.tv_nsec) = (1, 1_000_000);
            libc::timer_settime(timer, 0, &times, ptr::null_mut());
            timer
        })
    }
}

/// A signal that leads to [`on_signal`]. It is looked for each time, since the program may have
/// taken the last one for itself. A blocked one would stay pending, and might end a later call.
fn signal_for(thread: ThreadRef) -> Result<c_int, Missing> {
    let status = thread.read("status")?;
    let mask = status.lines().find_map(|it| it.strip_prefix("SigBlk:"));
    let blocked = mask.and_then(|it| u64::from_str_radix(it.trim(), 16).ok());
    // Programs count theirs from the lowest, and Valgrind keeps the highest.
    let free_first = (libc::SIGRTMIN()..libc::SIGRTMAX()).rev();
    (free_first.filter(|signal| blocked.is_some_and(|bits| bits >> (signal - 1) & 1 == 0)))
        .find(|&signal| handle(signal))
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

type Handler = unsafe extern "C" fn(c_int, *const libc::siginfo_t, *const c_void);

/// It waits for no lock, and its only calls are to the kernel.
unsafe extern "C" fn on_signal(_: c_int, info: *const libc::siginfo_t, context: *const c_void) {
    // SAFETY: the kernel passes both, valid during this call. A handler of the program's that
    // chains to this one passes them on.
    let (Some(info), Some(context)) = (unsafe {
        let context = context.cast::<libc::ucontext_t>();
        (info.as_ref(), context.as_ref().map(|it| &it.uc_mcontext))
    }) else {
        return;
    };
    // SAFETY: any bits will do for the value, and `errno` is this thread's own.
    let (index, errno) = unsafe { (info.si_value().sival_ptr.addr(), *libc::__errno_location()) };
    let register = |name: c_int| context.gregs[name as usize] as usize;
    if let Some(Ok(mut place)) = REQUESTS.get(index).map(Mutex::try_lock) {
        let is_due =
            |it: &&mut Request| it.registers.is_none() && it.thread == ThreadRef::current();
        if let Some(request) = place.as_mut().filter(is_due) {
            request.copy(Registers {
                pc: register(libc::REG_RIP),
                sp: register(libc::REG_RSP),
                bp: Some(register(libc::REG_RBP)),
            });
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

impl Request {
    fn copy(&mut self, registers: Registers) {
        // SAFETY: the call takes no arguments and cannot fail.
        let record = unsafe { libc::pthread_self() } as usize;
        // A thread's record is just above its stack. Above the main thread's, the read just ends.
        let wanted = record.wrapping_sub(registers.sp).min(self.stack.len());
        let copied = (self.memory).read_at(&mut self.stack[..wanted], registers.sp as u64);
        self.stack.truncate(copied.unwrap_or(0));
        self.registers = Some(registers);
    }
}
