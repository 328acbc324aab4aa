//! Loom models of the scheduler's protocols. Each runs the real types, with plain values for Gs.
//!
//! Most end where a thread would go to sleep, and check that it has been left nothing to sleep on.
//! Loom never lets a load see a store that comes later in its own run, so it cannot check the
//! `Release` with which a thief gives a ring's slots back.

mod block_on;
mod closures;
mod g_list;
mod idle;
mod lifecycle;
mod ownership;
mod ring;
mod sleep;
mod slow;

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};

fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(body);
}

fn spawn_with<S: 'static, R: 'static>(
    shared: &Arc<S>,
    body: impl FnOnce(&Arc<S>) -> R + 'static,
) -> JoinHandle<R> {
    let shared = shared.clone();
    thread::spawn(move || body(&shared))
}

/// Stands for a G. Loom reports a taker that is not ordered after its maker.
type Item = Box<UnsafeCell<usize>>;

fn item(number: usize) -> Item {
    Box::new(UnsafeCell::new(number))
}

/// Reads the items. The thread that has taken them calls this, before it is joined.
fn read(items: impl IntoIterator<Item = Item>) -> Vec<usize> {
    // SAFETY: loom runs one thread at a time.
    let number = |item: Item| item.with(|number| unsafe { *number });
    items.into_iter().map(number).collect()
}

#[track_caller]
fn assert_each_taken_once<const TAKERS: usize>(made: usize, taken: [Vec<usize>; TAKERS]) {
    let mut all = taken.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..made), "{taken:?}");
}
