//! `task`, and the macros that combine futures.

use std::future::{pending, ready};
use std::hint::black_box;
use std::time::{Duration, Instant};

use tokio::task::{self, JoinSet, LocalSet};

use crate::fixtures::KIB;
use crate::laps::Laps;
use crate::row::current_thread;

crate::rows! {
    "task/spawn-100-of-32k" in Task = 1.0, One = 1.0 => spawn_batch::<{ 32 * KIB }, 100>;
    "task/spawn-1000-of-32k" in Task = 1.0 => spawn_batch::<{ 32 * KIB }, 1000>;
    "task/spawn-10000-of-32k" in Task = 1.0 => spawn_batch::<{ 32 * KIB }, 10_000>;
    "task/spawn-one-of-32k" in Task = 1.0 => spawn_batch::<{ 32 * KIB }, 1>;
    "blocking/in-place-20us" in Task = 1.0 => |laps| in_place(laps, 20);
    "blocking/in-place-200us" in Task = 1.0 => |laps| in_place(laps, 200);
    "task/spawn-one" in Task, Main, One => spawn_batch::<8, 1>;
    "task/spawn-1000" in Task, Main, One => spawn_batch::<8, 1000>;
    "task/spawn-100-of-2k" in Task => spawn_batch::<{ 2 * KIB }, 100>;
    "task/yield" in Task, Main, One => yield_now;
    "task/abort" in Task, One => abort;
    "task/join-set-100" in Task, One => join_set;
    "task/spawn-local-100" in Thread => async |laps| spawn_local(laps);
    "task/task-local" in Task => task_local;
    "task/consume-budget" in Task => consume_budget;
    "task/select" in Task => select;
    "task/join" in Task => join;
    "task/id" in Task => id;
    "blocking/spawn-empty" in Task, Main, One => |laps| spawn_blocking(laps, 1, 0);
    "blocking/spawn-16-of-50us" in Task, One => |laps| spawn_blocking(laps, 16, 50);
    "blocking/in-place-empty" in Task => |laps| in_place(laps, 0);
}

pub fn compute(micros: u64) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(micros) {}
}

async fn spawn_batch<const SIZE: usize, const COUNT: u64>(laps: Laps) {
    let mut tasks = Vec::new();
    for _ in laps.of(COUNT) {
        tasks.extend((0..COUNT).map(|_| {
            tokio::spawn(async {
                let state = [1_u8; SIZE];
                ready(()).await;
                black_box(&state)[SIZE - 1]
            })
        }));
        for task in tasks.drain(..) {
            assert_eq!(task.await.unwrap(), 1);
        }
    }
}

async fn in_place(laps: Laps, micros: u64) {
    for _ in laps {
        task::block_in_place(|| compute(micros));
        task::yield_now().await;
    }
}

async fn spawn_blocking(laps: Laps, count: u64, micros: u64) {
    let mut calls = Vec::new();
    for _ in laps.of(count) {
        calls.extend((0..count).map(|_| task::spawn_blocking(move || compute(micros))));
        for call in calls.drain(..) {
            call.await.unwrap();
        }
    }
}

async fn yield_now(laps: Laps) {
    for _ in laps {
        task::yield_now().await;
    }
}

async fn abort(laps: Laps) {
    for _ in laps {
        let task = tokio::spawn(pending::<()>());
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
    }
}

async fn join_set(laps: Laps) {
    let mut set = JoinSet::new();
    for _ in laps.of(100) {
        set.extend((0..100_u32).map(ready));
        let mut sum = 0;
        while let Some(number) = set.join_next().await {
            sum += number.unwrap();
        }
        assert_eq!(sum, 4950);
    }
}

fn spawn_local(laps: Laps) {
    LocalSet::new().block_on(&current_thread(), async {
        for _ in laps.of(100) {
            let tasks: Vec<_> = (0..100).map(|it| task::spawn_local(ready(it))).collect();
            for (number, task) in tasks.into_iter().enumerate() {
                assert_eq!(task.await.unwrap(), number);
            }
        }
    });
}

async fn task_local(laps: Laps) {
    tokio::task_local!(static REQUEST: u64);
    for lap in laps {
        let read = async { black_box(REQUEST.get()) };
        assert_eq!(REQUEST.scope(lap, read).await, lap);
    }
}

async fn consume_budget(laps: Laps) {
    for _ in laps {
        task::coop::consume_budget().await;
    }
}

async fn select(laps: Laps) {
    for lap in laps {
        tokio::select! {
            () = pending() => unreachable!(),
            number = ready(black_box(lap)) => assert_eq!(number, lap),
            () = pending() => unreachable!(),
        }
    }
}

async fn join(laps: Laps) {
    for lap in laps {
        let (a, b) = tokio::join!(ready(black_box(lap)), ready(black_box(lap)));
        assert_eq!(a, b);
    }
}

async fn id(laps: Laps) {
    let id = task::id();
    laps.for_each(|_| assert_eq!(task::id(), black_box(id)));
}
