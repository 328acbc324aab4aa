//! Real Gs and their list, against an abort and a shutdown.
//!
//! Loom cannot see into `async-task`, so each of its operations is one step here. Threads change
//! at the list's locks, at the queue's, and inside the poll.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use loom::thread;

use super::{model, spawn_with};
use crate::coop::Budget;
use crate::observe::Counter;
use crate::primitive::{AtomicUsize, Mutex};
use crate::sched::g::list::GList;
use crate::sched::g::registry::{self, Executor};
use crate::sched::g::{meta::ExecutorId, raw};
use crate::sched::ready::Executors;
use crate::sched::{G, GRef, new_g};

struct OneQueue {
    id: ExecutorId,
    list: GList,
    queue: Mutex<VecDeque<G>>,
    /// Each poll adds to this. A thread that does so too is tried on either side of that step.
    steps: Arc<AtomicUsize>,
}

impl Executor for OneQueue {
    fn submit(&self, g: G) {
        self.queue.lock().push_back(g);
    }

    fn list(&self) -> &GList {
        &self.list
    }
}

impl OneQueue {
    fn new() -> Arc<Self> {
        raw::check_layout::<Executors>();
        let executor = Arc::new(Self {
            id: registry::next_id(),
            list: GList::new(1),
            queue: Mutex::new(VecDeque::new()),
            steps: Arc::default(),
        });
        registry::register(executor.id, executor.clone());
        executor
    }

    /// Queues a G that never ends by itself.
    fn spawn(&self) -> GRef {
        let steps = self.steps.clone();
        let future = poll_fn(move |_| {
            steps.fetch_add(1, Relaxed);
            Poll::<()>::Pending
        });
        let (g, join) = new_g(future, Location::caller());
        let handle = GRef::of(&join);
        join.detach();
        g.meta().set_executor(self.id);
        self.list.count_spawn();
        self.submit(g);
        handle
    }

    fn run(&self) {
        std::iter::from_fn(|| self.queue.lock().pop_front()).for_each(|g| g.run(Budget::FULL));
    }

    /// Runs what is queued, after which `g` has to have ended, and once.
    fn assert_ends(&self, g: &GRef) {
        self.run();
        assert!(g.is_finished());
        assert_eq!(self.list.alive(|| 0, || 0), 0);
        registry::unregister(self.id);
    }
}

#[test]
fn a_g_in_its_first_poll_does_not_outlive_the_list() {
    model(4, || {
        let executor = OneQueue::new();
        let g = executor.spawn();
        let closing = spawn_with(&executor, |executor| executor.list.close());
        executor.run();
        closing.join().unwrap();
        executor.assert_ends(&g);
    });
}

#[test]
fn an_abort_ends_a_g_before_during_and_after_its_first_poll() {
    for step in 0..2 {
        model(4, move || {
            let executor = OneQueue::new();
            let g = executor.spawn();
            let running = spawn_with(&executor, |executor| executor.run());
            match step {
                0 => drop(executor.queue.lock()),
                _ => drop(executor.steps.fetch_add(1, Relaxed)),
            }
            g.abort();
            running.join().unwrap();
            executor.assert_ends(&g);
        });
    }
}

#[test]
fn an_abort_and_a_shutdown_end_a_waiting_g_once() {
    model(3, || {
        let executor = OneQueue::new();
        let g = executor.spawn();
        executor.run();
        let closing = spawn_with(&executor, |executor| executor.list.close());
        let aborting = thread::spawn({
            let (executor, g) = (executor.clone(), g.clone());
            move || {
                g.abort();
                executor.run();
            }
        });
        closing.join().unwrap();
        aborting.join().unwrap();
        executor.assert_ends(&g);
    });
}

/// A shutdown ends when it counts no G, so the count may be too high but never too low.
#[test]
fn a_g_that_spawns_another_and_ends_never_leaves_the_count_at_zero() {
    for has_p in [false, true] {
        model(4, move || {
            let books = Arc::new((GList::new(1), Counter::default(), Counter::default()));
            books.0.count_spawn();
            let polling = spawn_with(&books, move |books| {
                let (list, spawned, ended) = &**books;
                if has_p {
                    spawned.add(1);
                    ended.add(1);
                } else {
                    list.count_spawn();
                    list.count_end();
                }
            });
            let counting = spawn_with(&books, |books| {
                books.0.alive(|| books.2.get(), || books.1.get())
            });
            assert!((1..=2).contains(&counting.join().unwrap()));
            polling.join().unwrap();
        });
    }
}
