//! How a player passes the turn, and waits for it.
//!
//! All state is behind one lock, under which none of the program's code runs. Whoever has the turn
//! makes the next decision. A loose player that reaches a point only says so, and waits.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem, process, ptr, thread};

use super::clock::{self, Anchor, Clock};
use super::settings::Settings;
use super::state::{Job, Next, Player, Pool, Reason, State, Status};
use crate::first_panic::contain;
use crate::observe::print_line;
use crate::on_drop::OnDrop;
use crate::primitive::lock;
use crate::random::Seeded;
use crate::sys::ThreadProbe;
use crate::sys::sleepers::{Sleep, Thread};
use crate::sys::thread::spawn_quiet;

/// The CPU time without a point, after which a player is no longer waited for. It may be spinning
/// on something that a paused poll holds.
pub(super) const LONG_COMPUTATION: Duration = Duration::from_millis(50);

thread_local! {
    static SEAT: Cell<Option<&'static Seat>> = const { Cell::new(None) };
    /// While it is above zero, this thread has no points.
    static MUTED: Cell<u32> = const { Cell::new(0) };
    /// For a thread that is no player: when it last read the clock.
    static LAST_READING: Cell<Option<Anchor>> = const { Cell::new(None) };
    static LEAVES: LeavesOnExit = const { LeavesOnExit };
}

/// This thread's seat, if it is a player and may pass the turn here.
#[inline]
pub(super) fn own_seat() -> Option<&'static Seat> {
    SEAT.get().filter(|_| MUTED.get() == 0)
}

/// The pool whose thread this is, and which of its threads.
pub(crate) fn own_pool() -> Option<&'static (Arc<Pool>, usize)> {
    SEAT.get()?.pool.as_ref()
}

#[inline]
pub(super) fn mute() {
    MUTED.set(MUTED.get() + 1);
}

#[inline]
pub(super) fn unmute() {
    MUTED.set(MUTED.get() - 1);
}

struct Muted;

impl Muted {
    fn new() -> Muted {
        mute();
        Muted
    }
}

impl Drop for Muted {
    fn drop(&mut self) {
        unmute();
    }
}

struct LeavesOnExit;

impl Drop for LeavesOnExit {
    fn drop(&mut self) {
        SEAT.get().inspect(|seat| seat.leave(seat.explorer.lock()));
    }
}

/// What a player's thread and the others share outside the lock. It is never freed.
pub(super) struct Seat {
    explorer: &'static Explorer,
    pool: Option<(Arc<Pool>, usize)>,
    has_turn: Condvar,
    /// It goes up by one on each way into and out of the explorer, and is odd outside.
    stamp: AtomicU64,
    /// Set before the stamp is first odd.
    thread: OnceLock<(Option<Thread>, ThreadProbe)>,
    /// Since when real time counts for it, while it is loose.
    pub(super) runs_since: Mutex<Option<Anchor>>,
    /// It has just been chosen for a poll, so the start of that needs no decision.
    is_fresh: AtomicBool,
    /// An address on its stack, outside any poll.
    stack_base: AtomicUsize,
}

impl PartialEq for Seat {
    fn eq(&self, other: &Seat) -> bool {
        ptr::eq(self, other)
    }
}

pub(crate) struct Explorer {
    pub(super) settings: Settings,
    pub(super) clock: Clock,
    state: Mutex<State>,
    /// Notified when the monitor gets the turn, or has it and there is news.
    pub(super) news: Condvar,
    /// The millisecond in which the events were last fired.
    fired_at: AtomicU64,
    /// The run has failed, and its tasks run only to be dumped.
    pub(super) has_failed: AtomicBool,
}

/// The held lock. A player that has it, or waits for it, is inside the explorer.
pub(super) struct Locked {
    guard: Option<MutexGuard<'static, State>>,
    _muted: Muted,
}

impl Locked {
    pub(super) fn wait(&mut self, condvar: &Condvar, limit: Option<Duration>) {
        self.guard = self.guard.take().map(|guard| match limit {
            None => condvar.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(limit) => {
                let woken = condvar.wait_timeout(guard, limit);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
        });
    }
}

impl Deref for Locked {
    type Target = State;

    fn deref(&self) -> &State {
        self.guard.as_ref().expect("it is let go only to wait")
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("it is let go only to wait")
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        self.guard = None;
        SEAT.get().inspect(|seat| seat.cross());
    }
}

impl Explorer {
    pub(super) fn new(settings: Settings) -> Explorer {
        let clock = Clock::new();
        Explorer {
            state: Mutex::new(State::new(settings.seed, clock.anchor())),
            settings,
            clock,
            news: Condvar::new(),
            fired_at: AtomicU64::new(0),
            has_failed: AtomicBool::new(false),
        }
    }

    pub(super) fn lock(&'static self) -> Locked {
        SEAT.get().inspect(|seat| seat.cross());
        Locked {
            _muted: Muted::new(),
            guard: Some(lock(&self.state)),
        }
    }

    pub(super) fn now(&self) -> Instant {
        match SEAT.get() {
            Some(seat) => lock(&seat.runs_since).map_or((), |it| self.clock.catch_up(it)),
            None if MUTED.get() == 0 => {
                LAST_READING.get().inspect(|&it| self.clock.catch_up(it));
                LAST_READING.set(Some(self.clock.anchor()));
            }
            None => {}
        }
        self.clock.now()
    }

    /// Makes the calling thread a player for the rest of its life.
    pub(super) fn join(&'static self) {
        if SEAT.get().is_some() || MUTED.get() > 0 || LEAVES.try_with(|_| ()).is_err() {
            return;
        }
        let seat = Seat::new(self, None);
        seat.sit_down();
        let mut state = self.lock();
        mem::forget(Seeded::new(state.add_thread(seat, &self.settings)));
        if state.step == 0 {
            state.turn = Some(seat);
        }
        drop(state);
        seat.pass(Reason::Yield);
    }

    /// Queues a job. Any thread may.
    pub(crate) fn submit(&'static self, pool: &Arc<Pool>, job: Job) {
        let mut state = self.lock();
        state.submit(pool, job, SEAT.get());
        if state.turn.is_none() {
            self.news.notify_one();
        }
    }

    /// Runs `call`, during which the calling job does not count against its pool's limit.
    #[cfg_attr(not(feature = "rt-multi-thread"), allow(dead_code))]
    pub(crate) fn step_aside<R>(&'static self, pool: &Pool, call: impl FnOnce() -> R) -> R {
        pool.begun.fetch_sub(1, Relaxed);
        pool.aside.fetch_add(1, Relaxed);
        let _step_back = OnDrop(|| {
            pool.begun.fetch_add(1, Relaxed);
            pool.aside.fetch_sub(1, Relaxed);
        });
        super::point();
        call()
    }

    /// Lets the pool's threads end once they have no job.
    pub(crate) fn close(&'static self, pool: &Pool) {
        let state = self.lock();
        pool.is_closed.store(true, Relaxed);
        let own = state.players.iter().filter(|it| it.seat.serves(pool));
        own.for_each(|player| player.seat.has_turn.notify_one());
    }

    /// Never returns if the run has failed. The polls of a dump may let a hung test go on.
    pub(crate) fn stay_if_failed(&self) {
        while self.has_failed.load(Relaxed) {
            super::wait_until(None, || false);
            thread::park();
        }
    }

    pub(super) fn note_outside_wake(&self) {
        if SEAT.get().is_none() {
            self.news.notify_one();
        }
    }

    /// Would a firing be worth its thread?
    pub(super) fn has_due_events(&'static self) -> bool {
        let events = self.lock().events.clone();
        let _muted = Muted::new();
        self.note_firing();
        events.into_iter().any(|it| it.is_due() || it.is_over())
    }

    /// Fires the timers and polls the sockets. Their wakers are the program's code, and may need
    /// any lock. So this is only for a thread that holds none, and that no other waits for.
    fn fire_events(&'static self) {
        let mut events = self.lock().events.clone();
        let _muted = Muted::new();
        self.note_firing();
        events.iter().for_each(|it| contain(|| it.fire()));
        events.retain(|it| it.is_over());
        if !events.is_empty() {
            let is_over = |it: &_| events.iter().any(|over| Arc::ptr_eq(over, it));
            self.lock().events.retain(|it| !is_over(it));
        }
    }

    /// The same on a new, loose thread. A player may hold a lock wherever it pauses or waits, and
    /// only the monitor may be left to resume it.
    pub(super) fn fire_events_aside(&'static self, state: &mut Locked) {
        let seat = Seat::new(self, None);
        state.add_player(seat, Status::Loose { computes: false });
        let fire = move || {
            seat.sit_down();
            self.fire_events();
            seat.leave(self.lock());
        };
        abort_unless_started(spawn_quiet("gmp-events", fire));
    }

    /// True the first time in each millisecond.
    fn note_firing(&self) -> bool {
        let millis = self.clock.elapsed().as_millis() as u64;
        self.fired_at.swap(millis, Relaxed) != millis
    }

    /// Waits until each loose player has reached a point or sleeps. One that an unlock has woken
    /// is then a candidate at the very next decision, in every run.
    pub(super) fn settle(&self, state: &mut Locked) {
        let is_on_its_way = |player: &&Player| {
            matches!(player.status, Status::Loose { computes: false }) && player.seat.is_awake()
        };
        let mut watched: Option<(&Seat, Duration)> = None;
        while let Some(seat) = state.players.iter().find(is_on_its_way).map(|it| it.seat) {
            let used = seat.time_used();
            let since = watched.filter(|it| it.0 == seat).map_or(used, |it| it.1);
            watched = Some((seat, since));
            if used.saturating_sub(since) > LONG_COMPUTATION {
                state.player(seat).status = Status::Loose { computes: true };
            }
            state.wait(&self.news, Some(Duration::from_micros(20)));
        }
    }

    /// Gives the turn to whoever is to go on, or else to the monitor.
    pub(super) fn dispatch(&'static self, state: &mut Locked, point: Option<(usize, usize)>) {
        state.turn = match state.decide(&self.settings, self.clock.now(), point) {
            None => None,
            Some(Next::Player(seat)) => Some(seat),
            Some(Next::Job(pool, actor, work)) => {
                let seed = state.seed_of(actor, &self.settings);
                let player = self.idle_player(state, pool);
                (player.actor, player.work) = (actor, Some((work, seed)));
                player.status = Status::Running;
                Some(player.seat)
            }
        };
        match state.turn {
            Some(seat) if SEAT.get() == Some(seat) => {}
            Some(seat) => seat.has_turn.notify_one(),
            None => self.news.notify_all(),
        }
    }

    /// The calling thread if it will do, since that saves a switch of threads.
    fn idle_player<'a>(&'static self, state: &'a mut Locked, pool: Arc<Pool>) -> &'a mut Player {
        let is_idle = |it: &&Player| matches!(it.status, Status::Idle) && it.seat.serves(&pool);
        let idle = (state.players.iter().filter(is_idle).map(|it| it.seat))
            .max_by_key(|&seat| SEAT.get() == Some(seat));
        let seat = idle.unwrap_or_else(|| {
            let number = pool.threads.fetch_add(1, Relaxed);
            let seat = Seat::new(self, Some((pool.clone(), number)));
            abort_unless_started((pool.spawn)(Box::new(move |hook| seat.serve(hook))));
            state.add_player(seat, Status::Idle);
            seat
        });
        state.player(seat)
    }
}

impl Seat {
    fn new(explorer: &'static Explorer, pool: Option<(Arc<Pool>, usize)>) -> &'static Seat {
        Box::leak(Box::new(Seat {
            explorer,
            pool,
            has_turn: Condvar::new(),
            stamp: AtomicU64::new(0),
            thread: OnceLock::new(),
            runs_since: Mutex::new(None),
            is_fresh: AtomicBool::new(false),
            stack_base: AtomicUsize::new(0),
        }))
    }

    fn sit_down(&'static self) {
        (self.thread).get_or_init(|| (Thread::current(), ThreadProbe::of_current_thread()));
        self.stack_base.store(stack_address(), Relaxed);
        SEAT.set(Some(self));
        self.cross();
    }

    fn cross(&self) {
        // Pairs with the loads in `stamp_outside`, which are read beside the kernel's own state.
        self.stamp.fetch_add(1, SeqCst);
    }

    /// A number that stays the same for one stretch of the program's code. `None` in the explorer.
    pub(super) fn stamp_outside(&self) -> Option<u64> {
        Some(self.stamp.load(SeqCst)).filter(|stamp| stamp % 2 == 1)
    }

    /// `None` if the OS does not tell.
    pub(super) fn sleep(&self) -> Option<Sleep> {
        self.thread.get()?.0.as_ref()?.sleep()
    }

    /// The stamp is read last, since one that sleeps on the explorer's own lock is on its way.
    fn is_awake(&self) -> bool {
        self.sleep() == Some(Sleep::Awake) || self.stamp_outside().is_none()
    }

    /// Its CPU time, or the real time where the OS does not tell.
    pub(super) fn time_used(&self) -> Duration {
        // A thread that is slow to start on a busy machine has not computed.
        let Some((_, probe)) = self.thread.get() else {
            return Duration::ZERO;
        };
        (probe.cpu_time()).unwrap_or_else(|| self.explorer.clock.origin.elapsed())
    }

    fn serves(&self, pool: &Pool) -> bool {
        (self.pool.as_ref()).is_some_and(|(own, _)| ptr::eq(&**own, pool))
    }

    pub(super) fn begin_poll(&'static self) {
        if !self.is_fresh.swap(false, Relaxed) {
            self.pass(Reason::Yield);
            self.is_fresh.store(false, Relaxed);
        }
    }

    pub(super) fn wait_until(
        &'static self,
        deadline: Option<Instant>,
        is_over: &(dyn Fn() -> bool + Sync),
    ) {
        // SAFETY: only the lifetime changes. The reference is kept in this player's status alone,
        // and used under the lock. `pass` does not return or unwind while the status holds it.
        let is_over = unsafe {
            mem::transmute::<&(dyn Fn() -> bool + Sync), super::state::Condition>(is_over)
        };
        self.pass(Reason::Wait(deadline, is_over));
    }

    /// Offers the turn, and returns when this thread has it.
    #[inline(never)]
    pub(super) fn pass(&'static self, reason: Reason) {
        let mut state = self.stop(&reason);
        let _not_by_unwinding = AbortOnPanic::new();
        while !state.has_turn(self) {
            state.wait(&self.has_turn, None);
        }
        self.go_on(&mut state, matches!(reason, Reason::Point(_)));
    }

    fn stop(&'static self, reason: &Reason) -> Locked {
        let explorer = self.explorer;
        if let Some(since) = lock(&self.runs_since).take() {
            explorer.clock.catch_up(since);
        }
        // The depth of the stack tells one place in the program from another, at no cost.
        let place = self.stack_base.load(Relaxed).wrapping_sub(stack_address());
        let point = match *reason {
            Reason::Point(object) => Some((object, place)),
            _ => None,
        };
        let fires_aside = match reason {
            // A poll that never ends would otherwise keep the timers from firing.
            Reason::Point(_) => explorer.note_firing(),
            Reason::Yield | Reason::Wait(..) => explorer.has_due_events(),
            Reason::Idle => {
                explorer.fire_events();
                false
            }
        };
        let mut state = explorer.lock();
        let _not_by_unwinding = AbortOnPanic::new();
        if fires_aside {
            explorer.fire_events_aside(&mut state);
        }
        if state.has_turn(self) {
            explorer.settle(&mut state);
            state.stop(self, reason);
            explorer.dispatch(&mut state, point);
        } else {
            state.stop(self, reason);
            explorer.news.notify_all();
        }
        state
    }

    fn go_on(&self, state: &mut Locked, is_in_poll: bool) {
        state.player(self).status = Status::Running;
        // The monitor may have set this while the thread was on its way into the explorer.
        *lock(&self.runs_since) = None;
        self.is_fresh.store(!is_in_poll, Relaxed);
        let step = [clock::POLL, clock::POINT][usize::from(is_in_poll)];
        self.explorer.clock.tick(&mut state.last_tick, step);
    }

    /// The life of a pool's thread, which starts with the turn and a job. `on_start` is the
    /// program's code and may block, so it runs as a part of that job.
    fn serve(&'static self, on_start: &dyn Fn()) {
        let mut on_start = Some(on_start);
        let (pool, _) = self.pool.as_ref().expect("it is a pool's seat");
        self.sit_down();
        let mut state = self.explorer.lock();
        loop {
            if let Some((work, seed)) = state.player(self).work.take() {
                self.go_on(&mut state, false);
                drop(state);
                let _seeded = Seeded::new(seed);
                on_start.take().inspect(|hook| hook());
                work();
                pool.begun.fetch_sub(1, Relaxed);
                pool.jobs.fetch_sub(1, Relaxed);
                state = self.stop(&Reason::Idle);
            } else if pool.is_closed.load(Relaxed) {
                return self.leave(state);
            } else {
                state.wait(&self.has_turn, None);
            }
        }
    }

    fn leave(&self, mut state: Locked) {
        state.players.retain(|player| player.seat != self);
        if state.has_turn(self) {
            self.explorer.settle(&mut state);
            self.explorer.dispatch(&mut state, None);
        }
        SEAT.set(None);
    }
}

/// The turn may be meant for that thread, so no other could go on.
fn abort_unless_started<T>(thread: io::Result<T>) {
    if let Err(error) = thread {
        print_line(&format!("gmp: cannot start a thread to explore: {error}"));
        process::abort();
    }
}

#[inline(always)]
fn stack_address() -> usize {
    let local = 0_u8;
    ptr::from_ref(std::hint::black_box(&local)).addr()
}

/// A panic in the explorer would leave the turn with nobody, and a wait's condition dangling.
struct AbortOnPanic {
    was_panicking: bool,
}

impl AbortOnPanic {
    fn new() -> AbortOnPanic {
        AbortOnPanic {
            was_panicking: thread::panicking(),
        }
    }
}

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() && !self.was_panicking {
            process::abort();
        }
    }
}
