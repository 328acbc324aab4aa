//! Go's G/M/P scheduler as an executor for std futures, behind tokio's API.
//!
//! A task that blocks its thread loses its place to another thread, so the other tasks, the timers
//! and the sockets go on being served.
//!
//! ```
//! use std::sync::{Arc, Barrier};
//! use std::time::Duration;
//!
//! #[gmp::main(worker_threads = 2)]
//! async fn main() {
//!     // These block both workers' threads, until a task that needs a worker has run.
//!     let barrier = Arc::new(Barrier::new(3));
//!     let blocked = [barrier.clone(), barrier.clone()]
//!         .map(|barrier| gmp::spawn(async move { barrier.wait() }));
//!     gmp::spawn(async move {
//!         gmp::time::sleep(Duration::from_millis(5)).await;
//!         barrier.wait()
//!     });
//!     for task in blocked {
//!         task.await.unwrap();
//!     }
//! }
//! ```
//!
//! The modules have the paths, signatures and feature names of tokio 1.55. The default features are
//! `rt-multi-thread`, `macros`, `time`, `net`, `sync` and `io-util`. `full` adds `fs`, `io-std`,
//! `process`, `signal` and gmp's own `stacks`, for stacks in stall reports and dumps. `test-util`
//! lets a test pause the clock, `explore` is for `cargo gmp test --explore` to turn on, and `futures-io` gives streams
//! and files that crate's traits. With `--cfg tokio_unstable` gmp has tokio's unstable API too, and
//! the features `schedule-latency`, `taskdump` and `tracing` add what they add there.
//!
//! # New code
//!
//! Libraries such as axum and reqwest name tokio, so they need the patch. Your own code can name `gmp`
//! as well, for what it adds. `gmp::` and `tokio::` are then the same types and one runtime.
//!
//! ```toml
//! [dependencies]
//! gmp = { path = "path/to/gmp" }
//! axum = "0.8"
//! reqwest = { version = "0.13", default-features = false }
//!
//! [patch.crates-io]
//! tokio = { path = "path/to/gmp/crates/tokio-shim" }
//!
//! [target.'cfg(any())'.dev-dependencies]
//! gmp-guard = { path = "path/to/gmp/crates/gmp-guard" }
//! ```
//!
//! ```ignore
//! use axum::{Router, routing::get};
//!
//! #[gmp::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let listener = gmp::net::TcpListener::bind("127.0.0.1:0").await?;
//!     let url = format!("http://{}/", listener.local_addr()?);
//!     let app = Router::new().route("/", get(async || "hello"));
//!     gmp::spawn(axum::serve(listener, app).into_future());
//!     println!("{}", reqwest::get(url).await?.text().await?);
//!     Ok(())
//! }
//! ```
//!
//! # What gmp adds
//!
//! | Item | Use |
//! |---|---|
//! | [`block_on`] | Run a future with no set-up. |
//! | [`Handle::set_max_procs`](runtime::Handle::set_max_procs) | Change the number of workers while the runtime runs. |
//! | [`Builder::retake_from`](runtime::Builder::retake_from), [`Builder::max_retaken_threads`](runtime::Builder::max_retaken_threads) | Choose which slow polls lose their worker, and bound the threads for them. |
//! | [`Builder::on_stall`](runtime::Builder::on_stall), [`task::Builder`] | Learn which task blocks, and give tasks names. |
//! | [`Handle::dump`](runtime::Handle::dump), [`Handle::start_trace`](runtime::Handle::start_trace) | List the live tasks and where they wait, find deadlocks, and record a timeline. |
//! | More of [`RuntimeMetrics`](runtime::RuntimeMetrics) | Count threads, polls, steals, handoffs and retakes. |
//! | `Spawn` for `Handle`; `LocalSpawn` for `LocalSet` and `LocalRuntime` | Serve libraries that take an executor of `futures` 0.3. |
//! | `GMP_MAXPROCS`, `GMP_RETAKE`, `GMP_MAX_RETAKEN_THREADS`, `GMP_DEBUG`, `GMP_TRACE` | Set the workers and the retakes, print stalls, or record a timeline, from the environment. |
//! | `GMP_ATTACH=0` | Refuse `cargo gmp tasks`, `stalls`, `profile` and `trace`, which look into a running process. |

#![deny(missing_docs)]
#![cfg_attr(docsrs, feature(doc_cfg))]

// The lowest layer: the poll budget, the OS, and the atomics that loom can stand in for.

mod coop;

#[cfg_attr(feature = "explore", path = "explore/on/mod.rs")]
#[cfg_attr(not(feature = "explore"), path = "explore/off.rs")]
mod explore;

mod on_drop;

#[cfg(any(feature = "rt", feature = "sync"))]
mod first_panic;

#[cfg(feature = "rt")]
mod large_future;

#[cfg(any(feature = "rt", feature = "sync"))]
mod parker;

#[cfg(any(feature = "io-util", feature = "rt", feature = "sync"))]
mod primitive;

#[cfg(any(feature = "rt", feature = "macros"))]
mod random;

#[cfg(any(
    feature = "net",
    all(unix, any(feature = "process", feature = "signal"))
))]
mod seats;

#[cfg(any(feature = "rt", feature = "sync"))]
mod spin_lock;

mod sys;

#[cfg(feature = "rt")]
mod unstable;

// What running code calls in order to be seen.

mod observe;

#[cfg(any(feature = "io-util", feature = "rt"))]
mod torn;

// Event sources. They know wakers and clocks, and nothing of the scheduler.

#[cfg(feature = "rt")]
mod netpoll;

#[cfg(all(unix, any(feature = "process", feature = "signal")))]
mod signal_relay;

#[cfg(feature = "rt")]
mod timers;

// The scheduler.

#[cfg(feature = "rt")]
mod sched;

// What reads a runtime.

#[cfg(feature = "rt")]
mod inspect;

// The API.

#[cfg(feature = "sync")]
mod blocking_wait;

#[cfg(feature = "sync")]
pub mod sync;

pub mod io;

#[cfg(feature = "rt")]
pub mod runtime;
#[cfg(feature = "rt-multi-thread")]
pub use runtime::default::block_on;

#[cfg(feature = "rt")]
pub mod task;
#[cfg(feature = "rt")]
pub use task::spawn;

#[cfg(feature = "time")]
pub mod time;

// Thin faces over the API.

#[cfg(feature = "fs")]
pub mod fs;

#[cfg(all(any(unix, windows), feature = "process"))]
pub mod process;

#[cfg(all(any(unix, windows), feature = "signal"))]
pub mod signal;

#[cfg(feature = "net")]
pub mod net;

// Macros.

#[doc(hidden)]
pub mod macros;

// The attributes expand to `::gmp`, in the crate's own tests too.
#[cfg(test)]
extern crate self as gmp;

#[cfg(feature = "macros")]
#[doc = include_str!("macros/main.md")]
pub use gmp_macros::main;

#[cfg(feature = "macros")]
#[doc = include_str!("macros/test.md")]
pub use gmp_macros::test;
