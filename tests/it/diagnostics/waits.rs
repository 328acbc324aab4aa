//! The awaited dump: where tasks wait, on what, and for how long.

use std::future::{pending, poll_fn};
use std::hint::{black_box, spin_loop};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::time::Duration;

use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use gmp::io::AsyncReadExt;
use gmp::runtime::{Builder, Dump, Handle, TaskGroup, TaskKind, TaskState, WaitKind};
use gmp::sync::{Barrier, Mutex, Notify, RwLock, Semaphore, broadcast, mpsc, oneshot, watch};
use gmp::task::{self, JoinSet, LocalSet, yield_now};
use gmp::time::sleep;

use super::{AWKWARD, gate};
use crate::support::{PATIENCE, on_each_runtime, watchdog};

/// Waits for the tasks to get to where `wanted` says, and returns the dump that shows them there.
pub async fn dump_where(wanted: impl Fn(&Dump) -> bool) -> Dump {
    loop {
        let dump = Handle::current().dump().await;
        println!("{dump}");
        if wanted(&dump) {
            return dump;
        }
    }
}

fn group_of(dump: &Dump, id: task::Id) -> Option<&TaskGroup> {
    dump.groups().iter().find(|it| it.ids().any(|it| it == id))
}

/// What the group waits on, each with the innermost line of this file.
pub fn waits(group: &TaskGroup) -> Vec<(WaitKind, u32)> {
    let line = |wait: &gmp::runtime::Wait| {
        let mut frames = wait.frames().iter();
        let own = frames.find(|it| it.file().is_some_and(|it| it.contains("tests/it/")));
        (wait.kind(), own.and_then(|it| it.line()).unwrap_or(0))
    };
    group.waits().iter().map(line).collect()
}

#[test]
fn each_kind_of_wait_is_told_with_its_line() {
    on_each_runtime(async || {
        let (mutex, rwlock) = (Arc::new(Mutex::new(())), Arc::new(RwLock::new(())));
        let _held = (
            mutex.clone().lock_owned().await,
            rwlock.clone().read_owned().await,
        );
        let (_sender, mut receiver) = mpsc::channel::<()>(1);
        let (full, _receiver) = mpsc::channel(1);
        full.send(()).await.unwrap();
        let (_sender, once) = oneshot::channel::<()>();
        let (_sender, mut watched) = watch::channel(());
        let (_sender, mut cast) = broadcast::channel::<()>(1);
        let (_sender, foreign) = futures::channel::oneshot::channel::<()>();
        let (_other_end, mut pipe) = gmp::io::duplex(1);
        let listener = gmp::net::TcpListener::bind("127.0.0.1:0").await?;
        let mut set = JoinSet::from_iter([pending::<()>()]);
        let mut many = FuturesUnordered::from_iter([sleep(PATIENCE)]);

        let yields = stream::repeat(()).any(|()| yield_now().map(|()| false));

        let mut cases = Vec::new();
        macro_rules! case {
            ($kind:ident, $task:expr) => {
                cases.push((gmp::spawn($task).id(), WaitKind::$kind, line!()))
            };
        }
        case!(Lock, async move { drop(mutex.lock().await) });
        case!(Lock, async move { drop(rwlock.write().await) });
        case!(Channel, async move { receiver.recv().await });
        case!(Channel, async move { full.send(()).await });
        case!(Channel, async move { once.await.ok() });
        case!(Channel, async move { watched.changed().await });
        case!(Channel, async move { cast.recv().await });
        case!(Channel, async move { pipe.read_u8().await });
        case!(Semaphore, async { drop(Semaphore::new(0).acquire().await) });
        case!(Notification, async { Notify::new().notified().await });
        case!(Notification, async { Barrier::new(2).wait().await });
        case!(Socket, async move { listener.accept().await });
        case!(Timer, async { sleep(PATIENCE).await });
        case!(Task, async { gmp::spawn(pending::<()>()).await });
        case!(Task, async move { set.join_next().await });
        case!(Turn, async move { Some(yields.await) });
        case!(Other, async move { foreign.await.ok() });
        case!(Other, async move { many.next().await });

        let found = |dump: &Dump, id| group_of(dump, id).map(waits).unwrap_or_default();
        let has_answered = |dump: &Dump, id| {
            group_of(dump, id)
                .is_some_and(|it| it.state() == TaskState::Waiting && !it.waits().is_empty())
        };
        let dump = dump_where(|dump| cases.iter().all(|it| has_answered(dump, it.0))).await;
        for &(id, kind, line) in &cases {
            assert_eq!(found(&dump, id), [(kind, line)]);
        }
        assert!(dump.deadlocks().is_empty() && !dump.is_sampled());
        Ok(())
    });
}

async fn wait_at_one_of_two_lines(first: bool) {
    match first {
        true => sleep(PATIENCE).await,
        false => sleep(2 * PATIENCE).await,
    }
}

#[test]
fn tasks_of_one_site_are_grouped_by_their_stack_and_names_stay_text() {
    on_each_runtime(async || {
        for index in 0..30 {
            let named = task::Builder::new().name(AWKWARD);
            named.spawn(wait_at_one_of_two_lines(index % 3 == 0))?;
        }
        let counts = |dump: &Dump| Vec::from_iter(dump.groups().iter().map(TaskGroup::count));
        let dump = dump_where(|dump| {
            dump.not_started() == 0
                && counts(dump) == [20, 10, 1]
                && !dump.groups()[1].waits().is_empty()
        })
        .await;
        let [most, fewer, root] = dump.groups() else {
            unreachable!()
        };
        assert_eq!(waits(most)[0].1, waits(fewer)[0].1 + 1);
        assert_eq!(most.spawned_at(), fewer.spawned_at());
        assert_eq!((most.kind(), root.kind()), (TaskKind::Task, TaskKind::Root));
        assert!(most.names().eq([AWKWARD]));
        let text = dump.to_string();
        assert!(text.starts_with(&format!("31 tasks\n\n20 tasks {AWKWARD:?}: waiting for ")));
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'));
        assert!(!text.contains("gmp::") && !text.contains("/rustc/"));
        // The plain form is untouched.
        assert_eq!(dump.sites()[0].spawned_at(), most.spawned_at().unwrap());
        assert!(Handle::current().dump().groups().is_empty());
        Ok(())
    });
}

#[test]
fn a_wait_grows_older_through_dumps_until_the_task_is_really_woken() {
    on_each_runtime(async || {
        let (sender, mut receiver) = mpsc::channel::<oneshot::Sender<()>>(1);
        let began = std::time::Instant::now();
        let task = gmp::spawn(async move {
            while let Some(reply) = receiver.recv().await {
                reply.send(()).unwrap();
            }
        });
        let waited = |dump: &Dump| Some(*group_of(dump, task.id())?.waited()?.end());
        let tick = Duration::from_millis(150);
        let old = dump_where(|dump| waited(dump) > Some(4 * tick)).await;
        assert!(waited(&old) < Some(began.elapsed() + tick));

        let (began, (reply, replied)) = (std::time::Instant::now(), oneshot::channel());
        sender.send(reply).await.unwrap();
        replied.await.unwrap();
        let new = dump_where(|dump| waited(dump).is_some()).await;
        assert!(waited(&new) < Some(began.elapsed() + tick));
        Ok(())
    });
}

#[test]
fn the_root_and_a_local_sets_tasks_are_there_without_each_others_frames() {
    on_each_runtime(async || {
        let set = LocalSet::new();
        let local = set.spawn_local(async { sleep(PATIENCE).await });
        let is_there =
            |dump: &Dump| group_of(dump, local.id()).is_some_and(|it| !it.waits().is_empty());
        let dump = set.run_until(dump_where(is_there)).await;
        let group = group_of(&dump, local.id()).unwrap();
        assert_eq!(group.kind(), TaskKind::Local);
        assert_eq!(group.waits()[0].frames().len(), 1);
        let root = dump.groups().iter().find(|it| it.kind() == TaskKind::Root);
        assert!(
            root.unwrap()
                .spawned_at()
                .unwrap()
                .file()
                .ends_with("support.rs")
        );

        // Nothing runs the set now.
        let dump = Handle::current().dump().await;
        assert!(group_of(&dump, local.id()).unwrap().waits().is_empty());
        assert!(dump.to_string().contains("could not be asked"));
        Ok(())
    });
}

#[inline(never)]
fn spin_until(done: &AtomicBool) {
    while !done.load(SeqCst) {
        spin_loop();
    }
    black_box(());
}

#[test]
fn stuck_polls_and_closures_have_their_threads_stacks() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    static DONE: AtomicBool = AtomicBool::new(false);
    let runtime = Builder::new_multi_thread()
        .worker_threads(3)
        .build()
        .unwrap();
    let (held, (open, wait)) = (LOCK.lock(), gate());
    let closure = runtime.spawn_blocking(wait);
    let first_poll = runtime.spawn(async { drop(LOCK.lock()) });
    let later_poll = runtime.spawn(async {
        yield_now().await;
        spin_until(&DONE);
    });
    let expected = [
        (closure.id(), TaskKind::Blocking, WaitKind::BlockingCall),
        (first_poll.id(), TaskKind::Task, WaitKind::StdLock),
        (later_poll.id(), TaskKind::Task, WaitKind::Computation),
    ];
    let handle = runtime.handle().clone();
    let dump = watchdog(move || {
        handle.block_on(dump_where(|dump| {
            let has_site = group_of(dump, expected[2].0)
                .and_then(TaskGroup::spawned_at)
                .is_some();
            has_site
                && expected.iter().all(|&(id, kind, wait)| {
                    group_of(dump, id).is_some_and(|group| {
                        (group.kind(), group.state()) == (kind, TaskState::Running)
                            && waits(group).iter().any(|it| it.0 == wait && it.1 > 0)
                    })
                })
        }))
    });
    DONE.store(true, SeqCst);
    drop((held, open));
    assert_eq!(
        waits(group_of(&dump, first_poll.id()).unwrap())[0].1,
        first_poll_line()
    );
    assert!(dump.to_string().contains("spin_until at "));

    fn first_poll_line() -> u32 {
        let mut lines = include_str!("waits.rs").lines();
        lines
            .position(|it| it.contains("drop(LOCK.lock())"))
            .unwrap() as u32
            + 1
    }
}

#[test]
#[allow(
    clippy::async_yields_async,
    reason = "with `taskdump`, a dump is a future"
)]
fn a_crowd_is_sampled_and_a_small_site_beside_it_is_not() {
    const CROWD: usize = 100_000;
    static POLLS: AtomicUsize = AtomicUsize::new(0);
    watchdog(|| {
        let runtime = Builder::new_current_thread().build().unwrap();
        for _ in 0..CROWD {
            runtime.spawn(poll_fn(|_| {
                POLLS.fetch_add(1, SeqCst);
                Poll::<()>::Pending
            }));
        }
        let few = [(); 7].map(|()| runtime.spawn(pending::<()>()));
        let last = runtime.spawn(async {});
        let dump = runtime.block_on(async {
            last.await.unwrap();
            Handle::current().dump().await
        });
        assert!(dump.is_sampled() && POLLS.load(SeqCst) < CROWD + 35_000);
        let crowd = dump.groups().iter().filter(|it| it.count() > 7);
        assert!(crowd.map(TaskGroup::count).sum::<usize>().abs_diff(CROWD) < 10);
        assert!(few.iter().all(|it| group_of(&dump, it.id()).is_some()));
        assert!(dump.to_string().contains(" of 100007 tasks"), "{dump}");
    });
}

#[test]
fn a_dump_of_a_runtime_that_is_gone_is_empty() {
    let runtime = Builder::new_current_thread().build().unwrap();
    let dump = runtime.handle().dump();
    drop(runtime);
    let dump = watchdog(|| futures::executor::block_on(dump.into_future()));
    assert!(dump.groups().is_empty());
}
