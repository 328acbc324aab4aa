//! The intrusive list of waiters. Each node lives inside the future that waits.
//!
//! A node is in a list exactly while its status is `Queued`. For that time its links belong to
//! whoever holds the list, and otherwise to its future. So the store that ends `Queued` is the
//! list's last touch of a node: the future may be gone an instant later.

use std::marker::PhantomPinned;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use crate::observe::waits::Actor;
use crate::primitive::{AtomicU8, AtomicUsize, UnsafeCell};

/// Where a waiter stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sync) enum Status {
    /// It has not asked yet.
    Fresh,
    Queued,
    /// It was picked from the front of the queue, or had no need to join it.
    PickedFirst,
    /// It was picked from the back.
    PickedLast,
    /// It was released with everybody else.
    Released,
    /// Its future has acted on the outcome.
    Finished,
}

struct Links {
    earlier: Option<NonNull<Node>>,
    later: Option<NonNull<Node>>,
    waker: Option<Waker>,
}

pub(super) struct Node {
    status: AtomicU8,
    /// The permits that it still lacks. Guarded like the links.
    owed: AtomicUsize,
    /// The [`Actor`] that has queued it. Only dumps depend on it.
    actor: AtomicU32,
    links: UnsafeCell<Links>,
    _pinned: PhantomPinned,
}

// SAFETY: the links are a waker, which is `Send`, and pointers that only the list's holder follows.
unsafe impl Send for Node {}
// SAFETY: shared access reaches the links only through the list, which is behind a lock.
unsafe impl Sync for Node {}

impl Node {
    /// This and its callers are always inlined. Otherwise the node is zeroed in a temporary and then
    /// copied, and the loads that straddle those stores take longer than the lock does.
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            status: AtomicU8::new(Status::Fresh as u8),
            owed: AtomicUsize::new(0),
            actor: AtomicU32::new(0),
            links: UnsafeCell::new(Links {
                earlier: None,
                later: None,
                waker: None,
            }),
            _pinned: PhantomPinned,
        }
    }

    /// Pairs with the store in [`List::remove`].
    #[inline]
    pub(super) fn status(&self) -> Status {
        match self.status.load(Acquire) {
            0 => Status::Fresh,
            1 => Status::Queued,
            2 => Status::PickedFirst,
            3 => Status::PickedLast,
            4 => Status::Released,
            _ => Status::Finished,
        }
    }

    /// # Safety
    /// The node is in no list, and `status` is not `Queued`.
    #[inline]
    pub(super) unsafe fn set_status(&self, status: Status) {
        self.status.store(status as u8, Relaxed);
    }

    #[inline]
    pub(super) fn owed(&self) -> usize {
        self.owed.load(Relaxed)
    }

    #[inline]
    pub(super) fn actor(&self) -> Actor {
        Actor(self.actor.load(Relaxed))
    }
}

#[inline]
pub(in crate::sync) fn current_actor() -> Actor {
    #[cfg(feature = "rt")]
    if crate::observe::waits::ON {
        return crate::sched::current_actor();
    }
    Actor::default()
}

/// Runs `edit` on a node's links.
///
/// # Safety
/// The node is alive, and the caller holds the list that it is in or is joining.
#[inline]
unsafe fn links<R>(node: NonNull<Node>, edit: impl FnOnce(&mut Links) -> R) -> R {
    // SAFETY: by the contract, nobody else is at these links.
    unsafe { node.as_ref().links.with_mut(|links| edit(&mut *links)) }
}

/// Every node in it is alive and pinned.
pub(super) struct List {
    front: Option<NonNull<Node>>,
    back: Option<NonNull<Node>>,
}

// SAFETY: it stands for shared references to nodes, which are `Sync`.
unsafe impl Send for List {}

impl List {
    pub(super) const EMPTY: List = List {
        front: None,
        back: None,
    };

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.front.is_none()
    }

    /// # Safety
    /// `node` is `Fresh`, and stays alive and in place until its status is no longer `Queued`.
    #[inline]
    pub(super) unsafe fn push_back(&mut self, node: &Node, owed: usize, waker: Option<Waker>) {
        node.owed.store(owed, Relaxed);
        node.actor.store(current_actor().0, Relaxed);
        node.status.store(Status::Queued as u8, Relaxed);
        let node: NonNull<Node> = NonNull::from(node);
        let earlier: Option<NonNull<Node>> = self.back.replace(node);
        // SAFETY: `node` is joining this list, and `earlier` is in it.
        unsafe {
            links(node, |links| {
                (links.earlier, links.waker) = (earlier, waker)
            });
            match earlier {
                Some(earlier) => links(earlier, |links| links.later = Some(node)),
                None => self.front = Some(node),
            }
        }
    }

    /// Runs `edit` on the waker of a node.
    ///
    /// # Safety
    /// `node` is in this list.
    pub(super) unsafe fn with_waker<R>(
        &mut self,
        node: &Node,
        edit: impl FnOnce(&mut Option<Waker>) -> R,
    ) -> R {
        // SAFETY: passed on from the caller.
        unsafe { links(NonNull::from(node), |links| edit(&mut links.waker)) }
    }

    /// Gives a node back to its future with `status`, and returns its waker.
    ///
    /// # Safety
    /// `node` is in this list, and `status` is not `Queued`.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: NonNull<Node>, status: Status) -> Option<Waker> {
        // SAFETY: the node and its neighbours are in this list. The last store borrows the status
        // alone, since the node may be freed as soon as that store is seen.
        unsafe {
            let (earlier, later, waker) = links(node, |links| {
                (links.earlier, links.later, links.waker.take())
            });
            match earlier {
                Some(earlier) => links(earlier, |links| links.later = later),
                None => self.front = later,
            }
            match later {
                Some(later) => links(later, |links| links.earlier = earlier),
                None => self.back = earlier,
            }
            (*node.as_ptr()).status.store(status as u8, Release);
            waker
        }
    }

    /// Removes the last node for `PickedLast`, and otherwise the first. `None` if there is none.
    #[inline]
    pub(super) fn pop(&mut self, status: Status) -> Option<Option<Waker>> {
        assert!(status != Status::Queued);
        let node: NonNull<Node> = match status {
            Status::PickedLast => self.back?,
            _ => self.front?,
        };
        // SAFETY: it is an end of this list.
        Some(unsafe { self.remove(node, status) })
    }

    /// Pays the first node out of `permits`, and tells whether it now has all that it asked for.
    #[inline]
    pub(super) fn pay_front(&mut self, permits: &mut usize) -> bool {
        let Some(front) = self.front else {
            return false;
        };
        // SAFETY: it is in this list.
        let front: &Node = unsafe { front.as_ref() };
        let owed: usize = front.owed();
        let paid: usize = owed.min(*permits);
        *permits -= paid;
        front.owed.store(owed - paid, Relaxed);
        paid == owed
    }

    /// Shows `visit` the waiters at the front whom `permits` would pay in full.
    #[inline]
    pub(super) fn foresee_pay(&self, mut permits: usize, mut visit: impl FnMut(Actor)) {
        let mut next = self.front;
        while let Some(node) = next.filter(|_| permits > 0) {
            // SAFETY: the node is in this list, whose holder alone is at the links.
            let node = unsafe {
                next = links(node, |links| links.later);
                node.as_ref()
            };
            if node.owed() <= permits {
                visit(node.actor());
            }
            permits = permits.saturating_sub(node.owed());
        }
    }
}
