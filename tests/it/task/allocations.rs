//! Counts allocations and their bytes. The allocator is that of every test in this binary.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::own_process::in_own_process;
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

const LARGE: usize = 32 << 10;

/// Spawns and joins so many large futures at once. Returns the allocations that this has taken.
async fn large_batch(count: usize) -> usize {
    let (mut tasks, before) = (Vec::with_capacity(count), ALLOCATIONS.get());
    tasks.extend((0..count).map(|n| {
        gmp::spawn(async move {
            let state = [n as u8; LARGE];
            std::future::ready(()).await;
            std::hint::black_box(&state)[LARGE - 1]
        })
    }));
    for (n, task) in tasks.into_iter().enumerate() {
        assert_eq!(task.await.unwrap(), n as u8);
    }
    ALLOCATIONS.get() - before
}

#[test]
fn the_memory_of_large_futures_is_used_again_up_to_a_limit_until_the_runtime_is_idle() {
    in_own_process(|| {
        let mut one_thread = gmp::runtime::Builder::new_current_thread();
        for runtime in [no_retake(1).build(), one_thread.enable_time().build()] {
            run(&runtime.unwrap(), async {
                let before = bytes_held();
                let kept = || (bytes_held() - before) as usize;
                assert!(large_batch(100).await >= 200);
                assert!(large_batch(100).await < 150);
                large_batch(3000).await;
                assert!((63 << 20..65 << 20).contains(&kept()), "{}", kept());
                while bytes_held() - before > 1 << 20 {
                    gmp::time::sleep(std::time::Duration::from_millis(1)).await;
                }
            });
        }
    });
}

#[test]
fn no_memory_of_large_futures_outlasts_the_runtime() {
    in_own_process(|| {
        let mut one_thread = gmp::runtime::Builder::new_current_thread();
        let (before, runtime) = (bytes_held(), one_thread.build().unwrap());
        let handle = runtime.handle().clone();
        let endless = || async {
            let state = [1_u8; 4 * LARGE];
            std::future::pending::<()>().await;
            std::hint::black_box(&state);
        };
        (0..100).for_each(|_| drop(handle.spawn(endless())));
        run(&runtime, large_batch(100));
        drop(runtime);
        drop((handle.spawn(endless()), handle));
        assert!(bytes_held() - before < LARGE as isize);
    });
}

#[test]
fn a_large_future_is_aligned_and_is_dropped_once_however_it_ends() {
    #[repr(align(4096))]
    struct Aligned([u8; LARGE], std::sync::Arc<()>, bool);
    impl Drop for Aligned {
        fn drop(&mut self) {
            assert!(std::ptr::from_ref(self).is_aligned() && self.0[LARGE - 1] == 7);
            assert!(!self.2, "in a destructor");
        }
    }
    on(no_retake(1), |runtime| {
        run(runtime, async {
            let owners = std::sync::Arc::new(());
            for (aborts, panics) in [(false, false), (true, false), (false, true), (true, true)] {
                large_batch(1).await;
                let state = Aligned([7; LARGE], owners.clone(), panics);
                let task = gmp::spawn(async move { _ = std::hint::black_box(&state).1.clone() });
                if aborts {
                    task.abort();
                }
                let ended = task.await.map_err(|error| error.is_panic());
                assert_eq!(ended.err(), (aborts || panics).then_some(panics));
                assert_eq!(std::sync::Arc::strong_count(&owners), 1);
            }
        });
    });
}
