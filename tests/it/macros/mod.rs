mod attributes;
mod join;
mod packages;
mod select;

use std::cell::RefCell;
use std::future::Future;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

/// The output of a future that must not wait.
fn now<F: Future>(future: F) -> F::Output {
    match poll_once(pin!(future)) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("the future waits"),
    }
}

fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// What happened, in order.
#[derive(Default)]
struct Log(RefCell<Vec<String>>);

impl Log {
    fn note(&self, event: impl Into<String>) {
        self.0.borrow_mut().push(event.into());
    }

    fn take(&self) -> String {
        self.0.take().join(", ")
    }

    /// A future that gives its name after `waits` polls, and notes each poll and its drop.
    fn probe(&self, name: &'static str, waits: usize) -> Probe<'_> {
        Probe {
            log: self,
            name,
            waits,
        }
    }
}

struct Probe<'a> {
    log: &'a Log,
    name: &'static str,
    waits: usize,
}

impl Future for Probe<'_> {
    type Output = &'static str;

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<&'static str> {
        self.log.note(self.name);
        if self.waits == 0 {
            return Poll::Ready(self.name);
        }
        self.waits -= 1;
        Poll::Pending
    }
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        self.log.note(format!("drop {}", self.name));
    }
}

#[test]
fn pinned_variables_can_be_awaited_by_reference() {
    let (first, second) = (async { 1 }, async { 2 });
    gmp::pin!(first, second);
    gmp::pin! {
        let third = async { 3 };
        let fourth = async { 4 };
    }
    assert_eq!(
        [
            now(&mut first),
            now(&mut second),
            now(&mut third),
            now(fourth)
        ],
        [1, 2, 3, 4]
    );
}
