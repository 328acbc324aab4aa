//! [`Sched`]: all that the threads of one runtime share, and how one of them wakes another.
//!
//! Nothing here reads an M's own state. What depends on that, the caller passes in.

pub(crate) mod closures;
pub(crate) mod current;
pub(crate) mod driver_slot;
pub(crate) mod execute;
pub(crate) mod global_queue;
pub(crate) mod lifecycle;
pub(crate) mod meters;
pub(crate) mod observe;
pub(crate) mod shutdown;
pub(crate) mod threads;
pub(crate) mod yield_watch;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

use self::driver_slot::DriverSlot;
use self::global_queue::GlobalQueue;
use self::lifecycle::Lifecycle;
use self::meters::Meters;
use self::threads::{MainOfM, Threads};
use self::yield_watch::YieldWatch;
use crate::netpoll::Netpoller;
use crate::observe::{Event, Observer};
use crate::primitive::Mutex;
use crate::sched::blocking::queue::{Closure, ClosureQueue};
use crate::sched::blocking::sites::Sites;
use crate::sched::chaos;
use crate::sched::config::{Config, Flavor};
use crate::sched::g::G;
use crate::sched::g::ending::Ending;
use crate::sched::g::list::GList;
use crate::sched::g::meta::{ExecutorId, Meta};
use crate::sched::g::registry::Executor;
use crate::sched::m::cores::cores;
use crate::sched::m::deadlines::Wheels;
use crate::sched::m::idle::{Idle, Pairing};
use crate::sched::m::netpoll_sleep::NetpollSleep;
use crate::sched::m::sysmon_sleep::SysmonSleep;
use crate::sched::m::template::Template;
use crate::sched::m::{Arrival, Job, M, Recruit};
use crate::sched::p::status::Status;
use crate::sched::p::{HeldP, P};
use crate::sched::slow::queue::{Locked, SlowQueue};
use crate::sys::alarm::new_alarm;
use crate::timers::Clock;
use crate::unstable::Unstable;

pub(crate) struct Sched {
    pub(crate) id: ExecutorId,
    pub(crate) config: Config,
    pub(crate) clock: Arc<Clock>,
    pub(crate) observer: Observer,
    pub(crate) meters: Unstable<Meters>,
    /// Every P that there has been, also those above the present limit.
    pub(in crate::sched) ps: boxcar::Vec<Arc<P>>,
    pub(in crate::sched) wheels: Wheels,
    pub(in crate::sched) global: GlobalQueue<G>,
    pub(in crate::sched) list: GList,
    pub(in crate::sched) idle: Idle<Box<HeldP>, M>,
    pub(in crate::sched) netpoll_sleep: Arc<NetpollSleep>,
    pub(in crate::sched) closures: ClosureQueue<Closure, M>,
    #[cfg(feature = "net")]
    pub(crate) resolvers: crate::sched::m::resolvers::Resolvers,
    pub(in crate::sched) sites: Sites,
    pub(in crate::sched) slow: Arc<SlowQueue>,
    threads: Threads,
    pub(in crate::sched) template: Template,
    yield_watch: YieldWatch,
    pub(in crate::sched) sysmon: SysmonSleep,
    pub(in crate::sched) lifecycle: Lifecycle,
    /// Raised as the runtime closes, for the gmp operations of the polls under way.
    pub(in crate::sched) closing: AtomicBool,
    /// Who drives a `current_thread` runtime. Its one P is never on the idle list.
    pub(in crate::sched) driver_slot: DriverSlot,
    pub(in crate::sched) resizing: Mutex<()>,
    /// Whether the number of Ps follows the cores. sysmon holds this lock while it changes that.
    pub(in crate::sched) follows_cores: Mutex<bool>,
    /// The program has set the number of Ps since the start.
    pub(in crate::sched) is_resized: AtomicBool,
}

impl Sched {
    /// A runtime with no P and no thread yet. Each of its Ms will run `main_of_m`.
    pub(crate) fn new(id: ExecutorId, config: Config, main_of_m: MainOfM) -> io::Result<Sched> {
        let one_thread = config.flavor == Flavor::CurrentThread;
        let netpoller = match config.io_enabled {
            true => Netpoller::new()?,
            false => Netpoller::without_io(),
        };
        Ok(Sched {
            id,
            clock: Clock::new(one_thread, config.start_paused),
            observer: Observer::default(),
            meters: Meters::new(&config.unstable),
            ps: boxcar::Vec::new(),
            wheels: Wheels::default(),
            global: GlobalQueue::new(),
            list: GList::new(if one_thread {
                1
            } else {
                config.procs.max(cores())
            }),
            idle: Idle::new(config.on_park.is_set() || config.on_unpark.is_set()),
            netpoll_sleep: Arc::new(NetpollSleep::new(netpoller)),
            closures: ClosureQueue::new(config.max_blocking_threads),
            #[cfg(feature = "net")]
            resolvers: Default::default(),
            sites: Sites::default(),
            slow: Arc::default(),
            threads: Threads::new(main_of_m),
            template: Template::new(!one_thread),
            yield_watch: YieldWatch::default(),
            sysmon: SysmonSleep::new(new_alarm(config.io_enabled && !one_thread)),
            lifecycle: Lifecycle::default(),
            closing: AtomicBool::new(false),
            driver_slot: DriverSlot::new(),
            resizing: Mutex::new(()),
            follows_cores: Mutex::new(config.follows_cores),
            is_resized: AtomicBool::new(false),
            config,
        })
    }

    pub(crate) fn create_p(&self, index: usize) -> Box<HeldP> {
        let wheel = self
            .wheels
            .add(index, self.clock.clone(), self.netpoll_sleep.clone());
        let held = HeldP::new(index, wheel, &self.config);
        self.ps.push(held.p.clone());
        held
    }

    pub(crate) fn procs(&self) -> usize {
        match self.config.flavor {
            Flavor::CurrentThread => 1,
            Flavor::MultiThread => self.idle.procs(),
        }
    }

    /// The number of Ps that the program is told, which counts those that a lower CPU quota has
    /// taken out of service.
    pub(crate) fn workers(&self) -> usize {
        match self.is_resized.load(Relaxed) {
            true => self.procs(),
            false => self.config.procs,
        }
    }

    #[inline]
    pub(crate) fn p(&self, index: usize) -> Option<&P> {
        self.ps.get(index).map(|p| &**p)
    }

    pub(crate) fn ps(&self) -> impl Iterator<Item = &P> {
        self.ps.iter().map(|(_, p)| &**p)
    }

    pub(in crate::sched) fn slow(&self) -> Locked<'_> {
        self.slow.lock(self.procs())
    }

    pub(crate) fn netpoller(&self) -> &Arc<Netpoller> {
        &self.netpoll_sleep.netpoller
    }

    /// The Ps that are not idle, in an order that `start` picks.
    #[inline]
    pub(crate) fn busy_ps(&self, start: usize) -> impl Iterator<Item = &P> {
        self.idle
            .busy(start, self.ps.count())
            .filter_map(|index| self.p(index))
    }

    /// A time before which no P's timer is due. It is not before `now` unless one is.
    pub(crate) fn next_deadline(&self, now: u64) -> u64 {
        self.wheels.next_deadline(now)
    }

    pub(crate) fn global_queue_len(&self) -> usize {
        self.global.len()
    }

    /// The number of async Gs that have not ended.
    pub(crate) fn alive(&self) -> usize {
        let total = |read: fn(&Status) -> u64| self.ps().map(|p| p.total(read)).sum();
        self.list.alive(
            || total(|status| status.metrics.ended.get()),
            || total(|status| status.metrics.spawned.get()),
        )
    }

    /// Is there anything that an idle P could run? A lone `run_next` does not count: its own P
    /// will be free sooner than a thread can be woken, and sysmon steps in if not.
    pub(crate) fn has_work(&self) -> bool {
        !self.global.is_empty() || self.busy_ps(0).any(|p| p.queue_len() > 0)
    }

    /// Would a thread that spins be in nobody's way? `own_ps` is how many Ps it holds itself.
    pub(crate) fn has_free_core(&self, own_ps: usize) -> bool {
        let working = self
            .idle
            .busy_ps()
            .saturating_sub(self.idle.spinning().max(own_ps));
        working + self.slow.computing() < cores()
    }

    /// Tells the runtime of new work. The caller has fenced since it published that.
    #[inline]
    pub(crate) fn notify(&self) {
        match self.config.flavor {
            Flavor::MultiThread => self.deliver(self.idle.wake_one()),
            Flavor::CurrentThread => self.netpoll_sleep.interrupt(),
        }
    }

    /// For a thread that has just published work, and has not fenced since.
    pub(crate) fn fence_and_notify(&self) {
        chaos::race_window();
        // Pairs with the fence in `Idle::look_again`, or in `netpoll_sleep::Alarm::sleep`.
        fence(SeqCst);
        self.notify();
    }

    /// Sends an idle P to the parked M that it has been paired with.
    #[inline]
    pub(crate) fn deliver(&self, wake: Option<Pairing<Box<HeldP>, M>>) {
        if let Some((held, sleeper)) = wake {
            chaos::race_window();
            Recruit::from_sleeper(sleeper, self.netpoller())
                .send(Job::Run(held, Arrival::Spinning));
        }
    }

    pub(crate) fn submit_one(&self, g: G) {
        self.global.push(g);
        self.fence_and_notify();
    }

    pub(crate) fn submit_batch(&self, gs: Vec<G>) {
        if !gs.is_empty() {
            self.global.push_overflow(gs);
            self.fence_and_notify();
        }
    }
}

impl Executor for Sched {
    fn submit(&self, g: G) {
        self.observer.note(None, Event::Wake(g.meta().id));
        self.submit_one(g);
    }

    fn list(&self) -> &GList {
        &self.list
    }

    fn note_wake(&self, meta: &Meta) {
        self.meters.with(|meters| meters.note_ready(meta));
        self.meters.with(Meters::count_remote_wake);
    }

    #[inline]
    fn ending(&self) -> Option<&Ending> {
        Some(&self.meters.get()?.ending)
    }
}
