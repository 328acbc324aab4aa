//! Keeps the figures while a service runs. It knows neither runtime.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use crate::figures::{Figure, Figures};
use crate::machine;
use crate::service::{MAX_PARTS, Schedule};

pub struct Ledger {
    pub start: Instant,
    pub schedule: Schedule,
    figures: [[AtomicU64; MAX_PARTS]; Figure::COUNT],
    tasks: AtomicU64,
    /// Those that wait for a lock, a pool or an actor, and have not been woken.
    queued: AtomicU64,
    under_way: [AtomicU64; MAX_PARTS],
    /// A task that starves never reports its own wait, so the end of the run looks at them all.
    watches: Mutex<Vec<Weak<Watch>>>,
}

fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

impl Ledger {
    pub fn new(schedule: Schedule) -> Self {
        Self {
            start: Instant::now(),
            schedule,
            figures: Default::default(),
            tasks: AtomicU64::new(0),
            queued: AtomicU64::new(0),
            under_way: Default::default(),
            watches: Mutex::new(Vec::with_capacity(1 << 20)),
        }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn is_judged(&self) -> bool {
        self.now() >= self.schedule.settled
    }

    fn add(&self, figure: Figure, part: usize, amount: u64) {
        self.figures[figure as usize][part].fetch_add(amount, Relaxed);
    }

    fn raise(&self, figure: Figure, part: usize, value: u64) {
        let cell = &self.figures[figure as usize][part];
        if cell.load(Relaxed) < value {
            cell.fetch_max(value, Relaxed);
        }
    }

    /// A task of `part` has been ready since `from`, and has had no turn until now.
    pub fn waited(&self, part: usize, from: Duration) {
        let now = self.now();
        if now >= self.schedule.last_change {
            self.raise(Figure::Wait, part, micros(now.saturating_sub(from)));
        }
        let judged = now.saturating_sub(from.max(self.schedule.settled));
        self.raise(Figure::JudgedWait, part, micros(judged));
    }

    /// Credits work of this `length` that began at `from`, as far as it lies within the run.
    pub fn worked(&self, part: usize, from: Duration, length: Duration) {
        let to = (from + length).min(self.schedule.end);
        self.add(Figure::Work, part, micros(to.saturating_sub(from)));
        let judged = to.saturating_sub(from.max(self.schedule.settled));
        self.add(Figure::JudgedWork, part, micros(judged));
    }

    pub fn called(&self, part: usize, timed_out: bool, is_late: bool) {
        if self.is_judged() {
            self.add(Figure::Calls, part, 1);
            self.add(Figure::Timeouts, part, timed_out.into());
            self.add(Figure::Late, part, (timed_out || is_late).into());
        }
    }

    pub fn message_begun(&self, part: usize) {
        let under_way = self.under_way[part].fetch_add(1, Relaxed) + 1;
        self.raise(Figure::UnderWay, part, under_way);
    }

    pub fn message_done(&self, part: usize) {
        self.under_way[part].fetch_sub(1, Relaxed);
        self.add(Figure::Done, part, 1);
        self.add(Figure::JudgedDone, part, self.is_judged().into());
    }

    /// Counts a task that is about to be spawned, until its `Watch` is told that it has ended.
    pub fn new_task(&'static self, part: usize) -> Arc<Watch> {
        self.tasks_alive(self.tasks.fetch_add(1, Relaxed) + 1);
        let watch = Arc::new(Watch {
            ledger: self,
            part,
            ready_at: AtomicU64::new(micros(self.now()).max(1)),
            last_ready_at: AtomicU64::new(0),
            queued_at: AtomicU64::new(NOT_READY),
            is_queued: AtomicBool::new(false),
            waker: OnceLock::new(),
        });
        self.watches.lock().unwrap().push(Arc::downgrade(&watch));
        watch
    }

    fn tasks_alive(&self, count: u64) {
        self.raise(Figure::Tasks, 0, count);
        if self.is_judged() {
            let queued = self.queued.load(Relaxed);
            self.raise(Figure::JudgedTasks, 0, count.saturating_sub(queued));
        }
    }

    /// The figures of a run that has reached its end.
    pub fn close(&self) -> Figures {
        self.tasks_alive(self.tasks.load(Relaxed));
        let watches = std::mem::take(&mut *self.watches.lock().unwrap());
        for watch in watches.iter().filter_map(Weak::upgrade) {
            watch.report(watch.ready_at.load(Relaxed));
            watch.report_queue_wait();
        }
        let cells = (0..Figure::COUNT).flat_map(|row| (0..MAX_PARTS).map(move |part| (row, part)));
        let mut figures: Figures = cells
            .map(|(row, part)| ((row, part), self.figures[row][part].load(Relaxed)))
            .collect();
        figures.set(Figure::Memory, 0, machine::peak_memory_kib());
        figures
    }
}

/// Times one task's waits for a turn. As a waker, it notes the time and passes the wake on.
pub struct Watch {
    ledger: &'static Ledger,
    pub part: usize,
    /// When the task became ready, or will; or `RUNNING`, or `NOT_READY`. A wake can only lower it.
    ready_at: AtomicU64,
    /// When it became ready for the turn that it has now.
    last_ready_at: AtomicU64,
    /// When it began to wait for a lock, a pool or an actor, if it still does.
    queued_at: AtomicU64,
    /// It counts in the ledger's `queued`.
    is_queued: AtomicBool,
    /// The task's own.
    waker: OnceLock<Waker>,
}

const RUNNING: u64 = 0;
const NOT_READY: u64 = u64::MAX;

impl Watch {
    /// The task runs. If it did not before, its wait ends.
    pub fn running(&self) {
        thread_local!(static HAS_POLLED: Cell<bool> = const { Cell::new(false) });
        if !HAS_POLLED.replace(true) {
            self.ledger.add(Figure::Threads, 0, 1);
        }
        self.report(self.ready_at.swap(RUNNING, Relaxed));
    }

    /// The task is about to poll an operation, which may wake it at any time from here on.
    pub fn may_wait(&self, waker: &Waker) {
        self.running();
        self.waker.get_or_init(|| waker.clone());
        self.ready_at.store(NOT_READY, Relaxed);
    }

    /// The operation was ready, so the task goes on.
    pub fn goes_on(&self) {
        self.ready_at.store(RUNNING, Relaxed);
    }

    pub fn ready_at(&self, time: Duration) {
        self.ready_at.fetch_min(micros(time).max(1), Relaxed);
    }

    pub fn joins_queue(&self) {
        self.ledger.queued.fetch_add(1, Relaxed);
        self.is_queued.store(true, Relaxed);
        self.queued_at.store(micros(self.ledger.now()), Relaxed);
    }

    fn stop_counting_as_queued(&self) {
        if self.is_queued.swap(false, Relaxed) {
            self.ledger.queued.fetch_sub(1, Relaxed);
        }
    }

    pub fn leaves_queue(&self) {
        self.stop_counting_as_queued();
        self.report_queue_wait();
    }

    fn report_queue_wait(&self) {
        let wait =
            micros(self.ledger.now()).saturating_sub(self.queued_at.swap(NOT_READY, Relaxed));
        self.ledger.raise(Figure::QueueWait, self.part, wait);
    }

    pub fn last_ready_at(&self) -> Duration {
        Duration::from_micros(self.last_ready_at.load(Relaxed))
    }

    pub fn ended(&self) {
        self.ledger
            .tasks_alive(self.ledger.tasks.fetch_sub(1, Relaxed));
    }

    fn report(&self, ready_at: u64) {
        if ![RUNNING, NOT_READY].contains(&ready_at) {
            self.last_ready_at.store(ready_at, Relaxed);
            let from = Duration::from_micros(ready_at);
            self.ledger.waited(self.part, from);
        }
    }
}

impl Wake for Watch {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ready_at(self.ledger.now());
        self.stop_counting_as_queued();
        let waker = self.waker.get().expect("`may_wait` comes first");
        waker.wake_by_ref();
    }
}
