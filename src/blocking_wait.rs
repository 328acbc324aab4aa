//! Waits for a future on a thread that may block: what every `blocking_*` method calls.

use std::cell::Cell;
use std::future::Future;
use std::pin::pin;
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

/// A parker, and the waker that unparks it.
struct Sleeper(Arc<Unpark>, Waker);

thread_local! {
    /// Taken out while it is in use, so that a wait inside a wait gets its own.
    static SPARE: Cell<Option<Box<Sleeper>>> = const { Cell::new(None) };
}

impl Sleeper {
    #[inline]
    fn take() -> Box<Sleeper> {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        spare.unwrap_or_else(|| {
            let unpark = Arc::new(Unpark::default());
            Box::new(Sleeper(unpark.clone(), unpark.into()))
        })
    }

    #[inline]
    fn put_back(self: Box<Self>) {
        let _unless_the_thread_exits = SPARE.try_with(|spare| spare.set(Some(self)));
    }

    /// A late wake from an earlier wait may end it, which costs one more poll.
    fn sleep(&self) {
        let parker = &self.0.0;
        #[cfg(feature = "rt")]
        {
            crate::sched::before_parking();
            crate::sched::spin_then_sleep(|| parker.has_token(), || parker.park());
        }
        #[cfg(not(feature = "rt"))]
        parker.park();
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
    let (sleeper, mut future) = (Sleeper::take(), pin!(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&sleeper.1)) {
            sleeper.put_back();
            return output;
        }
        sleeper.sleep();
    }
}
