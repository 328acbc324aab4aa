//! The explorer's own thread. It takes the turn from a player that blocks or computes, lets time
//! pass while no player can run, and ends a run that hangs or is past its time limit.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, mem, process, thread};

use super::clock::Anchor;
use super::state::Status;
use super::turn::{self, Explorer, LONG_COMPUTATION, Locked, Seat};
use crate::first_panic::contain;
use crate::observe::print_line;
use crate::sys::sleepers::{self, Sleep};

/// The time between two looks at the player that has the turn.
const LOOK: Duration = Duration::from_micros(100);

/// While no player can run, the pause between two looks at the sockets doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// The real time limit, as a multiple of the one on the explorer's clock.
const REAL_TIME_FACTOR: u32 = 10;

/// The exit status of a test that has failed, as from libtest.
const FAILED: i32 = 101;

pub(super) fn start(explorer: &'static Explorer) {
    let monitor = Monitor {
        explorer,
        suspect: None,
        idle: None,
    };
    crate::sys::thread::spawn_quiet("gmp-explore", move || monitor.run())
        .expect("the explorer needs a thread");
}

struct Monitor {
    explorer: &'static Explorer,
    suspect: Option<Suspect>,
    idle: Option<Idle>,
}

/// A player that has been seen with the turn, outside the explorer.
struct Suspect {
    seat: &'static Seat,
    stamp: u64,
    time_used: Duration,
    /// One look is not enough: the allocator and the kernel make a thread wait for moments too.
    was_asleep: bool,
}

/// A stretch in which no player can run.
struct Idle {
    step: u64,
    since: Anchor,
    pause: Duration,
    /// What the other threads had done at the last look, if they all slept for good.
    sleepers: Option<sleepers::Census>,
}

impl Monitor {
    fn run(mut self) {
        turn::mute();
        loop {
            let mut state = self.explorer.lock();
            if self.is_past_limit() {
                self.fail(&mut state, "limit", "it is past its time limit");
            }
            match state.turn {
                Some(seat) => self.watch(state, seat),
                None => {
                    drop(state);
                    self.look_for_work();
                }
            }
        }
    }

    fn is_past_limit(&self) -> bool {
        let clock = &self.explorer.clock;
        self.explorer.settings.limit.is_some_and(|limit| {
            clock.elapsed() > limit || clock.origin.elapsed() / REAL_TIME_FACTOR > limit
        })
    }

    fn watch(&mut self, mut state: Locked, seat: &'static Seat) {
        let stamp = seat.stamp_outside();
        let same = (self.suspect.take()).filter(|it| it.seat == seat && Some(it.stamp) == stamp);
        self.suspect = match (same, stamp) {
            (Some(mut suspect), _) => {
                let sleep = seat.sleep().unwrap_or(Sleep::Awake);
                let is_asleep = sleep != Sleep::Awake;
                let blocks = mem::replace(&mut suspect.was_asleep, is_asleep) && is_asleep;
                let computes = seat.time_used() > suspect.time_used + LONG_COMPUTATION;
                if (blocks || computes) && seat.stamp_outside() == stamp {
                    // A wait for another thread lasts as long as the explorer has paused that.
                    let since = (sleep != Sleep::UntilWoken).then_some(state.last_tick);
                    *crate::primitive::lock(&seat.runs_since) = since;
                    state.player(seat).status = Status::Loose { computes };
                    state.turn = None;
                    return;
                }
                Some(suspect)
            }
            (None, stamp) => stamp.map(|stamp| Suspect {
                seat,
                stamp,
                time_used: seat.time_used(),
                was_asleep: false,
            }),
        };
        state.wait(&self.explorer.news, Some(LOOK));
    }

    /// One round while the monitor has the turn.
    fn look_for_work(&mut self) {
        let explorer = self.explorer;
        let mut state = explorer.lock();
        explorer.settle(&mut state);
        explorer.dispatch(&mut state, None);
        if state.turn.is_some() {
            return;
        }
        let (events, step, waits_until) = (state.events.clone(), state.step, state.next_deadline());
        drop(state);
        let mut has_skipped = false;
        contain(|| has_skipped = events.iter().any(|it| it.skip_ahead()));
        if has_skipped {
            return;
        }
        let deadline = (events.iter().filter_map(|it| it.next_deadline()))
            .chain(waits_until)
            .min();
        let can_end = deadline.is_some() || events.iter().any(|it| it.has_sources());

        let mut idle = (self.idle.take().filter(|it| it.step == step)).unwrap_or_else(|| Idle {
            step,
            since: explorer.clock.anchor(),
            pause: LOOK,
            sleepers: None,
        });
        let left = explorer.clock.pass_idle_time(idle.since, deadline);
        // Any wake that came before the first census has been looked for since.
        let sleepers = (!can_end).then(sleepers::census).flatten();
        let mut state = explorer.lock();
        if sleepers.is_some() && sleepers == idle.sleepers {
            self.fail(&mut state, "hang", "no task can run");
        }
        if !left.is_zero() {
            state.wait(&explorer.news, Some(left.min(idle.pause)));
        }
        idle.pause = LONGEST_PAUSE.min(idle.pause * 2);
        idle.sleepers = sleepers;
        self.idle = Some(idle);
        drop(state);
        if explorer.has_due_events() {
            explorer.fire_events_aside(&mut explorer.lock());
        }
    }

    /// Ends the process. For a dump the tasks have to run once more, so the monitor goes on.
    fn fail(&self, state: &mut Locked, verdict: &str, words: &'static str) {
        if self.explorer.has_failed.swap(true, Relaxed) {
            return;
        }
        let settings = &self.explorer.settings;
        settings.record(format_args!("{verdict}"));
        if settings.folder.is_some() && !settings.explains {
            process::exit(FAILED);
        }
        let dumps = mem::take(&mut state.dumps);
        thread::spawn(move || {
            turn::mute();
            let dump = Vec::from_iter(dumps.into_iter().filter_map(|dump| dump())).join("\n\n");
            let file = settings.folder.as_ref().map(|it| it.join("dump"));
            if file.is_none_or(|file| fs::write(file, &dump).is_err()) {
                let seed = settings.seed;
                print_line(&format!("gmp: seed {seed} fails: {words}\n\n{dump}"));
            }
            process::exit(FAILED);
        });
    }
}
