//! An M's life: it runs Gs for as long as it holds a P and finds work, and then parks until it is
//! sent a job.

use std::sync::Arc;

use super::find_runnable::{Found, end_stalled_turn, find_runnable};
use super::g0::G0;
use super::hand_off::{call_on_m, keep_promise};
use super::netpoll::check_before_yielding;
use super::park::park;
use super::put::{demote_run_next, put_behind, wake_batch};
use super::slow;
use crate::coop::{self, Yield};
use crate::sched::g::current::{self, Mode};
use crate::sched::g::{G, yielding};
use crate::sched::m::{Arrival, Job, M};
use crate::sched::shared::Sched;

/// All that an M's thread does.
pub(crate) fn main_of_m(sched: &Arc<Sched>, m: Arc<M>) {
    let g0 = G0::new(sched, m);
    g0.lend(|| coop::with_slice_flag(&g0.m.vitals.flag, || serve(&g0)));
}

/// Takes one job after another, until the M is told to exit.
fn serve(g0: &G0) {
    let _mode = current::enter_mode(Mode::Async);
    let mut job = g0.m.wait_for_job();
    loop {
        if !matches!(job, Job::Run(..)) {
            g0.call_unpark_hook();
        }
        let was_slow = matches!(job, Job::Slow(..));
        match job {
            Job::Run(held, arrival) => {
                g0.acquire_p(held, arrival);
                if arrival == Arrival::MidPoll {
                    end_stalled_turn(g0);
                }
            }
            Job::Call(_) => unreachable!("an M is sent no closure"),
            Job::Slow(waiter, permit) => slow::serve_queue(g0, Some((waiter, permit))),
            Job::Nothing => {}
            Job::Exit => break,
        }
        // An M that has served the slow queue takes no idle P, which would only search in vain.
        if !was_slow || g0.with_p(|_| ()).is_some() {
            schedule(g0);
        }
        job = park(g0);
    }
    // A closure may still wait because the OS refused it a thread. After a shutdown no sysmon
    // asks again, so this M runs it before it exits.
    if g0.sched.is_closed() {
        let _mode = current::enter_mode(Mode::Blocking);
        let mut next = g0.sched.closures.admit_waiting();
        while let Some(closure) = next {
            next = call_on_m(g0, closure);
        }
    }
}

/// Runs Gs until there are none, or the M has no P to run them on.
#[inline(never)]
fn schedule(g0: &G0) {
    loop {
        if g0.permit.borrow().is_some() {
            slow::serve_queue(g0, None);
        }
        if g0.call.owes_closure() {
            keep_promise(g0);
        }
        match find_runnable(g0) {
            Found::G(g) => {
                g0.stop_spinning();
                execute(g0, g);
            }
            Found::Again => {}
            Found::Nothing => return,
        }
    }
}

/// Polls `g`, or sends it to the slow queue.
#[inline(always)]
fn execute(g0: &G0, g: G) {
    g0.count_poll();
    let Some(g) = slow::keep_if_quick(g0, g) else {
        return;
    };
    let timed = g0.wakes.begin_poll(g.meta()).then(|| g.handle());
    g0.run(g);
    if let Some(g) = timed {
        g0.wakes.end_poll(g.meta(), || g0.sched.clock.nanos());
    }
    let again = g0.wakes.take_for_requeue();
    if again.is_some() || yielding::any_deferred() {
        requeue(g0, again);
    }
}

/// Queues what was woken during its own poll. If it has yielded, that is behind all that is
/// ready, due timers and ready sockets included.
#[inline(always)]
fn requeue(g0: &G0, again: Option<G>) {
    let yielded = coop::take_yield();
    if yielded == Some(Yield::Forced) {
        super::meters::count_forced_yield(g0);
    }
    if yielded.is_some() || yielding::any_deferred() {
        check_before_yielding(g0);
        // The G in `run_next` must run before the one that yields, even after a full streak. With
        // an empty ring the streak starts afresh. Otherwise that G moves to the ring, since a new
        // streak would let tasks that spawn and yield starve the ring.
        if g0.ring_len() == 0 {
            g0.fairness.end_streak();
        } else if !g0.fairness.run_next_may_go() {
            demote_run_next(g0);
        }
    }
    if let Some(g) = again {
        put_behind(g0, g);
    }
    if yielding::any_deferred() {
        wake_batch(g0, yielding::wake_deferred);
    }
}
