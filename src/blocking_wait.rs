//! Waits for a future on a thread that may block: what every `blocking_*` method calls.

use std::future::Future;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use crate::parker::Parker;

#[derive(Default)]
struct Unpark(Parker);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Parks the thread until `future` is done.
///
/// # Panics
/// In async code.
#[track_caller]
pub(crate) fn blocking_wait<F: Future>(future: F) -> F::Output {
    #[cfg(feature = "rt")]
    assert!(
        crate::sched::mode() == crate::sched::Mode::Blocking,
        "Cannot block the current thread from within a runtime. Await the async form of this \
         method, or call it inside `spawn_blocking`."
    );
    let unpark = Arc::new(Unpark::default());
    let waker = Waker::from(unpark.clone());
    let mut future: Pin<&mut F> = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        #[cfg(feature = "rt")]
        crate::sched::before_parking();
        unpark.0.park();
    }
}
