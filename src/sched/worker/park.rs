//! What an M does when it has no work: give up its P, and sleep until it is needed.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::thread;

use super::find_runnable::end_stalled_turn;
use super::g0::G0;
use super::netpoll::{room_for_events, run_all_timers, wake_sockets};
use super::put::wake_batch;
use crate::sched::chaos;
use crate::sched::g::yielding;
use crate::sched::m::idle::SleepOn;
use crate::sched::m::{Arrival, Job};
use crate::sched::tuning::CHILD_CHECK_MIN;
use crate::sys::thread::has_children;

/// Sleeps, and returns the M's next job.
pub(crate) fn park(g0: &G0) -> Job {
    let sched = &g0.sched;
    let hooked = g0.has_p() && sched.idle.binds_ms();
    if hooked {
        g0.call_park_hook();
    }
    let deferred = yielding::any_deferred();
    if deferred {
        wake_batch(g0, yielding::wake_deferred);
    }
    // A waker or a hook may have left work with this M, outside any poll.
    if hooked && deferred || g0.call.owes_closure() || g0.has_local_work() {
        return Job::Nothing;
    }
    chaos::race_window();
    let held = g0.release_p();
    held.iter().for_each(|held| held.p.note_parked());
    g0.permit.replace(None);
    if held.is_none() && g0.owes_unpark() {
        // The park hook has taken so long that sysmon gave the P to another M.
        return Job::Nothing;
    }
    g0.m.shutdown_hold.release();
    if g0.call.has_changed_thread() {
        // Pairs with the fence in `Lifecycle::swept`: this M may have held up the shutdown.
        fence(SeqCst);
        sched.advance_shutdown();
        return leave_once_childless(g0);
    }

    let was_spinning = g0.thief.set_spinning(false);
    let (sleep_on, pairing) = (sched.idle).park(&g0.m, held, was_spinning, || {
        match g0.thief.has_declined.take() {
            true => {
                !sched.global.is_empty()
                    || sched.ps().any(|p| {
                        p.queue_len() as u64
                            * p.ownership
                                .current_queue()
                                .status
                                .mean_poll
                                .load(std::sync::atomic::Ordering::Relaxed)
                            >= crate::sched::tuning::MOVE
                    })
            }
            false => sched.has_work(),
        }
    });
    sched.deliver(pairing);
    let all_are_idle = || sched.idle.busy_ps() == 0;
    if all_are_idle() {
        sched
            .sysmon
            .all_ps_are_idle(g0.busy_since(), || sched.next_deadline(), all_are_idle);
    }
    sched.advance_shutdown();
    match sleep_on {
        SleepOn::Netpoller => sleep_in_netpoller(g0),
        SleepOn::Mailbox => {
            g0.m.wait_or_retire(sched.config.keep_alive, || sched.idle.retire(&g0.m))
        }
        SleepOn::Nothing => Job::Exit,
    }
}

/// Ends an M whose thread settings a closure has changed. It first waits for its child processes,
/// since Linux would send them their parent-death signal.
fn leave_once_childless(g0: &G0) -> Job {
    while !g0.sched.lifecycle.is_over() && has_children() {
        g0.m.parker
            .park_timeout(g0.sched.config.keep_alive.max(CHILD_CHECK_MIN));
    }
    Job::Exit
}

/// Sleeps as the watcher, on behalf of every socket and every P's timers.
fn sleep_in_netpoller(g0: &G0) -> Job {
    let sched = &g0.sched;
    loop {
        if let Some(job) = g0.m.take_job() {
            return job;
        }
        // One thread at a time may use the netpoller. Another that has it is a busy M that does not
        // block in it, or the last watcher, which has been interrupted. So this wait is brief.
        let Some(token) = sched.netpoller().try_claim() else {
            thread::yield_now();
            continue;
        };
        let most_events = sched.config.events_per_wait.min(room_for_events(g0));
        sched.netpoll_sleep.wait(
            token,
            (&mut g0.batch.borrow_mut(), most_events),
            (&sched.clock, || sched.next_deadline()),
            || g0.m.has_job(),
        );
        let now = sched.clock.nanos();
        let has_sockets = !g0.batch.borrow().is_empty();
        if !has_sockets && sched.next_deadline() > now {
            continue;
        }
        // The M leaves the idle lists before it calls a waker. A waker may block, and a P that was
        // sent to this M meanwhile would be stuck where sysmon cannot see it.
        let job = match sched.idle.leave_watch(&g0.m) {
            Some(Some(held)) if has_sockets => Job::Run(held, Arrival::ForSockets),
            Some(Some(held)) => Job::Run(held, Arrival::Handed),
            Some(None) => Job::Nothing,
            None => g0.m.wait_for_job(),
        };
        let Job::Run(held, arrival) = job else {
            g0.call_unpark_hook();
            wake_sockets(g0);
            return job;
        };
        g0.acquire_p(held, arrival);
        if arrival == Arrival::MidPoll {
            end_stalled_turn(g0);
        }
        wake_sockets(g0);
        run_all_timers(g0, now);
        return Job::Nothing;
    }
}
