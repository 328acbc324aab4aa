//! The memory of large futures, which is kept for the next ones while a runtime is busy, as Go
//! keeps the stacks of Gs that have ended.
//!
//! A batch of them is megabytes. `malloc` would give those back to the OS as the batch ends, and the
//! next would fault each page in again, which takes ten times as long as the rest of a task.
//!
//! Nobody waits for the lock. Whoever finds it taken goes to the allocator.

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::mem;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

/// The memory of a larger future is kept for the next. Eight of these reach glibc's threshold for
/// giving memory back to the OS.
pub(crate) const KEPT_FUTURE: usize = 16_384;

/// The most of that memory. It is the most that glibc would keep by itself.
const MOST_KEPT: usize = 64 << 20;

/// The smallest page that a system has.
const PAGE: usize = 4096;

/// The spare blocks of each layout, the warmest last.
static SPARE: Mutex<Vec<(Layout, Vec<Block>)>> = Mutex::new(Vec::new());

/// Their total size. It is written under the lock.
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// Memory from the global allocator, which it frees without a look at the contents.
struct Block(NonNull<u8>, Layout);

// SAFETY: a block is the only owner of its memory.
unsafe impl Send for Block {}

impl Block {
    fn take(layout: Layout) -> Block {
        let spare = SPARE.try_lock().ok().and_then(|mut spare| {
            let block = spare.iter_mut().find(|it| it.0 == layout)?.1.pop()?;
            BYTES.store(BYTES.load(Relaxed) - layout.size(), Relaxed);
            Some(block)
        });
        spare.unwrap_or_else(|| {
            assert!(layout.size() > 0);
            // SAFETY: the size is not zero.
            let memory = NonNull::new(unsafe { alloc::alloc(layout) });
            let memory = memory.unwrap_or_else(|| alloc::handle_alloc_error(layout));
            // The spawner pays for fresh pages. If the first poll did, the spawner would run ahead
            // of the workers into ever more of them, and no block would come back in time.
            for offset in (0..layout.size()).step_by(PAGE) {
                // SAFETY: the offset is within the allocation.
                unsafe { memory.add(offset).write_volatile(0) };
            }
            Block(memory, layout)
        })
    }

    fn keep(self) {
        let Ok(mut spare) = SPARE.try_lock() else {
            return;
        };
        let bytes = BYTES.load(Relaxed) + self.1.size();
        if bytes <= MOST_KEPT {
            match spare.iter_mut().find(|it| it.0 == self.1) {
                Some((_, blocks)) => blocks.push(self),
                None => spare.push((self.1, vec![self])),
            }
            BYTES.store(bytes, Relaxed);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `take` has allocated it with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) };
    }
}

#[inline]
pub(crate) fn has_spare() -> bool {
    BYTES.load(Relaxed) > 0
}

/// For a runtime that goes idle. If the lock is taken, another is busy, and will go idle later.
#[inline]
pub(crate) fn free_spare() {
    if let Some(mut spare) = has_spare().then(|| SPARE.try_lock().ok()).flatten() {
        let _freed_after_the_unlock = mem::take(&mut *spare);
        BYTES.store(0, Relaxed);
        drop(spare);
    }
}

/// A `Pin<Box<F>>` whose memory is kept if the future finishes. One that is cancelled frees it,
/// since after a shutdown no runtime would be left to do that.
pub(crate) struct Large<F> {
    /// It holds an `F`, which never moves. `None` only while this is dropped.
    block: Option<Block>,
    has_finished: bool,
    future: PhantomData<F>,
}

/// The future is pinned in its block.
impl<F> Unpin for Large<F> {}

impl<F> Large<F> {
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self {
        let block = Block::take(Layout::new::<F>());
        // SAFETY: the block has the layout of an `F`, and holds nothing.
        unsafe { block.0.cast::<F>().as_ptr().write(future) };
        Large {
            block: Some(block),
            has_finished: false,
            future: PhantomData,
        }
    }
}

impl<F: Future> Future for Large<F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let block = self.block.as_ref().expect("taken only on drop");
        // SAFETY: the block holds an `F`, which is borrowed with `self` and is dropped in place.
        let poll = unsafe { Pin::new_unchecked(block.0.cast::<F>().as_mut()) }.poll(cx);
        self.has_finished = poll.is_ready();
        poll
    }
}

impl<F> Drop for Large<F> {
    fn drop(&mut self) {
        let block = self.block.take().expect("dropped once");
        // SAFETY: the block holds an `F`, which is not used again. If this panics, it is freed.
        unsafe { block.0.cast::<F>().drop_in_place() };
        if self.has_finished {
            block.keep();
        }
    }
}
