//! The locks and channels, polled by hand or by another crate's executor.

mod against_models;
mod blocking;
mod broadcast;
mod budget;
mod locks;
mod mpsc;
mod oneshot;
mod semaphore;
mod signals;
mod wakers;
mod watch;

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::support::WakeCount;

/// A future with a waker of its own.
struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    wakes: Arc<WakeCount>,
}

impl<'a, T> Task<'a, T> {
    fn new(future: impl Future<Output = T> + 'a) -> Self {
        Self {
            future: Box::pin(future),
            wakes: Arc::default(),
        }
    }

    /// Polls once, which must not complete it.
    #[track_caller]
    fn waiting(future: impl Future<Output = T> + 'a) -> Self {
        let mut task = Self::new(future);
        assert!(task.poll().is_pending(), "it did not wait");
        task
    }

    /// Uses a new waker each time, so only the latest one counts.
    fn poll(&mut self) -> Poll<T> {
        let (wakes, waker) = WakeCount::new();
        self.wakes = wakes;
        self.future.as_mut().poll(&mut Context::from_waker(&waker))
    }

    fn is_woken(&self) -> bool {
        self.wakes.get() > 0
    }

    /// The output of a task that must have been woken.
    #[track_caller]
    fn finish(mut self) -> T {
        assert!(self.is_woken(), "it was not woken");
        let Poll::Ready(output) = self.poll() else {
            panic!("it still waits")
        };
        output
    }
}

/// The output of a future that must not wait.
#[track_caller]
fn now<T>(future: impl Future<Output = T>) -> T {
    let Poll::Ready(output) = Task::new(future).poll() else {
        panic!("it waits")
    };
    output
}
