//! sysmon: the thread that notices when an M does not come back to its loop.
//!
//! It holds no P and calls no waker. What it finds, it gets an M to deal with: by a nudge, by
//! waking an idle P, or by giving a stalled P to another M.

pub(crate) mod retake;

use std::cell::LazyCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use self::retake::Seen;
use crate::observe::waits::coarse;
use crate::sched::chaos;
use crate::sched::p::P;
use crate::sched::shared::Sched;
use crate::sched::tuning::{
    CORE_CHECK_PERIOD, Nanos, STUCK, SYSMON_PAUSE_MAX, SYSMON_PAUSE_MIN, SYSMON_SWEEP_PERIOD, TURN,
};
use crate::sched::worker::slow::Keeper;
use crate::timers::NEVER;

/// Sets the number of Ps to the cores that there are now. False if it is never to again.
pub(crate) type FollowCores = fn(&Arc<Sched>) -> bool;

pub(crate) fn start(sched: &Arc<Sched>, follow_cores: FollowCores) -> io::Result<()> {
    sched.spawn_quiet_thread("gmp-sysmon", move |sched| run(sched, follow_cores))
}

fn run(sched: &Arc<Sched>, follow_cores: FollowCores) {
    sched.sysmon.adopt_current_thread();
    let mut sysmon = Sysmon {
        sched,
        seen: Vec::new(),
        keeper: Keeper::default(),
        slow_look_at: NEVER,
    };
    let (mut pause, mut watches_until) = (None, 0);
    let mut count_cores_at = if sched.config.follows_cores {
        CORE_CHECK_PERIOD
    } else {
        NEVER
    };
    while !sched.lifecycle.is_over() {
        let now = sched.clock.nanos();
        if now >= count_cores_at {
            count_cores_at = if follow_cores(sched) {
                now + CORE_CHECK_PERIOD
            } else {
                NEVER
            };
        }
        sched.sysmon.wake_if_busy_after(count_cores_at);
        let outcome = sysmon.look();
        if outcome == Outcome::Acted {
            watches_until = now + STUCK;
        }
        pause = next_pause(pause, outcome, now < watches_until);
        match pause {
            Some(_) if chaos::strikes() => serve_for(sched, SYSMON_PAUSE_MIN),
            Some(pause) => serve_for(sched, pause),
            None => {
                sched
                    .sysmon
                    .sleep(|| longest_sleep(sched, sysmon.slow_look_at));
                sched.template.serve();
            }
        }
    }
    sched.template.close();
}

/// What a look has found, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    /// Every P is idle or makes quick polls.
    Quiet,
    Busy,
    Acted,
}

/// The pause is short after sysmon has acted, since one blocked poll is often followed by more, and
/// then doubles. `None` if it is to sleep until its alarm rings.
pub(crate) fn next_pause(
    last: Option<Duration>,
    outcome: Outcome,
    has_acted_lately: bool,
) -> Option<Duration> {
    match outcome {
        Outcome::Quiet if !has_acted_lately => None,
        Outcome::Acted => Some(SYSMON_PAUSE_MIN),
        _ => Some(last.map_or(Duration::from_nanos(TURN), |last| {
            (2 * last).min(SYSMON_PAUSE_MAX)
        })),
    }
}

/// The last look before a sleep. `None` if only the alarm has to end it.
fn longest_sleep(sched: &Sched, slow_look_at: Nanos) -> Option<Duration> {
    if sched.closures.wants_thread() || sched.template.has_requests() || sched.lifecycle.is_over() {
        return Some(Duration::ZERO);
    }
    if sched.idle.busy_ps() > 0 {
        (sched.sysmon).p_is_busy(sched.clock.nanos(), false);
    }
    let mut slow = sched.slow();
    // A G that has come since the last look may have woken sysmon before it began this sleep.
    let is_due = slow_look_at == NEVER || slow.due().is_some() && !slow.is_at_ceiling();
    match slow.needs_looks() {
        true if is_due => Some(Duration::from_nanos(TURN)),
        true => Some(Duration::from_nanos(
            slow_look_at.saturating_sub(sched.clock.nanos()).max(TURN),
        )),
        false => (sched.ps().any(|p| p.ownership.has_queues_out())).then_some(SYSMON_SWEEP_PERIOD),
    }
}

/// Pauses, and starts the threads that are asked for meanwhile. They do not end the pause: a call
/// that two looks in quick succession both saw would be taken for a long one.
fn serve_for(sched: &Sched, pause: Duration) {
    let end = Instant::now() + pause;
    loop {
        sched.template.serve();
        match end.checked_duration_since(Instant::now()) {
            Some(left) if !sched.lifecycle.is_over() => sched.sysmon.pause(left),
            _ => return,
        }
    }
}

struct Sysmon<'a> {
    sched: &'a Arc<Sched>,
    seen: Vec<Seen>,
    keeper: Keeper,
    slow_look_at: Nanos,
}

impl Sysmon<'_> {
    fn look(&mut self) -> Outcome {
        let sched = self.sched;
        let now = sched.clock.nanos();
        coarse::update();
        let events_wait = LazyCell::new(|| events_wait(sched, now));
        let work_waits = LazyCell::new(|| sched.has_work() || *events_wait);

        rescue_stranded(sched);
        // The OS has refused these closures a thread, so ask it again.
        sched.retry_waiting_closures();
        let mut outcome = match sched.closures.wants_thread() {
            true => Outcome::Busy,
            false => Outcome::Quiet,
        };
        self.slow_look_at = self.keeper.look(sched, now);
        for (index, p) in &sched.ps {
            self.seen
                .resize_with(self.seen.len().max(index + 1), Seen::default);

            let seen = (p, &mut self.seen[index]);
            outcome = outcome.max(inspect(sched, &mut self.keeper, seen, now, || *work_waits));
        }
        // With no watcher, only sysmon can get an idle P to the due timers and ready sockets.
        if sched.idle.idle_ps() > 0 && *events_wait {
            sched.fence_and_notify();
        } else if sched.idle.idle_ps() == 0 && sched.next_deadline(now) <= now {
            // The due timer may belong to a stalled P that cannot be retaken. A P that is nudged
            // runs the timers of all.
            sched.ps().for_each(P::nudge);
        }
        outcome
    }
}

/// Rescues a G that went into `run_next` just as its P was retaken.
fn rescue_stranded(sched: &Sched) {
    for p in sched.ps().filter(|p| p.ownership.has_queues_out()) {
        sched.submit_batch(p.ownership.take_stranded());
    }
}

/// Is a timer due, or a socket ready, with nobody asleep in the netpoller to notice?
fn events_wait(sched: &Sched, now: u64) -> bool {
    !sched.netpoll_sleep.is_kept()
        && (sched.next_deadline(now) <= now
            || sched.netpoller().is_worth_a_look() && sched.netpoller().has_pending_events())
}

/// Looks at one P, and acts on what has not moved since the last look.
fn inspect(
    sched: &Arc<Sched>,
    keeper: &mut Keeper,
    (p, seen): (&Arc<P>, &mut Seen),
    now: Nanos,
    work_waits: impl Fn() -> bool,
) -> Outcome {
    let epoch = p.ownership.epoch();
    if !epoch.is_held() {
        return Outcome::Quiet;
    }
    let leased = p.ownership.queue_of(epoch);
    if let Some(cork) = leased.status.holder().cork.get() {
        cork.try_pull();
    }
    let is_stalled = seen.update(epoch, &leased.status, now);
    // The M counts polls to the end of its turn. If they have just become slow, that could be 61
    // of them away.
    let is_overdue = now >= leased.status.heartbeat.load(Relaxed) + 2 * TURN;
    if is_overdue {
        leased.status.nudge();
    }
    if is_stalled {
        // The closure that the M has promised to run after this poll gets a thread instead. The
        // poll may be waiting for it, and then so will the next that spawns one like it.
        if let Some(closure) = leased.status.promised.take() {
            sched.sites.record_long(closure.site);
            sched.send_closure(closure);
        }
    }
    let work_waits = || leased.queue.has_next() || work_waits();
    if retake::inspect(sched, keeper, (p, seen), now, work_waits) {
        Outcome::Acted
    } else if is_stalled || is_overdue {
        Outcome::Busy
    } else {
        Outcome::Quiet
    }
}
