use std::convert::Infallible;
use std::future::{IntoFuture, Ready, pending, ready};
use std::pin::pin;
use std::task::Poll;

use futures::FutureExt;
use gmp::{join, try_join};

use super::{Log, now, poll_once};

#[test]
fn each_poll_starts_one_future_further_on_and_a_finished_one_is_dropped() {
    let log = Log::default();
    let mut joining =
        pin!(async { join!(log.probe("a", 3), log.probe("b", 1), log.probe("c", 2)) });
    for expected in ["a, b, c", "b, drop b, c, a", "c, drop c, a"] {
        assert!(poll_once(joining.as_mut()).is_pending());
        assert_eq!(log.take(), expected);
    }
    assert_eq!(poll_once(joining), Poll::Ready(("a", "b", "c")));
}

#[test]
fn a_biased_join_always_starts_with_the_first() {
    let log = Log::default();
    let mut joining = pin!(async { join!(biased; log.probe("a", 9), log.probe("b", 9)) });
    assert!(poll_once(joining.as_mut()).is_pending());
    assert!(poll_once(joining).is_pending());
    assert_eq!(log.take(), "a, b, a, b");
}

#[test]
fn the_first_error_ends_try_join_and_drops_the_rest() {
    let log = Log::default();
    now(async {
        let failed = try_join!(
            log.probe("a", 9).map(Ok),
            log.probe("b", 0).map(Err::<(), _>),
            log.probe("c", 0).map(Ok),
        );
        assert_eq!(failed, Err("b"));
        assert_eq!(log.take(), "a, b, drop b, drop a, drop c");
    });
}

#[test]
fn a_join_takes_no_future_or_anything_that_turns_into_one() {
    struct Later;
    impl IntoFuture for Later {
        type Output = Result<u8, ()>;
        type IntoFuture = Ready<Self::Output>;
        fn into_future(self) -> Self::IntoFuture {
            ready(Ok(1))
        }
    }
    now(async {
        let () = join!();
        assert_eq!(try_join!(biased;), Ok::<(), ()>(()));
        let (slot, slots, order) = (Later, Later, Later);
        assert_eq!(join!(slot), (Ok(1),));
        assert_eq!(try_join!(slots, order,), Ok((1, 1)));
    });
}

#[test]
#[deny(unreachable_code)]
fn an_output_that_cannot_exist_gives_no_warning() {
    assert!(poll_once(pin!(async { join!(pending::<Infallible>(), ready(1)) })).is_pending());
}

#[test]
fn a_future_and_its_output_share_their_space() {
    let joining = async { join!(ready([0u8; 1000]), ready([0u8; 1000])) };
    assert!(size_of_val(&joining) < 2100);
}
