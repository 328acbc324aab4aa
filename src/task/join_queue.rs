//! Join handles that come out in the order in which their tasks finish: the inside of a `JoinSet`.
//!
//! Each handle is polled once on arrival, with a waker that stands for its key. That waker posts
//! the key to an inbox, so the owner polls only handles that have something to give. Keys and their
//! wakers are reused, and a key that is posted late costs one idle poll. Once a burst has
//! passed, the members that stay get the lowest keys, and the memory of the others goes back.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use slab::Slab;

use super::{Id, JoinError, JoinHandle};
use crate::coop::{self, Budget};
use crate::first_panic::contain;
use crate::primitive::lock;

pub(super) type Outcome<T> = Result<(Id, T), JoinError>;

/// A queue with room for no more members than this keeps it.
const KEPT_CAPACITY: usize = 256;

/// A larger one is compacted once it is this many times too large.
const SPARSE: usize = 16;

pub(super) struct JoinQueue<T> {
    members: Slab<Member<T>>,
    /// The waker for each key that has been in use, and what is inside it.
    wakers: Vec<(Waker, Arc<PostKey>)>,
    /// Keys taken from the inbox, all at once so that a burst costs one lock.
    collected: VecDeque<usize>,
    inbox: Arc<Inbox>,
}

enum Member<T> {
    Running(JoinHandle<T>),
    /// It was done on arrival. The mutex is never locked: it keeps the set `Sync` for any `Send`
    /// output, as a handle is.
    Done(Box<Mutex<Outcome<T>>>),
}

#[derive(Default)]
struct Inbox(Mutex<Posted>);

#[derive(Default)]
struct Posted {
    keys: VecDeque<usize>,
    owner: Option<Waker>,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Posted> {
        lock(&self.0)
    }
}

struct PostKey {
    /// Read and changed under the inbox's lock, so that it is always the member's present key.
    key: AtomicUsize,
    inbox: Arc<Inbox>,
}

impl Wake for PostKey {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut posted: MutexGuard<'_, Posted> = self.inbox.lock();
        posted.keys.push_back(self.key.load(Relaxed));
        let owner: Option<Waker> = posted.owner.take();
        drop(posted);
        if let Some(owner) = owner {
            // `async-task` would abort the process for a panic.
            contain(|| owner.wake());
        }
    }
}

impl<T> JoinQueue<T> {
    pub(super) fn new() -> JoinQueue<T> {
        JoinQueue {
            members: Slab::new(),
            wakers: Vec::new(),
            collected: VecDeque::new(),
            inbox: Arc::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    /// In the order of their spawns, as on tokio. Keys are reused, so theirs is another.
    pub(super) fn abort_all(&self) {
        let running = self.members.iter().filter_map(|(_, member)| match member {
            Member::Running(handle) => Some(handle),
            Member::Done(_) => None,
        });
        let mut handles = Vec::from_iter(running);
        handles.sort_by_key(|handle| handle.id());
        handles.into_iter().for_each(JoinHandle::abort);
    }
}

impl<T: 'static> JoinQueue<T> {
    pub(super) fn push(&mut self, mut handle: JoinHandle<T>) {
        let key: usize = self.members.vacant_key();
        if key == self.wakers.len() {
            let (key, inbox) = (AtomicUsize::new(key), self.inbox.clone());
            let post = Arc::new(PostKey { key, inbox });
            self.wakers.push((post.clone().into(), post));
        }
        match poll_handle(&mut handle, &self.wakers[key].0) {
            Poll::Pending => {
                self.members.insert(Member::Running(handle));
            }
            Poll::Ready(outcome) => {
                self.members
                    .insert(Member::Done(Box::new(Mutex::new(outcome))));
                self.wakers[key].0.wake_by_ref();
            }
        }
    }

    /// Takes out the task that finished first. If none has, the next to finish wakes `owner`.
    pub(super) fn pop(&mut self, owner: Option<&Waker>) -> Option<Outcome<T>> {
        loop {
            if self.collected.is_empty() {
                self.collect(owner);
            }
            let key: usize = self.collected.pop_front()?;
            if let Some(outcome) = self.take_if_done(key) {
                let room = self.wakers.len();
                if room > KEPT_CAPACITY && self.members.len() < room / SPARSE {
                    self.compact();
                }
                return Some(outcome);
            }
        }
    }

    /// Moves the members to the lowest keys, each with its waker and its place in the order.
    #[cold]
    fn compact(&mut self) {
        let mut posted = self.inbox.lock();
        let mut moves = HashMap::new();
        self.members.compact(|_, from, to| {
            self.wakers.swap(from, to);
            self.wakers[to].1.key.store(to, Relaxed);
            moves.insert(from, to);
            true
        });
        for keys in [&mut self.collected, &mut posted.keys] {
            (keys.iter_mut()).for_each(|key| *key = moves.get(key).copied().unwrap_or(*key));
            keys.shrink_to_fit();
        }
        drop(posted);
        self.wakers.truncate(self.members.len());
        self.wakers.shrink_to_fit();
    }

    /// Empties the inbox, or leaves `owner` there if it is empty.
    fn collect(&mut self, owner: Option<&Waker>) {
        // Declared before the guard, so whichever waker ends up here is dropped after it.
        let mut spare: Option<Waker> = owner.cloned();
        let mut posted: MutexGuard<'_, Posted> = self.inbox.lock();
        if !posted.keys.is_empty() {
            mem::swap(&mut posted.keys, &mut self.collected);
        } else if spare.is_some() {
            mem::swap(&mut posted.owner, &mut spare);
        }
    }

    fn take_if_done(&mut self, key: usize) -> Option<Outcome<T>> {
        let mut outcome: Option<Outcome<T>> = None;
        if let Member::Running(handle) = self.members.get_mut(key)? {
            match poll_handle(handle, &self.wakers[key].0) {
                Poll::Ready(joined) => outcome = Some(joined),
                Poll::Pending => return None,
            }
        }
        match self.members.remove(key) {
            Member::Running(_) => outcome,
            Member::Done(kept) => Some(kept.into_inner().unwrap_or_else(PoisonError::into_inner)),
        }
    }
}

/// Bypasses the budget, under which `Pending` would not mean that the task is still running.
fn poll_handle<T: 'static>(handle: &mut JoinHandle<T>, waker: &Waker) -> Poll<Outcome<T>> {
    let id: Id = handle.id();
    coop::with_budget(Budget::UNLIMITED, || {
        handle.poll_with(&mut Context::from_waker(waker), true)
    })
    .map_ok(|output| (id, output))
}

impl<T> Drop for JoinQueue<T> {
    /// Detached tasks keep the inbox alive, and it must not keep the owner's task alive in turn.
    fn drop(&mut self) {
        let owner: Option<Waker> = self.inbox.lock().owner.take();
        drop(owner);
    }
}
