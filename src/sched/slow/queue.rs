//! The slow Gs that wait, the polls that go on without a P, and the rule for admitting one more.
//!
//! | Who asks | Is admitted |
//! |---|---|
//! | A G in the queue | While fewer of its kind have come from there than there are Ps |
//! | A poll that holds up a P | While few of its kind have been retaken |
//! | Either, if it sleeps | Also while the sleepers are within their [`Limit`] |
//! | Either | Also when its kind is *stuck*: none has ended for long. See [`Locked::unstick`]. |
//!
//! # No G is left waiting
//! One lock guards it all. Whoever changes what may be admitted asks for the next G afterwards: the
//! M that has pushed one, and the M that has given up a [`Permit`]. So the second of two sees the
//! first. sysmon is behind them: it keeps looking for as long as a G waits, and whoever makes that
//! true is told to wake it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use slab::Slab;

use super::limit::Limit;
use super::order::{Order, Place, Share};
use super::quota::Quota;
use super::room::step;
use super::score::{Kind, SpawnSites, Standing};
use super::survey::Survey;
use super::vitals::Vitals;
use crate::primitive::{AtomicUsize, Mutex, MutexGuard};
use crate::sched::blocking::site_table::SiteKey;
use crate::sched::g::G;
use crate::sched::tuning::{BACKLOG, LONG_AGO, Nanos, RETAKES_PER_P, STUCK};

/// A G in the queue, and the P that has sent it there.
pub(crate) struct SlowG {
    pub(crate) g: G,
    pub(crate) p: usize,
}

/// A poll that goes on without a P.
struct Detached {
    kind: Kind,
    /// `None` if it was retaken.
    share: Option<Share>,
    began: Nanos,
    /// `None` while its G is on the way to an M.
    thread: Option<Arc<Vitals>>,
    /// False once it is taken to go on for ever, so that it keeps no other waiting.
    counts: bool,
    /// The thread's CPU time when sysmon last asked, if it has.
    cpu: Option<Nanos>,
}

/// The shortest or the longest of the recent polls, and when it ended.
#[derive(Clone, Copy, Default)]
struct Extreme(Option<(Nanos, Nanos)>);

impl Extreme {
    fn note(&mut self, length: Nanos, now: Nanos, pick: fn(Nanos, Nanos) -> Nanos) {
        self.0
            .take_if(|&mut (old, at)| pick(old, length) == length || now > at + 2 * LONG_AGO);
        self.0.get_or_insert((length, now));
    }

    fn twice(self) -> Nanos {
        self.0.map_or(0, |(length, _)| 2 * length)
    }
}

/// All that is kept for each [`Kind`].
#[derive(Default)]
struct Side {
    order: Order<SlowG>,
    /// The polls under way that count, by where they came from.
    from_queue: usize,
    retaken: usize,
    /// When one last began or ended.
    moved_at: Nanos,
    shortest: Extreme,
    longest: Extreme,
    /// The latest start of any that has ended.
    passed: Nanos,
    /// One more may begin, whatever the counts.
    has_pass: bool,
}

#[derive(Default)]
pub(crate) struct State {
    sides: [Side; 2],
    detached: Slab<Detached>,
    limit: Limit,
    /// The most retaken sleepers since the limit's last measurement, and whether they filled their
    /// allowance before that.
    retaken_peak: usize,
    is_pressed: bool,
    pushes: u64,
    /// The most polls that the process has room for. sysmon raises it step by step.
    pub(crate) ceiling: usize,
    /// The rescue has stopped, and the Ps poll all Gs.
    is_suspended: bool,
    is_closed: bool,
    /// sysmon knows that it has to keep looking at this queue, so a push need not wake it.
    is_watched: bool,
    /// Ms that are in `block_in_place` without their P.
    in_place: usize,
}

#[derive(Default)]
pub(crate) struct SlowQueue {
    state: Mutex<State>,
    pub(crate) sites: SpawnSites,
    pub(crate) quota: Quota,
    /// The detached polls that compute, for threads that ask whether a core is free.
    computing: AtomicUsize,
}

/// A poll's right to go on without a P. The M drops it when the poll ends, which makes room.
#[must_use]
pub(crate) struct Permit {
    queue: Arc<SlowQueue>,
    /// `None` for a `block_in_place`.
    key: Option<usize>,
    procs: usize,
    /// Without this the poll is left out of the means.
    pub(crate) ended: Option<Ended>,
}

#[derive(Clone, Copy)]
pub(crate) struct Ended {
    pub(crate) at: Nanos,
    pub(crate) has_slept: bool,
    /// The size of a semaphore that it has queued for, or zero.
    pub(crate) full_semaphore: usize,
}

/// The queue, locked. To drop a [`Permit`] meanwhile would deadlock, since that takes the lock too.
pub(crate) struct Locked<'a> {
    queue: &'a Arc<SlowQueue>,
    state: MutexGuard<'a, State>,
    procs: usize,
}

impl SlowQueue {
    pub(crate) fn lock<'a>(self: &'a Arc<Self>, procs: usize) -> Locked<'a> {
        Locked {
            queue: self,
            state: self.state.lock(),
            procs,
        }
    }

    #[inline]
    pub(crate) fn computing(&self) -> usize {
        self.computing.load(Relaxed)
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Locked<'_> {
    fn side(&self, kind: Kind) -> &Side {
        &self.sides[kind as usize]
    }

    fn under_way(&self, kind: Kind) -> usize {
        self.side(kind).from_queue + self.side(kind).retaken
    }

    pub(crate) fn detached(&self) -> usize {
        self.detached.len()
    }

    pub(crate) fn waiting(&self) -> usize {
        self.sides.iter().map(|side| side.order.len()).sum()
    }

    pub(crate) fn has_waiting(&self, kind: Kind) -> bool {
        self.side(kind).order.oldest().is_some()
    }

    /// Has every G that was admitted reached its M?
    pub(crate) fn all_have_begun(&self) -> bool {
        self.detached.iter().all(|(_, poll)| poll.thread.is_some())
    }

    /// For sysmon, before it sleeps. After a no, the next push is told to wake it.
    pub(crate) fn needs_looks(&mut self) -> bool {
        self.is_watched = self.waiting() > 0;
        self.is_watched
    }

    /// Queues `g`, and tells whether to wake sysmon. A queue that is suspended gives it back.
    pub(crate) fn push(&mut self, g: SlowG, kind: Kind, place: Place) -> Result<bool, SlowG> {
        if self.is_suspended {
            return Err(g);
        }
        self.pushes += 1;
        let number = self.pushes;
        self.sides[kind as usize].order.push(g, place, number);
        if let Place::Young(site) = place {
            self.show_backlog(site);
        }
        Ok(!std::mem::replace(&mut self.is_watched, true))
    }

    fn waiting_from(&self, site: SiteKey) -> usize {
        self.sides
            .iter()
            .map(|side| side.order.waiting_from(site))
            .sum()
    }

    fn show_backlog(&self, site: SiteKey) {
        self.queue
            .sites
            .set_backlog(site, self.waiting_from(site) >= BACKLOG);
    }

    /// The kind of most of the Gs that wait in a site's lanes.
    pub(crate) fn kind_of_backlog(&self, site: SiteKey) -> Kind {
        let [sleeping, computing] = self.sides.each_ref().map(|it| it.order.waiting_from(site));
        Kind::BOTH[usize::from(computing > sleeping)]
    }

    pub(crate) fn age_sites(&self) {
        self.queue.sites.age(|site| self.waiting_from(site) > 0);
    }

    /// What the Gs in the queue and the polls on Ps have in common of the admission rule.
    fn has_room(&self, kind: Kind) -> bool {
        self.side(kind).has_pass
            || kind == Kind::Sleeping && self.under_way(kind) < self.limit.get(self.procs)
    }

    /// The kind of the G whose turn it is, if it were not for the ceiling.
    pub(crate) fn due(&self) -> Option<Kind> {
        let admits = |&kind: &Kind| self.side(kind).from_queue < self.procs || self.has_room(kind);
        let oldest = |kind: Kind| Some((self.side(kind).order.oldest()?, kind));
        let first = Kind::BOTH.into_iter().filter(admits).filter_map(oldest);
        first
            .min_by_key(|&(number, _)| number)
            .map(|(_, kind)| kind)
    }

    pub(crate) fn is_at_ceiling(&self) -> bool {
        self.detached() >= self.ceiling
    }

    /// Admits the G whose turn it is.
    pub(crate) fn admit(&mut self, now: Nanos) -> Option<(SlowG, Permit)> {
        let kind = self.due().filter(|_| !self.is_at_ceiling())?;
        let (g, share, site) = self.sides[kind as usize].order.pop()?;
        if let Some(site) = site {
            self.show_backlog(site);
        }
        Some((g, self.detach(kind, Some(share), None, (now, now))))
    }

    /// Takes the first Gs out of the lanes of a site that has turned out quick.
    pub(crate) fn take_young(&mut self, site: SiteKey) -> Vec<G> {
        let is_quick = |it: &SlowG| Standing::of(it.g.meta()).score.is_zero();
        let next =
            || (self.sides.iter_mut()).find_map(|side| side.order.pop_young_if(site, is_quick));
        let gs = Vec::from_iter(std::iter::from_fn(next).take(BACKLOG).map(|it| it.g));
        self.show_backlog(site);
        gs
    }

    /// The retaken sleepers that need no room within the limit. Enough for a burst. If they keep
    /// coming there are only as many as Ps, or the limit would never measure a true baseline.
    fn allowance(&self) -> usize {
        self.procs * if self.is_pressed { 1 } else { RETAKES_PER_P }
    }

    /// May a poll that holds up a P go on without it, if it were not for the ceiling?
    pub(crate) fn may_retake(&self, kind: Kind) -> bool {
        let most = match kind {
            Kind::Sleeping => self.allowance(),
            Kind::Computing => RETAKES_PER_P * self.procs,
        };
        self.side(kind).retaken < most || self.has_room(kind)
    }

    /// Admits a poll that `began` on a P.
    pub(crate) fn retake(
        &mut self,
        kind: Kind,
        thread: Arc<Vitals>,
        began: Nanos,
        now: Nanos,
    ) -> Permit {
        self.detach(kind, None, Some(thread), (began, now))
    }

    /// Admits a `block_in_place`, unless `most` are under way.
    pub(crate) fn admit_in_place(&mut self, most: usize) -> Option<Permit> {
        self.has_room_in_place(most).then(|| {
            self.in_place += 1;
            self.permit(None)
        })
    }

    pub(crate) fn has_room_in_place(&self, most: usize) -> bool {
        self.in_place < most
    }

    fn permit(&self, key: Option<usize>) -> Permit {
        Permit {
            queue: self.queue.clone(),
            key,
            procs: self.procs,
            ended: None,
        }
    }

    fn detach(
        &mut self,
        kind: Kind,
        share: Option<Share>,
        thread: Option<Arc<Vitals>>,
        (began, now): (Nanos, Nanos),
    ) -> Permit {
        if self.under_way(kind) == 0 && now > self.side(kind).moved_at + LONG_AGO {
            // What was learned of an earlier load says nothing of this one.
            let side = &mut self.sides[kind as usize];
            (side.shortest, side.longest) = Default::default();
            self.is_pressed &= kind == Kind::Computing;
        }
        let poll = Detached {
            kind,
            share,
            began,
            thread,
            counts: true,
            cpu: None,
        };
        let key = self.detached.insert(poll);
        self.count(key, 1, now);
        let side = &mut self.sides[kind as usize];
        (side.moved_at, side.has_pass) = (now, false);
        if kind == Kind::Sleeping {
            self.retaken_peak = self.retaken_peak.max(self.side(kind).retaken);
        }
        self.permit(Some(key))
    }

    /// Counts a poll in with a `sign` of 1, and out with -1.
    fn count(&mut self, key: usize, sign: isize, now: Nanos) {
        let Detached {
            kind,
            share,
            counts,
            ..
        } = self.detached[key];
        if kind == Kind::Computing {
            let computing = self.queue.computing().wrapping_add_signed(sign);
            self.queue.computing.store(computing, Relaxed);
        } else {
            let sleepers = self.under_way(kind);
            self.limit.advance(now, sleepers);
        }
        let side = &mut self.sides[kind as usize];
        let count = if share.is_some() {
            &mut side.from_queue
        } else {
            &mut side.retaken
        };
        *count = count.wrapping_add_signed(sign * isize::from(counts));
    }

    fn revise(&mut self, key: usize, now: Nanos, change: impl FnOnce(&mut Detached)) {
        self.count(key, -1, now);
        change(&mut self.detached[key]);
        self.count(key, 1, now);
    }

    fn end(&mut self, key: usize, ended: Option<Ended>) {
        self.count(key, -1, ended.map_or(0, |it| it.at));
        let poll = self.detached.remove(key);
        let Some(ended) = ended else {
            return;
        };
        let now = ended.at;
        let (side, length) = (
            &mut self.sides[poll.kind as usize],
            now.saturating_sub(poll.began),
        );
        (side.moved_at, side.passed) = (now, side.passed.max(poll.began));
        side.shortest.note(length, now, Nanos::min);
        side.longest.note(length, now, Nanos::max);
        if let Some(share) = poll.share {
            side.order.charge(share, length);
        }
        if poll.kind != Kind::Sleeping || !poll.counts {
            return;
        }
        let procs = self.procs;
        self.limit.note_full_semaphore(ended.full_semaphore, procs);
        if ended.has_slept && self.limit.end_poll(poll.began, now, procs) {
            self.is_pressed = std::mem::take(&mut self.retaken_peak) >= self.allowance();
        }
    }

    /// When the polls of this kind count as stuck, unless one begins or ends before. It is later
    /// for polls that are known to be long, since more of those would only lengthen a queue.
    pub(crate) fn stuck_at(&self, kind: Kind) -> Nanos {
        let side = self.side(kind);
        let usual = side.longest.twice().clamp(STUCK, 5 * STUCK);
        side.moved_at + usual.max(side.shortest.twice().min(LONG_AGO))
    }

    /// The threads of the detached polls that `wanted` picks, given the kind and whether it counts.
    pub(crate) fn threads(&self, wanted: impl Fn(Kind, bool) -> bool) -> Vec<(usize, Arc<Vitals>)> {
        let polls = self.detached.iter();
        let polls = polls.filter(|(_, poll)| wanted(poll.kind, poll.counts));
        polls
            .filter_map(|(key, poll)| Some((key, poll.thread.clone()?)))
            .collect()
    }

    /// Lets more polls begin when none has ended for long. Those under way may be waiting for one
    /// that has not begun. `survey` is of the polls of this kind that count.
    pub(crate) fn unstick(&mut self, kind: Kind, survey: &Survey, now: Nanos) {
        let asleep = Vec::from_iter(survey.asleep());
        let awake = survey.len() - asleep.len();
        if awake > asleep.len() {
            // Polls that compute slow each other down, so the wait doubles with each P's worth.
            let doublings = (awake / self.procs).saturating_sub(1).min(30);
            let side = &mut self.sides[kind as usize];
            side.has_pass = now >= side.moved_at + (STUCK << doublings);
            return;
        }
        let side = &mut self.sides[kind as usize];
        (side.moved_at, side.shortest, side.longest) = (now, Extreme(None), Extreme(None));
        if kind == Kind::Computing {
            for key in asleep {
                if self.detached.contains(key) {
                    self.revise(key, now, |poll| poll.kind = Kind::Sleeping);
                }
            }
            return;
        }
        let sleepers = self.under_way(kind);
        let more = match survey.share_a_lock() {
            true => step(sleepers, self.procs),
            false => sleepers,
        };
        self.limit.raise_to(sleepers + more, now);
    }

    /// The polls that count, and that later ones have passed for a second.
    pub(crate) fn passed_over(&self, now: Nanos) -> Vec<usize> {
        let is_old = |poll: &Detached| {
            poll.counts && poll.began + LONG_AGO <= now && poll.began < self.side(poll.kind).passed
        };
        let old = self.detached.iter().filter(|(_, poll)| is_old(poll));
        old.map(|(key, _)| key).collect()
    }

    /// Stops counting the polls that are [passed over](Self::passed_over), since they may never end.
    /// One that keeps losing the race for a lock still counts, or ever more would queue for that.
    pub(crate) fn forget_endless(&mut self, survey: &Survey, now: Nanos) {
        for key in self.passed_over(now) {
            // A poll that had not begun when the survey was made is not in it.
            let Some(cpu) = survey.cpu_time(key) else {
                continue;
            };
            let poll = &mut self.detached[key];
            let has_stirred = poll.cpu.replace(cpu) != Some(cpu);
            if poll.kind == Kind::Computing || !has_stirred || survey.waits_alone(key) {
                self.revise(key, now, |poll| poll.counts = false);
            }
        }
    }

    /// Refuses Gs until [`resume`](Self::resume), and gives back those that wait, in order.
    #[must_use]
    pub(crate) fn suspend(&mut self) -> Vec<G> {
        self.is_suspended = true;
        let mut gs = Vec::new();
        for kind in Kind::BOTH {
            while let Some((waiter, _, site)) = self.sides[kind as usize].order.pop() {
                gs.push(waiter.g);
                site.inspect(|&site| self.show_backlog(site));
            }
        }
        gs
    }

    pub(crate) fn resume(&mut self) {
        self.is_suspended = self.is_closed;
    }

    /// Suspends the queue for good.
    #[must_use]
    pub(crate) fn close(&mut self) -> Vec<G> {
        self.is_closed = true;
        self.suspend()
    }
}

impl Permit {
    /// Is it for a slow poll, and not for a `block_in_place`?
    pub(crate) fn is_slow(&self) -> bool {
        self.key.is_some()
    }

    /// For an M that keeps this for a rest after its poll, which must not count as being stuck.
    pub(crate) fn rest(&self, now: Nanos) {
        self.queue.state.lock().sides[Kind::Computing as usize].moved_at = now;
    }

    /// For the M that is about to poll an admitted G. Returns its kind, and whose turn it is.
    pub(crate) fn begin(&self, thread: Arc<Vitals>) -> (Kind, Option<Share>) {
        let mut state = self.queue.state.lock();
        let poll = &mut state.detached[self.key.expect("a G from the queue has a key")];
        poll.thread = Some(thread);
        (poll.kind, poll.share)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut queue = self.queue.lock(self.procs);
        match self.key {
            Some(key) => queue.end(key, self.ended),
            None => queue.in_place -= 1,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn one_very_long_poll_does_not_put_off_finding_the_next_ones_stuck() {
        let (queue, now) = (Arc::<SlowQueue>::default(), 600 * LONG_AGO);
        let mut permit = queue.lock(1).retake(Kind::Sleeping, Arc::default(), 0, 0);
        permit.ended = Some(Ended {
            at: now,
            has_slept: true,
            full_semaphore: 0,
        });
        drop(permit);
        assert_eq!(queue.lock(1).stuck_at(Kind::Sleeping), now + LONG_AGO);
    }

    #[test]
    fn a_poll_that_began_after_the_survey_is_not_given_up() {
        let (queue, now) = (Arc::<SlowQueue>::default(), 2 * LONG_AGO);
        let survey = Survey::of(Vec::new());
        let _permit = queue.lock(1).retake(Kind::Sleeping, Arc::default(), 0, 0);
        let mut locked = queue.lock(1);
        locked.sides[Kind::Sleeping as usize].passed = now;
        locked.forget_endless(&survey, now);
        assert_eq!(locked.passed_over(now).len(), 1);
    }
}
