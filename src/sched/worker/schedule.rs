//! An M's life: it runs Gs for as long as it holds a P and finds work, and then parks until it is
//! sent a job.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::find_runnable::{Found, find_runnable, hand_over_if_surplus};
use super::g0::{G0, Wakes};
use super::hand_off::{call_leftover_closures, keep_promise};
use super::netpoll::{check_before_yielding, check_events, run_all_timers, wake_sockets};
use super::park::park;
use super::put::{
    demote_run_next, end_batch, put_all, put_behind, put_without_p, requeue_without_p, wake_batch,
};
use super::{held_writes, slow};
use crate::coop::{self, Yield};
use crate::first_panic::contain;
use crate::observe::Event;
use crate::observe::waits::coarse;
use crate::sched::chaos;
use crate::sched::g::current::{self, Mode};
use crate::sched::g::{G, yielding};
use crate::sched::m::{Arrival, Job, M};
use crate::sched::p::HeldP;
use crate::sched::shared::Sched;
use crate::sched::tuning::{Nanos, POLLS_PER_CHECK, RING_SIZE, TURN};

/// All that an M's thread does.
pub(crate) fn main_of_m(sched: &Arc<Sched>, m: Arc<M>) {
    G0::enter(sched, m, |g0| {
        coop::with_closing_flag(&sched.closing, || serve(g0))
    });
}

/// Takes one job after another, until the M is told to exit.
fn serve(g0: &G0) {
    let _mode = current::enter_mode(Mode::Async);
    let mut job = g0.m.wait_for_job();
    loop {
        let mut p = match job {
            Job::Run(p, arrival) => arrive(g0, p, arrival).or_else(|| go_on_without_p(g0)),
            Job::Slow(waiter, permit) => {
                g0.call_unpark_hook();
                contain(|| g0.batch.borrow_mut().wake_all());
                slow::serve_queue(g0, Some((waiter, permit)))
            }
            Job::Nothing => go_on_without_p(g0),
            Job::Call(_) => unreachable!("an M is sent no closure"),
            Job::Exit => break,
        };
        job = loop {
            let Some(held) = p else {
                break park(g0, None, Found::Nothing);
            };
            match schedule(g0, held) {
                Some((dry, found)) => break park(g0, Some(dry), found),
                None => p = go_on_without_p(g0),
            }
        };
    }
    g0.call_unpark_hook();
    contain(|| g0.batch.borrow_mut().wake_all());
    call_leftover_closures(g0);
}

/// Takes a P that has been sent to this M, and queues whatever it was sent for.
fn arrive(g0: &G0, mut p: Box<HeldP>, arrival: Arrival) -> Option<Box<HeldP>> {
    g0.acquire(&mut p, arrival);
    let now = p.turn.booked_at();
    if g0.owes_unpark.get() {
        p = wake_batch(g0, p, || g0.call_unpark_hook())?;
    }
    // The watcher may have collected events just as it was sent a P for something else.
    if !g0.batch.borrow().is_empty() {
        g0.spin.waited_for_a_socket();
        p = wake_sockets(g0, p)?;
    }
    match arrival {
        Arrival::Spinning | Arrival::Handed => return Some(p),
        Arrival::Watched => p = run_all_timers(g0, p, now)?,
        // The stalled poll has used up the turn that it was part of: the P's own, or the global
        // queue's. The other's comes next, or it would starve if each new poll stalled too.
        Arrival::MidPoll => {
            demote_run_next(g0, &mut p);
            p = check_events(g0, p, now, true)?;
            let was_global = p.p.serves_global.swap(false, Relaxed);
            if !hand_over_if_surplus(g0, &p) && !was_global {
                p.begin_turn(now);
                p = serve_global(g0, p, now, (TURN, POLLS_PER_CHECK.into()))?;
                // A retake resets the streak, so a G that those polls woke would always go first.
                demote_run_next(g0, &mut p);
                return Some(p);
            }
        }
    }
    p.begin_turn(now);
    Some(p)
}

/// For an M that has lost its P, or was sent none. If the end of its poll has made room, it goes on
/// with the slow queue. It may come back from that with a P.
#[cold]
fn go_on_without_p(g0: &G0) -> Option<Box<HeldP>> {
    g0.call_unpark_hook();
    contain(|| g0.batch.borrow_mut().wake_all());
    contain(yielding::wake_deferred);
    // A waker has called `block_in_place`.
    if let Some(p) = g0.take_lent() {
        return Some(p);
    }
    // An M whose thread a closure has changed polls nothing.
    let has_permit = g0.permit.borrow().is_some() && g0.settings.borrow().is_some();
    has_permit.then(|| slow::serve_queue(g0, None))?
}

/// Runs Gs until there are none. `None` if the M has lost the P before that.
#[inline(never)]
fn schedule(g0: &G0, mut p: Box<HeldP>) -> Option<(Box<HeldP>, Found)> {
    // A poll that began without a P may have got this one after a `block_in_place`.
    if g0.has_chores.get() {
        p = do_chores(g0, Some(p))?;
    }
    loop {
        if p.is_empty() || g0.is_spinning.get() {
            let found;
            (p, found) = find_runnable(g0, p)?;
            if found != Found::Work {
                let may_park;
                (p, may_park) = prepare_to_park(g0, p)?;
                if may_park {
                    return Some((p, found));
                }
            }
        }
        loop {
            if p.turn_is_over() || chaos::strikes() {
                p = end_turn(g0, p)?;
            }
            let Some(g) = take_local(&mut p) else { break };
            p = execute(g0, p, g)?;
        }
    }
}

/// Calls the park hook, and wakes the yields that it or a waker has deferred. Also returns whether
/// the M may still park.
fn prepare_to_park(g0: &G0, mut p: Box<HeldP>) -> Option<(Box<HeldP>, bool)> {
    if g0.sched.idle.binds_ms() {
        g0.owes_unpark.set(true);
        p = wake_batch(g0, p, || g0.sched.config.on_park.call_contained())?;
    }
    let has_yielded = yielding::any_deferred();
    if has_yielded {
        p = wake_batch(g0, p, yielding::wake_deferred)?;
    }
    match p.is_empty() && !has_yielded {
        true => Some((p, true)),
        false => Some((wake_batch(g0, p, || g0.call_unpark_hook())?, false)),
    }
}

/// `run_next`, unless that has had its streak, and otherwise the ring's oldest G.
#[inline(always)]
fn take_local(p: &mut HeldP) -> Option<G> {
    if p.turn.run_next_may_go() && !chaos::strikes() {
        if let Some(g) = p.lease.queue().take_next() {
            p.turn.run_next_went();
            return Some(g);
        }
    }
    p.turn.end_streak();
    p.lease
        .queue()
        .pop()
        .or_else(|| p.lease.queue().take_next())
}

/// Gives a turn to all that the P's own Gs would otherwise starve.
#[inline(never)]
fn end_turn(g0: &G0, p: Box<HeldP>) -> Option<Box<HeldP>> {
    let (sched, mut p) = (&g0.sched, g0.unless_retaken(p)?);
    let (began, is_nudged) = (sched.clock.nanos(), p.status().is_nudged());
    let own_turn = p.book(began);
    let due = p.turn.end(p.polls(), is_nudged);
    p.begin_turn(began);
    coarse::update();
    if hand_over_if_surplus(g0, &p) {
        return Some(p);
    }
    if due.events {
        p = check_events(
            g0,
            p,
            began,
            is_nudged || sched.config.event_interval.is_some(),
        )?;
    }
    if !due.global || sched.global.is_empty() {
        return Some(p);
    }
    serve_global(g0, p, began, own_turn)
}

/// The global queue's turn, which matches the time or the polls of the P's own.
fn serve_global(
    g0: &G0,
    mut p: Box<HeldP>,
    began: Nanos,
    (spent, polls): (Nanos, u64),
) -> Option<Box<HeldP>> {
    let sched = &g0.sched;
    // Nothing is known of the polls from outside, so the clock is read after each. A user who has
    // set the interval has chosen their share: one each time.
    let share = sched.config.global_queue_interval.map_or(spent, |_| 0);
    while let Some(g) = sched.global.pop_arrival() {
        p = execute_global(g0, p, g)?;
        if p.turn.booked_at() >= began + share {
            return Some(p);
        }
    }
    // The overflow's oldest G runs now, and a batch moves to the half of the ring that never spills.
    let room = (RING_SIZE / 2).saturating_sub(p.ring_len());
    let mut gs = sched.global.take_overflow(room.min(polls as usize).max(1));
    if gs.is_empty() {
        return Some(p);
    }
    let oldest = gs.remove(0);
    put_all(g0, &mut p, gs);
    execute_global(g0, p, oldest)
}

/// Polls `g` in the global queue's turn, so the P's own begins only afterwards.
#[inline(never)]
fn execute_global(g0: &G0, p: Box<HeldP>, g: G) -> Option<Box<HeldP>> {
    p.p.serves_global.store(true, Relaxed);
    let mut p = g0.unless_retaken(execute(g0, p, g)?)?;
    p.p.serves_global.store(false, Relaxed);
    p.begin_turn(g0.sched.clock.nanos());
    Some(p)
}

/// Polls `g`, or sends it to the slow queue.
#[inline(always)]
fn execute(g0: &G0, mut p: Box<HeldP>, g: G) -> Option<Box<HeldP>> {
    p.status().polls.add(1);
    let Some(g) = slow::keep_if_quick(g0, &mut p, g) else {
        return Some(p);
    };
    let p = g0.lend(p, || g0.run(g));
    g0.wakes.set(Wakes::Plain);
    match p {
        Some(p) if !g0.has_chores.get() => match g0.again.take() {
            None => Some(p),
            Some(g) => requeue(g0, p, Some(g)),
        },
        p => do_chores(g0, p),
    }
}

/// Does what a poll that was not plain has left to do.
#[inline(never)]
fn do_chores(g0: &G0, p: Option<Box<HeldP>>) -> Option<Box<HeldP>> {
    g0.has_chores.set(false);
    held_writes::end_run(g0);
    slow::end_poll(g0);
    end_batch(g0);
    let Some(mut p) = p else {
        requeue_without_p(g0);
        return None;
    };
    let again = g0.again.take();
    if again.is_some() || yielding::any_deferred() {
        p = requeue(g0, p, again)?;
    }
    if yielding::any_deferred() {
        p = wake_batch(g0, p, yielding::wake_deferred)?;
    }
    keep_promise(g0, p)
}

/// Queues a G that was woken during its own poll. If it has yielded, that is behind all that is
/// ready, due timers and ready sockets included.
#[inline(always)]
fn requeue(g0: &G0, mut p: Box<HeldP>, again: Option<G>) -> Option<Box<HeldP>> {
    let yielded = coop::take_yield();
    if yielded == Some(Yield::Forced) {
        g0.sched
            .observer
            .note(&p.status().metrics, Event::ForcedYield);
    }
    if yielded.is_some() || yielding::any_deferred() {
        let Some(kept) = check_before_yielding(g0, p) else {
            again.into_iter().for_each(|g| put_without_p(g0, g));
            return None;
        };
        p = kept;
        // The G in `run_next` must run before the one that yields, even after a full streak. With
        // an empty ring the streak starts afresh. Otherwise that G moves to the ring, since a new
        // streak would let tasks that spawn and yield starve the ring.
        if !p.turn.run_next_may_go() {
            match p.ring_len() {
                0 => p.turn.end_streak(),
                _ => demote_run_next(g0, &mut p),
            }
        }
    }
    if let Some(g) = again {
        put_behind(g0, &mut p, g);
    }
    Some(p)
}
