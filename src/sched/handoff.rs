//! Blocking calls that were announced: `block_in_place`, and the closures of `spawn_blocking`.
//!
//! A short call costs no thread switch, and a long one costs no P. Before a call from a site that
//! is new or has run long, the M and its P part. At a site that has been short, the M only *marks*
//! the P and goes on with it afterwards. If that guess is wrong, sysmon takes the P.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::task::{Context, Poll};
use std::time::Duration;

use super::closures::Closure;
use super::context::{self, Mode};
use super::g::Site;
use super::g0::G0;
use super::m::{Arrival, Job, Recruit};
use super::p::HeldP;
use super::placing::Placing;
use super::retake::Reason;
use super::sites::SiteKey;
use super::{Flavor, Sched, contain, observe, yielding};
use crate::coop::{self, Budget};
use crate::sys::thread::Settings;
use crate::trace::{Entered, Event, Work};

/// An announced call in progress.
#[derive(Clone, Copy)]
pub(super) struct Call {
    mark: Mark,
    began: u64,
}

/// What a P is marked with: the site of the call, and the cap that a rescue would count against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(4))]
pub(super) struct Mark {
    pub(super) site: SiteKey,
    pub(super) reason: Reason,
    /// Fills the word, which an atomic needs.
    is_set: bool,
}

impl Mark {
    pub(super) fn get(self) -> Option<Mark> {
        self.is_set.then_some(self)
    }
}

impl Default for Mark {
    fn default() -> Self {
        Mark {
            site: SiteKey(0),
            reason: Reason::None,
            is_set: false,
        }
    }
}

/// Makes a blocking call from async code, without holding up the Gs that wait for this P.
#[cfg_attr(not(feature = "rt-multi-thread"), allow(dead_code))]
pub(crate) fn block_in_place<R>(site: Site, call: impl FnOnce() -> R) -> R {
    struct ComeBack<'a>(&'a G0);
    impl Drop for ComeBack<'_> {
        fn drop(&mut self) {
            self.0.end_call();
            self.0.m.shutdown_hold.take();
            self.0.come_back();
        }
    }
    // They would otherwise wait for as long as the call takes.
    contain(yielding::wake_deferred);
    // Tasks that cannot move are held up all the same, so there the call stays part of the poll.
    let observed: Option<Arc<Sched>> =
        observe::current_if_observed().filter(|_| context::mode() != Mode::Pinned);
    let _mode = context::enter_mode(Mode::Blocking);
    context::with_g0(|g0| {
        let _come_back: Option<ComeBack<'_>> = g0.filter(|g0| g0.call.get().is_none()).map(|g0| {
            g0.begin_call_in_place(site);
            ComeBack(g0)
        });
        let _span: Option<Entered> =
            observed.and_then(|sched| sched.observe_call(Work::BlockInPlace, site));
        coop::with_budget(Budget::UNLIMITED, call)
    })
}

/// For a thread that is about to park inside an announced call: that call is not short after all.
pub(crate) fn before_parking() {
    context::with_g0(|g0| {
        if let Some((g0, call)) = g0.and_then(|g0| Some((g0, g0.call.get()?))) {
            g0.hand_off(call.mark.reason);
        }
    });
}

/// The future of a closure's G, which does all its work in one poll.
pub(crate) struct Blocking<F>(pub(crate) Option<F>);

impl<F> Unpin for Blocking<F> {}

impl<F: FnOnce() -> R, R> Future for Blocking<F> {
    type Output = R;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<R> {
        // Ends the call here, so that waking the joiner is not part of its time.
        struct Returned;
        impl Drop for Returned {
            fn drop(&mut self) {
                context::with_g0(|g0| g0.into_iter().for_each(G0::closure_returned));
            }
        }
        let _returned: Returned = Returned;
        Poll::Ready(self.0.take().expect("polled once")())
    }
}

impl G0 {
    fn begin_call(&self, site: SiteKey, reason: Reason) {
        let mark: Mark = Mark {
            site,
            reason,
            is_set: true,
        };
        self.with_p(|held| {
            held.status().calls.add(1);
            held.status().mark.store(mark);
        });
        self.call.set(Some(Call {
            mark,
            began: self.sched.clock.nanos(),
        }));
    }

    pub(super) fn is_in_closure(&self) -> bool {
        self.call
            .get()
            .is_some_and(|call| call.mark.reason == Reason::Closure)
    }

    fn begin_call_in_place(&self, site: Site) {
        (self.m.shutdown_hold).release_unless_closed(&self.sched.lifecycle);
        let site: SiteKey = self.sched.sites.key(site);
        if !self.sched.sites.is_short(site) {
            // If this fails the P is marked after all, and sysmon tries again.
            self.hand_off(Reason::InPlace);
        }
        self.begin_call(site, Reason::InPlace);
    }

    fn end_call(&self) {
        if let Some(call) = self.unmark() {
            let took: u64 = self.sched.clock.nanos().saturating_sub(call.began);
            self.sched
                .sites
                .record(call.mark.site, Duration::from_nanos(took));
        }
    }

    fn unmark(&self) -> Option<Call> {
        let call: Call = self.call.take()?;
        self.with_p(|held| held.status().mark.store(Mark::default()));
        Some(call)
    }

    fn closure_returned(&self) {
        let site = self.call.get().map(|call| call.mark.site);
        self.end_call();
        if self.has_p() || self.is_changed.get() {
            return;
        }
        if self
            .settings
            .as_ref()
            .is_some_and(|born| *born != Settings::current())
        {
            site.into_iter()
                .for_each(|site| self.sched.sites.record_changed_thread(site));
            self.is_changed.set(true);
        } else {
            self.placing.set(Placing::OnAnyP);
        }
    }

    /// Parts with the P, unless the cap for `reason` is reached or the OS refuses a thread.
    pub(super) fn hand_off(&self, reason: Reason) {
        let sched: &Sched = &self.sched;
        if self.owes_closure.take() {
            sched.closures.break_promise();
            sched.fence_and_notify();
        }
        if !self.has_p() || !sched.detached.try_add(reason, sched) {
            return;
        }
        let Ok(recruit) = self.sched.recruit() else {
            return sched.detached.remove(reason);
        };
        let released: Option<HeldP> = self.release();
        self.pass_on(released, recruit, reason);
    }

    fn pass_on(&self, released: Option<HeldP>, recruit: Recruit<'_>, reason: Reason) {
        match released {
            Some(held) => {
                self.detached_for.set(reason);
                self.m.slice.flag(self.sched.clock.nanos());
                held.status().handoffs.add(1);
                self.sched
                    .observer
                    .emit(|| Event::Handoff { p: held.p.index });
                recruit.send(Job::Run(held, Arrival::MidPoll));
            }
            // sysmon was faster, and has counted this M itself.
            None => {
                self.sched.detached.remove(reason);
                recruit.send(Job::Nothing);
            }
        }
    }

    /// Takes a ready closure, and runs it here if that is safe.
    pub(super) fn serve_closure(&self) {
        let Some(closure) = self.sched.closures.take_ready(self.owes_closure.take()) else {
            return;
        };
        self.stop_spinning();
        // With no M at hand to take the P, a wrong guess could not be undone.
        let may_mark: bool =
            self.sched.sites.is_short(closure.site) && self.sched.idle.has_spare_m();
        if !self.has_p() {
            // The poll that lost the P is over, and counts against no cap any more.
            let _lost: Option<HeldP> = self.release();
            self.sched.detached.remove(self.detached_for.take());
            self.run_closure(closure);
        } else if may_mark {
            self.run_closure(closure);
        } else {
            self.sched.send_closure(closure);
        }
    }

    /// Runs a closure. An M with no P then goes on with those that wait for a thread.
    pub(super) fn run_closure(&self, mut closure: Closure) {
        self.m.shutdown_hold.release();
        if !self.has_p() {
            // Pairs with the fence in `Lifecycle::swept`: this M may have held up the drain.
            fence(SeqCst);
            self.sched.advance_shutdown();
        }
        loop {
            self.count_poll();
            self.begin_call(closure.site, Reason::Closure);
            let mode = context::enter_mode(Mode::Blocking);
            if self.sched.observer.wants_spans() {
                self.sched
                    .run_observed(closure.g, Work::Closure, self.p_index());
            } else {
                closure.g.run(Budget::UNLIMITED);
            }
            drop(mode);
            // A closure that was aborted has made no call to learn from.
            self.unmark();
            self.placing.set(Placing::Next);

            // Only now, with the joiner woken, may a paused clock move on.
            let next: Option<Closure> = self.sched.closures.admit_next(1);
            if self.sched.config.flavor == Flavor::CurrentThread && self.sched.clock.is_paused() {
                self.sched.fence_and_notify();
            }
            match next {
                Some(next) if self.has_p() => break self.sched.start_closure(next),
                Some(next) => closure = next,
                None => break,
            }
        }
        if self.has_p() {
            self.m.shutdown_hold.take();
        }
    }
}
