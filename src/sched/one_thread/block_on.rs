//! The root future of a `block_on`. It stays on its thread, M0, and need not be `Send`.
//!
//! M0 runs none of a multi-thread runtime's Gs, since nothing could move the root away from a
//! G that blocks.

use std::cell::Cell;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::without_driver;
use crate::coop::{self, Budget, Yield};
use crate::observe::waits::coarse;
use crate::parker::Parker;
use crate::primitive::{AtomicU8, fence};
use crate::sched::g::current::{self, Polling};
use crate::sched::g::yielding;
use crate::sched::m::netpoll_sleep::NetpollSleep;
use crate::sched::m::wait::spin_then_sleep;
use crate::sched::shared::current::with_current;
use crate::sched::worker::hand_off;
use crate::unstable::UNSTABLE;

const POLLED: u8 = 0;
const WOKEN: u8 = 1;
const PARKED: u8 = 2;

struct RootWaker {
    /// While a future has the waker, each write is a read-modify-write. So a poll sees all that came
    /// before any earlier wake.
    state: AtomicU8,
    parker: Parker,
    /// Where the thread sleeps while it drives a `current_thread` runtime. It is weak, or a spare
    /// root would keep that runtime's descriptors open.
    netpoll_sleep: Option<Weak<NetpollSleep>>,
}

impl Wake for RootWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match (self.state.swap(WOKEN, AcqRel), &self.netpoll_sleep) {
            (PARKED, _) => self.parker.unpark(),
            (POLLED, Some(netpoll_sleep)) => {
                // Pairs with the fence in `Alarm::sleep`, after which the driver reads `state`.
                fence(SeqCst);
                if let Some(netpoll_sleep) = netpoll_sleep.upgrade() {
                    netpoll_sleep.interrupt();
                }
            }
            _ => {}
        }
    }
}

/// A root future's waker, and the means to wait for it.
pub(crate) struct Root {
    shared: Arc<RootWaker>,
    waker: Waker,
}

thread_local! {
    /// The root of this thread's last `block_on`.
    static SPARE: Cell<Option<Box<Root>>> = const { Cell::new(None) };
}

impl Root {
    /// Starts out woken.
    pub(crate) fn new(netpoll_sleep: Option<&Arc<NetpollSleep>>) -> Self {
        let shared = Arc::new(RootWaker {
            state: AtomicU8::new(WOKEN),
            parker: Parker::default(),
            netpoll_sleep: netpoll_sleep.map(Arc::downgrade),
        });
        Self {
            waker: Waker::from(shared.clone()),
            shared,
        }
    }

    /// Runs a `block_on` with this thread's spare root, or a new one. It may not be woken.
    #[inline]
    pub(crate) fn with<R>(
        netpoll_sleep: Option<&Arc<NetpollSleep>>,
        run: impl FnOnce(&Root) -> R,
    ) -> R {
        // A waker that is still about would poll the next future for no reason.
        let fits = |shared: &Arc<RootWaker>| {
            Arc::strong_count(shared) == 2
                && shared.netpoll_sleep.as_ref().map(Weak::as_ptr) == netpoll_sleep.map(Arc::as_ptr)
        };
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let root = (spare.filter(|root| fits(&root.shared)))
            .unwrap_or_else(|| Box::new(Root::new(netpoll_sleep)));
        let _on_the_way_out = yielding::WakeDeferred;
        let output = run(&root);
        let _unless_the_thread_exits = SPARE.try_with(|spare| spare.set(Some(root)));
        output
    }

    /// Has a new future polled. Nothing else has the waker yet, so a plain store loses no wake.
    #[inline]
    pub(crate) fn begin_woken(&self) {
        self.shared.state.store(WOKEN, Relaxed);
    }

    pub(crate) fn waker(&self) -> &Waker {
        &self.waker
    }

    #[inline]
    pub(crate) fn is_woken(&self) -> bool {
        self.shared.state.load(Relaxed) == WOKEN
    }

    #[inline(always)]
    pub(crate) fn poll<F: Future>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        // SAFETY: each root's waker is made from an `Arc<RootWaker>`.
        let waker = unsafe { crate::explore::root_poll(&self.waker) };
        // A root that is used again for a new future has no wake to use up.
        if self.shared.state.load(Relaxed) != POLLED {
            self.shared.state.swap(POLLED, Acquire);
        }
        coarse::update_now_and_then();
        let _polling = current::enter_poll(Polling::root(&self.waker));
        coop::with_budget(Budget::FULL, || {
            coop::without_flags(|| future.poll(&mut Context::from_waker(&waker)))
        })
    }

    /// Blocks until the root is woken.
    #[inline]
    pub(crate) fn wait(&self) {
        yielding::wake_deferred();
        if !self.is_woken() {
            self.wait_for_another_thread();
        }
    }

    fn wait_for_another_thread(&self) {
        if crate::explore::wait_until(None, || self.is_woken()) {
            return;
        }
        hand_off::before_parking();
        let has_free_core = with_current(|sched| sched.is_ok_and(|sched| sched.has_free_core(0)));
        match has_free_core {
            true => spin_then_sleep(|| self.is_woken(), || self.sleep()),
            false => self.sleep(),
        }
    }

    /// Parks until the root is woken, unless it has been.
    pub(crate) fn sleep(&self) {
        if self
            .shared
            .state
            .compare_exchange(POLLED, PARKED, AcqRel, Relaxed)
            .is_ok()
        {
            while !self.is_woken() {
                self.shared.parker.park();
            }
            coarse::update();
        }
    }
}

/// Polls `future` on this thread until it is done, and sleeps in between.
pub(crate) fn block_on<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    Root::with(None, |root| {
        without_driver(|| {
            loop {
                if let Poll::Ready(output) = root.poll(future.as_mut()) {
                    return output;
                }
                count_forced_yield();
                root.wait();
            }
        })
    })
}

/// For a root future that has no P to count on.
#[inline]
fn count_forced_yield() {
    if UNSTABLE && coop::take_yield() == Some(Yield::Forced) {
        crate::sched::shared::current::with_current(|sched| {
            let meters = sched.ok().and_then(|sched| sched.meters.get());
            meters.map(|meters| meters.forced_without_p.fetch_add(1, Relaxed))
        });
    }
}
