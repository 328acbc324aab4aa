//! The executor inside a `LocalSet`: a queue of Gs that one future runs when it is polled.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::g::G;
use super::g_list::GList;
use super::home::{self, Home, HomeId};
use super::tuning::POLLS_PER_LOOK;
use super::{Sched, contain, context, observe};
use crate::coop::Budget;
use crate::primitive::Mutex;
use crate::trace::{Event, Work};

#[derive(Default)]
struct State {
    ready: VecDeque<G>,
    /// Of the future that runs the Gs. It is set only while `ready` is empty.
    waker: Option<Waker>,
    closed: bool,
    /// The runtime of the last round, if anybody listened to it.
    observed: Option<Weak<Sched>>,
}

/// Any thread may wake its Gs. Only the thread that spawned them may run or close it.
pub(crate) struct LocalQueue {
    id: HomeId,
    list: GList,
    state: Mutex<State>,
}

impl LocalQueue {
    pub(crate) fn new() -> Arc<Self> {
        let queue: Arc<Self> = Arc::new(Self {
            id: home::next_id(),
            list: GList::new(1),
            state: Mutex::new(State::default()),
        });
        home::register(queue.id, queue.clone());
        queue
    }

    pub(crate) fn id(&self) -> HomeId {
        self.id
    }

    /// Have all of its Gs ended?
    pub(crate) fn is_empty(&self) -> bool {
        self.list.alive(|| 0, || 0) == 0
    }

    pub(crate) fn launch(&self, g: G) {
        if self.state.lock().closed {
            return g.cancel();
        }
        g.meta().set_home(self.id);
        self.list.count_spawn();
        self.submit(g);
    }

    fn pop(&self) -> Option<G> {
        self.state.lock().ready.pop_front()
    }

    /// Runs a round of Gs, and has `waker` woken when there are more to run.
    pub(crate) fn run_round(&self, waker: &Waker) {
        let observed: Option<Arc<Sched>> = observe::current_if_observed();
        context::lend_local_queue(self, || {
            std::iter::from_fn(|| self.pop())
                .take(POLLS_PER_LOOK as usize)
                .for_each(|g| match &observed {
                    Some(sched) => sched.run_observed(g, Work::LocalPoll, None),
                    None => g.run(Budget::FULL),
                });
        });
        let new: Waker = waker.clone();
        let mut state = self.state.lock();
        state.observed = observed.as_ref().map(Arc::downgrade);
        if state.ready.is_empty() {
            let _dropped_after_the_lock: Option<Waker> = state.waker.replace(new);
            drop(state);
        } else {
            drop(state);
            new.wake();
        }
    }

    /// Cancels every G.
    pub(crate) fn close(&self) {
        let waker: Option<Waker> = {
            let mut state = self.state.lock();
            state.closed = true;
            state.waker.take()
        };
        context::lend_local_queue(self, || {
            self.list.close();
            while !self.is_empty() {
                match self.pop() {
                    Some(g) => g.cancel(),
                    // Another thread has woken one, and is about to queue it.
                    None => std::thread::yield_now(),
                }
            }
        });
        home::unregister(self.id);
        drop(waker);
    }
}

impl Home for LocalQueue {
    fn submit(&self, g: G) {
        let mut state = self.state.lock();
        let observed: Option<Arc<Sched>> = state.observed.as_ref().and_then(Weak::upgrade);
        if let Some(sched) = &observed {
            sched.observer.emit(|| Event::Wake(g.meta().id));
        }
        state.ready.push_back(g);
        let waker: Option<Waker> = state.waker.take();
        drop(state);
        // This can be deep inside `async-task`, where a panic would abort the process.
        contain(|| waker.into_iter().for_each(Waker::wake));
    }

    fn list(&self) -> &GList {
        &self.list
    }
}
