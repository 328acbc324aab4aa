//! The means to put a runtime in a known state, and to see what it does next.

use std::borrow::BorrowMut;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{net, panic, thread};

use gmp::runtime::{Builder, Handle, Retake, Runtime, RuntimeMetrics, worker_index};
use gmp::task::JoinHandle;

use crate::support::{PATIENCE, watchdog};

/// The rescue is on, even with one P.
pub fn procs(count: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(count).enable_all();
    builder.retake_from(Retake::All);
    builder
}

/// Ps that stay with a task which blocks without saying so. It is for tests that hold a P, or that
/// count polls or fix their order: on a busy machine any poll can be retaken.
pub fn no_retake(count: usize) -> Builder {
    let mut builder = procs(count);
    builder.retake_from(Retake::Never);
    builder
}

pub fn one_thread() -> Builder {
    let mut builder = Builder::new_current_thread();
    builder.enable_all();
    builder
}

/// Runs `test` with a new runtime, and shuts that down.
pub fn on(mut builder: impl BorrowMut<Builder>, test: impl FnOnce(&Runtime) + Send + 'static) {
    // After a failure the drop would wait for threads that nobody is left to release.
    let runtime = ManuallyDrop::new(builder.borrow_mut().build().unwrap());
    watchdog(move || {
        test(&runtime);
        drop(ManuallyDrop::into_inner(runtime));
    });
}

/// Runs `test` with the rescue on, and then with it off, where no retake can hide a fault.
pub fn on_procs(count: usize, test: fn(&Runtime)) {
    on(procs(count), test);
    on(no_retake(count), test);
}

pub fn on_each_flavor(test: fn(&Runtime)) {
    on(one_thread(), test);
    on(procs(2), test);
}

/// A task's output. Its panic goes on in the caller.
pub fn join<T>(runtime: &Runtime, task: JoinHandle<T>) -> T {
    let outcome = runtime.block_on(task);
    outcome.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))
}

pub fn join_all<T>(runtime: &Runtime, tasks: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    tasks.into_iter().map(|task| join(runtime, task)).collect()
}

/// Runs `future` as a task.
pub fn run<T: Send + 'static>(
    runtime: &Runtime,
    future: impl Future<Output = T> + Send + 'static,
) -> T {
    join(runtime, runtime.spawn(future))
}

/// Spawns on the current runtime from a thread that is none of its own.
pub fn spawn_from_outside<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    let handle = Handle::current();
    thread::spawn(move || handle.spawn(future)).join().unwrap()
}

/// Like [`spawn_from_outside`], but the caller computes meanwhile, so it is not taken for blocked.
pub fn spawn_from_outside_and_keep_the_p(tasks: Vec<impl Future<Output = ()> + Send + 'static>) {
    let handle = Handle::current();
    let outside = thread::spawn(move || tasks.into_iter().for_each(|task| _ = handle.spawn(task)));
    while !outside.is_finished() {
        thread::yield_now();
    }
}

pub fn metrics() -> RuntimeMetrics {
    Handle::current().metrics()
}

/// The sum of a counter over the Ps.
pub fn total(metrics: &RuntimeMetrics, read: fn(&RuntimeMetrics, usize) -> u64) -> u64 {
    (0..metrics.num_workers()).map(|p| read(metrics, p)).sum()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came to hold");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Makes a poll long, or gives sysmon the time to do what a test says that it must not. No test
/// needs this to be long enough in order to pass.
pub fn linger() {
    thread::sleep(Duration::from_millis(40));
}

pub fn is_idle(metrics: &RuntimeMetrics, p: usize) -> bool {
    metrics.worker_park_unpark_count(p) % 2 == 1
}

/// Waits until every P is idle.
pub fn settle(metrics: &RuntimeMetrics) {
    wait_until(|| (0..metrics.num_workers()).all(|p| is_idle(metrics, p)));
}

/// Ends the poll with the task woken, which the scheduler does not take for a yield.
pub async fn wake_self() {
    let mut woken = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut woken, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Keeps a P busy until `task` has ended, and returns how many polls that took.
pub async fn polls_until_finished<T>(task: &JoinHandle<T>) -> usize {
    let mut polls = 0;
    while !task.is_finished() {
        polls += 1;
        wake_self().await;
    }
    polls
}

/// Holds threads until it is opened, and counts them.
#[derive(Clone, Default)]
pub struct Gate(Arc<GateState>);

#[derive(Default)]
struct GateState {
    arrivals: AtomicUsize,
    open: AtomicBool,
    lock: Mutex<()>,
    opened: Condvar,
}

impl Gate {
    /// Sleeps in the OS.
    pub fn block(&self) {
        self.0.arrivals.fetch_add(1, SeqCst);
        let lock = self.0.lock.lock().unwrap();
        drop(self.0.opened.wait_while(lock, |()| !self.is_open()));
    }

    /// Burns CPU time.
    pub fn compute(&self) {
        self.0.arrivals.fetch_add(1, SeqCst);
        while !self.is_open() {
            std::hint::spin_loop();
        }
    }

    pub fn blocker(&self) -> impl FnOnce() + Send + use<> {
        let gate = self.clone();
        move || gate.block()
    }

    pub fn opener(&self) -> impl Future<Output = ()> + Send + use<> {
        let gate = self.clone();
        async move { gate.open() }
    }

    /// Starts a task that blocks here, and returns its P's index once it does.
    pub fn hold_a_p(&self, handle: &Handle) -> usize {
        let (send_index, index) = std::sync::mpsc::channel();
        let (block, before) = (self.blocker(), self.arrivals());
        handle.spawn(async move {
            send_index.send(worker_index().unwrap()).unwrap();
            block();
        });
        self.wait_for(before + 1);
        index.recv().unwrap()
    }

    pub fn arrivals(&self) -> usize {
        self.0.arrivals.load(SeqCst)
    }

    #[track_caller]
    pub fn wait_for(&self, arrivals: usize) {
        wait_until(|| self.arrivals() >= arrivals);
    }

    pub fn is_open(&self) -> bool {
        self.0.open.load(SeqCst)
    }

    pub fn open(&self) {
        let _lock = self.0.lock.lock().unwrap();
        self.0.open.store(true, SeqCst);
        self.0.opened.notify_all();
    }
}

/// Has so many closures run at the same time, which leaves as many Ms spare.
pub fn block_at_once(runtime: &Runtime, closures: usize) {
    let gate = Gate::default();
    let calls: Vec<_> = (0..closures)
        .map(|_| runtime.spawn_blocking(gate.blocker()))
        .collect();
    gate.wait_for(closures);
    gate.open();
    join_all(runtime, calls);
}

/// What has happened, in order.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    /// A future that makes the entry when it is polled.
    pub fn later(&self, entry: T) -> impl Future<Output = ()> + Send + use<T> {
        let log = self.clone();
        async move { log.push(entry) }
    }

    pub fn get(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, entries: usize) -> Vec<T> {
        wait_until(|| self.0.lock().unwrap().len() >= entries);
        self.get()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Counts the threads that are inside at once.
#[derive(Clone, Default)]
pub struct Crowd(Arc<(AtomicUsize, AtomicUsize)>);

impl Crowd {
    pub fn visit(&self) {
        let (inside, most) = &*self.0;
        most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
        thread::sleep(Duration::from_micros(100));
        inside.fetch_sub(1, SeqCst);
    }

    pub fn most(&self) -> usize {
        self.0.1.load(SeqCst)
    }
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Makes a runtime fail to get new threads, by way of a name that no thread can have.
#[derive(Clone, Default)]
pub struct ThreadBan(Arc<AtomicBool>);

impl ThreadBan {
    pub fn over(mut builder: Builder) -> (Builder, ThreadBan) {
        let ban = ThreadBan::default();
        let banned = ban.0.clone();
        builder.thread_name_fn(move || if banned.load(SeqCst) { "\0" } else { "m" }.to_owned());
        (builder, ban)
    }

    pub fn set(&self, banned: bool) {
        self.0.store(banned, SeqCst);
    }
}

/// A socket on the loopback interface that plain code can make ready.
pub struct Bell(net::UdpSocket);

impl Bell {
    /// Also returns a future that waits for the ring through the current runtime's netpoller.
    pub fn new() -> (Bell, impl Future<Output = ()> + Send) {
        let socket = net::UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let listener = gmp::net::UdpSocket::from_std(socket.try_clone().unwrap()).unwrap();
        (Bell(socket), async move {
            listener.peek_from(&mut [0]).await.unwrap();
        })
    }

    /// Returns once the socket is ready.
    pub fn ring(&self) {
        self.0.send_to(&[0], self.0.local_addr().unwrap()).unwrap();
        wait_until(|| self.0.peek_from(&mut [0]).is_ok());
    }
}

/// Spawns `future`, and returns when it has been polled once.
pub async fn spawn_and_start(future: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    let (started, start) = futures::channel::oneshot::channel();
    let task = gmp::spawn(async move {
        futures::join!(future, async { started.send(()).unwrap() });
    });
    start.await.unwrap();
    task
}

/// A task whose timer is due by the time that this returns. The caller blocks meanwhile.
pub async fn task_with_a_due_timer() -> JoinHandle<()> {
    let task = spawn_and_start(async { gmp::time::sleep(Duration::from_millis(2)).await }).await;
    thread::sleep(Duration::from_millis(4));
    task
}

/// A task whose socket is ready by the time that this returns.
pub async fn task_with_a_ready_socket() -> JoinHandle<()> {
    let (bell, rung) = Bell::new();
    let task = spawn_and_start(rung).await;
    bell.ring();
    task
}
