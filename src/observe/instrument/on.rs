//! The instrumentation of a build that has it.

use std::any::type_name;
use std::future::Future;
use std::num::NonZero;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tracing::{Span, trace, trace_span};

use super::{Change, Kind, TaskKind};

/// Sets attributes of the innermost resource that has been entered.
macro_rules! update {
    ($($fields:tt)*) => { trace!(target: "runtime::resource::state_update", $($fields)*) };
}

/// The spans of one lock, timer or channel.
#[derive(Clone, Debug)]
pub(crate) struct Resource {
    span: Span,
    /// Only if the resource is made of permits, and a subscriber listens.
    pool: Option<Arc<Pool>>,
}

/// The semaphore inside a lock or a `Semaphore`, which is shown as a resource of its own.
#[derive(Debug)]
struct Pool {
    span: Span,
    kind: PoolOf,
}

#[derive(Debug)]
enum PoolOf {
    Mutex,
    RwLock { all: usize, written: AtomicBool },
    Semaphore,
}

// A subscriber is behind `dyn`. A feature must not take these traits from gmp's types.
impl UnwindSafe for Resource {}
impl RefUnwindSafe for Resource {}
impl UnwindSafe for Operation {}
impl RefUnwindSafe for Operation {}

impl Resource {
    /// For a resource that is made in a `const`, and is never shown.
    pub(crate) const fn none() -> Self {
        Self {
            span: Span::none(),
            pool: None,
        }
    }

    #[track_caller]
    pub(crate) fn new(kind: Kind) -> Self {
        let span = resource_span(kind, Location::caller());
        let pool = (!span.is_disabled()).then(|| describe(&span, kind));
        Self {
            span,
            pool: pool.flatten().map(Arc::new),
        }
    }

    /// While the guard lives, new resources are this one's parts.
    pub(crate) fn enter(&self) -> impl Sized {
        self.span.enter()
    }

    pub(crate) fn note(&self, change: Change) {
        let _resource = self.span.enter();
        match change {
            Change::Locked(permits) => self.note_guard(permits, true),
            Change::Unlocked(permits) => self.note_guard(permits, false),
            Change::Permits(permits) => {
                let _pool = self.pool.as_ref().map(|pool| pool.span.enter());
                update!(permits, permits.op = "override");
            }
            Change::Arrived(tasks) => update!(arrived = tasks as i64, arrived.op = "override"),
            Change::Sent => update!(value_sent = true, value_sent.op = "override"),
            Change::Received => update!(value_received = true, value_received.op = "override"),
            Change::SenderDropped => update!(tx_dropped = true, tx_dropped.op = "override"),
            Change::ReceiverDropped => update!(rx_dropped = true, rx_dropped.op = "override"),
            Change::Requested(permits_requested) => {
                trace!(target: "runtime::resource::async_op::state_update", permits_requested);
            }
        }
    }

    /// A guard for that many `permits` has been made, or is giving them back.
    fn note_guard(&self, permits: usize, made: bool) {
        match self.pool.as_ref().map(|pool| &pool.kind) {
            None | Some(PoolOf::Semaphore) => {}
            Some(PoolOf::Mutex) => update!(locked = made),
            Some(PoolOf::RwLock { all, written }) => {
                // The lock itself orders the accesses to `written`.
                let by_writer = if made {
                    permits == *all
                } else {
                    written.load(Relaxed)
                };
                if by_writer {
                    written.store(made, Relaxed);
                    update!(write_locked = made, write_locked.op = "override");
                }
                // A writer that keeps a permit has become a reader.
                if !by_writer || permits < *all {
                    let op = if made || by_writer { "add" } else { "sub" };
                    update!(current_readers = 1, current_readers.op = op);
                }
            }
        }
    }

    /// Begins an operation that one call of the method `source` makes.
    pub(crate) fn wait(&self, source: &'static str) -> Wait {
        let _resource = self.span.enter();
        let span = match self.span.is_disabled() {
            true => Span::none(),
            false => trace_span!(target: "tokio::util::trace", "runtime.resource.async_op", source),
        };
        let poll = match span.is_disabled() {
            true => Span::none(),
            false => span.in_scope(
                || trace_span!(target: "tokio::util::trace", "runtime.resource.async_op.poll"),
            ),
        };
        Wait {
            operation: Operation::new(span, poll),
            resource: self.span.clone(),
        }
    }
}

fn resource_span(kind: Kind, site: &Location<'_>) -> Span {
    macro_rules! open {
        ($target:literal, $name:literal, $kind:literal) => {
            trace_span!(
                target: $target,
                parent: None,
                "runtime.resource",
                concrete_type = $name,
                kind = $kind,
                loc.file = site.file(),
                loc.line = site.line(),
                loc.col = site.column(),
                inherits_child_attrs = matches!(kind, Kind::Semaphore { .. }),
            )
        };
    }
    match kind {
        Kind::Barrier { .. } => open!("tokio::sync::barrier", "Barrier", "Sync"),
        Kind::Interval => open!("tokio::time::interval", "Interval", "timer"),
        Kind::Mutex => open!("tokio::sync::mutex", "Mutex", "Sync"),
        Kind::Oneshot => open!("tokio::sync::oneshot", "Sender|Receiver", "Sync"),
        Kind::RwLock { .. } => open!("tokio::sync::rwlock", "RwLock", "Sync"),
        Kind::Semaphore { .. } => open!("tokio::sync::semaphore", "Semaphore", "Sync"),
        Kind::Sleep => open!("tokio::time::sleep", "Sleep", "timer"),
    }
}

/// Gives a new resource its first attributes, and its pool if it has one.
fn describe(span: &Span, kind: Kind) -> Option<Pool> {
    let pool = |permits: usize, kind: PoolOf| {
        let span = trace_span!(
            target: "tokio::sync::batch_semaphore",
            parent: None,
            "runtime.resource",
            concrete_type = "Semaphore",
            kind = "Sync",
            is_internal = true,
        );
        span.in_scope(|| update!(permits, permits.op = "override"));
        Some(Pool { span, kind })
    };
    match kind {
        Kind::Interval | Kind::Sleep => None,
        Kind::Barrier { parties } => span.in_scope(|| {
            update!(size = parties);
            update!(arrived = 0_i64, arrived.op = "override");
            None
        }),
        Kind::Mutex => span.in_scope(|| {
            update!(locked = false);
            pool(1, PoolOf::Mutex)
        }),
        Kind::Oneshot => {
            span.in_scope(|| update!(tx_dropped = false, tx_dropped.op = "override"));
            span.in_scope(|| update!(rx_dropped = false, rx_dropped.op = "override"));
            span.in_scope(|| update!(value_sent = false, value_sent.op = "override"));
            span.in_scope(|| update!(value_received = false, value_received.op = "override"));
            None
        }
        Kind::RwLock { max_readers } => {
            span.in_scope(|| {
                update!(max_readers);
                update!(write_locked = false);
                update!(current_readers = 0);
            });
            let (all, written) = (max_readers as usize, AtomicBool::new(false));
            span.in_scope(|| pool(all, PoolOf::RwLock { all, written }))
        }
        Kind::Semaphore { permits } => span.in_scope(|| pool(permits, PoolOf::Semaphore)),
    }
}

/// An operation that lacks only its future.
pub(crate) struct Wait {
    operation: Operation,
    resource: Span,
}

impl Wait {
    /// Polls `future` as the operation.
    pub(crate) fn on<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        self.watch(future, |_| {})
    }

    /// Also shows `after_poll` each poll's result, inside the operation. What that returns is
    /// dropped only if the subscriber then panics, and so can undo what the poll has done.
    pub(crate) fn watch<F: Future, U>(
        self,
        future: F,
        after_poll: impl FnMut(&Poll<F::Output>) -> U,
    ) -> impl Future<Output = F::Output> {
        Waiting {
            future,
            after_poll,
            wait: self,
        }
    }
}

pin_project! {
    struct Waiting<F, A> {
        #[pin]
        future: F,
        after_poll: A,
        wait: Wait,
    }
}

impl<F: Future, U, A: FnMut(&Poll<F::Output>) -> U> Future for Waiting<F, A> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let inside = this.wait.operation.enter_under(&this.wait.resource);
        let poll = this.future.poll(cx);
        let undo = (this.after_poll)(&poll);
        let poll = Operation::polled("poll", poll);
        drop(inside);
        if poll.is_ready() {
            // Closing a span calls the subscriber, which may panic. `undo` has to be alive for that.
            this.wait.operation = Operation::new(Span::none(), Span::none());
        }
        std::mem::forget(undo);
        poll
    }
}

/// The spans of a wait. A resource that is itself a future keeps one for as long as it lives.
pub(crate) struct Operation {
    span: Span,
    /// Entered for each poll.
    poll: Span,
    has_noted: AtomicBool,
}

impl Operation {
    fn new(span: Span, poll: Span) -> Self {
        Self {
            span,
            poll,
            has_noted: AtomicBool::new(false),
        }
    }

    pub(crate) fn of_sleep(sleep: &Resource) -> Self {
        const TARGET: &str = "tokio::time::sleep";
        let (parent, source) = (&sleep.span, "Sleep::new_timeout");
        let span = trace_span!(target: TARGET, parent: parent, "runtime.resource.async_op", source);
        let poll = trace_span!(target: TARGET, parent: &span, "runtime.resource.async_op.poll");
        Self::new(span, poll)
    }

    pub(crate) fn of_oneshot(channel: &Resource) -> Self {
        const TARGET: &str = "tokio::sync::oneshot";
        let source = "Receiver::await";
        let span = (channel.span)
            .in_scope(|| trace_span!(target: TARGET, "runtime.resource.async_op", source));
        let poll = span.in_scope(|| trace_span!(target: TARGET, "runtime.resource.async_op.poll"));
        Self::new(span, poll)
    }

    /// A poll lasts as long as the guard.
    pub(crate) fn enter(&self, resource: &Resource) -> impl Sized {
        self.enter_under(&resource.span)
    }

    fn enter_under(&self, resource: &Span) -> impl Sized {
        let (outer, middle, inner) = (resource.enter(), self.span.enter(), self.poll.enter());
        // A tuple drops its fields from the left.
        (inner, middle, outer)
    }

    /// Reports a step of the poll in progress, and passes its result on.
    pub(crate) fn polled<T>(op_name: &'static str, poll: Poll<T>) -> Poll<T> {
        trace!(target: "runtime::resource::poll_op", op_name, is_ready = poll.is_ready());
        poll
    }

    /// For a poll in progress: tells how long its timer has been set for, unless an earlier poll has.
    pub(crate) fn note_duration(&self, millis: impl FnOnce() -> u64) {
        if !self.span.is_disabled() && !self.has_noted.swap(true, Relaxed) {
            let duration = millis();
            update!(duration, duration.unit = "ms", duration.op = "override");
        }
    }

    /// Lets [`note_duration`](Self::note_duration) tell of another.
    pub(crate) fn restart(&mut self) {
        *self.has_noted.get_mut() = false;
    }
}

/// Entered for each poll of a task.
pub(crate) type TaskSpan = Span;

/// What a task's span says of it.
#[derive(Clone, Copy)]
pub(crate) struct Label<'a> {
    kind: TaskKind,
    name: Option<&'a str>,
    type_name: &'static str,
    size: usize,
    is_boxed: bool,
}

impl<'a> Label<'a> {
    /// For a future or a closure `F`, which is boxed if it has more than `largest` bytes.
    pub(crate) fn of<F>(kind: TaskKind, name: Option<&'a str>, largest: usize) -> Self {
        Self {
            kind,
            name,
            type_name: match kind {
                TaskKind::Closure => type_name::<F>(),
                _ => "",
            },
            size: size_of::<F>(),
            is_boxed: size_of::<F>() > largest,
        }
    }

    /// `id` is called only if a subscriber listens.
    pub(crate) fn open(self, id: impl Fn() -> NonZero<u64>, site: &Location<'_>) -> TaskSpan {
        macro_rules! open {
            ($target:literal, $kind:literal $(, $($more:tt)*)?) => {
                trace_span!(
                    target: $target,
                    parent: None,
                    "runtime.spawn",
                    kind = %$kind,
                    task.name = %self.name.unwrap_or(""),
                    task.id = id().get(),
                    size.bytes = if self.is_boxed { size_of::<Box<u8>>() } else { self.size },
                    original_size.bytes = self.is_boxed.then_some(self.size),
                    loc.file = site.file(),
                    loc.line = site.line(),
                    loc.col = site.column(),
                    $($($more)*)?
                )
            };
        }
        match self.kind {
            TaskKind::Async => open!("tokio::task", "task"),
            TaskKind::Local => open!("tokio::task", "local"),
            TaskKind::BlockOn => open!("tokio::task", "block_on"),
            TaskKind::Closure => open!("tokio::task::blocking", "blocking", "fn" = %self.type_name),
        }
    }
}
