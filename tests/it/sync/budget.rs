//! What completes although the task's budget is spent.

use futures::{FutureExt, poll};
use gmp::sync::{Barrier, Semaphore, mpsc};
use gmp::task::coop::consume_budget;

use crate::support::on_each_runtime;

fn spend_the_budget() {
    while consume_budget().now_or_never().is_some() {}
}

#[test]
fn what_is_closed_says_so_at_once() {
    on_each_runtime(async || {
        let (semaphore, (sender, _)) = (Semaphore::new(1), mpsc::channel(1));
        semaphore.close();
        spend_the_budget();
        assert!(semaphore.acquire().now_or_never().unwrap().is_err());
        assert!(sender.send(()).now_or_never().unwrap().is_err());
        Ok(())
    });
}

#[test]
fn a_barrier_lets_everybody_through() {
    on_each_runtime(async || {
        let barrier = Barrier::new(2);
        let mut first = Box::pin(barrier.wait());
        assert!(poll!(&mut first).is_pending());
        spend_the_budget();
        assert!(poll!(Box::pin(barrier.wait())).is_ready() && poll!(first).is_ready());
        Ok(())
    });
}
