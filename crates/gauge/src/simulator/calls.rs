//! The C library's calls that the simulator answers. For a thread that is not simulated, each
//! passes the call on.
//!
//! Each has the safety contract of the function that it replaces. `syscall` and `open64` are
//! variadic in C, which on x86-64 passes integers and pointers as for any other function.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use std::{mem, ptr, slice};

use libc::{clockid_t, pollfd, timespec};

use super::{CLOCK_READING, Caller, INDEX, NEVER, Nanos, SYSTEM_CALL, Turn, Wait, machine};
use crate::valgrind;

const SECOND: Nanos = 1_000_000_000;
const THREAD_START: Nanos = 20_000;

/// Zero for the real number.
static CORES: AtomicUsize = AtomicUsize::new(0);

/// Has the process believe in so many cores, whether or not it is simulated.
pub fn fake_cores(count: usize) {
    CORES.store(count, Relaxed);
}

/// Defines C functions. Each body runs inside the simulator, where a call of the same name is the
/// real one.
macro_rules! replace {
    ($(fn $name:ident($caller:pat_param $(, $argument:ident: $type:ty)*) -> $output:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $output {
            // SAFETY: the bodies use their arguments only as the real functions do.
            #[allow(unused_unsafe)]
            let simulated = Caller::enter(|$caller: &Caller| unsafe { $body });
            // SAFETY: the real function has this signature.
            simulated.unwrap_or_else(|| unsafe { real!($name($($argument: $type),*) -> $output) })
        }
    )*};
}

macro_rules! real {
    ($name:ident($($argument:ident: $type:ty),*) -> $output:ty) => {{
        static REAL: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        if REAL.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0");
            REAL.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
        }
        type Real = unsafe extern "C" fn($($type),*) -> $output;
        mem::transmute::<*mut c_void, Real>(REAL.load(Relaxed))($($argument),*)
    }};
}

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

replace! {
    fn clock_gettime(caller, clock: clockid_t, time: *mut timespec) -> c_int {
        let nanos = read_clock(caller, clock);
        ((*time).tv_sec, (*time).tv_nsec) = ((nanos / SECOND) as _, (nanos % SECOND) as _);
        0
    }

    fn nanosleep(caller, length: *const timespec, _left: *mut timespec) -> c_int {
        sleep(caller, length.as_ref(), false)
    }

    fn clock_nanosleep(
        caller, _clock: clockid_t, flags: c_int, time: *const timespec, _left: *mut timespec
    ) -> c_int {
        sleep(caller, time.as_ref(), flags == libc::TIMER_ABSTIME)
    }

    fn sched_yield(caller) -> c_int {
        caller.spend(SYSTEM_CALL);
        0
    }

    fn syscall(
        caller, number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize
    ) -> c_long {
        caller.spend(SYSTEM_CALL);
        match number {
            libc::SYS_futex => {
                let word = AtomicU32::from_ptr(a as *mut u32);
                futex(caller, word, b as c_int, c as u32, || (d as *const timespec).as_ref())
            }
            _ => syscall(number, a, b, c, d, e, f),
        }
    }

    fn epoll_wait(
        caller, epoll: c_int, events: *mut libc::epoll_event, room: c_int, millis: c_int
    ) -> c_int {
        let query = pollfd { fd: epoll, events: libc::POLLIN, revents: 0 };
        let patience = Nanos::try_from(millis).map_or(NEVER, |millis| millis * 1_000_000);
        retry(caller, &[query], patience, || epoll_wait(epoll, events, room, 0))
    }

    fn ppoll(
        caller, list: *mut pollfd, count: libc::nfds_t, limit: *const timespec,
        _mask: *const libc::sigset_t
    ) -> c_int {
        let queries = slice::from_raw_parts(list, count as usize).to_vec();
        let patience = limit.as_ref().map_or(NEVER, nanos);
        retry(caller, &queries, patience, || libc::poll(list, count, 0))
    }

    fn timerfd_create(_, _clock: clockid_t, flags: c_int) -> c_int {
        let descriptor = libc::eventfd(0, flags | libc::EFD_NONBLOCK);
        machine().timers.push((descriptor, NEVER));
        descriptor
    }

    fn timerfd_settime(
        caller, descriptor: c_int, flags: c_int, setting: *const libc::itimerspec,
        _old: *mut libc::itimerspec
    ) -> c_int {
        caller.spend(SYSTEM_CALL);
        libc::eventfd_read(descriptor, &mut 0);
        let time = Some(&(*setting).it_value).filter(|time| nanos(time) > 0);
        let due = deadline(caller, time, flags == libc::TFD_TIMER_ABSTIME);
        let mut machine = machine();
        machine.timers.retain(|(other, _)| *other != descriptor);
        machine.timers.push((descriptor, due));
        0
    }

    fn pthread_create(
        caller, thread: *mut libc::pthread_t, options: *const libc::pthread_attr_t,
        routine: Routine, argument: *mut c_void
    ) -> c_int {
        caller.spend(THREAD_START);
        let begins = caller.now() + THREAD_START;
        let (index, turn) = machine().add_thread(begins);
        let start = Box::new(Start { index, turn, routine, argument });
        pthread_create(thread, options, run_thread, Box::into_raw(start).cast())
    }

    // The seeds of hash tables and of the thieves' choices.
    fn getrandom(_, buffer: *mut u8, length: usize, _flags: c_uint) -> isize {
        buffer.write_bytes(7, length);
        length as isize
    }

    fn open64(_, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        match proc_file(CStr::from_ptr(path).to_str().unwrap_or_default()) {
            Some(text) => {
                let file = libc::memfd_create(c"proc".as_ptr(), libc::MFD_CLOEXEC);
                libc::pwrite(file, text.as_ptr().cast(), text.len(), 0);
                file
            }
            None => open64(path, flags, mode),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sched_getaffinity(thread: c_int, size: usize, set: *mut u8) -> c_int {
    let cores = CORES.load(Relaxed);
    // SAFETY: the real function has this signature, and `set` has `size` bytes.
    unsafe {
        if cores == 0 {
            return real!(sched_getaffinity(thread: c_int, size: usize, set: *mut u8) -> c_int);
        }
        for (index, byte) in slice::from_raw_parts_mut(set, size).iter_mut().enumerate() {
            *byte = ((1_u16 << cores.saturating_sub(8 * index).min(8)) - 1) as u8;
        }
    }
    0
}

struct Start {
    index: usize,
    turn: &'static Turn,
    routine: Routine,
    argument: *mut c_void,
}

extern "C" fn run_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` has passed this thread a box of its own.
    let start = unsafe { Box::from_raw(start.cast::<Start>()) };
    valgrind::toggle();
    start.turn.take();
    super::enter_thread(start.index);
    valgrind::toggle();
    let output = (start.routine)(start.argument);
    Caller::enter(Caller::leave);
    INDEX.set(None);
    output
}

fn nanos(time: &timespec) -> Nanos {
    let seconds = (time.tv_sec as Nanos).saturating_mul(SECOND);
    seconds.saturating_add(time.tv_nsec as Nanos)
}

fn deadline(caller: &Caller, time: Option<&timespec>, absolute: bool) -> Nanos {
    let from = if absolute { 0 } else { caller.now() };
    time.map_or(NEVER, |time| from.saturating_add(nanos(time)))
}

fn read_clock(caller: &Caller, clock: clockid_t) -> Nanos {
    caller.spend(CLOCK_READING);
    let cpu_time = |counts: &dyn Fn(usize, libc::pid_t) -> bool| {
        let machine = machine();
        let threads = machine.threads.iter().enumerate();
        let counted = threads.filter(|(index, thread)| counts(*index, thread.id));
        counted.map(|(_, thread)| thread.cpu_time).sum()
    };
    match clock {
        libc::CLOCK_PROCESS_CPUTIME_ID => cpu_time(&|_, _| true),
        libc::CLOCK_THREAD_CPUTIME_ID => cpu_time(&|index, _| index == caller.0),
        // Linux makes another thread's CPU clock from its id in this way.
        ..0 => cpu_time(&|_, id| id == !(clock >> 3)),
        _ => caller.now(),
    }
}

fn sleep(caller: &Caller, time: Option<&timespec>, absolute: bool) -> c_int {
    caller.spend(SYSTEM_CALL);
    caller.wait(Wait::Deadline, deadline(caller, time, absolute));
    0
}

fn futex<'a>(
    caller: &Caller,
    word: &AtomicU32,
    operation: c_int,
    value: u32,
    timeout: impl FnOnce() -> Option<&'a timespec>,
) -> c_long {
    let fail = |error: c_int| {
        // SAFETY: the pointer is to this thread's own `errno`.
        unsafe { *libc::__errno_location() = error };
        -1
    };
    let (address, operation) = (word.as_ptr().addr(), operation & libc::FUTEX_CMD_MASK);
    match operation {
        libc::FUTEX_WAKE => caller.wake(address, value as usize) as c_long,
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            let deadline = deadline(caller, timeout(), operation == libc::FUTEX_WAIT_BITSET);
            if word.load(Relaxed) != value {
                fail(libc::EAGAIN)
            } else if caller.wait(Wait::Futex(address, caller.now()), deadline) {
                0
            } else {
                fail(libc::ETIMEDOUT)
            }
        }
        _ => panic!("the simulator has no futex operation {operation}"),
    }
}

/// Makes an `attempt` that does not block, again whenever a descriptor is ready, until one finds
/// something or `patience` runs out.
fn retry(
    caller: &Caller,
    queries: &[pollfd],
    patience: Nanos,
    attempt: impl Fn() -> c_int,
) -> c_int {
    caller.spend(SYSTEM_CALL);
    let deadline = caller.now().saturating_add(patience);
    loop {
        let found = attempt();
        if found != 0 || patience == 0 || !caller.wait(Wait::Descriptors(queries.into()), deadline)
        {
            return found;
        }
    }
}

/// The text of a file in /proc, if the real one would tell of the real machine.
fn proc_file(path: &str) -> Option<String> {
    if path == "/proc/self/cgroup" {
        return Some(String::new());
    }
    let (id, file) = path.strip_prefix("/proc/self/task/")?.split_once('/')?;
    let machine = machine();
    let thread = machine.threads.iter().find(|it| id.parse() == Ok(it.id))?;
    match (file, &thread.wait) {
        ("stat", None) => Some(format!("{id} (gauge) R 1")),
        ("syscall", None) => Some("running".into()),
        _ => None,
    }
}

pub fn any_is_ready(queries: &mut [pollfd]) -> bool {
    // SAFETY: the pointer and the length are a slice's.
    unsafe { libc::poll(queries.as_mut_ptr(), queries.len() as _, 0) > 0 }
}

/// Makes the stand-in for a timer descriptor readable.
pub fn fire(descriptor: RawFd) {
    // SAFETY: the call touches no memory.
    unsafe { libc::eventfd_write(descriptor, 1) };
}

pub fn real_futex(word: &AtomicU32, operation: c_int, value: usize) {
    let (word, operation) = (word.as_ptr() as usize, operation | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the word outlives the call, and there is no timeout.
    unsafe { syscall(libc::SYS_futex, word, operation as usize, value, 0, 0, 0) };
}
