//! The `tracing` spans and events that tokio-console reads.
//!
//! They exist with `--cfg tokio_unstable` and the feature `tracing`. In any other build the types
//! here have no size, and their methods do nothing. Every name, target and field in `on.rs` is part
//! of the format that console-subscriber expects of tokio.
//!
//! A [`Resource`] is a lock, a timer or a channel. An [`Operation`] is a wait for one.

// Which parts are in use depends on the features, and the stand-ins read none of their arguments.
#![cfg_attr(
    not(all(tokio_unstable, feature = "tracing", feature = "full")),
    allow(dead_code, unused_imports)
)]

#[cfg_attr(all(tokio_unstable, feature = "tracing"), path = "on.rs")]
#[cfg_attr(not(all(tokio_unstable, feature = "tracing")), path = "off.rs")]
mod backend;

pub(crate) use backend::{Label, Operation, Resource, TaskSpan};

/// Is there any instrumentation in this build?
pub(crate) const TRACING: bool = cfg!(all(tokio_unstable, feature = "tracing"));

/// What a resource is, and how it starts out.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Barrier { parties: usize },
    Interval,
    Mutex,
    Oneshot,
    RwLock { max_readers: u32 },
    Semaphore { permits: usize },
    Sleep,
}

/// Something that has happened to a resource.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    /// A lock's guard has been made for this many permits.
    Locked(usize),
    /// A guard is about to give this many back.
    Unlocked(usize),
    /// How many permits are free now.
    Permits(usize),
    /// How many permits the present operation has asked for.
    Requested(usize),
    /// How many tasks wait at a barrier now.
    Arrived(usize),
    Sent,
    Received,
    SenderDropped,
    ReceiverDropped,
}

/// What a task's span calls it.
#[derive(Clone, Copy)]
pub(crate) enum TaskKind {
    Async,
    Local,
    Closure,
    BlockOn,
}
