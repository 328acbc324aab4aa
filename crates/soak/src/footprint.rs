//! What the process holds: threads, descriptors and heap. The first two are known on Linux only.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use crate::alarm::PATIENCE;

/// For what is allocated once in a process. A leak in each round soon passes it.
const HEAP_SLACK: usize = 32 << 10;

static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Runs `body` on a thread that then ends, so that what gmp caches for each thread is freed too.
pub fn on_own_thread<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(body).join()).expect("a panic ends the process")
}

#[derive(Clone, Copy)]
pub struct Footprint {
    threads: Option<usize>,
    descriptors: Option<usize>,
    pub heap: usize,
}

impl Footprint {
    pub fn now() -> Footprint {
        let count = |path: &str| fs::read_dir(path).ok().map(Iterator::count);
        Footprint {
            threads: count("/proc/self/task"),
            descriptors: count("/proc/self/fd"),
            heap: HEAP.load(Relaxed),
        }
    }

    /// For the start of the process. A sanitizer adds a thread of its own to the first that is made.
    pub fn baseline() -> Footprint {
        let seen: Footprint = on_own_thread(Footprint::now);
        let baseline: Footprint = Footprint {
            threads: seen.threads.map(|with_the_counter| with_the_counter - 1),
            ..seen
        };
        baseline.await_return()
    }

    /// Panics unless the process gets back to this. Threads that were not joined take a moment.
    pub fn await_return(self) -> Footprint {
        let start: Instant = Instant::now();
        loop {
            let now: Footprint = Footprint::now();
            if now.threads <= self.threads
                && now.descriptors <= self.descriptors
                && now.heap <= self.heap + HEAP_SLACK
            {
                return now;
            }
            assert!(start.elapsed() < PATIENCE, "a leak: from {self} to {now}");
            thread::sleep(Duration::from_micros(200));
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((threads, descriptors)) = self.threads.zip(self.descriptors) {
            write!(f, "threads {threads}, descriptors {descriptors}, ")?;
        }
        write!(f, "heap {} bytes", self.heap)
    }
}
