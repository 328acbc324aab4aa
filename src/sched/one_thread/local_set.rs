//! The executor inside a `LocalSet`: a queue of Gs that one future runs when it is polled.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::{cancel_all, shrink_if_sparse};
use crate::coop::Budget;
use crate::first_panic::contain;
use crate::observe::waits::{self, WaitKind};
use crate::observe::{Event, Scope, Work};
use crate::primitive::Mutex;
use crate::sched::g::G;
use crate::sched::g::ending::Ending;
use crate::sched::g::list::GList;
use crate::sched::g::meta::ExecutorId;
use crate::sched::g::registry::{self, Executor};
use crate::sched::scoped::Scoped;
use crate::sched::shared::execute::execute;
use crate::sched::shared::{Sched, observe};
use crate::sched::tuning::POLLS_PER_CHECK;
use crate::unstable::Unstable;

#[derive(Default)]
struct Inner {
    ready: VecDeque<G>,
    /// The waker of the future that runs the Gs. It is set only while `ready` is empty.
    waker: Option<Waker>,
    closed: bool,
    /// The runtime of the last round, if anybody listened to it.
    observed: Option<Weak<Sched>>,
}

/// Any thread may wake its Gs. Only the thread that spawned them may run or close it.
pub(crate) struct LocalTasks {
    id: ExecutorId,
    list: GList,
    /// The id of the runtime of the last round, or zero.
    host: AtomicU64,
    state: Mutex<Inner>,
    pub(crate) ending: Unstable<Ending>,
}

thread_local!(static RUNNING: Scoped<LocalTasks> = const { Scoped::new() });

/// Visits the `LocalSet` whose G this thread is running, if any.
#[inline]
pub(crate) fn with_local_tasks<R>(visit: impl FnOnce(Option<&LocalTasks>) -> R) -> R {
    Scoped::with(&RUNNING, visit)
}

impl LocalTasks {
    pub(crate) fn new(id: ExecutorId) -> Arc<Self> {
        let queue = Arc::new(Self {
            id,
            list: GList::new(1),
            host: AtomicU64::new(0),
            state: Mutex::new(Inner::default()),
            ending: Unstable::default(),
        });
        registry::register(queue.id, queue.clone());
        queue
    }

    pub(crate) fn id(&self) -> ExecutorId {
        self.id
    }

    /// Have all of its Gs ended?
    pub(crate) fn is_empty(&self) -> bool {
        self.list.alive(|| 0, || 0) == 0
    }

    pub(crate) fn spawn(&self, g: G) {
        if self.state.lock().closed {
            return g.cancel();
        }
        g.meta().set_executor(self.id);
        self.list.count_spawn();
        self.submit(g);
    }

    fn lend(&self, body: impl FnOnce()) {
        Scoped::lend(&RUNNING, Some(self), body);
    }

    fn pop(&self) -> Option<G> {
        self.state.lock().ready.pop_front()
    }

    fn must_shut_down(&self) -> bool {
        self.ending().is_some_and(Ending::must_shut_down)
    }

    /// Runs a round of Gs, and has `waker` woken when there are more to run.
    pub(crate) fn run_round(&self, waker: &Waker) {
        let observed = observe::current_if_observed();
        let host = observe::current_id();
        self.host.store(host, Relaxed);
        self.lend(|| {
            let scope = Scope::enter(host, Work::LocalPoll);
            std::iter::from_fn(|| (!self.must_shut_down()).then(|| self.pop())?)
                .take(POLLS_PER_CHECK as usize)
                .for_each(|g| execute(observed.as_deref(), g, &scope, Budget::FULL, || None));
        });
        if self.must_shut_down() {
            self.close();
            // Programs match on these words.
            panic!(
                "a spawned task panicked and the LocalSet is configured to shutdown on unhandled panic"
            );
        }
        let new = waker.clone();
        waits::note(waker, || WaitKind::Task);
        let mut state = self.state.lock();
        state.observed = observed.as_ref().map(Arc::downgrade);
        shrink_if_sparse(&mut state.ready);
        if state.ready.is_empty() {
            let _dropped_after_the_lock = state.waker.replace(new);
            drop(state);
        } else {
            drop(state);
            new.wake();
        }
    }

    /// Cancels every G, in the order in which they were spawned.
    pub(crate) fn close(&self) {
        let waker = {
            let mut state = self.state.lock();
            state.closed = true;
            state.waker.take()
        };
        self.lend(|| {
            self.list.close();
            // All were spawned on this thread, whose ids only rise, so id order is spawn order.
            let mut all = Vec::from(std::mem::take(&mut self.state.lock().ready));
            all.sort_by_key(|g| g.meta().id);
            all.into_iter().for_each(G::cancel_on_callers_budget);
            cancel_all(|| !self.is_empty(), || self.pop());
        });
        registry::unregister(self.id);
        drop(waker);
    }
}

impl Executor for LocalTasks {
    fn submit(&self, g: G) {
        let mut state = self.state.lock();
        let observed = state.observed.as_ref().and_then(Weak::upgrade);
        if let Some(sched) = &observed {
            sched.observer.note(None, Event::Wake(g.meta().id));
        }
        state.ready.push_back(g);
        let waker = state.waker.take();
        drop(state);
        // This can be deep inside `async-task`, where a panic would abort the process.
        contain(|| waker.into_iter().for_each(Waker::wake));
    }

    fn list(&self) -> &GList {
        &self.list
    }

    fn host(&self) -> Option<ExecutorId> {
        ExecutorId::new(self.host.load(Relaxed))
    }

    fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }
}
