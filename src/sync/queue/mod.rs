//! The wait queue: some state, a published word and a list of waiting futures, behind one lock.
//!
//! A future decides to wait and joins the list in one critical section, and whoever changes the
//! state picks waiters in the same one, so no wake-up can fall between. A picked waiter learns it
//! from its own node, without the lock. Wakers run after the lock is released.

mod list;
mod standing;

use std::future::Future;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use self::list::{List, Node};
pub(super) use self::list::{Status, current_actor};
pub(super) use self::standing::StandingPlace;
use super::wakers::{Wakers, offering};
use crate::observe::waits::{Actor, WaitKind, WaitsOn};
use crate::primitive::const_fn;
use crate::spin_lock::{SpinGuard, SpinLock};

struct Guarded<S> {
    waiters: List,
    state: S,
}

pub(super) struct WaitQueue<S = ()>(SpinLock<Guarded<S>>);

impl<S> WaitQueue<S> {
    const_fn! {
        pub(super) const fn new(word: usize, state: S) -> Self {
            Self(SpinLock::new(word, Guarded { waiters: List::EMPTY, state }))
        }
    }

    /// Reads the word without the lock, and sees all that came before its last change.
    #[inline]
    pub(super) fn word(&self) -> usize {
        self.0.word()
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_, S> {
        Locked {
            guard: self.0.lock(),
            wakers: Wakers::default(),
        }
    }

    /// Like a futex: completes at once if the word is not `seen`, or else when it is woken.
    pub(super) fn wait(&self, seen: usize) -> Wait<'_, S> {
        Wait {
            waiter: Waiter::new(self),
            seen,
        }
    }

    /// Runs `check`, without the lock, until it has an answer. Whoever changes what it looks at
    /// must then change the word and release the waiters.
    pub(super) async fn wait_until<R>(&self, mut check: impl FnMut() -> Option<R>) -> R {
        loop {
            let seen: usize = self.word();
            if let Some(answer) = check() {
                return answer;
            }
            self.wait(seen).await;
        }
    }
}

/// The held lock. Dropping it unlocks and then wakes, in the order of the fields.
pub(super) struct Locked<'a, S> {
    guard: SpinGuard<'a, Guarded<S>>,
    wakers: Wakers,
}

impl<S> Locked<'_, S> {
    #[inline]
    pub(super) fn word(&self) -> usize {
        self.guard.word()
    }

    #[inline]
    pub(super) fn set_word(&mut self, word: usize) {
        self.guard.set_word(word);
    }

    #[inline]
    pub(super) fn has_waiters(&self) -> bool {
        !self.guard.waiters.is_empty()
    }

    /// Wakes one waiter, at the end that `status` names. Tells whether there was one.
    #[inline]
    pub(super) fn pick(&mut self, status: Status) -> bool {
        let picked: Option<Option<Waker>> = self.guard.waiters.pop(status);
        picked.map(|waker| self.wakers.push(waker)).is_some()
    }

    /// Publishes a new word and wakes every waiter.
    #[inline]
    pub(super) fn release_all(&mut self, word: usize) {
        self.set_word(word);
        while self.pick(Status::Released) {}
    }

    /// [`Self::release_all`], for a word that only counts events.
    #[inline]
    pub(super) fn advance(&mut self) {
        self.release_all(self.word().wrapping_add(1));
    }

    /// Shares `permits` among the waiters in order, wakes those paid in full, and returns the rest.
    #[inline(always)]
    pub(super) fn pay(&mut self, mut permits: usize) -> usize {
        while permits > 0 && self.guard.waiters.pay_front(&mut permits) {
            self.pick(Status::PickedFirst);
        }
        permits
    }

    /// Shows `visit` who would be paid in full by [`Self::pay`].
    #[inline]
    pub(super) fn foresee_pay(&self, permits: usize, visit: impl FnMut(Actor)) {
        self.guard.waiters.foresee_pay(permits, visit);
    }

    /// Wakes a task that waits outside the list, once the lock is released.
    #[inline]
    pub(super) fn wake_later(&mut self, waker: Option<Waker>) {
        self.wakers.push(waker);
    }

    /// Unlocks now, and leaves the moment of waking to the caller.
    #[inline]
    pub(super) fn unlock(self) -> Wakers {
        self.wakers
    }
}

impl<S> Deref for Locked<'_, S> {
    type Target = S;

    #[inline]
    fn deref(&self) -> &S {
        &self.guard.state
    }
}

impl<S> DerefMut for Locked<'_, S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut S {
        &mut self.guard.state
    }
}

/// How a waiter reaches its queue: by a borrow, or through something that it owns.
///
/// # Safety
/// `queue` returns the same queue every time.
pub(super) unsafe trait Host {
    type State;

    fn queue(&self) -> &WaitQueue<Self::State>;
}

// SAFETY: a shared reference never changes its target.
unsafe impl<S> Host for &WaitQueue<S> {
    type State = S;

    #[inline]
    fn queue(&self) -> &WaitQueue<S> {
        self
    }
}

/// One future's place in a queue, good for one wait. It leaves the queue when it is dropped.
pub(super) struct Waiter<H: Host> {
    host: H,
    node: Node,
}

impl<H: Host> Waiter<H> {
    #[inline(always)]
    pub(super) fn new(host: H) -> Self {
        Self {
            host,
            node: Node::new(),
        }
    }

    #[inline]
    pub(super) fn queue(&self) -> &WaitQueue<H::State> {
        self.host.queue()
    }

    #[inline]
    pub(super) fn status(&self) -> Status {
        self.node.status()
    }

    /// Who has put it in the queue.
    #[inline]
    pub(super) fn actor(&self) -> Actor {
        self.node.actor()
    }

    /// The permits that it still lacked when it left the queue.
    #[inline]
    pub(super) fn owed(&self) -> usize {
        self.node.owed()
    }

    /// Under the lock, asks `decide` whether to wait, and for how many permits. Tells whether it
    /// joined the queue; if not, it counts as picked.
    #[inline]
    pub(super) fn join(
        self: Pin<&mut Self>,
        waker: Option<Waker>,
        decide: impl FnOnce(&mut Locked<'_, H::State>) -> Option<usize>,
    ) -> bool {
        assert!(self.status() == Status::Fresh);
        let mut locked: Locked<'_, H::State> = self.queue().lock();
        let owed: Option<usize> = decide(&mut locked);
        // SAFETY: the node is fresh and pinned, and `finish` takes it out before it is dropped.
        unsafe {
            match owed {
                Some(owed) => locked.guard.waiters.push_back(&self.node, owed, waker),
                None => self.node.set_status(Status::PickedFirst),
            }
        }
        owed.is_some()
    }

    /// Ready once it is out of the queue. Until then `waker` is the one to be woken.
    #[inline]
    pub(super) fn poll_picked(&self, waker: &Waker) -> Poll<()> {
        if self.status() == Status::Queued {
            self.renew_waker(waker)
        } else {
            Poll::Ready(())
        }
    }

    fn renew_waker(&self, waker: &Waker) -> Poll<()> {
        offering(waker, false, |offer| {
            let mut guard: SpinGuard<'_, Guarded<H::State>> = self.queue().0.lock();
            if self.status() != Status::Queued {
                return Some(Poll::Ready(()));
            }
            // SAFETY: the node is queued, and it only ever joins its host's list.
            unsafe {
                guard
                    .waiters
                    .with_waker(&self.node, |slot| offer.store_in(slot))?
            };
            Some(Poll::Pending)
        })
    }

    /// Ends the wait, and returns the status that it had: `Queued` if it gave up its place.
    #[inline]
    pub(super) fn finish(self: Pin<&mut Self>) -> Status {
        let mut status: Status = self.status();
        if status == Status::Queued {
            status = self.withdraw();
        }
        // SAFETY: it is in no list now, and cannot join one while it is borrowed exclusively.
        unsafe { self.node.set_status(Status::Finished) };
        status
    }

    /// Makes a waiter that has left the queue good for another wait.
    fn renew(self: Pin<&mut Self>) {
        assert!(self.status() != Status::Queued);
        // SAFETY: the node is in no list, so nothing points at it. It is replaced where it is.
        unsafe { self.get_unchecked_mut() }.node = Node::new();
    }

    fn withdraw(&self) -> Status {
        let mut guard: SpinGuard<'_, Guarded<H::State>> = self.queue().0.lock();
        let status: Status = self.status();
        if status == Status::Queued {
            let node: NonNull<Node> = NonNull::from(&self.node);
            // SAFETY: the node is queued, and it only ever joins its host's list.
            let waker: Option<Waker> = unsafe { guard.waiters.remove(node, Status::Finished) };
            drop(guard);
            drop(waker);
        }
        status
    }
}

impl<H: Host> Drop for Waiter<H> {
    #[inline]
    fn drop(&mut self) {
        if self.status() == Status::Queued {
            self.withdraw();
        }
    }
}

pin_project! {
    /// The future of [`WaitQueue::wait`].
    pub(super) struct Wait<'a, S> {
        #[pin]
        waiter: Waiter<&'a WaitQueue<S>>,
        seen: usize,
    }
}

impl<S> Future for Wait<'_, S> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        std::task::ready!(crate::observe::leaf::proceed(cx));
        let seen: usize = self.seen;
        if self.waiter.status() != Status::Fresh {
            return (self.waiter.poll_picked(cx.waker())).waits_on(cx.waker(), WaitKind::Channel);
        }
        let waker: Option<Waker> = Some(cx.waker().clone());
        match self
            .project()
            .waiter
            .join(waker, |locked| (locked.word() == seen).then_some(0))
        {
            true => Poll::Pending.waits_on(cx.waker(), WaitKind::Channel),
            false => Poll::Ready(()),
        }
    }
}
