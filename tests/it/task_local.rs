//! `task_local!`.

use std::cell::Cell;
use std::future::pending;
use std::pin::pin;

use futures::FutureExt;
use gmp::task::{JoinSet, yield_now};

use crate::support::panic_message;
use crate::time::on_each_flavor;

gmp::task_local! {
    /// Attributes and a visibility are accepted, and the last semicolon is optional.
    pub(crate) static NUMBER: u32;
    static TALLY: Cell<u32>
}

#[test]
fn each_task_keeps_its_own_value_and_its_children_get_none() {
    on_each_flavor(|| async {
        let tasks = (0..100).map(|number| {
            NUMBER.scope(number, async move {
                for _ in 0..10 {
                    yield_now().await;
                    assert_eq!(NUMBER.get(), number);
                }
                let child = gmp::spawn(async { NUMBER.try_get() });
                assert!(child.await.unwrap().is_err());
            })
        });
        JoinSet::from_iter(tasks).join_all().await;
    });
}

#[test]
fn the_outer_value_comes_back_even_after_a_panic() {
    NUMBER.sync_scope(1, || {
        assert_eq!(NUMBER.sync_scope(2, || NUMBER.get()), 2);
        let failing = NUMBER.scope(3, async { panic!("at {}", NUMBER.get()) });
        assert_eq!(panic_message(|| failing.now_or_never()), "at 3");
        assert_eq!(NUMBER.get(), 1);
    });
    assert!(NUMBER.try_get().is_err());
}

#[test]
fn a_cancelled_future_is_dropped_inside_its_scope() {
    struct Witness<'a>(&'a Cell<Option<u32>>);
    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            self.0.set(NUMBER.try_get().ok());
        }
    }
    let seen = Cell::new(None);
    let scoped = || {
        let witness = Witness(&seen);
        NUMBER.scope(5, pending::<()>().map(move |()| drop(witness)))
    };
    drop(scoped());
    assert_eq!(seen.get(), Some(5));

    // Where the scope cannot be entered, dropping still does not panic.
    NUMBER.sync_scope(6, || NUMBER.with(|_| drop(scoped())));
    assert_eq!(seen.get(), Some(6));
}

#[test]
fn the_value_can_be_taken_back_afterwards() {
    let mut scoped = pin!(TALLY.scope(Cell::new(0), async { TALLY.with(|tally| tally.set(4)) }));
    scoped.as_mut().now_or_never().unwrap();
    assert_eq!(scoped.as_mut().take_value(), Some(Cell::new(4)));
    assert_eq!(scoped.as_mut().take_value(), None);
}

#[test]
fn misuse_names_the_cause() {
    assert!(panic_message(|| NUMBER.get()).contains("without setting it first"));
    let inside_with = || NUMBER.sync_scope(1, || NUMBER.with(|_| NUMBER.sync_scope(2, || ())));
    assert!(panic_message(inside_with).contains("is borrowed"));
}
