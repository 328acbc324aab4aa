//! The scheduler: Go's Gs, Ms and Ps.
//!
//! A **G** is a task. A **P** is the right to run Gs, with a local queue and a timer wheel. An
//! **M** is a thread, and polls Gs only while it holds a P. So the Ps bound how much runs at once,
//! while Ms may block for as long as they like: their P moves on to another M.
//!
//! Read in this order:
//!
//! | File | Job |
//! |---|---|
//! | [`g`], [`body`], [`g_list`], [`home`] | A G, one poll of it, the list of all, and the way back to its executor. |
//! | [`p`], [`run_queue`], [`global`] | A P, its ring and `run_next`, and the queue that all Ps share. |
//! | [`m`], [`template`], [`g0`], [`placing`] | An M, the loop that it runs, and where it puts the Gs that it wakes. |
//! | [`find`], [`pace`], [`events`], [`thrift`], [`relief`] | The search for the next G, and the looks at timers and sockets. |
//! | [`idle`], [`park`], [`watch`], [`spin`] | When Ms spin, sleep and wake. |
//! | [`handoff`], [`closures`], [`closure_queue`], [`sites`] | Blocking calls that were announced. |
//! | [`sysmon`], [`retake`], [`slice`](mod@slice), [`lease`], [`catch_up`], [`doze`] | Those that were not. |
//! | [`root`], [`current_thread`], [`local_queue`] | `block_on`, and the executors of one thread. |
//! | [`observe`] | What stall reports, traces, dumps and metrics get to see. |
//! | [`shutdown`], [`lifecycle`] | The order in which it all ends. |
//! | [`chaos`] | Random choices and pauses, for the soak. |

mod body;
mod catch_up;
#[cfg_attr(gmp_chaos, path = "chaos/on.rs")]
#[cfg_attr(not(gmp_chaos), path = "chaos/off.rs")]
mod chaos;
mod closure_queue;
mod closures;
mod config;
pub(crate) mod context;
mod current_thread;
mod doze;
mod events;
mod find;
mod g;
mod g0;
mod g_list;
mod global;
pub(crate) mod handoff;
mod home;
mod idle;
mod lease;
mod lifecycle;
mod local_queue;
mod m;
mod observe;
mod p;
mod pace;
mod park;
mod placing;
mod relief;
mod retake;
pub(crate) mod root;
mod run_queue;
mod scoped;
mod shutdown;
mod sites;
mod slice;
mod spin;
mod sysmon;
mod template;
mod thrift;
mod tuning;
mod watch;
mod yield_watch;
mod yielding;

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, feature = "rt-multi-thread", not(loom)))]
mod tests;

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::sync::{Arc, Weak};

pub(crate) use body::{Failure, contain};
pub(crate) use closures::Refused;
pub(crate) use config::{Config, Flavor, Hook};
pub(crate) use g::{G, GId, GRef, Join, State};
pub(crate) use home::HomeId;
pub(crate) use local_queue::LocalQueue;
pub(crate) use observe::Census;
pub(crate) use p::{P, Status};
pub(crate) use tuning::{LARGE_FUTURE, MAX_PROCS};
pub(crate) use yielding::wake_after_others;

use self::closure_queue::ClosureQueue;
use self::closures::Closure;
use self::current_thread::Seat;
use self::doze::Doze;
use self::g_list::GList;
use self::global::GlobalQueue;
use self::home::Home;
use self::idle::{Idle, Wake};
use self::lifecycle::Lifecycle;
use self::m::{Arrival, Job, M, Parent, Recruit, Threads};
use self::observe::FirstPolls;
use self::p::HeldP;
use self::retake::Detached;
use self::sites::Sites;
use self::template::Template;
use self::watch::Watch;
use self::yield_watch::YieldWatch;
use crate::netpoll::Netpoller;
use crate::primitive::Mutex;
use crate::timers::{Clock, NEVER, Watcher, Wheel};
use crate::trace::{Event, Observer};

/// All that the threads of one runtime share.
pub(crate) struct Sched {
    pub(crate) id: HomeId,
    pub(crate) config: Config,
    pub(crate) clock: Arc<Clock>,
    pub(crate) observer: Observer,
    first_polls: FirstPolls,
    /// Every P that there has been, also those above the present limit.
    ps: boxcar::Vec<Arc<P>>,
    global: GlobalQueue<G>,
    list: GList,
    idle: Idle<HeldP, M>,
    watch: Arc<Watch>,
    closures: ClosureQueue<Closure>,
    sites: Sites,
    detached: Detached,
    threads: Threads,
    template: Template,
    yield_watch: YieldWatch,
    sysmon: Doze,
    lifecycle: Lifecycle,
    /// Who drives a `current_thread` runtime. Its one P is never on the idle list.
    seat: Seat,
    resizing: Mutex<()>,
}

impl Sched {
    /// Starts a runtime, with an M for each P if it has threads of its own.
    pub(crate) fn start(config: Config) -> io::Result<Arc<Sched>> {
        chaos::reseed();
        let one_thread: bool = config.flavor == Flavor::CurrentThread;
        let sched: Arc<Sched> = Arc::new(Sched {
            id: home::next_id(),
            clock: Clock::new(one_thread, config.start_paused),
            observer: Observer::default(),
            first_polls: FirstPolls::default(),
            ps: boxcar::Vec::new(),
            global: GlobalQueue::new(),
            list: GList::new(if one_thread {
                1
            } else {
                config.procs.max(*spin::CORES)
            }),
            idle: Idle::new(config.on_park.is_set() || config.on_unpark.is_set()),
            watch: Arc::new(Watch::new(match config.io_enabled {
                true => Netpoller::new()?,
                false => Netpoller::without_io(),
            })),
            closures: ClosureQueue::new(config.max_blocking_threads),
            sites: Sites::default(),
            detached: Detached::default(),
            threads: Threads::default(),
            template: Template::new(!one_thread),
            yield_watch: YieldWatch::default(),
            sysmon: Doze::default(),
            lifecycle: Lifecycle::default(),
            seat: Seat::new(),
            resizing: Mutex::new(()),
            config,
        });
        home::register(sched.id, sched.clone());
        if one_thread {
            sched.create_p(0);
        } else if let Err(error) = sched
            .add_procs(sched.config.procs, || sched.new_m(Parent::Caller))
            .and_then(|()| sysmon::start(&sched))
        {
            sched.template.close();
            sched.shut_down();
            sched.join_threads(None);
            return Err(error);
        }
        Ok(sched)
    }

    fn create_p(&self, index: usize) -> HeldP {
        let watcher: Weak<dyn Watcher> = Arc::<Watch>::downgrade(&self.watch);
        let held: HeldP = HeldP::new(index, Wheel::new(self.clock.clone(), watcher));
        self.ps.push(held.p.clone());
        held
    }

    /// Changes the number of Ps while the runtime runs. Nothing stops: a P above the limit hands
    /// over its Gs when its M next looks up. On an error the Ps that got a thread stay.
    pub(crate) fn set_procs(self: &Arc<Self>, procs: usize) -> io::Result<()> {
        let _one_at_a_time = self.resizing.lock();
        if procs < self.idle.procs() {
            self.idle.lower_limit(procs);
            self.ps().skip(procs).for_each(P::nudge);
            self.idle.sleepers().iter().for_each(|m| m.rouse());
            // A P that has just retired may have been the one that a queued G was counting on.
            self.fence_and_notify();
        }
        self.add_procs(procs, || self.recruit())
    }

    fn add_procs<'a>(
        &self,
        procs: usize,
        find_m: impl Fn() -> io::Result<Recruit<'a>>,
    ) -> io::Result<()> {
        while self.idle.procs() < procs && !self.lifecycle.is_closed() {
            let recruit: Recruit = find_m()?;
            let held: Option<HeldP> = self.idle.add_p(|index| self.create_p(index));
            recruit.send(held.map_or(Job::Nothing, |held| Job::Run(held, Arrival::Handed)));
        }
        Ok(())
    }

    pub(crate) fn procs(&self) -> usize {
        match self.config.flavor {
            Flavor::CurrentThread => 1,
            Flavor::MultiThread => self.idle.procs(),
        }
    }

    pub(crate) fn p(&self, index: usize) -> Option<&P> {
        self.ps.get(index).map(|p| &**p)
    }

    fn ps(&self) -> impl Iterator<Item = &P> {
        self.ps.iter().map(|(_, p)| &**p)
    }

    pub(crate) fn netpoller(&self) -> &Arc<Netpoller> {
        &self.watch.netpoller
    }

    /// The index of the P that this thread holds, if it holds one of this runtime's.
    fn held_p_index(&self) -> Option<usize> {
        context::with_g0(|g0| g0.filter(|g0| g0.sched.id == self.id)?.p_index())
    }

    /// The wheel for a timer that is armed on this thread.
    pub(crate) fn wheel(&self) -> &Arc<Wheel> {
        let index: usize = self.held_p_index().unwrap_or_else(|| match self.procs() {
            1 => 0,
            procs => fastrand::usize(..procs),
        });
        // The limit is raised just before the P is made.
        &self.p(index).unwrap_or(&self.ps[0]).wheel
    }

    /// When the earliest timer of any P is due.
    fn next_deadline(&self) -> u64 {
        self.ps()
            .map(|p| p.wheel.next_deadline())
            .min()
            .unwrap_or(NEVER)
    }

    pub(crate) fn global_queue_len(&self) -> usize {
        self.global.len()
    }

    /// The number of async Gs that have not ended.
    pub(crate) fn alive(&self) -> usize {
        let total = |read: fn(&Status) -> u64| self.ps().map(|p| p.total(read)).sum();
        self.list.alive(
            || total(|status| status.ended.get()),
            || total(|status| status.spawned.get()),
        )
    }

    /// Is there anything that an idle P could run? A lone `run_next` does not count: its own P
    /// will be free sooner than a thread can be woken, and sysmon steps in if not.
    fn has_work(&self) -> bool {
        !self.global.is_empty()
            || self.closures.any_offered()
            || self.ps().any(|p| p.queue_len() > 0)
    }

    /// Tells the runtime of new work. The caller has fenced since it published that.
    #[inline]
    fn notify(&self) {
        match self.config.flavor {
            Flavor::MultiThread => self.deliver(self.idle.wake_one()),
            Flavor::CurrentThread => self.watch.interrupt(),
        }
    }

    fn fence_and_notify(&self) {
        chaos::race_window();
        // Pairs with the fence in `Idle::look_again`, or in `Watch::wait`.
        fence(SeqCst);
        self.notify();
    }

    #[inline]
    fn deliver(&self, wake: Option<Wake<HeldP, M>>) {
        if let Some((held, sleeper)) = wake {
            chaos::race_window();
            Recruit::from_sleeper(sleeper, self).send(Job::Run(held, Arrival::Spinning));
        }
    }

    fn submit_one(&self, g: G) {
        self.global.push(g);
        self.fence_and_notify();
    }

    fn submit_batch(&self, gs: Vec<G>) {
        if !gs.is_empty() {
            self.global.push_batch(gs);
            self.fence_and_notify();
        }
    }

    /// Accepts a new async G. Returns those that came too late, for the caller to cancel once it
    /// may run user code.
    #[inline]
    #[must_use]
    pub(crate) fn launch(&self, g: G) -> Vec<G> {
        if self.lifecycle.is_closed() {
            return vec![g];
        }
        chaos::race_window();
        g.meta().set_home(self.id);
        context::with_g0(|g0| match g0 {
            Some(g0) if g0.home == Some(self.id) => {
                g0.launch(g);
                // The runtime cannot end while a P is held.
                if g0.has_p() {
                    Vec::new()
                } else {
                    self.take_stragglers()
                }
            }
            _ => self.launch_without_p(g),
        })
    }

    fn launch_without_p(&self, g: G) -> Vec<G> {
        self.list.count_spawn();
        context::with_driver(|driver| match driver {
            Some(driver) if driver.sched.id == self.id => driver.place(g, false),
            _ => self.submit(g),
        });
        self.take_stragglers()
    }
}

impl Home for Sched {
    fn submit(&self, g: G) {
        self.observer.emit(|| Event::Wake(g.meta().id));
        self.submit_one(g);
    }

    fn list(&self) -> &GList {
        &self.list
    }
}

/// The index of the P whose work this thread is doing. A blocking call is nobody's work.
pub(crate) fn worker_index() -> Option<usize> {
    if context::with_driver(|driver| driver.is_some()) {
        return Some(0);
    }
    context::with_g0(|g0| g0.filter(|g0| g0.call.get().is_none())?.last_p.get())
}
