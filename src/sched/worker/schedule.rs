//! An M's life: it runs Gs for as long as it holds a P and finds work, and then parks until it is
//! sent a job.

use std::sync::Arc;

use super::find_runnable::{Found, change_places, end_stalled_turn, find_runnable, ring_is_next};
use super::g0::G0;
use super::hand_off::{run_closure, serve_closure};
use super::netpoll::check_before_yielding;
use super::park::park;
use super::put::{put_behind, wake_batch};
use crate::coop::{self, Yield};
use crate::sched::g::current::{self, Mode};
use crate::sched::g::{G, yielding};
use crate::sched::m::{Arrival, Job, M};
use crate::sched::shared::{self, Sched};
use crate::trace::threads;

/// All that an M's thread does.
pub(crate) fn main_of_m(sched: &Arc<Sched>, m: Arc<M>) {
    let _runtime = shared::current::enter(sched);
    let _shown = threads::show(sched.id.get(), current::whereabouts);
    (sched.template).run_start_hook(|| sched.config.on_start.call_contained());
    let g0 = G0::new(sched, m);
    g0.lend(|| coop::with_slice_flag(&g0.slice().flag, || serve(&g0)));
    sched.take_stragglers().into_iter().for_each(G::cancel);
    sched.config.on_stop.call_contained();
}

/// Takes one job after another, until the M is told to exit.
fn serve(g0: &G0) {
    let _mode = current::enter_mode(Mode::Async);
    let mut job = g0.m.wait_for_job();
    loop {
        if !matches!(job, Job::Run(..)) {
            g0.call_unpark_hook();
        }
        match job {
            Job::Run(held, arrival) => {
                g0.acquire_p(held, arrival);
                if arrival == Arrival::MidPoll {
                    end_stalled_turn(g0);
                }
            }
            Job::Call(closure) => run_closure(g0, closure),
            Job::Nothing => {}
            Job::Exit => break,
        }
        schedule(g0);
        job = park(g0);
    }
    // After a shutdown there is no sysmon to find a thread for a closure that the OS refused one.
    if g0.sched.is_closed() {
        (g0.sched.closures.admit_waiting().into_iter()).for_each(|left| run_closure(g0, left));
    }
}

/// Runs Gs until there are none, or the M has no P to run them on.
#[inline]
fn schedule(g0: &G0) {
    loop {
        if g0.call.owes_closure() || g0.sched.closures.any_offered() {
            serve_closure(g0);
        }
        match find_runnable(g0) {
            Found::G(g) => {
                g0.stop_spinning();
                let mut next = Some(g);
                while let Some(g) = next {
                    next = execute(g0, g);
                }
            }
            Found::Again => {}
            Found::Nothing => return,
        }
    }
}

/// Polls `g`. If it has yielded, this may return the G that it has changed places with.
#[inline]
fn execute(g0: &G0, g: G) -> Option<G> {
    g0.count_poll();
    if g0.sched.is_closed() {
        g.meta().mark_aborted();
    }
    let timed = g0.wakes.begin_poll(g.meta()).then(|| g.handle());
    g0.sched.execute_task(g, &g0.first_poll, || g0.p_index());
    if let Some(g) = timed {
        g0.wakes.end_poll(g.meta(), || g0.sched.clock.nanos());
    }
    let again = g0.wakes.take_for_requeue();
    (again.is_some() || yielding::any_deferred()).then(|| requeue(g0, again))?
}

/// Queues what was woken during its own poll. If it has yielded, that is behind all that is
/// ready, due timers and ready sockets included.
#[inline]
fn requeue(g0: &G0, again: Option<G>) -> Option<G> {
    let yielded = coop::take_yield();
    if yielded == Some(Yield::Forced) {
        g0.with_p(|held| held.status().metrics.forced_yields.add(1));
    }
    if yielded.is_some() || yielding::any_deferred() {
        check_before_yielding(g0);
        g0.end_streak();
    }
    if yielding::any_deferred() {
        again.into_iter().for_each(|g| put_behind(g0, g));
        wake_batch(g0, yielding::wake_deferred);
        return None;
    }
    let g = again?;
    if yielded.is_some() && ring_is_next(g0) {
        return change_places(g0, g);
    }
    put_behind(g0, g);
    None
}
