//! Counts allocations and their bytes. The allocator is that of every test in this binary.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::sched::tools::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });
thread_local!(static BYTES: Cell<isize> = const { Cell::new(0) });

/// What this thread has allocated, less what it has freed.
pub fn bytes_held() -> isize {
    BYTES.get()
}

fn count_bytes(allocated: usize, freed: usize) {
    BYTES.set(BYTES.get() + allocated as isize - freed as isize);
}

struct Counting;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        count_bytes(layout.size(), 0);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        count_bytes(layout.size(), 0);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        count_bytes(size, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.realloc(memory, layout, size) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count_bytes(0, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_task_costs_one_allocation_from_its_spawn_to_its_join() {
    on(no_retake(1), |runtime| {
        let allocations = || async {
            let before = ALLOCATIONS.get();
            for n in 0..100 {
                assert_eq!(
                    gmp::spawn(async move { (wake_self().await, n).1 })
                        .await
                        .unwrap(),
                    n
                );
            }
            ALLOCATIONS.get() - before
        };
        // The first round makes room in the list of tasks.
        run(runtime, allocations());
        assert_eq!(run(runtime, allocations()), 100);
    });
}
