//! An M's side of the slow queue: it sends slow Gs there, and records which Gs and sites are slow.

use std::ptr;

use super::g0::G0;
use crate::coop;
use crate::observe::Event;
use crate::sched::g::G;
use crate::sched::g::meta::{Meta, Site};
use crate::sched::m::{Job, Recruit};
use crate::sched::p::detached::{Permit, SlowG};
use crate::sched::slow::record::{Kind, Record, Ticket, judge_detached};
use crate::sched::slow::tuning::UNJUDGED_PER_P;
use crate::sys::thread::count_sleeps;

/// Returns `g` if this M is to poll it on its P. Otherwise it has gone to the slow queue.
#[inline]
pub(crate) fn keep_if_quick(g0: &G0, g: G) -> Option<G> {
    let is_plain = !Record::of(g.meta()).is_watched()
        || !g0.sched.spawn_sites.any_long() && Record::count_plain_poll(g.meta());
    if is_plain { Some(g) } else { route(g0, g) }
}

#[inline(never)]
fn route(g0: &G0, g: G) -> Option<G> {
    let record = Record::of(g.meta());
    let g = divert(g0, g, record)?;
    count_watched_poll(g0, g.meta(), record);
    Some(g)
}

pub(crate) fn count_watched_poll(g0: &G0, meta: &Meta, record: Record) {
    if record.is_acquitted() {
        vote_quick(g0, meta.site);
    }
    record.older().store(meta);
}

fn divert(g0: &G0, g: G, record: Record) -> Option<G> {
    let pile_up = g0.sched.slow.computing() > UNJUDGED_PER_P * g0.sched.procs();
    let ticket = (record.ticket(g0.sched.spawn_sites.get(g.meta().site), pile_up))
        .filter(|ticket| g0.sched.detaches(ticket.kind) && !g.meta().is_aborted());
    let lent = ticket
        .filter(|it| it.kind == Kind::Computing)
        .and_then(|_| g0.sched.lend_p());
    if lent.is_some() {
        g0.permit.replace(lent);
        // This poll will be long, so wake an idle P for the Gs that are queued behind it.
        if g0.has_local_work() {
            g0.sched.notify();
        }
        return Some(g);
    }
    match ticket.zip(g0.p_index()) {
        Some((ticket, p)) => enqueue(g0, SlowG { g, p }, ticket).err().map(|it| it.g),
        None => Some(g),
    }
}

/// Gives the G back if the runtime is shutting down.
fn enqueue(g0: &G0, waiter: SlowG, ticket: Ticket) -> Result<(), SlowG> {
    let (sched, now) = (&g0.sched, g0.sched.clock.nanos());
    let (p, task) = (waiter.p, waiter.g.meta().id);
    let mut slow = sched.slow();
    slow.push(waiter, ticket, now)?;
    let (waiting, has_next) = (slow.waiting(), slow.has_next(now));
    // Only a spare M will do. A new one is for sysmon to make, which checks the process's room.
    let spare = (has_next && !slow.is_at_most())
        .then(|| sched.idle.recruit())
        .flatten();
    let admitted = spare.is_some().then(|| slow.admit(now)).flatten();
    let wants_sysmon = slow.must_wake_sysmon() || has_next && spare.is_none();
    drop(slow);
    sched.observer.note(None, Event::Slow { p, task, waiting });
    if let Some(sleeper) = spare {
        let job = admitted.map_or(Job::Nothing, |(waiter, place)| Job::Slow(waiter, place));
        Recruit::from_sleeper(sleeper, sched.netpoller()).send(job);
    }
    if wants_sysmon {
        sched.sysmon.wake_now();
    }
    Ok(())
}

#[inline]
pub(crate) fn g_has_ended(g0: &G0, meta: &Meta) {
    if Record::of(meta).is_young_and_quick() && !meta.is_aborted() {
        vote_quick(g0, meta.site);
    }
}

/// Records a quick G for its spawn site. Until some poll has been long, repeats for one site are
/// skipped, which saves most Gs a look-up in the shared table.
#[inline]
fn vote_quick(g0: &G0, site: Site) {
    let is_repeat = (g0.quick_site.get()).is_some_and(|last| ptr::eq(last, site));
    if !is_repeat || g0.sched.spawn_sites.any_long() {
        g0.quick_site.set(Some(site));
        g0.sched.spawn_sites.vote_quick(site);
    }
}

/// For the end of a poll that may have been long. It writes that in the records, if so.
pub(crate) fn judge_poll(g0: &G0, meta: &Meta) {
    let by_sysmon = g0.slice().take_long_poll();
    let record = Record::of(meta);
    let now = g0.sched.clock.nanos();
    g0.notice_retake();
    let mut is_from_queue = false;
    let long = match &mut *g0.permit.borrow_mut() {
        Some(Permit::Slow(place, poll)) => {
            place.cpu = poll.cpu();
            is_from_queue = poll.from_queue.is_some();
            let has_slept = match poll.from_queue {
                Some(sleeps_before) => sleeps_before.is_none() || sleeps_before != count_sleeps(),
                None => by_sysmon != Some(Kind::Computing),
            };
            let length = now.saturating_sub(poll.began);
            judge_detached(length, place.cpu, has_slept).map(|kind| (kind, length))
        }
        _ => by_sysmon.map(|kind| (kind, now.saturating_sub(g0.slice().began()))),
    };
    // Only `execute_slow` clears this note before the poll. On a P it may be an earlier G's.
    let record = record.waiting_for_lock(is_from_queue && coop::note_lock_wait(false));
    let Some((kind, length)) = long else {
        if is_from_queue {
            record.cleared().store(meta);
        }
        return;
    };
    let sites = &g0.sched.spawn_sites;
    if by_sysmon.is_none() && !record.is_slow() {
        sites.vote_long(meta.site, kind);
    }
    sites.update(meta.site, |site| site.like(kind, length, record));
    record.after_long_poll(kind, length).store(meta);
}
