//! Ways to poll that keep out of the log what no program can rely on.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};

use futures::task::AtomicWaker;

use super::api::task::coop::{poll_proceed, unconstrained};

struct Relay(AtomicWaker);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}

/// Passes on no wake once `future` is done. In a few places tokio keeps the waker of an operation
/// that has completed, and the task gets a poll that it has not asked for.
pub async fn no_late_wakes<F: Future>(future: F) -> F::Output {
    let relay = Arc::new(Relay(AtomicWaker::new()));
    let (waker, mut future) = (Waker::from(relay.clone()), pin!(future));
    struct Disconnect(Arc<Relay>);
    impl Drop for Disconnect {
        fn drop(&mut self) {
            self.0.0.take();
        }
    }
    let relay = Disconnect(relay);
    poll_fn(|cx| {
        relay.0.0.register(cx.waker());
        future.as_mut().poll(&mut Context::from_waker(&waker))
    })
    .await
}

/// Polls `future` only while the task has budget. Without any, tokio's `JoinSet` moves the task that
/// has finished first behind the others, and gmp's keeps the order.
pub async fn only_with_budget<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|cx| {
        drop(ready!(poll_proceed(cx)));
        future.as_mut().poll(cx)
    })
    .await
}

/// Waits for another thread while no task runs, so the log does not show how long that has taken.
pub fn without_yielding<F: Future>(future: F) -> F::Output {
    let mut future = pin!(unconstrained(future));
    loop {
        match future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}
