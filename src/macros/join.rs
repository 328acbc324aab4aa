//! `join!` and `try_join!`. The first is the second with errors that cannot happen.

use std::convert::Infallible;
use std::future::{Future, IntoFuture};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

/// Waits on several futures in one task, and gives the tuple of their outputs.
///
/// They take turns and never run in parallel: spawn them for that. Each poll
/// starts one future further on, so that one that uses up the budget cannot starve the rest. With
/// `biased;` in front, it always starts with the first. A future is dropped as soon as it is done.
///
/// ```
/// # futures::executor::block_on(async {
/// let pair = gmp::join!(async { 1 }, async { "two" });
/// assert_eq!(pair, (1, "two"));
/// # });
/// ```
#[macro_export]
macro_rules! join {
    (biased; $($future:expr),* $(,)?) => { $crate::__join!(@all InOrder $($future,)*) };
    ($($future:expr),* $(,)?) => { $crate::__join!(@all Rotating $($future,)*) };
}

/// Like [`join!`], for futures that give a `Result`: ends at the first `Err`.
///
/// The other futures, and the outputs so far, are then dropped. All must have the same error type.
///
/// ```
/// # futures::executor::block_on(async {
/// let stuck = std::future::pending::<Result<u8, _>>();
/// let failed = async { Err::<u8, _>("refused") };
/// assert_eq!(gmp::try_join!(stuck, failed), Err("refused"));
/// # });
/// ```
#[macro_export]
macro_rules! try_join {
    (biased; $($future:expr),* $(,)?) => { $crate::__join!(@try InOrder $($future,)*) };
    ($($future:expr),* $(,)?) => { $crate::__join!(@try Rotating $($future,)*) };
}

/// The state is `(order, output to Result, Result to what the macro gives) [futures named]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __join {
    (@all $order:ident $($futures:tt)*) => {
        $crate::__join!(($order, ::core::result::Result::Ok, $crate::macros::support::infallible)
            [] $($futures)*)
    };
    (@try $order:ident $($futures:tt)*) => {
        $crate::__join!(($order, ::core::convert::identity, ::core::convert::identity)
            [] $($futures)*)
    };
    // Hygiene makes the `slot` of each step a variable of its own.
    ($mode:tt [$($named:tt)*] $future:expr, $($rest:tt)*) => {
        $crate::__join!($mode [$($named)* (slot, $future)] $($rest)*)
    };
    (($order:ident, $to_result:path, $finish:path) [$(($slot:ident, $future:expr))*]) => {{
        let mut slots = ($($crate::macros::support::Slot::new($future),)*);
        let slots = &mut slots;
        let mut order = <$crate::macros::support::$order as ::core::default::Default>::default();

        #[allow(unreachable_code, unused_assignments, unused_mut, unused_variables)]
        let join = $crate::macros::support::poll_fn(move |cx| {
            let ($($slot,)*) = &mut *slots;
            // SAFETY: the tuple is shadowed, so it stays put until it is dropped.
            $(let mut $slot = unsafe { $crate::macros::support::Pin::new_unchecked($slot) };)*
            let mut pending: bool = false;
            for turn in order.turns(<[&str]>::len(&[$(::core::stringify!($slot)),*])) {
                let mut index: usize = 0;
                $(
                    if turn.contains(&index) {
                        match $slot.as_mut().poll($to_result, cx) {
                            $crate::macros::support::Poll::Ready(::core::result::Result::Err(error)) => {
                                return $crate::macros::support::Poll::Ready(::core::result::Result::Err(error))
                                    .map($finish);
                            }
                            progress => pending |= progress.is_pending(),
                        }
                    }
                    index += 1;
                )*
            }
            if pending {
                return $crate::macros::support::Poll::Pending;
            }
            $crate::macros::support::Poll::Ready(::core::result::Result::Ok(($($slot.take(),)*)))
                .map($finish)
        });
        join.await
    }};
}

pin_project! {
    /// One future of a join, and then its output in the same space.
    // A tag of its own. In a niche of the future, reading it would alias the future's borrows
    // of itself.
    #[repr(u8)]
    #[project = SlotPinned]
    #[project_replace = SlotOwned]
    #[allow(missing_docs)]
    pub enum Slot<F, T> {
        Running { #[pin] future: F },
        Done { output: T },
        Taken,
    }
}

impl<F: Future, T> Slot<F, T> {
    /// A slot that has yet to poll `future`.
    #[inline]
    pub fn new(future: impl IntoFuture<IntoFuture = F>) -> Self {
        Slot::Running {
            future: future.into_future(),
        }
    }

    /// Polls the future if it still runs. Keeps its output, or hands out its error.
    #[inline]
    pub fn poll<E>(
        mut self: Pin<&mut Self>,
        to_result: impl FnOnce(F::Output) -> Result<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), E>> {
        if let SlotPinned::Running { future } = self.as_mut().project() {
            match to_result(ready!(future.poll(cx))) {
                Ok(output) => self.set(Slot::Done { output }),
                Err(error) => {
                    self.set(Slot::Taken);
                    return Poll::Ready(Err(error));
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Takes the output that `poll` has kept.
    #[inline]
    pub fn take(self: Pin<&mut Self>) -> T {
        match self.project_replace(Slot::Taken) {
            SlotOwned::Done { output } => output,
            _ => unreachable!("a join takes each output once, when all are there"),
        }
    }
}

/// Polls from the first future to the last.
#[derive(Debug, Default)]
pub struct InOrder;

impl InOrder {
    /// The runs of futures that this poll goes through.
    #[inline]
    pub fn turns(&mut self, count: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        std::iter::once(0..count)
    }
}

/// Starts each poll one future further on.
#[derive(Debug, Default)]
pub struct Rotating {
    first: usize,
}

impl Rotating {
    /// The runs of futures that this poll goes through.
    #[inline]
    pub fn turns(&mut self, count: usize) -> [Range<usize>; 2] {
        let first: usize = self.first;
        self.first = if first + 1 < count { first + 1 } else { 0 };
        [first..count, 0..first]
    }
}

/// The value of a result that has no error.
#[inline]
pub fn infallible<T>(result: Result<T, Infallible>) -> T {
    let Ok(value) = result;
    value
}
