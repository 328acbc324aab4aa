//! Programs that are right on tokio, so that no schedule may fail them.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{TcpListener, TcpStream};
use gmp::runtime::{Builder, Handle, RuntimeFlavor};
use gmp::sync::{Notify, broadcast, mpsc, oneshot};
use gmp::task::{self, JoinSet, LocalSet, yield_now};
use gmp::time::{self, Instant, sleep, timeout};
use gmp::{runtime, spawn};

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[gmp::test(start_paused = true)]
async fn a_paused_clock_waits_for_tasks_and_closures() {
    let start = Instant::now();
    let late = spawn(sleep(Duration::from_secs(3600)));
    let closure = task::spawn_blocking(|| thread::sleep(millis(1)));
    timeout(millis(1), closure).await.unwrap().unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
    time::advance(Duration::from_secs(600)).await;
    late.await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 3600);
}

#[test]
fn a_runtime_that_the_program_builds_keeps_its_thread_and_its_order() {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build();
    runtime.unwrap().block_on(async {
        let (own, (sender, mut receiver)) = (thread::current().id(), mpsc::unbounded_channel());
        for number in 0..5 {
            let sender = sender.clone();
            spawn(async move { sender.send((number, thread::current().id())) });
        }
        for number in 0..5 {
            assert_eq!(receiver.recv().await, Some((number, own)));
        }
        let closure = task::spawn_blocking(|| thread::sleep(millis(1)));
        timeout(millis(1), closure).await.unwrap().unwrap();
        time::resume();
        sleep(millis(1)).await;
    });
}

#[gmp::test]
async fn a_local_set_keeps_its_order() {
    let (order, set) = (Rc::new(RefCell::new(Vec::new())), LocalSet::new());
    for number in 0..4 {
        let order = order.clone();
        set.spawn_local(async move {
            order.borrow_mut().push(number);
            spawn(async {}).await
        });
    }
    set.await;
    assert_eq!(*order.borrow(), [0, 1, 2, 3]);
}

#[gmp::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_more_polls_are_under_way_than_there_are_workers() {
    assert_eq!(
        Handle::current().runtime_flavor(),
        RuntimeFlavor::MultiThread
    );
    assert_eq!(Handle::current().metrics().num_workers(), 2);
    let (shared, mut set) = (
        Arc::new((AtomicUsize::new(0), Notify::new())),
        JoinSet::new(),
    );
    // Only the explorer keeps a preempted poll on its worker.
    let most = std::env::var("GMP_EXPLORE").is_ok_and(|it| it.contains("seed"));
    for _ in 0..8 {
        let shared = shared.clone();
        set.spawn(async move {
            assert!(runtime::worker_index().unwrap() < 2);
            assert!(shared.0.fetch_add(1, SeqCst) < 2 || !most);
            shared.1.notify_one();
            shared.0.fetch_sub(1, SeqCst);
        });
    }
    set.join_all().await;
}

#[gmp::test(flavor = "multi_thread")]
#[should_panic = "requires the `current_thread`"]
async fn workers_refuse_a_paused_clock() {
    time::pause();
}

#[gmp::test(flavor = "multi_thread", worker_threads = 1)]
async fn block_in_place_frees_the_only_worker() {
    let task = spawn(async {
        let other = spawn(async { 7 });
        task::block_in_place(|| Handle::current().block_on(other))
    });
    assert_eq!(task.await.unwrap().unwrap(), 7);
}

#[gmp::test]
async fn a_sleep_is_not_short_by_either_clock() {
    let (real, own) = (std::time::Instant::now(), Instant::now());
    sleep(millis(3)).await;
    assert!(real.elapsed() >= millis(3) && own.elapsed() >= millis(3));
    let own = Instant::now();
    while own.elapsed() < Duration::from_micros(50) {}
}

#[gmp::test]
async fn timers_fire_beside_a_task_that_always_yields() {
    let done = Arc::new(AtomicBool::new(false));
    let own = done.clone();
    let spinner = spawn(async move {
        while !own.load(SeqCst) {
            yield_now().await;
        }
    });
    sleep(millis(1)).await;
    done.store(true, SeqCst);
    spinner.await.unwrap();
}

#[gmp::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_loop_that_never_awaits_starves_nobody() {
    let (sender, mut receiver) = oneshot::channel();
    spawn(async move { sender.send(()) });
    while receiver.try_recv().is_err() {}
}

#[gmp::test]
async fn a_std_lock_may_be_held_over_an_operation() {
    let (shared, mut set) = (
        Arc::new((std::sync::Mutex::new(0), Notify::new())),
        JoinSet::new(),
    );
    for _ in 0..6 {
        let shared = shared.clone();
        set.spawn(async move {
            let mut count = shared.0.lock().unwrap();
            shared.1.notify_one();
            *count += 1;
        });
    }
    set.join_all().await;
    assert_eq!(*shared.0.lock().unwrap(), 6);
}

/// As that of `futures::future::Shared`, whose poll holds the same lock.
#[derive(Default)]
struct LockingWaker(std::sync::Mutex<()>, Notify);

impl Wake for LockingWaker {
    fn wake(self: Arc<Self>) {
        drop(self.0.lock());
        self.1.notify_one();
    }
}

/// Has a timer come due during `pass_time`, which holds the lock that its waker needs.
async fn hold_a_wakers_lock(pass_time: fn()) {
    let shared = Arc::new(LockingWaker::default());
    let (mut timer, waker) = (pin!(sleep(millis(1))), Waker::from(shared.clone()));
    let polled = timer.as_mut().poll(&mut Context::from_waker(&waker));
    if polled.is_pending() {
        let held = shared.0.lock();
        pass_time();
        Notify::new().notify_one();
        drop(held);
    }
    if polled.is_pending() {
        shared.1.notified().await;
    }
}

#[gmp::test]
async fn a_timers_waker_may_need_the_lock_of_a_poll_that_sleeps() {
    hold_a_wakers_lock(|| thread::sleep(millis(5))).await;
}

#[gmp::test]
async fn a_timers_waker_may_need_the_lock_of_a_poll_that_runs() {
    hold_a_wakers_lock(|| {
        let start = Instant::now();
        while start.elapsed() < millis(2) {}
    })
    .await;
}

#[gmp::test(flavor = "multi_thread")]
async fn a_timers_waker_may_need_the_lock_of_a_closure_that_waits() {
    let closure = task::spawn_blocking(|| {
        let (shared, (sender, receiver)) = (Arc::new(LockingWaker::default()), oneshot::channel());
        let (mut timer, waker) = (pin!(sleep(millis(1))), Waker::from(shared.clone()));
        let _pending = timer.as_mut().poll(&mut Context::from_waker(&waker));
        let _held = shared.0.lock();
        thread::spawn(move || (thread::sleep(millis(10)), sender.send(())));
        receiver.blocking_recv()
    });
    closure.await.unwrap().unwrap();
}

#[test]
fn a_threads_hook_may_need_the_lock_of_a_paused_poll() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let runtime = Builder::new_multi_thread()
        .on_thread_start(|| drop(LOCK.lock()))
        .build();
    let runtime = runtime.unwrap();
    let held = LOCK.lock();
    let task = runtime.spawn(async {});
    drop(held);
    runtime.block_on(task).unwrap();
}

#[test]
fn a_shutdown_ends_the_timer_that_a_call_in_place_waits_for() {
    let (runtime, (begin, begun)) = (runtime::Runtime::new().unwrap(), oneshot::channel());
    runtime.spawn(async {
        task::block_in_place(|| {
            begin.send(()).unwrap();
            Handle::current().block_on(sleep(Duration::from_secs(3600)));
        });
    });
    runtime.block_on(begun).unwrap();
}

#[gmp::test]
async fn receivers_clone_one_message_in_turn() {
    let (sender, mut set) = (broadcast::Sender::new(2), JoinSet::new());
    for _ in 0..3 {
        let mut receiver = sender.subscribe();
        set.spawn(async move { receiver.recv().await });
    }
    sender.send(7).unwrap();
    assert_eq!(set.join_all().await, [Ok(7), Ok(7), Ok(7)]);
}

#[gmp::test]
async fn a_thread_that_sleeps_is_no_hang() {
    let (sender, receiver) = oneshot::channel();
    thread::spawn(move || (thread::sleep(millis(10)), sender.send(())));
    receiver.await.unwrap();
}

#[gmp::test]
async fn sockets_work() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    spawn(async move { listener.accept().await?.0.write_u32(7).await });
    let mut stream = TcpStream::connect(address).await.unwrap();
    assert_eq!(stream.read_u32().await.unwrap(), 7);
}

#[test]
fn tasks_run_outside_block_on_and_are_dropped_with_their_runtime() {
    for _ in 0..2 {
        let (runtime, held) = (runtime::Runtime::new().unwrap(), Arc::new(()));
        let ((sender, receiver), own) = (std::sync::mpsc::channel(), held.clone());
        runtime.spawn(async move {
            sender.send(()).unwrap();
            sleep(Duration::from_secs(3600)).await;
            drop(own);
        });
        receiver.recv().unwrap();
        drop(runtime);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}

#[test]
fn a_shutdown_need_not_wait_for_a_closure() {
    let (runtime, (release, released)) =
        (runtime::Runtime::new().unwrap(), oneshot::channel::<()>());
    let handle = runtime.handle().clone();
    runtime.spawn_blocking(|| released.blocking_recv());
    runtime.shutdown_timeout(millis(1));
    assert!(
        handle
            .block_on(handle.spawn(async {}))
            .unwrap_err()
            .is_cancelled()
    );
    drop(release);
}
