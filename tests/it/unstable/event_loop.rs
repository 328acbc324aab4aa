use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use gmp::runtime::event_loop::EventLoop;
use gmp::runtime::{Builder, UnhandledPanic};
use gmp::sync::oneshot;
use gmp::time::{Instant, sleep};

use crate::support::{panic_message, watchdog};

const NOW: Option<Duration> = Some(Duration::ZERO);
const HOUR: Duration = Duration::from_secs(3600);

fn builder() -> Builder {
    let mut builder = Builder::new_current_thread();
    builder.enable_all();
    builder
}

/// A loop, and where its calls to the host arrive.
fn with_callback(builder: &mut Builder) -> (EventLoop, mpsc::Receiver<()>) {
    let (call, calls) = mpsc::channel();
    let events = builder
        .on_work_available(move || _ = call.send(()))
        .build_event_loop();
    (events.unwrap(), calls)
}

fn settle(events: &mut EventLoop) {
    events.tick(3);
    while events.next_sleep() == NOW {
        events.tick(3);
    }
}

#[cfg(unix)]
fn is_readable(events: &EventLoop, millis: i32) -> bool {
    let mut query = libc::pollfd {
        fd: events.event_fd().unwrap(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: `query` is one valid `pollfd`.
    unsafe { libc::poll(&mut query, 1, millis) > 0 }
}

/// A thread wakes a task again and again, each time as the host is about to wait. A host that
/// missed one would wait for ever.
fn rally(mut events: EventLoop, wait: impl Fn(&mut EventLoop)) {
    let (serve, mut served) = gmp::sync::mpsc::unbounded_channel();
    let (reply, replies) = mpsc::channel();
    let task = events.handle().spawn(async move {
        while let Some(()) = served.recv().await {
            reply.send(()).unwrap();
        }
    });
    let player =
        thread::spawn(move || (0..2_000).all(|_| serve.send(()).is_ok() && replies.recv().is_ok()));
    while !task.is_finished() {
        wait(&mut events);
        settle(&mut events);
    }
    assert!(player.join().unwrap());
}

#[test]
fn no_wake_from_another_thread_is_missed_however_the_host_waits() {
    watchdog(|| {
        for mut builder in [builder(), Builder::new_current_thread()] {
            let (events, calls) = with_callback(&mut builder);
            rally(events, |_| calls.recv().unwrap());
            rally(builder.build_event_loop().unwrap(), |events| {
                events.park(None)
            });
        }
        #[cfg(unix)]
        rally(builder().build_event_loop().unwrap(), |events| {
            _ = is_readable(events, -1)
        });
    });
}

#[test]
fn the_host_is_called_once_between_ticks_and_never_from_one_or_after_the_end() {
    let (mut events, calls) = with_callback(&mut builder());
    let (keep, kept) = oneshot::channel::<()>();
    events.handle().spawn(kept);
    events
        .handle()
        .spawn(async { gmp::spawn(async { (keep, sleep(HOUR).await) }).await });
    assert_eq!(calls.try_iter().count(), 1);
    assert_eq!([events.tick(2), events.tick(2), events.tick(2)], [2, 1, 0]);
    assert_eq!(events.tick_with(2, || drop(gmp::spawn(async {}))).0, 1);
    assert!((HOUR / 2..=HOUR).contains(&events.next_sleep().unwrap()));
    assert_eq!(calls.try_iter().count(), 0);

    let unparker = events.unparker();
    unparker.unpark();
    assert_eq!((calls.try_iter().count(), events.next_sleep()), (1, NOW));
    events.park(None);
    assert_ne!(events.next_sleep(), NOW);
    drop(events);
    unparker.unpark();
    assert_eq!(calls.try_iter().count(), 0);
}

#[test]
fn a_timer_from_outside_calls_the_host_and_goes_from_its_sleep_when_dropped() {
    let (mut events, calls) = with_callback(&mut builder());
    for length in [HOUR, 2 * HOUR] {
        let mut timer = Box::pin(
            events
                .handle()
                .block_on(async { [sleep(length)] })
                .into_iter()
                .next()
                .unwrap(),
        );
        assert_eq!((&mut timer).now_or_never(), None);
        assert_eq!(calls.try_iter().count(), 1);
        settle(&mut events);
        assert!(events.next_sleep().unwrap() > length * 3 / 4);
        drop(timer);
        assert_eq!(events.next_sleep(), None);
    }
}

#[cfg(unix)]
#[test]
fn the_descriptor_is_readable_for_sockets_and_a_full_batch_asks_for_another_tick() {
    watchdog(|| {
        let mut events = builder()
            .max_io_events_per_tick(2)
            .build_event_loop()
            .unwrap();
        let pairs = [(); 5].map(|()| {
            let _inside = events.enter();
            let (near, far) = gmp::net::UnixStream::pair().unwrap();
            (
                gmp::spawn(async move { near.readable().await }),
                far.into_std().unwrap(),
            )
        });
        settle(&mut events);
        assert!(!is_readable(&events, 0));
        for (_, far) in &pairs {
            std::io::Write::write_all(&mut &*far, b"x").unwrap();
        }
        assert!(is_readable(&events, 0));
        assert_eq!((events.tick(10), events.next_sleep()), (2, NOW));
        settle(&mut events);
        assert!(pairs.iter().all(|(task, _)| task.is_finished()));
    });
}

#[test]
fn a_paused_clock_moves_only_when_nothing_else_can_happen() {
    watchdog(|| {
        let mut events = builder().start_paused(true).build_event_loop().unwrap();
        let handle = events.handle().clone();
        let now = || handle.block_on(async { Instant::now() });
        let start = now();
        let (release, released) = mpsc::channel::<()>();
        handle.spawn_blocking(move || released.recv());
        let task = handle.spawn(async { sleep(HOUR).await });
        settle(&mut events);
        // The closure holds the clock, so this timeout is real.
        events.park(Some(Duration::from_millis(1)));
        assert_eq!((now(), events.next_sleep()), (start, Some(HOUR)));

        drop(release);
        while now() == start {
            events.park(Some(HOUR / 4));
        }
        assert_eq!(now() - start, HOUR / 4);
        assert_eq!(events.tick(1), 1);
        assert!(task.is_finished() && now() - start == HOUR);
    });
}

#[test]
fn a_local_loop_runs_tasks_that_are_not_send_on_the_real_clock() {
    watchdog(|| {
        let mut events = builder()
            .build_local_event_loop(Default::default())
            .unwrap();
        let shared = Rc::new(4);
        let task = events
            .spawn_local(async move { sleep(Duration::from_millis(1)).map(|()| *shared).await });
        while !task.is_finished() {
            events.park_and_tick(None, 1);
        }
        assert_eq!(task.now_or_never().unwrap().unwrap(), 4);
    });
}

#[test]
fn misuse_and_panics_are_reported_and_lose_no_work() {
    let threaded = || Builder::new_multi_thread().build_event_loop();
    assert!(panic_message(threaded).contains("new_current_thread"));
    assert!(
        panic_message(|| builder().on_work_available(|| ()).build()).contains("build_event_loop")
    );

    let mut events = (builder().on_work_available(|| panic!("contained")))
        .unhandled_panic(UnhandledPanic::ShutdownRuntime)
        .build_event_loop()
        .unwrap();
    let spawn_and_panic = || {
        gmp::spawn(async {});
        panic!("meant")
    };
    assert_eq!(
        panic_message(|| events.tick_with(1, spawn_and_panic)),
        "meant"
    );
    assert_eq!((events.next_sleep(), events.tick(1)), (NOW, 1));

    events.handle().spawn(async { panic!("meant") });
    assert!(panic_message(|| events.tick(1)).contains("unhandled panic"));
    assert!(panic_message(|| events.park(None)).contains("unhandled panic"));
}

#[test]
fn the_hosts_callback_may_enter_a_runtime() {
    let (other, (call, calls)) = (builder().build().unwrap(), mpsc::channel());
    let handle = other.handle().clone();
    let mut events = builder()
        .on_work_available(move || {
            let _entered = handle.enter();
            _ = call.send(());
        })
        .build_event_loop()
        .unwrap();
    settle(&mut events);
    let own = events.handle().clone();
    let _entered = own.enter();
    calls.try_iter().for_each(drop);
    gmp::spawn(async {});
    assert_eq!(calls.try_recv(), Ok(()));
}
