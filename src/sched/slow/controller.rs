//! How many polls that sleep may go on at once. It reads no clock and touches no thread.
//!
//! More sleepers help if each still takes as long, as with calls to a server. They do not if each
//! then takes longer in proportion, as in a queue for a lock. So while the limit is reached, the
//! controller tries twice or half as many, and compares how long a poll takes.
//!
//! That length comes from Little's law: the time spent in polls, over the polls that have ended.
//! The mean of those that ended would miss the waiters that an unfair lock keeps passing over.

use super::tuning::{FORGET, GROWTH_DIVISOR, STUCK, WRITE_OFF};
use crate::sched::tuning::Nanos;

/// What sysmon has found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Look {
    pub(crate) now: Nanos,
    pub(crate) procs: usize,
    pub(crate) sleeping: usize,
    /// Those of them that have gone on to compute.
    pub(crate) awoken: usize,
    /// Polls that are not among the sleepers, since they may never end.
    pub(crate) written_off: usize,
    /// Do half of them wait for one lock? `None` if the OS does not tell.
    pub(crate) on_one_lock: Option<bool>,
    /// A sleeper has been refused for [`STUCK`], and none has been admitted meanwhile.
    pub(crate) is_stuck: bool,
    /// Sleepers that have ever ended, and their CPU time.
    pub(crate) ended: u64,
    pub(crate) cpu: Nanos,
}

/// The time in which one generation of sleepers ends.
#[derive(Default)]
struct Window {
    first: Look,
    last_at: Nanos,
    time_in_polls: Nanos,
    time_computing: Nanos,
    most: usize,
    was_full: bool,
    /// False for the first after a change, whose polls began under the old limit.
    counts: bool,
}

struct Measurement {
    poll: Nanos,
    /// The most sleepers at once.
    most: usize,
    was_full: bool,
    /// The sleepers have used, or wanted, most of the CPU time that the Ps stand for.
    is_cpu_bound: bool,
}

/// The limit from before a trial, and how long a poll took then.
struct Trial {
    from: usize,
    poll: Nanos,
}

#[derive(Default)]
pub(crate) struct Controller {
    limit: usize,
    /// The limit goes up to this in steps, each only if the process has room.
    target: usize,
    window: Window,
    trial: Option<Trial>,
    /// How long a poll took when more sleepers last helped. For as long as polls stay about that
    /// short, a shared lock is no queue: one wake may serve all who wait, as in a group commit.
    helped_at: Option<Nanos>,
    fewer_is_next: bool,
    next_trial_at: Nanos,
    next_unsticking_at: Nanos,
    on_one_lock_until: Nanos,
    full_at: Nanos,
}

/// What the controller tells the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) sleepers: usize,
    pub(crate) on_one_lock: bool,
}

/// Independent polls take as long with twice as many, and those in one queue twice as long. The
/// threshold lies halfway.
fn takes_about_as_long(before: Nanos, now: Nanos) -> bool {
    now < before.midpoint(2 * before)
}

impl Controller {
    /// `has_room` asks whether the process can afford more sleepers than it has.
    pub(crate) fn decide(&mut self, look: Look, has_room: impl FnOnce() -> bool) -> Plan {
        let Look { now, sleeping, .. } = look;
        (self.limit, self.target) = (self.limit.max(look.procs), self.target.max(look.procs));
        let is_full = sleeping >= self.limit;
        self.forget_unused_room(look, is_full);
        if let Some(measured) = self.measure(look, is_full) {
            self.judge_trial(look, &measured);
            self.begin_trial(look, &measured);
        }
        if look.on_one_lock == Some(true) && self.helped_at.is_none() {
            self.on_one_lock_until = now + STUCK;
            let fewer = (sleeping / 2).max(look.procs);
            if self.trial.is_none() && fewer < self.target {
                self.settle(look, fewer);
            }
        }
        let a_few = (sleeping + look.written_off) / GROWTH_DIVISOR;
        let step = a_few.max(look.procs);
        if look.is_stuck && now >= self.next_unsticking_at {
            // No poll ends, so there is nothing to measure. Double the sleepers if the OS shows
            // that they do not queue for one lock, and otherwise add only a few.
            let more = if look.on_one_lock == Some(false) {
                sleeping
            } else {
                a_few
            };
            self.next_unsticking_at = now + STUCK;
            (self.trial, self.helped_at) = (None, None);
            self.aim(look, self.target.max(sleeping + more));
        }
        if is_full && sleeping.max(self.target) > look.procs {
            if !has_room() {
                self.settle(look, self.limit.min(sleeping.saturating_sub(step)));
            }
            self.limit = self.target.min(sleeping + step);
        }
        Plan {
            sleepers: self.limit,
            on_one_lock: now < self.on_one_lock_until,
        }
    }

    fn aim(&mut self, look: Look, target: usize) {
        self.target = target.max(look.procs);
        self.limit = self.limit.min(self.target);
        self.begin_window(look, false);
    }

    /// Goes to `target`, and tries nothing else for a while.
    fn settle(&mut self, look: Look, target: usize) {
        (self.trial, self.next_trial_at) = (None, look.now + WRITE_OFF);
        self.aim(look, target);
    }

    /// Halves a limit that goes unreached. One that suited an earlier load could otherwise admit
    /// hundreds of polls of the next at once.
    fn forget_unused_room(&mut self, look: Look, is_full: bool) {
        let halvings = (look.now - self.full_at) / FORGET;
        if halvings > 0 {
            (self.trial, self.helped_at) = (None, None);
            self.aim(look, self.limit.checked_shr(halvings as u32).unwrap_or(0));
        }
        if is_full || halvings > 0 {
            self.full_at = look.now;
        }
    }

    fn begin_window(&mut self, first: Look, counts: bool) {
        self.window = Window {
            first,
            last_at: first.now,
            counts,
            ..Window::default()
        };
    }

    fn measure(&mut self, look: Look, is_full: bool) -> Option<Measurement> {
        let window = &mut self.window;
        let since_last = look.now - std::mem::replace(&mut window.last_at, look.now);
        if since_last > STUCK || is_full && self.limit < self.target {
            // sysmon has not been looking, or the limit is still on its way up.
            self.begin_window(look, false);
            return None;
        }
        window.time_in_polls += since_last * look.sleeping as Nanos;
        window.time_computing += since_last * look.awoken as Nanos;
        window.most = window.most.max(look.sleeping);
        window.was_full |= is_full;
        let ended = look.ended - window.first.ended;
        if ended < self.limit.max(look.sleeping) as u64 {
            return None;
        }
        let capacity = (look.now - window.first.now) * look.procs as Nanos;
        let measured = window.counts.then(|| Measurement {
            poll: window.time_in_polls / ended,
            most: window.most,
            was_full: window.was_full,
            is_cpu_bound: (look.cpu - window.first.cpu).max(window.time_computing) > capacity / 2,
        });
        self.begin_window(look, true);
        measured
    }

    fn judge_trial(&mut self, look: Look, measured: &Measurement) {
        self.helped_at = self
            .helped_at
            .filter(|&then| takes_about_as_long(then, measured.poll));
        let Some(trial) = self.trial.take() else {
            return;
        };
        let tried_more = self.target > trial.from;
        let (with_fewer, with_more) = match tried_more {
            true => (trial.poll, measured.poll),
            false => (measured.poll, trial.poll),
        };
        let more_help = takes_about_as_long(with_fewer, with_more);
        self.helped_at = more_help.then_some(with_more);
        self.fewer_is_next = !more_help;
        if more_help != tried_more {
            self.settle(look, trial.from);
        }
    }

    fn begin_trial(&mut self, look: Look, measured: &Measurement) {
        // While the polls that a burst has left beyond the limit drain, one takes longer than it
        // will at the limit. Against that, any trial would look like a gain.
        let is_draining = look.now < self.on_one_lock_until && measured.most > self.limit;
        if !measured.was_full || is_draining || look.now < self.next_trial_at {
            return;
        }
        let wants_fewer = self.fewer_is_next || measured.is_cpu_bound;
        let target = match wants_fewer && self.limit > look.procs {
            true => self.limit / 2,
            false if measured.is_cpu_bound => return,
            false => 2 * self.limit.max(look.sleeping),
        };
        self.trial = Some(Trial {
            from: self.limit,
            poll: measured.poll,
        });
        self.aim(look, target);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    /// Polls without end of supply, on 2 Ps. Each needs one of `servers` for `ms`.
    #[derive(Clone, Copy)]
    struct Load {
        servers: usize,
        ms: u64,
        cpu_ms: u64,
        /// Whether the OS shows who waits for a server.
        is_visible: bool,
        /// It shows all as waiting for one lock, whatever they do.
        share_a_lock: bool,
        /// Sleepers that the process has room for.
        room: usize,
    }

    const SLEEPS: Load = Load {
        servers: usize::MAX,
        ms: 20,
        cpu_ms: 0,
        is_visible: true,
        share_a_lock: false,
        room: 512,
    };

    #[derive(Default)]
    struct Simulation {
        controller: Controller,
        look: Look,
        /// What is left of each poll, the oldest first.
        polls: Vec<u64>,
        moved_at: Nanos,
    }

    impl Simulation {
        /// Runs for `ms`, and returns how many polls were under way in each.
        fn run(&mut self, load: Load, ms: u64) -> Vec<usize> {
            let mut rng = fastrand::Rng::with_seed(7);
            let step = |_| {
                let (look, polls) = (&mut self.look, &mut self.polls);
                let before = polls.len();
                polls
                    .iter_mut()
                    .take(load.servers)
                    .for_each(|left| *left -= 1);
                polls.retain(|&left| left > 0);
                let ended = (before - polls.len()) as u64;
                *look = Look {
                    now: look.now + MS,
                    procs: 2,
                    sleeping: before,
                    awoken: 0,
                    written_off: 0,
                    on_one_lock: (load.is_visible).then_some(
                        load.share_a_lock || before >= load.servers.saturating_mul(2).max(3),
                    ),
                    is_stuck: look.now - self.moved_at >= STUCK,
                    ended: look.ended + ended,
                    cpu: look.cpu + ended * load.cpu_ms * MS,
                };
                let plan = self.controller.decide(*look, || before < load.room);
                while polls.len() < plan.sleepers {
                    polls.push(load.ms + rng.u64(..=load.ms / 4));
                    self.moved_at = look.now;
                }
                polls.len()
            };
            (0..ms).map(step).collect()
        }
    }

    fn run(load: Load, ms: u64) -> Vec<usize> {
        Simulation::default().run(load, ms)
    }

    fn most(counts: &[usize]) -> usize {
        *counts.iter().max().unwrap()
    }

    fn median(counts: &[usize]) -> usize {
        let mut sorted = counts.to_vec();
        sorted.sort_unstable();
        sorted[sorted.len() / 2]
    }

    #[test]
    fn independent_sleepers_double_until_the_room_ends() {
        for is_visible in [true, false] {
            let counts = run(
                Load {
                    is_visible,
                    room: 100,
                    ..SLEEPS
                },
                5000,
            );
            assert!(counts[400] >= 32, "{}", counts[400]);
            assert!(most(&counts) <= 100 + 100 / 8);
            assert!(median(&counts) >= 64);
        }
    }

    #[test]
    fn a_queue_for_one_lock_stays_short_whether_or_not_the_os_shows_it() {
        for is_visible in [true, false] {
            let counts = run(
                Load {
                    servers: 1,
                    ms: 2,
                    is_visible,
                    ..SLEEPS
                },
                20_000,
            );
            assert_eq!((median(&counts), most(&counts)), (2, 4));
        }
    }

    #[test]
    fn a_queue_that_drains_after_a_burst_is_not_taken_for_a_gain() {
        let mut burst = Simulation {
            polls: vec![2; 30],
            ..Simulation::default()
        };
        let counts = burst.run(
            Load {
                servers: 1,
                ms: 2,
                ..SLEEPS
            },
            3000,
        );
        assert_eq!(most(&counts[100..]), 4);
    }

    #[test]
    fn sleepers_on_one_lock_get_more_room_if_that_does_help() {
        let counts = run(
            Load {
                share_a_lock: true,
                room: 100,
                ..SLEEPS
            },
            5000,
        );
        assert!(median(&counts) >= 64, "{}", median(&counts));
    }

    #[test]
    fn a_pool_is_kept_busy_and_not_flooded() {
        for is_visible in [true, false] {
            let counts = run(
                Load {
                    servers: 12,
                    is_visible,
                    ..SLEEPS
                },
                20_000,
            );
            assert!((12..=24).contains(&median(&counts)), "{}", median(&counts));
            assert!(most(&counts) <= 32);
        }
    }

    #[test]
    fn sleepers_that_use_up_the_ps_cpu_time_get_no_more_room() {
        assert_eq!(
            most(&run(
                Load {
                    ms: 35,
                    cpu_ms: 30,
                    ..SLEEPS
                },
                5000
            )),
            2
        );
    }

    #[test]
    fn polls_that_do_not_end_get_company_quickly_unless_they_wait_for_one_lock() {
        let long = Load {
            ms: 60_000,
            ..SLEEPS
        };
        assert!(run(long, 1000)[999] >= 256);
        let mut barrier = Simulation {
            polls: vec![1; 8],
            ..Simulation::default()
        };
        let counts = barrier.run(Load { servers: 0, ..long }, 5000);
        assert!(counts[999] <= 20 && counts[4999] >= 256, "{}", counts[4999]);
    }

    #[test]
    fn the_limit_comes_down_when_the_load_changes() {
        for is_visible in [true, false] {
            let mut simulation = Simulation::default();
            assert!(simulation.run(Load { room: 64, ..SLEEPS }, 2000)[1999] >= 32);
            let convoy = Load {
                servers: 1,
                ms: 2,
                is_visible,
                ..SLEEPS
            };
            assert_eq!(median(&simulation.run(convoy, 20_000)[15_000..]), 2);
        }
    }

    #[test]
    fn room_that_goes_unused_is_forgotten() {
        let mut simulation = Simulation::default();
        simulation.run(SLEEPS, 2000);
        let later = Look {
            now: 100 * FORGET,
            sleeping: 0,
            ..simulation.look
        };
        assert_eq!(simulation.controller.decide(later, || true).sleepers, 2);
    }
}
