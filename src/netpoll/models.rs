//! Loom models of the readiness cell and the interrupt flag. A lost wake shows as a deadlock.

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, AtomicUsize};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;

use super::interrupt::InterruptFlag;
use super::is_shutdown_error;
use super::readiness::{Readiness, Seat};
use crate::sys::poller::Watch;
use crate::sys::{Interest, Ready};

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(body);
}

fn cell(assumed: Ready) -> Arc<Readiness> {
    let watch = Watch {
        descriptor: 0,
        key: 0,
        interest: Interest::READABLE,
        may_half_close: false,
        hears_urgent_data: false,
    };
    Arc::new(Readiness::new(watch, assumed))
}

fn report(cell: &Readiness, ready: Ready) {
    let mut wakers = Vec::new();
    cell.report(ready, &mut wakers, |_, _| true);
    wakers.into_iter().for_each(Waker::wake);
}

/// Takes `count` units from the kernel's `buffer`, as `poll_io` or `async_io` would.
fn consume(cell: &Readiness, wanted: Ready, guest: bool, buffer: &AtomicUsize, mut count: usize) {
    let mut number = None;
    while count > 0 {
        let event = block_on(poll_fn(|cx| {
            let seat = match (guest, wanted) {
                (true, _) => Seat::Guest(&mut number),
                (_, Ready::READABLE) => Seat::Reader,
                _ => Seat::Writer,
            };
            cell.poll(wanted, seat, cx.waker())
        }))
        .unwrap();
        // A plain load, so that only the cell's own ordering can make the bytes visible.
        match buffer.load(Relaxed) {
            0 => cell.clear(event),
            _ => {
                buffer.fetch_sub(1, Relaxed);
                count -= 1;
            }
        }
    }
    number.into_iter().for_each(|number| cell.leave(number));
}

#[test]
fn clearing_never_hides_a_newer_event() {
    for guest in [false, true] {
        model(move || {
            let (cell, buffer) = (cell(Ready::READABLE), Arc::new(AtomicUsize::new(0)));
            let (cell2, buffer2) = (cell.clone(), buffer.clone());
            let poller = thread::spawn(move || {
                for _ in 0..2 {
                    buffer2.fetch_add(1, Relaxed);
                    report(&cell2, Ready::READABLE);
                }
            });
            consume(&cell, Ready::READABLE, guest, &buffer, 2);
            poller.join().unwrap();
        });
    }
}

#[test]
fn a_reader_and_a_writer_that_clear_at_once_both_hear_the_next_event() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(|| {
        let both = Ready::READABLE | Ready::WRITABLE;
        let cell = cell(both);
        let tasks = [Ready::READABLE, Ready::WRITABLE].map(|wanted| {
            let (cell, buffer) = (cell.clone(), Arc::new(AtomicUsize::new(0)));
            (
                buffer.clone(),
                thread::spawn(move || consume(&cell, wanted, false, &buffer, 1)),
            )
        });
        tasks
            .iter()
            .for_each(|(buffer, _)| buffer.store(1, Relaxed));
        report(&cell, both);
        tasks.into_iter().for_each(|(_, task)| task.join().unwrap());
    });
}

#[test]
fn shutting_down_reaches_a_waiter_that_is_just_arriving() {
    model(|| {
        let cell = cell(Ready::EMPTY);
        let cell2 = cell.clone();
        let closer = thread::spawn(move || {
            let mut wakers = Vec::new();
            cell2.shut_down(&mut wakers);
            wakers.into_iter().for_each(Waker::wake);
        });
        report(&cell, Ready::WRITABLE);
        let outcome = block_on(poll_fn(|cx| {
            cell.poll(Ready::READABLE, Seat::Reader, cx.waker())
        }));
        assert!(is_shutdown_error(&outcome.unwrap_err()));
        closer.join().unwrap();
    });
}

/// The flag with a stand-in for the OS, whose notification any look takes, as epoll's does.
#[derive(Default)]
struct Sleeper {
    flag: InterruptFlag,
    notified: Mutex<bool>,
    bell: Condvar,
}

impl Sleeper {
    fn interrupt(&self) {
        if self.flag.raise() {
            *self.notified.lock().unwrap() = true;
            self.bell.notify_one();
        }
    }

    fn look(&self, block: bool) {
        let mut notified = self.notified.lock().unwrap();
        while block && !*notified {
            notified = self.bell.wait(notified).unwrap();
        }
        *notified = false;
    }
}

#[test]
fn every_interrupt_ends_a_wait_whatever_polls_come_between() {
    model(|| {
        let sleeper = Arc::new(Sleeper::default());
        let work = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let producers = work.clone().map(|work| {
            let sleeper = sleeper.clone();
            thread::spawn(move || {
                work.store(true, Relaxed);
                sleeper.interrupt();
            })
        });
        while !work.iter().all(|work| work.load(Relaxed)) {
            sleeper.look(false);
            sleeper.look(sleeper.flag.begin_wait());
            sleeper.flag.end_wait();
        }
        producers
            .into_iter()
            .for_each(|producer| producer.join().unwrap());
    });
}
