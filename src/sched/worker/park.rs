//! What an M does when it has no work: give up its P, and sleep until it is needed.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::thread;

use super::find_runnable::Found;
use super::g0::G0;
use super::netpoll::room_for_events;
use super::steal::has_work_that_pays;
use crate::large_future;
use crate::sched::chaos;
use crate::sched::m::idle::SleepOn;
use crate::sched::m::{Arrival, Job};
use crate::sched::p::HeldP;
use crate::sched::tuning::CHILD_CHECK_MIN;
use crate::sys::thread::has_children;

/// Sleeps, and returns the M's next job. `found` is how the P's last search has ended.
pub(crate) fn park(g0: &G0, mut p: Option<Box<HeldP>>, found: Found) -> Job {
    let sched = &g0.sched;
    chaos::race_window();
    if let Some(held) = p {
        let Some(released) = g0.release(held) else {
            // sysmon was faster, perhaps during the park hook.
            return Job::Nothing;
        };
        released.p.note_parked();
        p = Some(released);
    }
    g0.permit.replace(None);
    g0.m.shutdown_hold.release();
    if g0.settings.borrow().is_none() {
        return leave_once_childless(g0);
    }

    let idle_from = p.as_ref().map(|p| p.busy_until);
    let has_work = || match found {
        Found::NothingThatPays => has_work_that_pays(g0),
        _ => sched.has_work(),
    };
    let (sleep_on, pairing) = sched.idle.park(&g0.m, p, g0.is_spinning.take(), has_work);
    sched.deliver(pairing);
    let all_are_idle = || sched.idle.busy_ps() == 0;
    if let Some(now) = idle_from.filter(|_| all_are_idle()) {
        sched
            .sysmon
            .all_ps_are_idle(now, || sched.next_deadline(now), all_are_idle);
    }
    if large_future::has_spare() && all_are_idle() {
        large_future::free_spare();
    }
    sched.advance_shutdown();
    match sleep_on {
        SleepOn::Netpoller => watch(g0, idle_from.unwrap_or(0)),
        SleepOn::Mailbox => {
            g0.m.wait_or_retire(sched.config.keep_alive, || sched.idle.retire(&g0.m))
        }
        SleepOn::Nothing => Job::Exit,
    }
}

/// Ends an M whose thread a closure has changed. It first waits for its child processes, since
/// Linux would send them their parent-death signal.
fn leave_once_childless(g0: &G0) -> Job {
    // Pairs with the fence in `Lifecycle::swept`: this M may have held up the shutdown.
    fence(SeqCst);
    g0.sched.advance_shutdown();
    while !g0.sched.lifecycle.is_over() && has_children() {
        g0.m.parker
            .park_timeout(g0.sched.config.keep_alive.max(CHILD_CHECK_MIN));
    }
    Job::Exit
}

/// Sleeps as the watcher, on behalf of every socket and every P's timers. The events that it finds
/// stay in the M's batch, for the loop to wake.
fn watch(g0: &G0, mut now: u64) -> Job {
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
        let most_events = sched.config.events_per_wait.min(room_for_events(0));
        sched.netpoll_sleep.wait(
            token,
            (&mut g0.batch.borrow_mut(), most_events),
            (&sched.clock, || sched.next_deadline(now)),
            || g0.m.has_job(),
        );
        if g0.batch.borrow().is_empty() {
            now = sched.clock.nanos();
            if sched.next_deadline(now) > now {
                continue;
            }
        }
        // The M leaves the idle lists before it calls a waker. A waker may block, and a P that was
        // sent to this M meanwhile would be stuck where sysmon cannot see it.
        return match sched.idle.leave_watch(&g0.m) {
            Some(Some(p)) => Job::Run(p, Arrival::Watched),
            Some(None) => Job::Nothing,
            None => g0.m.wait_for_job(),
        };
    }
}
