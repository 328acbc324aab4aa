//! Tasks on the real clock, and the steps by which they meet. Whatever order the tasks run in, each
//! logs the same.

use std::future::pending;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::api::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use super::api::runtime::Handle;
use super::api::sync::{Mutex, Notify, RwLock, Semaphore, broadcast, mpsc, watch};
use super::api::task::{self, JoinSet, yield_now};
use super::api::time::{Instant, timeout};
use super::tasks::{Witness, plain};
use super::world::Scope;
use super::{Outcome, api, done, io, millis, sequence, show};
use crate::log::SHUTDOWN;
use crate::program::{Op, Shared, Step};
use futures::future::BoxFuture;

/// A self-contained step that is still pending after so many polls is given up. Nobody else has its
/// objects, so it might wait for ever.
const POLLS: u32 = 4;

/// The locks that all tasks share. Each guards a count that overlapping holders would get wrong.
pub struct Commons {
    mutex: Mutex<()>,
    rwlock: RwLock<()>,
    semaphore: Semaphore,
    counts: [AtomicU32; 3],
}

impl Commons {
    pub fn new() -> Commons {
        Commons {
            mutex: Mutex::new(()),
            rwlock: RwLock::new(()),
            semaphore: Semaphore::new(3),
            counts: Default::default(),
        }
    }

    pub fn totals(&self) -> String {
        format!("the locks were held {:?} times", self.counts)
    }
}

/// Runs the steps of one task.
pub fn script(scope: Scope, steps: &'static [Step]) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let mut beside = Vec::new();
        // What is left of the budget depends on whether a step had to wait. On tokio a task that
        // has just been spawned or woken may even go on with another's.
        let mut budget_is_known = false;
        for step in steps {
            let mut future = sequence(scope, slice::from_ref(step));
            match step.op {
                Op::Shared(Shared::Beside) => {
                    beside.push((step, task::spawn(script(scope.apart(step.id), &step.body))));
                }
                Op::Shared(_) | Op::File(_) | Op::Blocking(_) => {
                    future.await;
                    budget_is_known = false;
                }
                _ => {
                    if !std::mem::replace(&mut budget_is_known, true) {
                        yield_now().await;
                    }
                    for _ in 0..POLLS {
                        if futures::poll!(&mut future).is_ready() {
                            break;
                        }
                        scope.log(step, "is pending");
                        yield_now().await;
                    }
                }
            }
        }
        for (step, task) in beside {
            scope.log(step, &format!("{:?}", plain(task.await)));
        }
    })
}

pub async fn shared(op: Shared, scope: Scope, step: &'static Step) -> Outcome {
    let apart = || script(scope.apart(step.id), &step.body);
    let commons = &scope.run.commons;
    match op {
        Shared::Beside => unreachable!("the script awaits it"),
        Shared::Child => show(plain(task::spawn(apart()).await)),
        Shared::Local => show(plain(task::spawn_local(apart()).await)),
        Shared::Crowd => {
            let member = |index| {
                let body = script(scope.apart(format!("{}-{index}", step.id)), &step.body);
                futures::FutureExt::map(body, move |()| index)
            };
            let set: JoinSet<u32> = (0..step.amount).map(member).collect();
            let mut indexes = set.join_all().await;
            indexes.sort_unstable();
            show(indexes)
        }
        Shared::Cancel => {
            let task = task::spawn(doomed(scope, step));
            for _ in 0..step.amount {
                yield_now().await;
            }
            task.abort();
            show(plain(task.await))
        }
        Shared::Linger => {
            let mut witness = scope;
            witness.lane = scope.lane.and(Some(SHUTDOWN));
            task::spawn(doomed(witness, step));
            done()
        }
        Shared::Closure => {
            let (handle, body) = (Handle::current(), apart());
            show(plain(
                task::spawn_blocking(move || handle.block_on(body)).await,
            ))
        }
        Shared::InPlace => {
            task::block_in_place(|| Handle::current().block_on(apart()));
            done()
        }
        Shared::Nap => {
            let (start, length) = (Instant::now(), millis(step.amount));
            let result = timeout(length, pending::<()>()).await;
            show((result, start.elapsed() >= length))
        }
        Shared::Mutex => count(commons.mutex.lock().await, &commons.counts[0], scope, step).await,
        Shared::RwLock if step.amount == 0 => {
            look(commons.rwlock.read().await, &commons.counts[1], scope, step).await
        }
        Shared::RwLock => {
            count(
                commons.rwlock.write().await,
                &commons.counts[1],
                scope,
                step,
            )
            .await
        }
        Shared::Semaphore if step.amount == 0 => {
            look(
                commons.semaphore.acquire().await,
                &commons.counts[2],
                scope,
                step,
            )
            .await
        }
        Shared::Semaphore => {
            count(
                commons.semaphore.acquire_many(3).await,
                &commons.counts[2],
                scope,
                step,
            )
            .await
        }
        Shared::ViaMpsc => {
            let (tx, mut rx) = mpsc::channel(scope.run.setup.capacity);
            let send = async move |n| tx.send(n).await.is_ok();
            stream!(scope, step, send, rx.recv().await)
        }
        Shared::ViaThread => {
            let channel = || mpsc::channel(scope.run.setup.capacity);
            let ((tx, mut inbox), (outbox, mut rx)) = (channel(), channel());
            std::thread::spawn(move || {
                while (inbox.blocking_recv()).is_some_and(|n| outbox.blocking_send(n).is_ok()) {}
            });
            let send = async move |n| tx.send(n).await.is_ok();
            stream!(scope, step, send, rx.recv().await)
        }
        Shared::ViaUnbounded => {
            let (tx, mut rx) = mpsc::unbounded_channel();
            let send = async move |n| tx.send(n).is_ok();
            stream!(scope, step, send, rx.recv().await)
        }
        Shared::ViaBroadcast => {
            let (tx, mut rx) = broadcast::channel(step.amount as usize + 1);
            let send = async move |n| tx.send(n).is_ok();
            stream!(scope, step, send, rx.recv().await.ok())
        }
        Shared::ViaWatch => {
            // A receiver may miss values, but not the last.
            let (tx, mut rx) = watch::channel(0);
            let (send, mut last) = (async move |n| tx.send(n).is_ok(), None);
            stream!(scope, step, send, {
                while rx.changed().await.is_ok() {
                    last = Some(*rx.borrow_and_update());
                }
                last.take()
            })
        }
        Shared::ViaNotify => {
            let ours = Arc::new((Notify::new(), Notify::new()));
            let (theirs, mut turns) = (ours.clone(), 0..step.amount);
            let send = async move |_| {
                theirs.0.notify_one();
                theirs.1.notified().await;
                true
            };
            stream!(scope, step, send, {
                let turn = turns.next();
                if turn.is_some() {
                    ours.0.notified().await;
                    ours.1.notify_one();
                }
                turn
            })
        }
        Shared::ViaDuplex => {
            via_bytes(api::io::duplex(scope.run.setup.capacity), scope, step).await
        }
        Shared::ViaPipe => via_bytes(api::net::unix::pipe::pipe().unwrap(), scope, step).await,
    }
}

/// A task that never ends by itself. Only its drop is logged.
fn doomed(scope: Scope, step: &'static Step) -> impl Future<Output = ()> {
    let witness = Witness(scope, step);
    async move {
        let _witness = witness;
        script(Scope::new(scope.run, None), &step.body).await;
        pending().await
    }
}

/// Runs the step's body under a guard that excludes all others, and counts that.
async fn count<G>(guard: G, count: &AtomicU32, scope: Scope, step: &'static Step) -> Outcome {
    let before = count.load(Relaxed);
    let outcome = look(&(), count, scope, step).await;
    count.store(before + u32::from(scope.lane.is_some()), Relaxed);
    drop(guard);
    outcome
}

/// Runs the step's body under a guard, and tells whether the count has stood still.
async fn look<G>(_guard: G, count: &AtomicU32, scope: Scope, step: &'static Step) -> Outcome {
    let before = count.load(Relaxed);
    yield_now().await;
    script(scope, &step.body).await;
    show(count.load(Relaxed) == before)
}

/// Spawns a task that sends the numbers below the step's amount, and runs the step's body halfway.
/// Receives them until there is none. A function would need a bound for "this closure's future is
/// `Send`", which Rust lacks.
macro_rules! stream {
    ($scope:ident, $step:ident, $send:ident, $receive:expr) => {{
        let mut body = Some(script($scope.apart($step.id), &$step.body));
        let sender = task::spawn(async move {
            #[allow(unused_mut)]
            let (mut send, mut all_sent) = ($send, true);
            for number in 0..$step.amount {
                if let Some(body) = body.take_if(|_| number == $step.amount / 2) {
                    body.await;
                }
                all_sent &= send(number).await;
            }
            all_sent
        });
        let mut got = Vec::new();
        while let Some(number) = $receive {
            got.extend(u32::to_le_bytes(number));
        }
        show((io::digest(&got), plain(sender.await)))
    }};
}
use stream;

async fn via_bytes(
    (mut tx, mut rx): (
        impl AsyncWrite + Unpin + Send + 'static,
        impl AsyncRead + Unpin,
    ),
    scope: Scope,
    step: &'static Step,
) -> Outcome {
    let send = async move |n| tx.write_u32(n).await.is_ok();
    stream!(scope, step, send, rx.read_u32().await.ok())
}
