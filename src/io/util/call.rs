//! The one future behind the methods of the extension traits.

use std::future::Future;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::torn::{Direction, Watch};

/// The arguments and the progress of one method call on a stream of type `S`.
pub trait Operation<S: ?Sized> {
    /// What the method gives on success.
    type Output;

    /// Gets as far as the stream allows.
    fn poll(&mut self, stream: Pin<&mut S>, cx: &mut Context<'_>)
    -> Poll<io::Result<Self::Output>>;

    /// The bytes that it has moved, if cancelling it would leave no trace of them.
    fn moved(&mut self) -> usize {
        0
    }
}

pin_project! {
    /// A method call on a stream, as a future.
    ///
    /// It is not `Unpin`, so that it can be swapped for an `async fn` without breaking anyone.
    #[derive(Debug)]
    #[must_use = "futures do nothing unless polled"]
    #[project(!Unpin)]
    pub struct Call<'a, S: ?Sized, O> {
        stream: &'a mut S,
        operation: O,
        watch: Watch,
    }
}

pub(super) fn call<S: ?Sized, O>(stream: &mut S, operation: O) -> Call<'_, S, O> {
    Call {
        stream,
        operation,
        watch: Watch::default(),
    }
}

impl<S: ?Sized, O> Call<'_, S, O> {
    /// Has `GMP_DEBUG=torn` watch the call. It `can_tear` if it is not cancel safe.
    #[inline]
    #[track_caller]
    pub(super) fn reads(self, method: &'static str, can_tear: bool) -> Self {
        let watch = Watch::new(method, Direction::Read, can_tear);
        Call { watch, ..self }
    }

    /// The same. Each write needs it, to tell it from a flush.
    #[inline]
    #[track_caller]
    pub(super) fn writes(self, method: &'static str, can_tear: bool) -> Self {
        let watch = Watch::new(method, Direction::Write, can_tear);
        Call { watch, ..self }
    }
}

impl<S: ?Sized + Unpin, O: Operation<S>> Future for Call<'_, S, O> {
    type Output = io::Result<O::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let stream = Pin::new(&mut **this.stream);
        if this.watch.is_on() {
            return poll_watched(this.operation, stream, this.watch, cx);
        }
        this.operation.poll(stream, cx)
    }
}

#[cold]
#[inline(never)]
fn poll_watched<S: ?Sized, O: Operation<S>>(
    operation: &mut O,
    stream: Pin<&mut S>,
    watch: &Watch,
    cx: &mut Context<'_>,
) -> Poll<io::Result<O::Output>> {
    let entered = watch.enter();
    let outcome = operation.poll(stream, cx);
    if let Some(entered) = entered {
        entered.leave(outcome.is_ready(), operation.moved());
    }
    outcome
}

/// Repeats `attempt` for as long as it fails with `Interrupted`.
#[inline]
pub(super) fn uninterrupted<T>(
    mut attempt: impl FnMut() -> Poll<io::Result<T>>,
) -> Poll<io::Result<T>> {
    loop {
        match attempt() {
            Poll::Ready(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Repeats `write` until it takes some bytes. A writer that takes none is an error.
#[inline]
pub(super) fn write_some(
    write: impl FnMut() -> Poll<io::Result<usize>>,
) -> Poll<io::Result<usize>> {
    match uninterrupted(write) {
        Poll::Ready(Ok(0)) => Poll::Ready(Err(ErrorKind::WriteZero.into())),
        outcome => outcome,
    }
}
