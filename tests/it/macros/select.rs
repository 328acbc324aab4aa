use std::future::{pending, ready};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use gmp::select;

use super::{Log, now, poll_once};
use crate::support::panic_message;

#[test]
fn conditions_come_first_and_losers_are_dropped_before_the_handler() {
    let log = Log::default();
    now(async {
        select! {
            biased;
            _ = { log.note("make a"); log.probe("a", 0) }, if { log.note("if a"); false } => {}
            _ = log.probe("b", 1), if { log.note("if b"); true } => {}
            name = log.probe("c", 0) => log.note(format!("handle {name}")),
            _ = log.probe("d", 0) => {}
        }
    });
    assert_eq!(
        log.take(),
        "if a, if b, make a, b, c, drop a, drop b, drop c, drop d, handle c"
    );
}

#[test]
fn a_branch_that_does_not_fit_is_not_polled_again() {
    let log = Log::default();
    let mut selecting = pin!(async {
        select! {
            biased;
            "other" = log.probe("a", 0) => "a",
            "other" = log.probe("b", 1) => "b",
            else => "else",
        }
    });
    assert!(poll_once(selecting.as_mut()).is_pending());
    assert_eq!(poll_once(selecting), Poll::Ready("else"));
    assert_eq!(log.take(), "a, b, b, drop a, drop b");
}

#[test]
fn no_branch_left_and_no_else_panics() {
    let message = panic_message(|| {
        now(async {
            select! { Some(()) = ready(None) => {} }
        })
    });
    assert_eq!(
        message,
        "all branches are disabled and there is no else branch"
    );
}

#[test]
fn ready_branches_win_about_equally_often() {
    let mut wins = [0; 3];
    for _ in 0..3000 {
        wins[now(async {
            select! { n = ready(0) => n, n = ready(1) => n, n = ready(2) => n }
        })] += 1;
    }
    // Eleven standard deviations.
    assert!(
        wins.iter().all(|count| (700..1300).contains(count)),
        "{wins:?}"
    );
}

#[test]
fn the_programs_own_random_numbers_are_left_alone() {
    fastrand::seed(7);
    now(async {
        select! { () = ready(()) => {}, () = ready(()) => {} }
    });
    assert_eq!(fastrand::get_seed(), 7);
}

#[test]
fn patterns_are_those_of_match() {
    struct Pair {
        text: String,
        number: u8,
    }
    const SEVEN: u8 = 7;
    now(async {
        let pair = Pair {
            text: "a".into(),
            number: 7,
        };
        let moved = select! {
            Pair { mut text, number: SEVEN | 0..=3 } = ready(pair) => { text.push('b'); text }
        };
        assert_eq!(moved, "ab");
        assert_eq!(
            select! { Some(ref mut n) = ready(Some(1)) => { *n += 1; *n } },
            2
        );
        assert_eq!(select! { Some(&n) = ready(Some(&3)) => n }, 3);
        assert_eq!(select! { Ok(n) | Err(n) = ready(Err(4)) => n }, 4);
        assert_eq!(
            select! { whole @ Some(_) = ready(Some(moved)) => whole }.unwrap(),
            "ab"
        );
    });
}

#[test]
fn a_handler_may_use_what_the_futures_borrowed_and_leave_the_loop() {
    async fn bump(count: &mut u32) -> u32 {
        *count += 1;
        *count
    }
    let total = now(async {
        let mut count = 0;
        loop {
            select! {
                seen = bump(&mut count) => {
                    if seen < 3 {
                        continue;
                    }
                    break bump(&mut count).await;
                }
                () = &mut pending() => return 0,
            }
        }
    });
    assert_eq!(total, 4);
}

#[test]
#[allow(
    clippy::just_underscores_and_digits,
    reason = "the macro uses this name"
)]
fn the_callers_names_mean_what_the_caller_meant() {
    #[allow(dead_code)]
    enum Shadow {
        Some,
        None,
        Poll,
        Pin,
    }
    #[allow(unused_imports)]
    use Shadow::*;
    let (winner, futures, disabled, race, _00) = (1, 2, 3, 4, 5);
    let sum = now(async {
        select! {
            output = ready(futures + disabled + _00), if disabled == 3 => output + winner + race,
        }
    });
    assert_eq!(sum, 15);
}

#[test]
fn fragments_of_another_macro_keep_their_meaning() {
    macro_rules! forward {
        ($pattern:pat, $future:expr, $condition:expr, $handler:expr, $block:block) => {
            select! {
                () = pending() => $block
                $pattern = $future, if $condition => $handler,
            }
        };
    }
    assert_eq!(
        now(async { forward!(Some(n), ready(Some(2)), 1 + 1 == 2, n + 1, { 0 }) }),
        3
    );
}

#[test]
fn a_branch_that_is_configured_out_need_not_compile() {
    let value = now(async {
        select! {
            #[cfg(not(test))]
            Missing(x) = missing(), if missing => { x }
            #[cfg(test)]
            n = ready(1) => { n },
            #[cfg(not(test))]
            _ = missing() => missing,
        }
    });
    assert_eq!(value, 1);
}

#[test]
fn the_last_of_64_branches_can_win() {
    macro_rules! doubled {
        ([] $($branches:tt)*) => { select! { $($branches)* } };
        ([$_:tt $($more:tt)*] $($branches:tt)*) => { doubled!([$($more)*] $($branches)* $($branches)*) };
    }
    let mut made = 0;
    let last = now(async { doubled!([* * * * * *] n @ 64 = { made += 1; ready(made) } => n,) });
    assert_eq!(last, 64);
}

#[test]
fn a_future_is_stored_once_and_a_temporary_not_at_all() {
    fn sendable<T: Send>(value: T) -> T {
        value
    }
    let selecting = sendable(async {
        select! {
            _ = ready([0u8; 1000]) => {}
            _ = ready(Rc::new(1u8).count_ones()) => {}
        }
    });
    assert!(size_of_val(&selecting) < 1100);
}
