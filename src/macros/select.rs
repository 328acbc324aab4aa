//! `select!`.
//!
//! The macro only lays the futures out and polls one by number. Which to poll, and when to give
//! up, is decided by [`race`].

use std::future::{Future, poll_fn};
use std::task::{Context, Poll, ready};

use crate::coop;
use crate::random::random_below;

/// Waits on several futures in one task, and runs the handler of the first that is done.
///
/// ```text
/// select! {
///     biased;                                      // optional
///     #[cfg(...)]                                  // optional, on any branch
///     pattern = future, if condition => handler,   // the `if` is optional; up to 64 branches
///     else => handler,                             // optional
/// }
/// ```
///
/// All conditions are evaluated, and then all future expressions. A branch whose condition is
/// false is never polled. A branch whose output does not fit its pattern drops out, and the
/// others go on. When no branch is left, `else` runs.
///
/// Each poll starts at a random branch, so that a busy one cannot starve the rest. With `biased;`
/// it starts at the top. The futures are dropped, first to last, before the handler runs, which
/// may thus use what they borrowed. It may also `await`, `break` or `return`.
///
/// # Cancelling
///
/// The futures that lose are dropped midway. In a loop, use operations that lose nothing that
/// way, such as `recv` and `accept`, or [`pin!`](crate::pin) a future outside the loop and select
/// on `&mut` of it.
///
/// # Panics
///
/// If no branch is left and there is no `else`.
///
/// # Example
///
/// ```
/// # futures::executor::block_on(async {
/// let word = gmp::select! {
///     () = std::future::pending() => "never",
///     Some(word) = async { None } => word,
///     Some(word) = async { Some("found") } => word,
/// };
/// assert_eq!(word, "found");
/// # });
/// ```
#[macro_export]
macro_rules! select {
    ($(biased;)?) => {
        ::core::compile_error!("`select!` needs a branch, as in `value = future => handler`")
    };
    (biased; $($branches:tt)+) => { $crate::__select!(@start true $($branches)+) };
    ($($branches:tt)+) => { $crate::__select!(@start false $($branches)+) };
}

/// Reads the branches of a `select!` one at a time.
///
/// The state is `biased [unused names] [branches read]`. A branch's name serves as its variable,
/// its variant and that variant's type.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (@start $biased:tt $($input:tt)*) => {
        $crate::__select!(@read $biased [
            _00 _01 _02 _03 _04 _05 _06 _07 _08 _09 _10 _11 _12 _13 _14 _15
            _16 _17 _18 _19 _20 _21 _22 _23 _24 _25 _26 _27 _28 _29 _30 _31
            _32 _33 _34 _35 _36 _37 _38 _39 _40 _41 _42 _43 _44 _45 _46 _47
            _48 _49 _50 _51 _52 _53 _54 _55 _56 _57 _58 _59 _60 _61 _62 _63
        ] [] $($input)*)
    };

    (@read $biased:tt $names:tt $read:tt) => {
        $crate::__select!(@emit $biased $read
            ::core::panic!("all branches are disabled and there is no else branch"))
    };
    (@read $biased:tt $names:tt $read:tt else => $otherwise:expr $(,)?) => {
        $crate::__select!(@emit $biased $read $otherwise)
    };
    (@read $biased:tt $names:tt $read:tt else $($rest:tt)*) => {
        ::core::compile_error!("`else => handler` must be the last branch of `select!`")
    };
    // The compiler drops one of the arms before it expands the other.
    (@read $biased:tt $names:tt $read:tt #[cfg $predicate:tt] $($rest:tt)*) => {
        match () {
            #[cfg $predicate]
            () => $crate::__select!(@read $biased $names $read $($rest)*),
            #[cfg(not $predicate)]
            () => $crate::__select!(@skip $biased $names $read $($rest)*),
        }
    };
    (@read $biased:tt $names:tt $read:tt # $($rest:tt)*) => {
        ::core::compile_error!("a branch of `select!` takes no attribute but one `#[cfg(...)]`")
    };
    (@read $biased:tt [] $($rest:tt)*) => {
        ::core::compile_error!("`select!` takes at most 64 branches: nest some in an `async` block")
    };
    // A handler is one token tree (a block, or another macro's fragment), a block with no comma
    // after it, or any expression.
    (@read $biased:tt [$name:ident $($names:ident)*] [$($read:tt)*]
        $pattern:pat = $future:expr $(, if $condition:expr)? => $handler:tt $(, $($rest:tt)*)?
    ) => {
        $crate::__select!(@read $biased [$($names)*]
            [$($read)* ($name, $pattern, $future, [$($condition)?], $handler)] $($($rest)*)?)
    };
    (@read $biased:tt [$name:ident $($names:ident)*] [$($read:tt)*]
        $pattern:pat = $future:expr $(, if $condition:expr)? => $handler:block $($rest:tt)*
    ) => {
        $crate::__select!(@read $biased [$($names)*]
            [$($read)* ($name, $pattern, $future, [$($condition)?], $handler)] $($rest)*)
    };
    (@read $biased:tt [$name:ident $($names:ident)*] [$($read:tt)*]
        $pattern:pat = $future:expr $(, if $condition:expr)? => $handler:expr $(, $($rest:tt)*)?
    ) => {
        $crate::__select!(@read $biased [$($names)*]
            [$($read)* ($name, $pattern, $future, [$($condition)?], $handler)] $($($rest)*)?)
    };

    (@skip $biased:tt $names:tt $read:tt
        $pattern:pat = $future:expr $(, if $condition:expr)? => $handler:tt $(, $($rest:tt)*)?
    ) => { $crate::__select!(@read $biased $names $read $($($rest)*)?) };
    (@skip $biased:tt $names:tt $read:tt
        $pattern:pat = $future:expr $(, if $condition:expr)? => $handler:block $($rest:tt)*
    ) => { $crate::__select!(@read $biased $names $read $($rest)*) };
    (@skip $biased:tt $names:tt $read:tt
        $pattern:pat = $future:expr $(, if $condition:expr)? => $handler:expr $(, $($rest:tt)*)?
    ) => { $crate::__select!(@read $biased $names $read $($($rest)*)?) };

    (@emit $biased:tt [] $otherwise:expr) => {{ $otherwise }};
    (@emit $biased:tt
        [$(($name:ident, $pattern:pat, $future:expr, [$($condition:expr)?], $handler:expr))+]
        $otherwise:expr
    ) => {{
        enum __Branch { $($name,)+ Count }
        enum __Winner<$($name),+> { $($name($name)),+ }

        #[allow(unused_mut)]
        let mut winner = {
            let mut disabled: u64 = 0;
            $($(
                if !$condition {
                    disabled |= 1 << __Branch::$name as u32;
                }
            )?)+
            // In a `let` of their own, so that the temporary in `&mut future()` lives on.
            let ($($name,)+) = ($($future,)+);
            let mut futures = ($($crate::macros::support::IntoFuture::into_future($name),)+);
            let futures = &mut futures;

            #[allow(unreachable_code, unused_assignments, unused_variables)]
            let race = $crate::macros::support::race::<$biased, { __Branch::Count as u32 }, _>(
                disabled,
                move |branch, cx| {
                    let ($($name,)+) = &mut *futures;
                    $(if branch == __Branch::$name as u32 {
                        // SAFETY: the tuple is shadowed, so it stays put until it is dropped.
                        let future = unsafe { $crate::macros::support::Pin::new_unchecked($name) };
                        let mut output =
                            ::core::task::ready!($crate::macros::support::Future::poll(future, cx));
                        // A pattern takes nothing out of `output` until its guard has passed.
                        let mut fits: bool = false;
                        match output {
                            $pattern if { fits = true; false } => ::core::unreachable!(),
                            _ => {}
                        }
                        return $crate::macros::support::Poll::Ready(
                            fits.then_some(__Winner::$name(output)),
                        );
                    })+
                    ::core::unreachable!()
                },
            );
            race.await
        };
        #[allow(unreachable_patterns)]
        match winner {
            $(::core::option::Option::Some(__Winner::$name($pattern)) => $handler,)+
            ::core::option::Option::None => $otherwise,
            _ => ::core::unreachable!("the winner of `select!` no longer fits its pattern"),
        }
    }};
}

/// Polls the branches whose bit in `disabled` is clear, until one wins or none is left.
///
/// `poll_branch` answers `None` for a branch that has finished without winning.
#[inline]
pub fn race<const BIASED: bool, const COUNT: u32, T>(
    mut disabled: u64,
    mut poll_branch: impl FnMut(u32, &mut Context<'_>) -> Poll<Option<T>>,
) -> impl Future<Output = Option<T>> {
    poll_fn(move |cx| {
        // Otherwise a branch that ignores the budget would win every round once it is spent.
        ready!(coop::poll_budget_available(cx));
        let mut branch: u32 = if BIASED || COUNT == 1 {
            0
        } else {
            random_below(COUNT)
        };
        let mut outcome: Poll<Option<T>> = Poll::Ready(None);
        for _ in 0..COUNT {
            if disabled & (1 << branch) == 0 {
                match poll_branch(branch, cx) {
                    Poll::Pending => outcome = Poll::Pending,
                    Poll::Ready(None) => disabled |= 1 << branch,
                    won => return won,
                }
            }
            branch = if branch + 1 == COUNT { 0 } else { branch + 1 };
        }
        outcome
    })
}
