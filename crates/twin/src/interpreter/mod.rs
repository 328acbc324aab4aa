//! Runs a program. This folder is compiled twice, and `api` is gmp or tokio.
//!
//! The process ends with the run, so what steps share is leaked and borrowed for `'static`.

mod channels;
mod flow;
mod io;
mod locks;
mod shared;
mod tasks;
mod waking;
mod world;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::api;
use crate::log::{LEFT_BEHIND, SHUTDOWN};
use crate::program::{Flavor, Flow, Op, Program, Root, Setup, Step};
use api::runtime::{Builder, Runtime};
use api::task::LocalSet;
use api::time::timeout;
use world::{Run, Scope};

/// On a paused clock, a `block_on` that is stuck ends after this long, and so at once.
const STUCK: Duration = Duration::from_secs(3600);

pub fn run(program: &'static Program, folder: &Path, log: fs::File) {
    let runtime = build(&program.setup);
    let run = runtime.block_on(async { Run::new(program.setup, folder, log) });
    let scope = Scope::new(run, Some("main".into()));
    for _ in 0..program.setup.neighbours {
        runtime.spawn(async {
            loop {
                api::task::yield_now().await;
            }
        });
    }
    let mut set = LocalSet::new();
    for step in &program.steps {
        let result = catch_unwind(AssertUnwindSafe(|| root(scope, step, &runtime, &mut set)));
        run.log(
            "main",
            &format!("#{} {}", step.id, result.unwrap_or("panicked")),
        );
    }
    run.shutting_down.store(true, Relaxed);
    let handles = tasks::take_handles(scope);
    let inside = runtime.enter();
    drop((set, inside));
    drop(runtime);
    for handle in handles {
        let result = handle.now_or_never().map(tasks::plain);
        run.log(
            "main",
            &format!("after the shutdown, a handle says {result:?}"),
        );
    }
    run.log(SHUTDOWN, &run.commons.totals());
    for (lane, path) in run.files.lock().unwrap().iter() {
        let bytes = fs::read(path).unwrap();
        // An empty file says nothing that gmp would have to match.
        if *lane != LEFT_BEHIND || !bytes.is_empty() {
            let name = path.file_name().unwrap();
            run.log(lane, &format!("{name:?} holds {}", io::digest(&bytes)));
        }
    }
}

fn build(setup: &Setup) -> Runtime {
    let mut builder = match setup.flavor {
        Flavor::Paused | Flavor::CurrentThread => Builder::new_current_thread(),
        Flavor::Workers(_) => Builder::new_multi_thread(),
    };
    if let Flavor::Workers(count) = setup.flavor {
        super::keep_rescue(builder.worker_threads(count));
    }
    if let Some(polls) = setup.event_interval {
        builder.event_interval(polls);
    }
    if let Some(polls) = setup.global_queue_interval {
        builder.global_queue_interval(polls);
    }
    (builder.enable_all().start_paused(setup.is_paused()))
        .max_blocking_threads(setup.blocking_threads)
        .build()
        .unwrap()
}

fn root(scope: Scope, step: &'static Step, runtime: &Runtime, set: &mut LocalSet) -> &'static str {
    let Op::Root(op) = step.op else {
        unreachable!("only a root stands at the top")
    };
    let body = async {
        match scope.run.setup.is_paused() {
            true => timeout(STUCK, sequence(scope, &step.body)).await.is_ok(),
            false => {
                shared::script(scope, &step.body).await;
                true
            }
        }
    };
    let ended = match op {
        Root::BlockOn => runtime.block_on(body),
        Root::RunUntil => set.block_on(runtime, body),
        Root::AwaitLocalSet => runtime.block_on(async { timeout(STUCK, set).await.is_ok() }),
        Root::DropLocalSet => {
            runtime.block_on(async { *set = LocalSet::new() });
            true
        }
        Root::Enter => {
            let _inside = (runtime.enter(), set.enter());
            sequence(scope, &step.body).now_or_never().is_some()
        }
    };
    if ended { "ended" } else { "is stuck" }
}

/// Runs steps one after another. What they defer is dropped at the end, or with the future.
fn sequence(scope: Scope, steps: &'static [Step]) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let mut deferred = Vec::new();
        for step in steps {
            if step.op == Flow::Defer.into() {
                deferred.push(flow::Deferred(scope, step));
            } else {
                let result = perform(scope, step).await;
                scope.log(step, result.as_deref().unwrap_or("has no object"));
            }
        }
    })
}

/// What a step logs. `None` if its object is gone, or in use by another step.
type Outcome = Option<String>;

fn show(value: impl std::fmt::Debug) -> Outcome {
    Some(format!("{value:?}"))
}

fn done() -> Outcome {
    Some("done".into())
}

fn millis(amount: u32) -> Duration {
    Duration::from_millis(amount.into())
}

fn perform(scope: Scope, step: &'static Step) -> BoxFuture<'static, Outcome> {
    match step.op {
        Op::Mpsc(op) => channels::bounded(op, scope, step).boxed(),
        Op::Unbounded(op) => channels::unbounded(op, scope, step).boxed(),
        Op::Oneshot(op) => channels::oneshot(op, scope, step).boxed(),
        Op::Broadcast(op) => channels::broadcast(op, scope, step).boxed(),
        Op::Watch(op) => channels::watch(op, scope, step).boxed(),
        Op::Lock(op) => locks::lock(op, scope, step).boxed(),
        Op::Semaphore(op) => locks::semaphore(op, scope, step).boxed(),
        Op::Notify(op) => locks::notify(op, scope, step).boxed(),
        Op::Once(op) => locks::once(op, scope, step).boxed(),
        Op::Flow(op) => flow::flow(op, scope, step).boxed(),
        Op::Time(op) => flow::time(op, scope, step).boxed(),
        Op::Task(op) => tasks::task(op, scope, step).boxed(),
        Op::JoinSet(op) => tasks::join_set(op, scope, step).boxed(),
        Op::Blocking(op) => tasks::blocking(op, scope, step).boxed(),
        Op::File(op) => io::file(op, scope, step).boxed(),
        Op::Duplex(op) => io::duplex(op, scope, step).boxed(),
        Op::Pipe(op) => io::pipe(op, scope, step).boxed(),
        Op::Shared(op) => shared::shared(op, scope, step).boxed(),
        Op::Root(_) => unreachable!("a root stands only at the top"),
    }
}
