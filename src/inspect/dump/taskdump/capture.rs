//! Traces one poll of one future, on the caller's thread.

use std::cell::Cell;
use std::ffi::c_void;
use std::future::Future;
use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::Trace;
use crate::observe::leaf;
use crate::on_drop::OnDrop;
use crate::sched;
use crate::sys::stack;

/// The frame of a [`Root`]'s poll.
#[derive(Clone, Copy)]
struct RootFrame {
    function: *const c_void,
    /// The address of one of its locals.
    place: usize,
}

thread_local!(static INNERMOST_ROOT: Cell<Option<RootFrame>> = const { Cell::new(None) });

pin_project! {
    /// The future that [`Trace::root`] returns.
    #[derive(Clone, Debug)]
    #[must_use = "futures do nothing unless polled"]
    pub struct Root<T> {
        #[pin]
        future: T,
    }
}

impl<T: Future> Future for Root<T> {
    type Output = T::Output;

    #[inline(never)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T::Output> {
        let outer = INNERMOST_ROOT.get();
        let _restore = OnDrop(|| INNERMOST_ROOT.set(outer));
        INNERMOST_ROOT.set(Some(RootFrame {
            function: Self::poll as *const c_void,
            place: ptr::from_ref(&outer).expose_provenance(),
        }));
        self.project().future.poll(cx)
    }
}

/// The two functions between whose frames a backtrace is of interest. See [`trace_with`].
#[derive(Debug)]
#[non_exhaustive]
pub struct TraceMeta {
    /// The `poll` of the innermost [`Root`], if there is one.
    pub root_addr: Option<*const c_void>,
    /// The function that the operation has called, and that has led to the callback.
    pub trace_leaf_addr: *const c_void,
}

/// Like [`Trace::capture`], but at each operation it calls `trace_leaf`, which can take a backtrace
/// in a way of its own.
pub fn trace_with<FN, FT, R>(f: FN, mut trace_leaf: FT) -> R
where
    FN: FnOnce() -> R,
    FT: FnMut(&TraceMeta),
{
    let mut catcher = |waker: &Waker| {
        trace_leaf(&TraceMeta {
            root_addr: INNERMOST_ROOT.get().map(|root| root.function),
            trace_leaf_addr: leaf::stop as *const c_void,
        });
        // A combinator may have taken the operation off its list of those that are ready.
        sched::wake_after_others(waker);
    };
    leaf::catching(&mut catcher, f)
}

impl Trace {
    /// Calls `f`, which usually polls a future, and takes a backtrace at each of gmp's operations.
    ///
    /// As on tokio, those all answer `Pending` meanwhile, and are woken when the task's poll has
    /// ended. So the future gets on only in polls that are not captured.
    ///
    /// ```
    /// use gmp::runtime::dump::Trace;
    ///
    /// # gmp::block_on(async {
    /// let mut nap = std::pin::pin!(Trace::root(gmp::time::sleep(std::time::Duration::MAX)));
    /// let capture = |cx: &mut std::task::Context<'_>| Trace::capture(|| nap.as_mut().poll(cx)).into();
    /// let (poll, trace) = std::future::poll_fn(capture).await;
    /// assert!(poll.is_pending());
    /// println!("{trace}");
    /// # });
    /// ```
    pub fn capture<F, R>(f: F) -> (R, Trace)
    where
        F: FnOnce() -> R,
    {
        let mut stacks = Vec::new();
        let own_place = ptr::from_ref(&stacks).expose_provenance();
        let output = trace_with(f, |_| {
            let top = INNERMOST_ROOT.get().map_or(own_place, |root| root.place);
            stacks.push(stack::here(top));
        });
        (output, Trace::new(stacks))
    }

    /// Wraps a future, so that a capture leaves out the frames from which that is polled.
    pub fn root<F>(f: F) -> Root<F>
    where
        F: Future,
    {
        Root { future: f }
    }
}
