//! The one future behind the methods of the extension traits.

use std::future::Future;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

/// The arguments and the progress of one method call on a stream of type `S`.
pub trait Operation<S: ?Sized> {
    /// What the method gives on success.
    type Output;

    /// Gets as far as the stream allows.
    fn poll(&mut self, stream: Pin<&mut S>, cx: &mut Context<'_>)
    -> Poll<io::Result<Self::Output>>;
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
    }
}

pub(super) fn call<S: ?Sized, O>(stream: &mut S, operation: O) -> Call<'_, S, O> {
    Call { stream, operation }
}

impl<S: ?Sized + Unpin, O: Operation<S>> Future for Call<'_, S, O> {
    type Output = io::Result<O::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.operation.poll(Pin::new(&mut **this.stream), cx)
    }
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
