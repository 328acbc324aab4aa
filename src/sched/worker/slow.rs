//! The slow queue's effects: it diverts slow Gs, polls them, judges polls, and finds threads.
//!
//! The first half runs on Ms, and [`Keeper`] on sysmon. The rules are in [`slow`](crate::sched::slow).

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::g0::{G0, Wakes};
use super::notes::Start;
use crate::coop;
use crate::first_panic::contain;
use crate::observe::Event;
use crate::sched::g::meta::{Meta, Site};
use crate::sched::g::{G, yielding};
use crate::sched::m::{Job, Recruit};
use crate::sched::p::HeldP;
use crate::sched::shared::Sched;
use crate::sched::slow::order::{Place, Share};
use crate::sched::slow::queue::{Ended, Locked, Permit, SlowG};
use crate::sched::slow::room::{Refusal, Room};
use crate::sched::slow::score::{Kind, Score, Standing};
use crate::sched::slow::survey::Survey;
use crate::sched::slow::vitals::Vitals;
use crate::sched::tuning::{BACKLOG, INHERITED_TURNS, LONG_SLEEP, Nanos, STUCK, YOUTH};
use crate::sys::thread::count_sleeps;
use crate::timers::NEVER;

/// Holds the poll's G back if the G that it spawns joins a backlog.
#[inline]
pub(crate) fn note_spawn(g0: &G0, spawned: &Meta) {
    if let Some(site) = g0.sched.slow.sites.backlog_of(spawned.site) {
        g0.notes.fed.set(Some(site));
        g0.vitals.raise_flag();
    }
}

/// Returns `g` if this M is to poll it on its P. Otherwise it has gone to the slow queue.
#[inline(always)]
pub(crate) fn keep_if_quick(g0: &G0, p: &mut HeldP, g: G) -> Option<G> {
    let (meta, bits) = (g.meta(), g.meta().standing());
    if bits == Standing::PLAIN && !p.turn.samples {
        return Some(g);
    }
    let is_new_and_plain = bits == 0
        && !p.turn.samples
        && !g0.runs_on.is_expected_of_new_gs()
        && g0.sched.slow.sites.score(meta.site).is_zero();
    if !is_new_and_plain {
        return route(g0, p, g);
    }
    meta.set_standing(Standing::PLAIN);
    Some(g)
}

#[inline(never)]
fn route(g0: &G0, p: &mut HeldP, g: G) -> Option<G> {
    let standing = Standing::of(g.meta());
    let is_suspect = !standing.score.is_zero() || !site_score(&g0.sched, g.meta()).is_zero();
    let Some(g) = (if is_suspect || standing.is_held_back {
        divert(g0, g)
    } else {
        Some(g)
    }) else {
        p.status().metrics.not_polls.add(1);
        return None;
    };
    p.turn.end_sample();
    let turn = (standing.streak > 0).then_some(standing.share);
    begin_poll(g0, g.meta(), is_suspect, turn);
    Some(g)
}

/// The score of a G's site, if that still speaks for it.
fn site_score(sched: &Sched, meta: &Meta) -> Score {
    match Standing::of(meta).is_young() {
        true => sched.slow.sites.score(meta.site),
        false => Score::default(),
    }
}

/// Sends `g` to the slow queue if it belongs there, and otherwise gives it back.
pub(crate) fn divert(g0: &G0, g: G) -> Option<G> {
    let kept = enqueue(g0, g);
    if kept.is_none() {
        start_spare_ms(&g0.sched);
    }
    kept
}

/// [`divert`], for a caller that then asks for the next G itself.
fn enqueue(g0: &G0, g: G) -> Option<G> {
    let (sched, meta) = (&g0.sched, g.meta());
    let (standing, task) = (Standing::of(meta), meta.id);
    let kind = standing
        .score
        .slow_kind()
        .or(site_score(sched, meta).slow_kind());
    let kind = kind.filter(|&kind| sched.config.retake.covers(kind == Kind::Computing));
    // A G that has inherited a turn was woken by the backlog's own progress.
    let is_held_back = standing.is_held_back && standing.streak == 0;
    let backlog = is_held_back
        .then(|| sched.slow.sites.backlog_of(meta.site))
        .flatten();
    let (p, place) = match (g0.last_p(), backlog, kind) {
        (None, ..) | (_, None, None) => return Some(g),
        _ if meta.is_aborted() => return Some(g),
        (Some(p), Some(site), _) => (p, Place::HeldBack(site)),
        (Some(p), ..) if standing.streak > 0 => (p, Place::First(standing.share)),
        (Some(p), ..) if standing.is_young() => (p, Place::Young(sched.slow.sites.key(meta.site))),
        (Some(p), ..) => (p, Place::Old),
    };
    let mut queue = sched.slow();
    let kind = backlog
        .map(|site| queue.kind_of_backlog(site))
        .or(kind)
        .unwrap_or_default();
    let pushed = queue.push(SlowG { g, p }, kind, place);
    let waiting = queue.waiting();
    drop(queue);
    match pushed {
        Ok(true) => sched.sysmon.wake_now(),
        Ok(false) => {}
        Err(refused) => return Some(refused.g),
    }
    sched.observer.note(None, Event::Slow { p, task, waiting });
    None
}

/// Gives each G whose turn it is to a spare M. New Ms are for sysmon to make, which checks the
/// process's room.
pub(crate) fn start_spare_ms(sched: &Sched) {
    loop {
        let queue = sched.slow();
        if queue.due().is_none() {
            return;
        }
        let is_at_ceiling = queue.is_at_ceiling();
        drop(queue);
        match (!is_at_ceiling).then(|| sched.recruit_spare()).flatten() {
            Some(recruit) => send_next(sched, recruit),
            None => return sched.sysmon.wake_now(),
        }
    }
}

fn send_next(sched: &Sched, recruit: Recruit<'_>) {
    let admitted = sched.slow().admit(sched.clock.nanos());
    recruit.send(admitted.map_or(Job::Nothing, |(g, permit)| Job::Slow(g, permit)));
}

/// For a poll of a G that is not plain. It is timed if it may well be long.
fn begin_poll(g0: &G0, meta: &Meta, is_timed: bool, turn: Option<Share>) {
    let standing = Standing::of(meta);
    let heir = standing.streak + 1;
    let start = || Start {
        at: g0.sched.clock.nanos(),
        cpu: g0.vitals.cpu_time(),
        sleeps: count_sleeps(),
    };
    g0.notes.start.set(is_timed.then(start));
    coop::take_full_semaphore();
    let turn = turn.filter(|_| heir <= INHERITED_TURNS);
    g0.notes.heir.set(turn.map(|share| (heir, share)));
    g0.runs_on.begin_poll(standing);
    g0.wakes.set(Wakes::Noted);
    g0.has_chores.set(true);
    g0.vitals.raise_flag();
    // A G of which nothing is suspected is young no longer.
    let age = if is_timed {
        standing.age.min(YOUTH)
    } else {
        YOUTH
    } + 1;
    Standing {
        age,
        streak: 0,
        share: Share::default(),
        is_held_back: false,
        ..standing
    }
    .store(meta);
}

/// For the end of a poll whose M is flagged. It scores the G and its site.
pub(crate) fn judge(g0: &G0, meta: &Meta, has_ended: bool) {
    let (sched, vitals) = (&g0.sched, &g0.vitals);
    let (stall, mut standing) = (vitals.lower_flag(), Standing::of(meta));
    g0.notice_retake();
    // The joiner of a G that has ended may still inherit its turn.
    let unused_turn = if has_ended {
        None
    } else {
        g0.notes.heir.take()
    };
    if let Some(record) = g0.runs_on.end_poll(|| sched.clock.nanos()) {
        standing.runs_on = record;
    }
    if let Some(fed) = g0.notes.fed.take() {
        sched.slow.sites.set_feeds(meta.site, fed);
        standing.is_held_back = true;
    }
    let seen = stall.and_then(|stall| stall.kind);
    let start = g0.notes.start.take();
    let measured = match (start, stall) {
        (Some(start), _) => Some((
            start.at,
            start.cpu.unwrap_or(0),
            start.sleeps.is_none() || start.sleeps != count_sleeps(),
        )),
        (None, Some(stall)) if seen.is_some() => {
            Some((stall.since, stall.cpu, seen == Some(Kind::Sleeping)))
        }
        _ => None,
    };
    if let Some((began, cpu, has_slept)) = measured {
        let (now, cpu) = (
            sched.clock.nanos(),
            vitals.cpu_time().unwrap_or(0).saturating_sub(cpu),
        );
        let long = Kind::of_poll(now.saturating_sub(began), cpu, has_slept);
        if let Some(permit) = &mut *g0.permit.borrow_mut() {
            permit.ended = Some(Ended {
                at: now,
                has_slept,
                full_semaphore: start.map_or(0, |_| coop::take_full_semaphore()),
            });
        }
        let is_last_of_youth = standing.age == YOUTH || has_ended && standing.age < YOUTH;
        match long {
            Some(kind) if seen.is_some() => sched.slow.sites.set_kind(meta.site, kind),
            Some(_) if standing.age <= YOUTH => sched.slow.sites.vote(meta.site, long),
            None if is_last_of_youth && standing.score.is_zero() => {
                sched.slow.sites.vote(meta.site, None);
            }
            _ => {}
        }
        // A G that bears out its site's score starts from that.
        let of_site = sched.slow.sites.score(meta.site);
        let is_borne_out = long.is_some() && long == of_site.slow_kind();
        standing.score = if is_borne_out {
            of_site
        } else {
            standing.score
        }
        .after(long);
        if long.is_none() && !standing.is_held_back {
            // It inherits its own turn, so a wrong guess costs one wait and not one for each poll.
            (standing.streak, standing.share) = unused_turn.unwrap_or_default();
        }
    }
    standing.store(meta);
}

/// Forgets the notes of a poll that was not plain, once its joiner too has been woken.
#[inline]
pub(crate) fn end_poll(g0: &G0) {
    g0.notes.heir.set(None);
    g0.runs_on.reset();
}

/// For an M with no P: polls `first`, if there is one, and then each slow G whose turn has come.
/// An M whose detached poll has ended goes on like this itself, which costs no wake.
///
/// After a `block_in_place` it may have a P again, which it then returns.
#[inline(never)]
pub(crate) fn serve_queue(g0: &G0, mut first: Option<(SlowG, Permit)>) -> Option<Box<HeldP>> {
    let sched = &g0.sched;
    drop(g0.permit.take());
    let mut quick_in_a_row = 0;
    loop {
        let (waiter, permit) = first
            .take()
            .or_else(|| sched.slow().admit(sched.clock.nanos()))
            .or_else(|| {
                // The next G's turn may have come, but not the room for it.
                start_spare_ms(sched);
                None
            })?;
        // The limit may just have risen.
        start_spare_ms(sched);
        let site = waiter.g.meta().site;
        let took = execute(g0, waiter, permit);
        quick_in_a_row = if took < LONG_SLEEP {
            quick_in_a_row + 1
        } else {
            0
        };
        if quick_in_a_row >= BACKLOG && sched.slow.sites.score(site).is_zero() {
            return_to_ps(sched, site);
        }
        if let Some(p) = g0.take_lent() {
            start_spare_ms(sched);
            return Some(p);
        }
    }
}

/// Undoes a wrong guess about a site. Two long polls can send a whole batch to the slow queue,
/// where a quick poll costs ten times as much. These Gs are young no longer, so none waits twice.
fn return_to_ps(sched: &Sched, site: Site) {
    let mut queue = sched.slow();
    let gs = queue.take_young(sched.slow.sites.key(site));
    for g in &gs {
        Standing {
            age: YOUTH + 1,
            is_held_back: false,
            ..Standing::of(g.meta())
        }
        .store(g.meta());
    }
    send_to_ps(sched, gs, queue);
}

/// The lock is kept until the push, or a shutdown could find these Gs in neither queue.
fn send_to_ps(sched: &Sched, gs: Vec<G>, queue: Locked<'_>) {
    if !gs.is_empty() {
        sched.global.push_overflow(gs);
        drop(queue);
        sched.fence_and_notify();
    }
}

/// Returns how long the poll took.
fn execute(g0: &G0, SlowG { g, p }: SlowG, permit: Permit) -> Nanos {
    let sched = &g0.sched;
    // Take the hold before `permit.begin`. In the other order a shutdown could see neither a G on
    // its way nor a hold, and end the timers and sockets under this poll.
    g0.m.shutdown_hold.take();
    let (kind, turn) = permit.begin(g0.vitals.clone());
    g0.permit.replace(Some(permit));
    g0.poll_for(p);
    sched
        .p(p)
        .inspect(|p| _ = p.slow_polls.fetch_add(1, Relaxed));
    begin_poll(g0, g.meta(), true, turn);
    let began = sched.clock.nanos();
    let spending = (kind == Kind::Computing).then(|| sched.slow.quota.begin_poll(began));
    g0.run(g);
    let took = sched.clock.nanos().saturating_sub(began);
    sched
        .p(p)
        .inspect(|p| _ = p.slow_nanos.fetch_add(took, Relaxed));
    if coop::take_yield() == Some(coop::Yield::Forced) {
        sched
            .meters
            .with(|it| _ = it.forced_without_p.fetch_add(1, Relaxed));
    }
    end_poll(g0);
    g0.wakes.set(Wakes::Plain);
    contain(yielding::wake_deferred);
    let has_p = g0.notice_retake();
    if let Some(spending) = spending.flatten().filter(|_| !has_p) {
        // It keeps the permit, or another M would begin the next poll.
        g0.permit
            .borrow()
            .iter()
            .for_each(|it| it.rest(began + took));
        thread::sleep(spending.end_poll(began + took));
    }
    drop(g0.permit.take());
    if let Some(quick) = g0.again.take().and_then(|g| enqueue(g0, g)) {
        sched.submit_one(quick);
    }
    took
}

/// sysmon's side: it makes threads within the process's room, and notices when polls are stuck.
#[derive(Default)]
pub(crate) struct Keeper {
    room: Room,
    checked_at: Option<Nanos>,
    /// For each kind, whether a retake has been refused since the last look.
    was_refused: [bool; 2],
    /// For each kind, when the OS was last asked about its polls.
    surveyed_at: [Nanos; 2],
}

impl Keeper {
    /// Returns when it wants to look again, at the latest.
    pub(crate) fn look(&mut self, sched: &Arc<Sched>, now: Nanos) -> Nanos {
        let was_refused = std::mem::take(&mut self.was_refused);
        let queue = sched.slow();
        let wants = Kind::BOTH.map(|kind| was_refused[kind as usize] || queue.has_waiting(kind));
        drop(queue);
        if wants == [false; 2] {
            return NEVER;
        }
        self.check_room(sched, now);
        let (mut next, mut is_stuck) = (now + STUCK, false);
        for kind in Kind::BOTH.into_iter().filter(|&kind| wants[kind as usize]) {
            let stuck_at = sched.slow().stuck_at(kind);
            let survey_at = stuck_at.max(self.surveyed_at[kind as usize] + STUCK);
            if now >= survey_at && sched.slow().all_have_begun() {
                self.surveyed_at[kind as usize] = now;
                is_stuck |= unstick(sched, kind, now);
            }
            next = next.min(survey_at.max(now + STUCK / 8));
        }
        while sched.slow().due().is_some() {
            match self.find_m(sched) {
                Ok(recruit) => send_next(sched, recruit),
                // The next check of the room will allow more.
                Err(None) => return now,
                Err(Some(refusal)) => {
                    refusal.warn();
                    // With fewer polls under way than Ps, tokio would do better. With none that
                    // ends, the program might never finish.
                    let queue = sched.slow();
                    if is_stuck || queue.detached() < sched.procs() {
                        suspend(sched, queue);
                    }
                    break;
                }
            }
        }
        next
    }

    /// Asks the OS for room, now and then, and whenever the polls have used up the last answer's.
    fn check_room(&mut self, sched: &Sched, now: Nanos) {
        let is_stale = self.checked_at.is_none_or(|at| now >= at + STUCK);
        let queue = sched.slow();
        let polls = queue.detached();
        // A poll that has not begun has not yet opened its files, nor touched its memory.
        let wants_more = queue.is_at_ceiling() && queue.all_have_begun();
        drop(queue);
        if !(is_stale || wants_more && self.room.refusal(&sched.config, polls).is_none()) {
            return;
        }
        self.room = Room::check(&sched.config, polls, sched.procs());
        let mut queue = sched.slow();
        queue.ceiling = self.room.ceiling;
        if is_stale {
            self.checked_at = Some(now);
            queue.resume();
            queue.age_sites();
        }
        match self.room.is_short_of_memory() {
            true => suspend(sched, queue),
            false => drop(queue),
        }
        if is_stale && !sched.slow().passed_over(now).is_empty() {
            let threads = sched.slow().threads(|_, _| true);
            let survey = Survey::of(threads);
            sched.slow().forget_endless(&survey, now);
        }
    }

    /// An M for one more poll without a P. The error is `None` if no limit has been met yet.
    fn find_m<'a>(&self, sched: &'a Arc<Sched>) -> Result<Recruit<'a>, Option<Refusal>> {
        let queue = sched.slow();
        let (is_at_ceiling, polls) = (queue.is_at_ceiling(), queue.detached());
        drop(queue);
        let refusal = self.room.refusal(&sched.config, polls);
        if is_at_ceiling {
            Err(refusal)
        } else if self.room.allows_new_threads() {
            sched.recruit().map_err(|error| Some(Refusal::Os(error)))
        } else {
            sched.recruit_spare().ok_or(refusal)
        }
    }

    /// Admits a poll that has held up a P since it `began`, and finds an M for that P.
    pub(crate) fn admit_retake<'a>(
        &mut self,
        sched: &'a Arc<Sched>,
        (kind, thread): (Kind, Arc<Vitals>),
        (began, now): (Nanos, Nanos),
    ) -> Option<(Permit, Recruit<'a>)> {
        if !sched.slow().may_retake(kind) {
            self.was_refused[kind as usize] = true;
            return None;
        }
        self.check_room(sched, now);
        let recruit = self
            .find_m(sched)
            .map_err(|refusal| refusal.map(Refusal::warn))
            .ok()?;
        let permit = sched.slow().retake(kind, thread, began, now);
        Some((permit, recruit))
    }
}

/// Asks the OS what the polls of this kind are doing, with no lock held, and tells the queue.
/// False if one has ended meanwhile.
fn unstick(sched: &Sched, kind: Kind, now: Nanos) -> bool {
    let threads = sched.slow().threads(|its, counts| its == kind && counts);
    let survey = Survey::of(threads);
    let mut queue = sched.slow();
    let is_stuck = queue.stuck_at(kind) <= now;
    if is_stuck {
        queue.unstick(kind, &survey, now);
    }
    is_stuck
}

/// Leaves all Gs to the Ps, as on tokio, until the next check of the room.
fn suspend(sched: &Sched, mut queue: Locked<'_>) {
    send_to_ps(sched, queue.suspend(), queue);
}
