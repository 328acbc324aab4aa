//! The root future of a `block_on`. It stays on its thread, M0, and need not be `Send`.
//!
//! On a multi-thread runtime M0 runs nothing else, since nothing could move the root away from a
//! G that blocks.

use std::future::Future;
use std::hint::spin_loop;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use super::context::{self, Polling};
use super::spin::{CORES, SpinPolicy};
use super::tuning::SPIN_WINDOW;
use super::watch::Watch;
use super::{handoff, yielding};
use crate::coop::{self, Budget};
use crate::parker::Parker;
use crate::primitive::{AtomicU8, fence};

const POLLED: u8 = 0;
const WOKEN: u8 = 1;
const PARKED: u8 = 2;

struct Signal {
    /// Each write is a read-modify-write, so a poll sees all that came before any earlier wake.
    state: AtomicU8,
    parker: Parker,
    /// Where the thread sleeps while it drives a `current_thread` runtime.
    watch: Option<Arc<Watch>>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match (self.state.swap(WOKEN, AcqRel), &self.watch) {
            (PARKED, _) => self.parker.unpark(),
            (POLLED, Some(watch)) => {
                // Pairs with the fence in `Alarm::sleep`, after which the driver reads `state`.
                fence(SeqCst);
                watch.interrupt();
            }
            _ => {}
        }
    }
}

/// A root future's waker, and the means to wait for it.
pub(super) struct Root {
    signal: Arc<Signal>,
    waker: Waker,
    spin: SpinPolicy,
}

impl Root {
    /// Starts out woken.
    pub(super) fn new(watch: Option<Arc<Watch>>) -> Self {
        let signal: Arc<Signal> = Arc::new(Signal {
            state: AtomicU8::new(WOKEN),
            parker: Parker::default(),
            watch,
        });
        Self {
            waker: Waker::from(signal.clone()),
            signal,
            spin: SpinPolicy::default(),
        }
    }

    pub(super) fn waker(&self) -> &Waker {
        &self.waker
    }

    pub(super) fn is_woken(&self) -> bool {
        self.signal.state.load(Relaxed) == WOKEN
    }

    pub(super) fn poll<F: Future>(&self, future: Pin<&mut F>, budget: Budget) -> Poll<F::Output> {
        self.signal.state.swap(POLLED, Acquire);
        let _polling = context::enter_poll(Polling::root(&self.waker));
        coop::with_budget(budget, || {
            coop::without_flags(|| future.poll(&mut Context::from_waker(&self.waker)))
        })
    }

    /// Blocks until the root is woken.
    pub(super) fn wait(&self) {
        yielding::wake_deferred();
        if self.is_woken() {
            return;
        }
        handoff::before_parking();
        if *CORES > 1 && self.spin.should_spin() {
            let began: Instant = Instant::now();
            while !self.is_woken() && began.elapsed() < SPIN_WINDOW {
                spin_loop();
            }
            self.spin.report(self.is_woken());
        }
        self.sleep();
    }

    /// Parks until the root is woken, unless it has been.
    pub(super) fn sleep(&self) {
        if self
            .signal
            .state
            .compare_exchange(POLLED, PARKED, AcqRel, Relaxed)
            .is_ok()
        {
            while !self.is_woken() {
                self.signal.parker.park();
            }
        }
    }
}

/// Polls `future` on this thread until it is done, and sleeps in between.
pub(crate) fn block_on<F: Future>(mut future: Pin<&mut F>, budget: Budget) -> F::Output {
    let root: Root = Root::new(None);
    let _on_the_way_out = yielding::WakeDeferred;
    loop {
        if let Poll::Ready(output) = root.poll(future.as_mut(), budget) {
            return output;
        }
        root.wait();
    }
}
