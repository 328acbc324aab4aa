//! The executor of a runtime whose schedule [`explore`](crate::explore) chooses.
//!
//! Underneath it is a `current_thread` runtime that nobody drives, which lends it a clock, a wheel,
//! a netpoller and a list of Gs. Each G that becomes ready is a job for the explorer, and no more
//! polls are under way than the runtime has workers. Closures are jobs too.
//!
//! A `current_thread` runtime that the program has built itself keeps its driver, and so the order
//! of its tasks. Only its closures come here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use crate::explore::{self, Events, Explorer, Job, Kind, Pool, Serve};
use crate::netpoll::Batch;
use crate::observe::{Scope, Work};
use crate::on_drop::OnDrop;
use crate::primitive::lock;
use crate::sched::config::{Config, Flavor};
use crate::sched::g::G;
use crate::sched::g::current::{self, Mode};
use crate::sched::g::meta::ExecutorId;
use crate::sched::one_thread::block_on::block_on;
use crate::sched::shared::Sched;
use crate::sched::shared::closures::Refused;
use crate::sched::shared::current::enter;
use crate::timers::NEVER;

/// The workers of a runtime that names no number. It is fixed, so that a seed means the same on
/// every machine.
const WORKERS: usize = 4;

/// The runtimes whose threads have not been joined.
static ALL: Mutex<BTreeMap<ExecutorId, Arc<Explored>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The workers of this thread's runtime, while it is in a poll and not in `block_in_place`.
    static POLLS_FOR: Cell<Option<&'static (Arc<Pool>, usize)>> = const { Cell::new(None) };
}

pub(crate) struct Explored {
    explorer: &'static Explorer,
    this: Weak<Explored>,
    sched: Weak<Sched>,
    /// The one that the program has asked for.
    flavor: Flavor,
    /// `None` if the tasks stay with the driver.
    workers: Option<Arc<Pool>>,
    closures: Arc<Pool>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// The futures of `block_on` that are in a poll.
    busy_roots: AtomicUsize,
    is_closing: AtomicBool,
    batch: Mutex<Batch>,
}

#[inline]
pub(crate) fn of(sched: &Sched) -> Option<Arc<Explored>> {
    find(Some(sched.id))
}

/// That, if the runtime's tasks are explored and not only its closures.
#[inline]
pub(crate) fn with_workers(sched: &Sched) -> Option<Arc<Explored>> {
    of(sched).filter(|it| it.workers.is_some())
}

#[inline]
fn find(id: Option<ExecutorId>) -> Option<Arc<Explored>> {
    explore::explorer()?;
    lock(&ALL).get(&id?).cloned()
}

/// Has `start` build a runtime, or what an explored one needs underneath.
pub(crate) fn start(
    mut config: Config,
    start: fn(Config) -> io::Result<Arc<Sched>>,
) -> io::Result<Arc<Sched>> {
    let Some(explorer) = explore::start() else {
        return start(config);
    };
    let flavor = mem::replace(&mut config.flavor, Flavor::CurrentThread);
    // Only the driver can shut a runtime down for a task's panic.
    let needs_driver = (config.unstable.get()).is_some_and(|it| it.shuts_down_on_panic);
    let workers = match flavor {
        Flavor::MultiThread if config.follows_cores => Some(WORKERS),
        Flavor::MultiThread => Some(config.procs),
        Flavor::CurrentThread => {
            (config.is_for_test && !needs_driver && explorer.widens_test()).then_some(WORKERS)
        }
    };
    config.procs = 1;
    let sched = start(config)?;
    if flavor == Flavor::MultiThread {
        // The metrics have a row for each worker.
        (1..workers.unwrap_or(1)).for_each(|index| drop(sched.create_p(index)));
    }
    let explored = Arc::new_cyclic(|this: &Weak<Explored>| {
        let pool = |limit, keeps_order| {
            let this = this.clone();
            let spawn = move |serve| this.upgrade().map_or(Ok(()), |it| it.start_thread(serve));
            Pool::new(limit, keeps_order, Box::new(spawn))
        };
        Explored {
            explorer,
            this: this.clone(),
            sched: Arc::downgrade(&sched),
            flavor,
            workers: workers.map(|count| pool(count, count == 1)),
            closures: pool(sched.config.max_blocking_threads, true),
            threads: Mutex::default(),
            busy_roots: AtomicUsize::new(0),
            is_closing: AtomicBool::new(false),
            batch: Mutex::default(),
        }
    });
    lock(&ALL).insert(sched.id, explored.clone());
    explorer.add_events(explored);
    Ok(sched)
}

/// Takes a G that has been woken, unless its executor is another.
#[inline]
pub(crate) fn intercept(g: G, after_own_poll: bool) -> Option<G> {
    match find(g.meta().executor()).filter(|it| it.workers.is_some()) {
        Some(explored) => explored.submit_poll(g, after_own_poll),
        None => return Some(g),
    }
    None
}

/// Runs the call of a `block_in_place`, while another poll may have this one's worker.
#[cfg_attr(not(feature = "rt-multi-thread"), allow(dead_code))]
pub(crate) fn block_in_place<R>(call: impl FnOnce() -> R) -> R {
    let taken = POLLS_FOR.take();
    let _restore = OnDrop(|| POLLS_FOR.set(taken));
    match explore::explorer().zip(taken) {
        Some((explorer, (workers, _))) => explorer.step_aside(workers, call),
        None => call(),
    }
}

pub(crate) fn worker_index() -> Option<usize> {
    let (workers, thread) = POLLS_FOR.get()?;
    Some(thread % workers.limit())
}

impl Explored {
    /// The number of workers, if the program has asked for a multi-thread runtime.
    pub(crate) fn multi_thread_workers(&self) -> Option<usize> {
        let workers = self.workers.as_ref()?;
        (self.flavor == Flavor::MultiThread).then(|| workers.limit())
    }

    pub(crate) fn block_on<F: Future>(&self, mut future: Pin<&mut F>) -> F::Output {
        block_on(pin!(poll_fn(|cx| {
            self.busy_roots.fetch_add(1, Relaxed);
            let _busy = OnDrop(|| _ = self.busy_roots.fetch_sub(1, Relaxed));
            future.as_mut().poll(cx)
        })))
    }

    pub(crate) fn spawn(&self, g: G) {
        self.sched().list.count_spawn();
        self.submit_poll(g, false);
        explore::point();
    }

    pub(crate) fn spawn_closure(&self, g: G) -> Result<(), Refused> {
        // The tasks that a shutdown drops may have files to flush.
        let drops_tasks = || self.workers.is_none() && self.sched().alive() > 0;
        if self.is_closing.load(Relaxed) && !current::is_dropping_a_task() && !drops_tasks() {
            return Err(Refused::ShutDown(g));
        }
        self.submit(&self.closures, Kind::Closure, g, false);
        explore::point();
        Ok(())
    }

    pub(crate) fn has_closures(&self) -> bool {
        self.closures.jobs() > 0
    }

    /// Starts the shutdown. False if the tasks are the driver's to drop.
    pub(crate) fn shut_down(&self) -> bool {
        explore::point();
        self.explorer.stay_if_failed();
        self.is_closing.store(true, Relaxed);
        self.explorer.close(&self.closures);
        if self.workers.is_some() {
            self.sched().list.close();
            self.end_if_drained(&self.sched());
        }
        self.workers.is_some()
    }

    pub(crate) fn join_threads(&self, timeout: Option<Duration>) {
        let sched = self.sched();
        let is_own =
            |pool: &Arc<Pool>| explore::own_pool().is_some_and(|it| Arc::ptr_eq(&it.0, pool));
        // One of the runtime's own tasks would wait for itself.
        if self.workers.as_ref().is_some_and(is_own) {
            return;
        }
        let own_closures = usize::from(is_own(&self.closures));
        let has_ended =
            || sched.is_closed() && self.polls() == 0 && self.closures.jobs() == own_closures;
        explore::start();
        let deadline = timeout.and_then(|it| explore::now()?.checked_add(it));
        explore::wait_until(deadline, has_ended);
        if has_ended() {
            let threads = mem::take(&mut *lock(&self.threads));
            let others =
                (threads.into_iter()).filter(|it| it.thread().id() != thread::current().id());
            others.for_each(|it| drop(it.join()));
            lock(&ALL).remove(&sched.id);
        }
    }

    fn sched(&self) -> Arc<Sched> {
        (self.sched.upgrade()).expect("the caller has a handle, or a task that has not ended")
    }

    /// The polls that are queued or under way.
    fn polls(&self) -> usize {
        self.workers.as_ref().map_or(0, |it| it.jobs())
    }

    fn submit_poll(&self, g: G, has_yielded: bool) {
        let workers = self.workers.as_ref().expect("the caller has checked");
        self.submit(workers, Kind::Task, g, has_yielded);
    }

    fn submit(&self, pool: &Arc<Pool>, kind: Kind, g: G, has_yielded: bool) {
        let (this, sched) = (self.this.upgrade().expect("it is borrowed"), self.sched());
        let job = Job {
            kind,
            id: g.meta().id.get(),
            site: g.meta().site,
            has_yielded,
            work: Box::new(move || match kind {
                Kind::Task => this.poll(&sched, g),
                Kind::Closure => {
                    sched.execute_closure(g, || None);
                    // The driver of a paused clock may be waiting for the last closure to end.
                    sched.netpoller().interrupt();
                }
            }),
        };
        self.explorer.submit(pool, job);
    }

    fn poll(&self, sched: &Sched, g: G) {
        // A test with one thread cannot call `block_in_place`, however it is explored.
        let _mode = current::enter_mode(match self.flavor {
            Flavor::CurrentThread => Mode::Pinned,
            Flavor::MultiThread => Mode::Async,
        });
        POLLS_FOR.set(explore::own_pool().filter(|_| self.flavor == Flavor::MultiThread));
        if self.is_closing.load(Relaxed) {
            g.cancel();
        } else {
            let scope = Scope::enter(sched.id.get(), Work::Poll);
            sched.execute_task(g, &scope, || worker_index().or(Some(0)));
        }
        POLLS_FOR.set(None);
        crate::coop::take_yield();
    }

    /// The timers and the sockets shut down when no task is left to use them, other than those in
    /// `block_in_place`, which may be waiting for just that.
    fn is_drained(&self, sched: &Sched) -> bool {
        let are_all_aside = |workers: &Arc<Pool>| sched.alive() <= workers.jobs_aside();
        self.is_closing.load(Relaxed) && self.workers.as_ref().is_some_and(are_all_aside)
    }

    fn end_if_drained(&self, sched: &Arc<Sched>) {
        if let Some(workers) = self.workers.as_ref().filter(|_| self.is_drained(sched)) {
            sched.shut_down(|| {});
            self.explorer.close(workers);
        }
    }

    fn start_thread(&self, serve: Serve) -> io::Result<()> {
        let sched = self.sched();
        let mut builder = thread::Builder::new().name((sched.config.thread_name)());
        if let Some(bytes) = sched.config.stack_size {
            builder = builder.stack_size(bytes);
        }
        let thread = builder.spawn(move || {
            let _runtime = enter(&sched);
            serve(&|| sched.config.on_start.call_contained());
            sched.config.on_stop.call_contained();
        })?;
        lock(&self.threads).push(thread);
        Ok(())
    }

    /// The runtime, if it has no driver to look at its timers and sockets.
    fn undriven(&self) -> Option<Arc<Sched>> {
        self.workers.as_ref().and_then(|_| self.sched.upgrade())
    }
}

fn has_due_timers(sched: &Sched) -> bool {
    sched.clock.note_look();
    sched.ps[0].wheel.next_deadline() <= sched.clock.nanos()
}

fn fire_timers(sched: &Sched) {
    if has_due_timers(sched) {
        sched.ps[0].wheel.fire_due(sched.clock.nanos());
    }
}

impl Events for Explored {
    fn fire(&self) {
        let Some(sched) = self.undriven() else { return };
        // A thread that has the batch is held up in a waker, and is not to be waited for.
        if let (true, Ok(mut batch)) = (sched.netpoller().is_worth_a_look(), self.batch.try_lock())
        {
            if let Some(mut token) = sched.netpoller().try_claim() {
                token.poll(&mut batch, sched.config.events_per_wait);
            }
            crate::first_panic::contain(|| batch.wake_all());
        }
        fire_timers(&sched);
        self.end_if_drained(&sched);
    }

    fn is_due(&self) -> bool {
        self.undriven().is_some_and(|sched| {
            has_due_timers(&sched)
                || sched.netpoller().has_pending_events()
                || self.is_drained(&sched)
        })
    }

    fn skip_ahead(&self) -> bool {
        let Some(sched) = self.undriven().filter(|it| it.clock.is_paused()) else {
            return false;
        };
        let deadline = sched.ps[0].wheel.next_deadline();
        let is_busy = self.polls() + self.closures.jobs() + self.busy_roots.load(Relaxed) > 0;
        if is_busy || deadline == NEVER {
            return false;
        }
        sched.clock.advance_to(deadline);
        fire_timers(&sched);
        true
    }

    fn next_deadline(&self) -> Option<Instant> {
        let sched = self.undriven()?;
        sched.clock.real_instant(sched.ps[0].wheel.next_deadline())
    }

    fn has_sources(&self) -> bool {
        (self.sched.upgrade()).is_some_and(|sched| sched.netpoller().has_sources())
    }

    fn is_over(&self) -> bool {
        self.sched.upgrade().is_none_or(|sched| sched.is_closed())
    }
}
