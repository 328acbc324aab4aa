//! What a runtime counts, and the task hooks that it calls, under `--cfg tokio_unstable`.
//!
//! The scheduler reports each spawn, wake and poll in one call. Without the flag those compile to
//! nothing. With it, each tests one flag unless the builder has asked for more.

#![cfg_attr(not(tokio_unstable), allow(dead_code))]

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::Sched;
use crate::first_panic::{FirstPanic, contain};
use crate::observe::histogram::Buckets;
use crate::random::Seeded;
use crate::sched::config::Flavor;
use crate::sched::g::G;
use crate::sched::g::ending::Ending;
use crate::sched::g::meta::Meta;
use crate::sched::options::{HistogramOptions, Options, TaskHook};
use crate::timers::saturating_nanos;
use crate::unstable::Unstable;

pub(crate) struct Meters {
    options: Options,
    /// A hook or a histogram wants to know of each poll.
    watches_polls: bool,
    /// Polls and waits are timed on the OS's clock, since the runtime's may be paused.
    origin: Instant,
    pub(crate) ending: Ending,
    pub(crate) poll_times: Option<Buckets>,
    pub(crate) latencies: Option<Buckets>,
    /// Gs that were woken on threads with no P.
    pub(crate) remote_wakes: CachePadded<AtomicU64>,
    /// Polls that ran out of budget on threads with no P: of root futures, and of slow Gs.
    pub(crate) forced_without_p: AtomicU64,
    /// For each [`SeedFor`], how many seeds have been handed out.
    seeds: [AtomicU64; 2],
}

/// Each kind has its own series of seeds, so that an M's start cannot race with a `block_on`.
#[derive(Clone, Copy)]
pub(crate) enum SeedFor {
    BlockOn,
    M,
}

impl Meters {
    pub(super) fn new(options: &Unstable<Options>) -> Unstable<Meters> {
        let buckets =
            |options: HistogramOptions| (options.enabled).then(|| Buckets(options.scale.edges()));
        Unstable::new(|| {
            let options = options.get().cloned().unwrap_or_default();
            Meters {
                watches_polls: options.before_poll.is_some()
                    || options.after_poll.is_some()
                    || options.poll_times.enabled
                    || options.latencies.enabled,
                origin: Instant::now(),
                ending: Ending::new(options.on_end.clone(), options.shuts_down_on_panic),
                poll_times: buckets(options.poll_times),
                latencies: buckets(options.latencies),
                remote_wakes: CachePadded::default(),
                forced_without_p: AtomicU64::new(0),
                seeds: Default::default(),
                options,
            }
        })
    }

    fn now(&self) -> u64 {
        saturating_nanos(self.origin.elapsed())
    }

    /// For a G that is about to be queued.
    #[inline]
    pub(crate) fn note_ready(&self, meta: &Meta) {
        if let Some(since) = self.ready_since(meta) {
            since.store(self.now(), Relaxed);
        }
    }

    #[inline]
    fn ready_since<'a>(&self, meta: &'a Meta) -> Option<&'a AtomicU64> {
        (meta.ready_since.first()).filter(|_| self.options.tracks_latency)
    }

    pub(crate) fn count_remote_wake(&self) {
        self.remote_wakes.fetch_add(1, Relaxed);
    }
}

impl Sched {
    /// For a G that is about to be accepted. If the hook panics, the G is cancelled.
    #[inline]
    pub(crate) fn note_spawn(&self, g: G) -> G {
        #[cold]
        fn call(hook: &TaskHook, g: G) -> G {
            let Err(panic) = catch_unwind(AssertUnwindSafe(|| hook(&g.meta().facts()))) else {
                return g;
            };
            g.cancel();
            resume_unwind(panic)
        }
        let Some(meters) = self.meters.get() else {
            return g;
        };
        let g = match &meters.options.on_spawn {
            Some(hook) => call(hook, g),
            None => g,
        };
        meters.note_ready(g.meta());
        g
    }

    /// `None` unless a hook or a histogram wants to know of this poll. None does during the
    /// shutdown, which runs a G only to drop it.
    #[inline(always)]
    pub(super) fn poll_watchers(&self) -> Option<&Meters> {
        (self.meters.get()).filter(|meters| meters.watches_polls && !self.is_closed())
    }

    /// Has `poll` run one of the runtime's own Gs, on the P that `p` names.
    ///
    /// The poll goes ahead after a hook's panic, or its G would be lost. The panic then goes on to
    /// `block_on` on a `current_thread` runtime. An M has to survive it.
    #[cold]
    pub(super) fn watch_poll(&self, meters: &Meters, g: G, p: Option<usize>, poll: impl FnOnce(G)) {
        let (options, p) = (&meters.options, p.and_then(|p| self.p(p)?.meters.get()));
        let waited = |since: &AtomicU64| meters.now().saturating_sub(since.load(Relaxed));
        let latency = meters.ready_since(g.meta()).map(waited);
        if let (Some(buckets), Some(nanos), Some(p)) = (&meters.latencies, latency, p) {
            p.latencies.record(buckets, nanos);
        }
        let (mut facts, mut panic) = (g.meta().facts(), FirstPanic::default());
        facts.latency = latency.map(Duration::from_nanos);
        panic.run(|| options.before_poll.iter().for_each(|hook| hook(&facts)));
        let timed = meters.poll_times.as_ref().map(|it| (it, meters.now()));
        poll(g);
        if let (Some((buckets, began)), Some(p)) = (timed, p) {
            p.poll_times.record(buckets, meters.now() - began);
        }
        panic.run(|| options.after_poll.iter().for_each(|hook| hook(&facts)));
        match self.config.flavor {
            Flavor::CurrentThread => panic.resume(),
            Flavor::MultiThread => contain(|| panic.resume()),
        }
    }

    /// Runs a blocking closure's G. As on tokio, of all the hooks only the last hears of it.
    #[inline(always)]
    pub(super) fn with_closure_hook(&self, g: G, run: impl FnOnce(G)) {
        let hook = self.meters.get().and_then(|it| it.ending.hook.as_ref());
        let facts = g.meta().facts();
        run(g);
        if let Some(hook) = hook {
            contain(|| hook(&facts));
        }
    }

    /// Gives this thread the runtime's next seed, if it has any.
    #[inline]
    pub(crate) fn seed_thread(&self, kind: SeedFor) -> Unstable<Option<Seeded>> {
        Unstable::new(|| {
            let meters = self.meters.get()?;
            let seed = meters.options.seed?;
            let number = meters.seeds[kind as usize].fetch_add(1, Relaxed);
            let mixer = BuildHasherDefault::<DefaultHasher>::default();
            Some(Seeded::new(mixer.hash_one((seed, kind as u8, number))))
        })
    }

    /// The Gs that have been spawned on threads with no P.
    pub(crate) fn remote_spawns(&self) -> u64 {
        self.list.spawned()
    }

    /// The Ms beyond one for each P, and how many of those are parked.
    pub(crate) fn extra_ms(&self) -> (usize, usize) {
        let (ps, idle_ps) = match self.config.flavor {
            Flavor::CurrentThread => (0, 0),
            Flavor::MultiThread => (self.procs(), self.idle.idle_ps()),
        };
        let extra = self.ms().len().saturating_sub(ps);
        let parked = self.idle.parked_ms().saturating_sub(idle_ps) + self.closures.idle_threads();
        (extra, parked.min(extra))
    }
}
