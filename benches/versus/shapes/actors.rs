//! Tasks that own some state and answer requests.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use super::harness::{runtime, spawn_each, start, sum, sum_below, time};
use super::rt::sync::{mpsc, oneshot, watch};
use super::rt::time::{Instant, sleep, timeout};
use super::rt::{self, task::spawn_local};
use crate::shape::{Job, Sample};
use crate::work::Work;

/// A deadline that is armed and never reached.
pub const PATIENCE: Duration = Duration::from_secs(30);

type Request = (u64, oneshot::Sender<u64>);

async fn serve(mut requests: mpsc::Receiver<Request>, work: Work) {
    while let Some((item, reply)) = requests.recv().await {
        reply.send(work.on(item)).unwrap();
    }
}

pub async fn ask(actor: &mpsc::Sender<Request>, item: u64) -> u64 {
    let (reply, answer) = oneshot::channel();
    actor.send((item, reply)).await.unwrap();
    answer.await.unwrap()
}

/// The actor works on each request, and the client on each answer.
pub async fn clients_of_one(job: Job, clients: u64) {
    let each = job.share(clients);
    let (actor, requests) = mpsc::channel(32);
    start(serve(requests, job.work));
    let tasks = spawn_each(clients, |_| {
        let actor = actor.clone();
        async move {
            for item in 0..each {
                assert_eq!(job.work.on(ask(&actor, item).await), item);
            }
            each
        }
    });
    assert_eq!(sum(tasks).await, job.items);
}

/// Each caller has an actor of its own. A pair does best on one core, and the pairs on all.
pub async fn callers_with_actors(job: Job) {
    const CALLERS: u64 = 32;
    let items = job.share(CALLERS);
    let callers = spawn_each(CALLERS, |_| async move {
        let (actor, requests) = mpsc::channel(64);
        start(serve(requests, job.work));
        for item in 0..items {
            assert_eq!(ask(&actor, item).await, item);
        }
        items
    });
    assert_eq!(sum(callers).await, job.items);
}

/// Each message carries the channel for its answer.
pub async fn oneshot_rally(job: Job) {
    struct Ball(u64, oneshot::Sender<Ball>);

    let (mut out, mut theirs) = oneshot::channel::<Ball>();
    let partner = start(async move {
        while let Ok(Ball(item, reply)) = theirs.await {
            let next;
            (next, theirs) = oneshot::channel();
            assert!(reply.send(Ball(job.work.on(item), next)).is_ok());
        }
    });
    for item in 0..job.items {
        let (reply, answer) = oneshot::channel();
        assert!(out.send(Ball(item, reply)).is_ok());
        let Ball(returned, next) = answer.await.unwrap();
        assert_eq!(returned, item);
        out = next;
    }
    drop(out);
    partner.await.unwrap();
}

/// What an async test does: start a small service, call it under a timeout, and stop it.
pub async fn unit_tests(job: Job) {
    const CALLS: u64 = 4;
    for _ in 0..job.share(CALLS) {
        let (actor, requests) = mpsc::channel(8);
        let service = rt::spawn(serve(requests, job.work));
        for item in 0..CALLS {
            assert_eq!(timeout(PATIENCE, ask(&actor, item)).await.unwrap(), item);
        }
        drop(actor);
        service.await.unwrap();
    }
}

/// Each session selects over its inbox, a shutdown signal, and an idle timer that it resets.
pub async fn select_loops(job: Job) {
    const SESSIONS: u64 = 32;
    let (stop, stopping) = watch::channel(false);
    let (done, mut results) = mpsc::channel(SESSIONS as usize);
    let mut inboxes = Vec::new();
    let sessions = spawn_each(SESSIONS, |_| {
        let (sender, mut inbox) = mpsc::channel(4);
        inboxes.push(sender);
        let (mut stopping, done) = (stopping.clone(), done.clone());
        async move {
            let mut idle = pin!(sleep(PATIENCE));
            let mut served = 0;
            loop {
                rt::select! {
                    item = inbox.recv() => {
                        done.send(job.work.on(item.unwrap())).await.unwrap();
                        served += 1;
                        idle.as_mut().reset(Instant::now() + PATIENCE);
                    }
                    _ = stopping.changed() => return served,
                    () = &mut idle => panic!("a session was left idle"),
                }
            }
        }
    });
    let mut total = 0;
    for item in 0..job.items + SESSIONS {
        if item >= SESSIONS {
            total += results.recv().await.unwrap();
        }
        if item < job.items {
            inboxes[(item % SESSIONS) as usize]
                .send(item)
                .await
                .unwrap();
        }
    }
    stop.send(true).unwrap();
    assert_eq!(total, sum_below(job.items));
    assert_eq!(sum(sessions).await, job.items);
}

/// Sessions that spawn a local task for each request, over state that is not `Send`.
pub async fn local_handlers(job: Job) {
    const SESSIONS: u64 = 16;
    let each = job.share(SESSIONS);
    let total = Rc::new(Cell::new(0));
    let session = |total: Rc<Cell<u64>>| async move {
        for item in 0..each {
            let total = total.clone();
            let handler = spawn_local(async move { total.set(total.get() + job.work.on(item)) });
            handler.await.unwrap();
        }
        each
    };
    let sessions = (0..SESSIONS).map(|_| spawn_local(session(total.clone())));
    assert_eq!(sum(sessions.collect()).await, job.items);
    assert_eq!(total.get(), SESSIONS * sum_below(each));
}

/// Synchronous code on two threads calls an async client through `Handle::block_on`.
pub fn thread_bridge(job: Job) -> Sample {
    const THREADS: u64 = 2;
    let runtime = runtime(job);
    let (actor, requests) = mpsc::channel(32);
    runtime.spawn(serve(requests, job.work));
    time(job, &mut |job| {
        let caller = || {
            for item in 0..job.share(THREADS) {
                assert_eq!(runtime.handle().block_on(ask(&actor, item)), item);
            }
        };
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(caller);
            }
        });
    })
}
