//! A simulated machine, with a core for every thread and a clock of its own.
//!
//! Under valgrind a program is fifty times slower, and runs one thread at a time. A scheduler that
//! goes by the clock would take every poll for a long one, and no two counts would agree. So this
//! program defines the C library's calls that tell the time or wait (`calls.rs`), and the linker
//! gives those to std, gmp and tokio, whose code stays as users get it.
//!
//! Each thread has a time of its own, which those calls and `work` move on. Only one thread runs:
//! the one that is furthest behind. Once all wait, time jumps to the first deadline. Nothing depends
//! on the real clock or the kernel's choices, so every run is the same, however busy the machine.
//!
//! A thread that blocks in any other way, as in a blocking `read`, hangs the program.

mod calls;

use std::cell::Cell;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard};

use crate::valgrind;
pub use calls::fake_cores;

/// A time on the simulated clock, or a length of it.
type Nanos = u64;

const NEVER: Nanos = Nanos::MAX;

/// Far enough from zero that a program may subtract from the time.
const START: Nanos = 1_000_000_000_000;

/// A reading of the clock, with the code up to the next one.
const CLOCK_READING: Nanos = 50;

const SYSTEM_CALL: Nanos = 300;

/// What it costs the caller to wake a thread, and how much later that thread runs.
const WAKING: Nanos = 3_000;
const WAKE_UP: Nanos = 19_000;

/// How far a thread may run ahead of the others. A switch takes valgrind long.
const QUANTUM: Nanos = 3_000;

static MACHINE: Mutex<Machine> = Mutex::new(Machine {
    threads: Vec::new(),
    timers: Vec::new(),
    last_reading: START,
    quantum_end: START,
});

thread_local! {
    /// This thread's index, while it is simulated and outside the simulator.
    static INDEX: Cell<Option<usize>> = const { Cell::new(None) };
    /// Work that has not been added to the thread's time yet.
    static WORK: Cell<Nanos> = const { Cell::new(0) };
}

/// Simulates the calling thread, and all that it starts.
pub fn start() {
    let (index, _) = machine().add_thread(START);
    enter_thread(index);
}

/// Says how long the caller's code would have taken. It costs one instruction.
#[inline(always)]
pub fn work(nanos: Nanos) {
    WORK.set(WORK.get() + nanos);
}

/// Only the thread whose turn it is takes this lock, so nobody ever waits for it.
fn machine() -> MutexGuard<'static, Machine> {
    MACHINE.lock().expect("a panic aborts")
}

fn enter_thread(index: usize) {
    // SAFETY: the call takes no arguments.
    machine().threads[index].id = unsafe { libc::gettid() };
    INDEX.set(Some(index));
}

struct Machine {
    threads: Vec<Thread>,
    /// The event descriptors that stand for timer descriptors, with their deadlines.
    timers: Vec<(RawFd, Nanos)>,
    /// No later reading of the clock is below this, on any thread.
    last_reading: Nanos,
    quantum_end: Nanos,
}

struct Thread {
    id: libc::pid_t,
    turn: &'static Turn,
    /// How far it has run. If it waits, its deadline.
    time: Nanos,
    cpu_time: Nanos,
    wait: Option<Wait>,
}

enum Wait {
    /// The futex's address, and when the wait began.
    Futex(usize, Nanos),
    Descriptors(Vec<libc::pollfd>),
    Deadline,
}

impl Thread {
    fn wake(&mut self, now: Nanos) {
        (self.wait, self.time) = (None, self.time.min(now + WAKE_UP));
    }
}

impl Machine {
    fn add_thread(&mut self, time: Nanos) -> (usize, &'static Turn) {
        let turn: &Turn = Box::leak(Box::default());
        self.threads.push(Thread {
            id: 0,
            turn,
            time,
            cpu_time: 0,
            wait: None,
        });
        (self.threads.len() - 1, turn)
    }

    /// The thread that is furthest behind, once all that is due before then has happened.
    fn next_thread(&mut self, mut now: Nanos) -> usize {
        loop {
            for thread in &mut self.threads {
                if let Some(Wait::Descriptors(descriptors)) = &mut thread.wait {
                    if calls::any_is_ready(descriptors) {
                        thread.wake(now);
                    }
                }
            }
            let times = self.threads.iter().map(|thread| thread.time);
            let (time, next) = times.zip(0..).min().expect("there is a thread");
            match self.timers.iter_mut().min_by_key(|(_, due)| *due) {
                Some((descriptor, due)) if *due < time => {
                    now = std::mem::replace(due, NEVER);
                    calls::fire(*descriptor);
                }
                _ => {
                    assert!(time != NEVER, "every thread waits for good");
                    self.quantum_end = time + QUANTUM;
                    return next;
                }
            }
        }
    }
}

/// A simulated thread that is inside the simulator. What it does there is not measured, and its
/// calls go to the real C library.
struct Caller(usize);

impl Caller {
    /// Runs `call`, unless the thread is not simulated.
    #[inline(always)]
    fn enter<T>(call: impl FnOnce(&Caller) -> T) -> Option<T> {
        #[inline(never)]
        fn unmeasured<T>(index: usize, call: impl FnOnce(&Caller) -> T) -> T {
            INDEX.set(None);
            let output = call(&Caller(index));
            INDEX.set(Some(index));
            output
        }
        let index = INDEX.get()?;
        valgrind::toggle();
        let output = unmeasured(index, call);
        valgrind::toggle();
        Some(output)
    }

    /// Moves the thread's time on, and lets those run that it has left behind.
    fn spend(&self, nanos: Nanos) {
        let (nanos, mut machine) = (nanos + WORK.take(), machine());
        let thread = &mut machine.threads[self.0];
        thread.time += nanos;
        thread.cpu_time += nanos;
        let now = thread.time;
        if now >= machine.quantum_end {
            self.switch(machine, now);
        }
    }

    fn now(&self) -> Nanos {
        let mut machine = machine();
        machine.last_reading = machine.last_reading.max(machine.threads[self.0].time);
        machine.last_reading
    }

    /// False if the deadline has ended the wait.
    fn wait(&self, wait: Wait, deadline: Nanos) -> bool {
        let mut guard = machine();
        let thread = &mut guard.threads[self.0];
        let now = thread.time;
        (thread.wait, thread.time) = (Some(wait), deadline.max(now).saturating_add(WAKE_UP));
        self.switch(guard, now);
        machine().threads[self.0].wait.take().is_none()
    }

    /// Wakes up to `count` of a futex's waiters, oldest first. Returns how many.
    fn wake(&self, futex: usize, count: usize) -> usize {
        let (now, mut machine) = (self.now(), machine());
        let waiter = |(index, thread): (usize, &Thread)| match thread.wait {
            Some(Wait::Futex(address, since)) if address == futex => Some((since, index)),
            _ => None,
        };
        let mut waiters: Vec<_> = machine
            .threads
            .iter()
            .enumerate()
            .filter_map(waiter)
            .collect();
        waiters.sort_unstable();
        waiters.truncate(count);
        for (rank, (_, index)) in (1..).zip(&waiters) {
            machine.threads[*index].wake(now + rank * WAKING);
        }
        drop(machine);
        self.spend(waiters.len() as Nanos * WAKING);
        waiters.len()
    }

    /// The thread has ended.
    fn leave(&self) {
        let mut machine = machine();
        let thread = &mut machine.threads[self.0];
        let now = std::mem::replace(&mut thread.time, NEVER);
        let next = machine.next_thread(now);
        let turn = machine.threads[next].turn;
        drop(machine);
        turn.give();
    }

    fn switch(&self, mut machine: MutexGuard<'_, Machine>, now: Nanos) {
        let next = machine.next_thread(now);
        let [theirs, mine] = [next, self.0].map(|index| machine.threads[index].turn);
        drop(machine);
        if next != self.0 {
            theirs.give();
            mine.take();
        }
    }
}

/// A thread's permission to run. It waits for that on a real futex.
#[derive(Default)]
struct Turn(AtomicU32);

impl Turn {
    fn give(&self) {
        // Pairs with the swap in `take`.
        self.0.store(1, Release);
        calls::real_futex(&self.0, libc::FUTEX_WAKE, 1);
    }

    fn take(&self) {
        while self.0.swap(0, Acquire) == 0 {
            calls::real_futex(&self.0, libc::FUTEX_WAIT, 0);
        }
    }
}
