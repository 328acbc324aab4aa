//! The part of a timer that its owner and its wheel share, and intrusive lists of those.
//!
//! An entry lives inside the pinned future that owns it. While it is *linked* it is in one list of
//! its wheel, and these rules hold:
//!
//! - It stays where it is: the owner unlinks it before dropping it.
//! - `node` belongs to whoever holds the wheel's lock.
//! - `waker` is full. Only the owner writes it, and under the lock, so the owner may read it
//!   without. The wheel takes the waker by copying it, which is a read too.
//! - The owner may raise `deadline` without the lock.
//!
//! Storing `state` ends all that, and is the wheel's last touch. So an owner that finds its entry
//! unlinked has it to itself, and never takes the lock.

use std::hint;
use std::marker::PhantomPinned;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::task::Waker;
#[cfg(feature = "time")]
use std::{pin::Pin, sync::atomic::Ordering::Acquire};

use crate::primitive::{AtomicU64, UnsafeCell};

/// No clock reads this, so it is free to stand for "linked" in `Entry::state`.
const LINKED: u64 = u64::MAX;

/// What a move between lists touches comes first, so that it seldom spans two cache lines.
#[repr(C)]
pub(super) struct Entry {
    deadline: AtomicU64,
    node: UnsafeCell<Node>,
    /// [`LINKED`], or a time that the clock is known to have reached.
    ///
    /// A time and not a "fired" flag, because the wheel may fire just as the owner raises the
    /// deadline. The owner then sees that the time falls short and links the entry again.
    state: AtomicU64,
    waker: UnsafeCell<MaybeUninit<Waker>>,
    _pinned: PhantomPinned,
}

struct Node {
    due: u64,
    previous: Option<Link>,
    next: Option<Link>,
}

// SAFETY: the module's rules order every access to the cells, and a `Waker` is `Send` and `Sync`.
unsafe impl Sync for Entry {}

/// Loom does not see memory being freed, so it is shown a write.
#[cfg(all(test, loom))]
impl Drop for Entry {
    fn drop(&mut self) {
        self.node.with_mut(|_| ());
        self.waker.with_mut(|_| ());
    }
}

impl Entry {
    #[cfg(feature = "time")]
    #[inline(always)]
    pub(super) fn new(deadline: u64) -> Entry {
        Entry {
            deadline: AtomicU64::new(deadline),
            state: AtomicU64::new(0),
            waker: UnsafeCell::new(MaybeUninit::uninit()),
            node: UnsafeCell::new(Node {
                due: 0,
                previous: None,
                next: None,
            }),
            _pinned: PhantomPinned,
        }
    }

    #[inline]
    pub(super) fn deadline(&self) -> u64 {
        self.deadline.load(Relaxed)
    }

    #[cfg(feature = "time")]
    #[inline]
    pub(super) fn set_deadline(&self, deadline: u64) {
        self.deadline.store(deadline, Relaxed);
    }

    /// A time that the clock has reached, or `None` while the entry is linked.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) fn reached(&self) -> Option<u64> {
        // Pairs with the store in `Link::release`.
        let state: u64 = self.state.load(Acquire);
        (state != LINKED).then_some(state)
    }

    /// Notes that the clock has reached `time`.
    ///
    /// # Safety
    /// The caller owns the entry, which is not linked.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn set_reached(&self, time: u64) {
        self.state.store(time, Relaxed);
    }

    /// Whether the waker that the entry was last given wakes the same task as `other`.
    ///
    /// # Safety
    /// The caller owns the entry, and has linked it at some time.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn will_wake(&self, other: &Waker) -> bool {
        // SAFETY: only the caller writes the cell, and has. The wheel may have used the waker up
        // by now, but its two pointers are still there, and are compared and not followed.
        self.waker
            .with(|waker| unsafe { (*waker).assume_init_ref() }.will_wake(other))
    }

    /// Makes the entry linked. The caller is to put the link into a list.
    ///
    /// # Safety
    /// The caller owns the entry, which is not linked, and holds its wheel's lock. It will not
    /// drop the entry while it is linked.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn link(self: Pin<&Self>, due: u64, waker: Waker) -> Link {
        // SAFETY: nobody else can reach an entry that is not linked.
        self.waker
            .with_mut(|cell| unsafe { cell.write(MaybeUninit::new(waker)) });
        self.state.store(LINKED, Relaxed);
        let link: Link = Link(NonNull::from(self.get_ref()));
        link.set_due(due);
        link
    }

    /// The entry's link, if it is linked.
    ///
    /// # Safety
    /// The caller owns the entry, holds its wheel's lock, and uses the link only until it unlocks.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn as_link(&self) -> Option<Link> {
        self.reached().is_none().then(|| Link(NonNull::from(self)))
    }
}

/// A linked entry, in the hands of whoever holds its wheel's lock.
///
/// Links are made only by the unsafe methods above, and rest only in the lists behind that lock.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Link(NonNull<Entry>);

// SAFETY: it stands for a `&Entry`, and `Entry` is `Sync`.
unsafe impl Send for Link {}

impl Link {
    #[inline]
    fn entry(&self) -> &Entry {
        // SAFETY: a linked entry stays where it is.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn with_node<R>(self, access: impl FnOnce(&mut Node) -> R) -> R {
        // SAFETY: to have a link is to hold the lock, and no caller nests two accesses.
        self.entry()
            .node
            .with_mut(|node| access(unsafe { &mut *node }))
    }

    #[inline]
    pub(super) fn deadline(self) -> u64 {
        self.entry().deadline()
    }

    #[inline]
    pub(super) fn due(self) -> u64 {
        self.with_node(|node| node.due)
    }

    #[inline]
    pub(super) fn set_due(self, due: u64) {
        self.with_node(|node| node.due = due);
    }

    /// Swaps the entry's waker for another.
    ///
    /// # Safety
    /// The caller owns the entry.
    #[cfg(feature = "time")]
    #[inline]
    pub(super) unsafe fn replace_waker(self, waker: Waker) -> Waker {
        // SAFETY: the cell is full, and the owner may write it under the lock.
        self.entry()
            .waker
            .with_mut(|cell| unsafe { cell.replace(MaybeUninit::new(waker)).assume_init() })
    }

    /// Hands the entry back to its owner, with word that the clock has `reached` that time.
    ///
    /// # Safety
    /// The entry has been taken out of its list, and no copy of this link is used again.
    #[inline]
    pub(super) unsafe fn release(self, reached: u64) -> Waker {
        debug_assert_ne!(reached, LINKED);
        // SAFETY: the cell is full, and counts as empty once the entry is not linked.
        let waker: Waker = self
            .entry()
            .waker
            .with(|cell| unsafe { (*cell).assume_init_read() });
        // Pairs with the load in `Entry::reached`. The owner may free the entry from here on.
        self.entry().state.store(reached, Release);
        waker
    }
}

/// Entries in the order of their arrival.
#[derive(Default)]
pub(super) struct List {
    head: Option<Link>,
    tail: Option<Link>,
}

impl List {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    /// Appends an entry that is in no list.
    #[inline]
    pub(super) fn push_back(&mut self, link: Link) {
        let previous: Option<Link> = self.tail.replace(link);
        link.with_node(|node| (node.previous, node.next) = (previous, None));
        match previous {
            Some(previous) => previous.with_node(|node| node.next = Some(link)),
            None => self.head = Some(link),
        }
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<Link> {
        let link: Link = self.head?;
        // SAFETY: the head is in this list.
        unsafe { self.remove(link) };
        Some(link)
    }

    /// Hands every entry to `visit`, first to last.
    ///
    /// Old entries are out of the cache, and following one link at a time would wait for each. So a
    /// scout walks up from the tail meanwhile, and the two waits overlap.
    #[inline]
    pub(super) fn drain(self, mut visit: impl FnMut(Link)) {
        let mut next: Option<Link> = self.head;
        let mut scout: Option<Link> = self.tail;
        while let Some(link) = next {
            next = link.with_node(|node| node.next);
            scout = scout
                .filter(|&scout| scout != link && Some(scout) != next)
                .and_then(|scout| scout.with_node(|node| node.previous));
            visit(link);
        }
        hint::black_box(scout);
    }

    /// # Safety
    /// The entry is in this list.
    #[inline]
    pub(super) unsafe fn remove(&mut self, link: Link) {
        let (previous, next): (Option<Link>, Option<Link>) =
            link.with_node(|node| (node.previous, node.next));
        match previous {
            Some(previous) => previous.with_node(|node| node.next = next),
            None => {
                debug_assert!(self.head.is_some_and(|head| head == link));
                self.head = next;
            }
        }
        match next {
            Some(next) => next.with_node(|node| node.previous = previous),
            None => self.tail = previous,
        }
    }
}
