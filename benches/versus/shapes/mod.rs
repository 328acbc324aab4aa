//! Small programs in the shapes of real ones. Nothing in this folder knows which runtime `rt` is.

mod actors;
mod blocking;
mod fan_out;
mod harness;
mod net;
mod pipelines;
mod pools;
mod timers;

use std::time::Duration;

use super::rt;
use crate::shape::{Figure, Job, Sample, Shape};
use harness::{in_local_set, in_main, in_task, on_one_thread};

/// Each has its name, its title, its point for the mean, its `Size`, and its program.
///
/// The points and the shapes kept aside were chosen before any tuning. Moving one to where gmp
/// does better would make the mean worthless.
pub const ALL: &[Shape] = &[
    Shape::new(
        "producer-consumer",
        "A producer and a consumer that both work on each item",
        100,
        (1, 0.4, 1.0),
        |job| in_task(job, |job| pipelines::chain(job, 2)),
    ),
    Shape::new(
        "main-reads-files",
        "main reads small files while every worker is in 5 ms polls",
        0,
        (1, 100.0, 1.5),
        blocking::main_reads_files,
    ),
    Shape::new(
        "read-ahead",
        "A closure fetches the next block while its spawner works",
        1000,
        (1, 45.0, 1.2),
        blocking::read_ahead,
    ),
    Shape::new(
        "join-set",
        "main keeps a JoinSet of 16 jobs full",
        10,
        (1, 2.0, 0.6),
        |job| in_main(job, pipelines::bounded_join_set),
    ),
    Shape::new(
        "broadcast",
        "A broadcast to 1,000 receivers",
        0,
        (1000, 0.15, 0.5),
        |job| in_task(job, fan_out::feed),
    )
    .sweep(&[0, 1, 10]),
    Shape::new(
        "buffered-sleeps",
        "buffer_unordered over sleeps of 1 to 3 ms",
        1,
        (1, 35.0, 0.8),
        |job| in_task(job, timers::buffered_sleeps),
    )
    .judged(Figure::Cpu, 0.9),
    Shape::new(
        "tickers",
        "200 sessions that each tick every 2 ms",
        1,
        (200, 8.0, 0.0),
        |job| {
            in_task(job, |job| {
                timers::tickers(job, 200, Duration::from_millis(2))
            })
        },
    )
    .sweep(&[0, 1, 10])
    .judged(Figure::Cpu, 0.9),
    Shape::new(
        "idle-interval",
        "A program that is idle but for a 10 ms interval",
        0,
        (1, 3000.0, 0.0),
        |job| {
            in_task(job, |job| {
                timers::tickers(job, 1, Duration::from_millis(10))
            })
        },
    )
    .judged(Figure::Cpu, 0.9),
    Shape::new(
        "light-p99",
        "Light requests beside handlers that block for 500 µs",
        1,
        (1, 60.0, 0.0),
        blocking::beside_short_blocks,
    )
    .sweep(&[0, 1, 10])
    .judged(Figure::P99, 0.9),
    Shape::new(
        "build-runtime",
        "Build a runtime, run one task, and drop it",
        0,
        (1, 200.0, 0.0),
        build_runtimes,
    )
    .sweep(&[0])
    .judged(Figure::Wall, 0.8),
    Shape::new(
        "pipeline",
        "Four stages in a row",
        10,
        (1, 0.6, 2.2),
        |job| in_task(job, |job| pipelines::chain(job, 4)),
    ),
    Shape::new(
        "main-gathers",
        "main works on what four tasks produce",
        10,
        (4, 0.6, 1.1),
        |job| in_main(job, pipelines::gather),
    ),
    Shape::new(
        "actor",
        "16 clients ask one actor, which answers by oneshot",
        1,
        (16, 0.6, 1.2),
        |job| in_task(job, |job| actors::clients_of_one(job, 16)),
    ),
    Shape::new(
        "oneshot-rally",
        "Round trips over oneshots alone",
        0,
        (1, 0.8, 1.0),
        |job| in_task(job, actors::oneshot_rally),
    ),
    Shape::new(
        "select-loops",
        "32 sessions select over an inbox, a signal and a timer",
        1,
        (32, 0.8, 0.6),
        |job| in_task(job, actors::select_loops),
    ),
    Shape::new(
        "unit-tests",
        "On current_thread: start an actor, call it, stop it",
        0,
        (4, 2.0, 1.0),
        |job| on_one_thread(job, actors::unit_tests),
    ),
    Shape::new(
        "local-handlers",
        "In a LocalSet: a task for each request",
        1,
        (16, 0.6, 1.0),
        |job| in_local_set(job, actors::local_handlers),
    ),
    Shape::new(
        "worker-pool",
        "Eight workers share a receiver behind a Mutex",
        100,
        (1, 0.9, 0.6),
        |job| in_task(job, pools::shared_receiver),
    ),
    Shape::new(
        "notify-queue",
        "A bounded queue made of two Notifys",
        1,
        (4, 0.7, 1.1),
        |job| in_task(job, pools::notify_queue),
    ),
    Shape::new(
        "rwlock-cache",
        "16 tasks read an RwLock, and write one time in 32",
        1,
        (16, 0.5, 0.7),
        |job| in_task(job, pools::rwlock_cache),
    ),
    Shape::new(
        "watch-roll-out",
        "32 tasks apply each value of a watch",
        1,
        (32, 0.6, 0.5),
        |job| in_task(job, fan_out::roll_out),
    ),
    Shape::new(
        "proxy",
        "Eight connections through copy_bidirectional",
        10,
        (8, 25.0, 0.6),
        |job| in_task(job, net::proxy),
    ),
    Shape::new(
        "own-actors",
        "32 callers each ask an actor of their own",
        1,
        (32, 0.3, 0.55),
        |job| in_task(job, actors::callers_with_actors),
    )
    .judged(Figure::Wall, 1.0),
    Shape::new(
        "pool-and-cache",
        "64 handlers share a cache and a pool of eight",
        1,
        (64, 0.4, 0.6),
        |job| in_task(job, pools::pool_and_cache),
    )
    .judged(Figure::Wall, 1.0),
    Shape::new(
        "stream-stages",
        "A stream passes through six tasks",
        1,
        (1, 0.6, 3.2),
        |job| in_task(job, pipelines::stream_stages),
    )
    .judged(Figure::Wall, 1.0),
    Shape::new(
        "ordered-stream",
        "main maps a stream through tasks, eight at a time",
        100,
        (1, 2.0, 0.6),
        |job| in_main(job, pipelines::ordered_stream),
    )
    .aside(),
    Shape::new(
        "thread-bridge",
        "Two plain threads call an actor through block_on",
        10,
        (2, 10.0, 1.0),
        actors::thread_bridge,
    )
    .aside(),
    Shape::new(
        "crawler",
        "Each task finds two more, under a Semaphore",
        100,
        (1, 2.5, 0.55),
        |job| in_task(job, pools::crawler),
    )
    .aside(),
    Shape::new(
        "scatter-gather",
        "Each request joins four tasks under a timeout",
        10,
        (8, 1.0, 0.55),
        |job| in_task(job, pools::scatter_gather),
    )
    .aside(),
    Shape::new(
        "connection-pool",
        "16 handlers share four in-memory connections",
        10,
        (16, 1.5, 0.55),
        |job| in_task(job, pools::connection_pool),
    )
    .aside(),
    Shape::new(
        "phases",
        "Eight tasks meet at a Barrier after each step",
        100,
        (8, 0.7, 0.55),
        |job| in_task(job, pools::phases),
    )
    .aside(),
    Shape::new(
        "chat",
        "Six members all send to one broadcast, and read it",
        1,
        (36, 0.25, 0.55),
        |job| in_task(job, fan_out::chat),
    )
    .aside(),
    Shape::new(
        "offload",
        "Eight handlers pass their work to spawn_blocking",
        1000,
        (8, 12.0, 0.55),
        |job| in_task(job, blocking::offload),
    )
    .aside(),
    Shape::new(
        "batch-log",
        "Eight handlers log through one task that writes a File",
        1,
        (8, 0.6, 0.55),
        blocking::batch_log,
    )
    .aside(),
    Shape::new(
        "local-server",
        "A line server in a LocalSet on its own thread",
        10,
        (8, 10.0, 1.0),
        net::local_server,
    )
    .aside(),
    Shape::new(
        "multiplexed-client",
        "16 callers share one connection",
        1,
        (16, 12.0, 0.55),
        |job| in_task(job, net::multiplexed_client),
    )
    .aside(),
];

fn build_runtimes(job: Job) -> Sample {
    harness::time(job, &mut |job| {
        for item in 0..job.items {
            let runtime = harness::runtime(job);
            let task = runtime.spawn(async move { item });
            assert_eq!(runtime.block_on(task).unwrap(), item);
        }
    })
}
