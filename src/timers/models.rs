//! Loom models of a wheel that fires on one thread while a timer's owner acts on another.

use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};

use loom::thread::{self, JoinHandle};

use super::{Clock, NEVER, ShutDown, Timer, Watcher, Wheel, WheelRef};
use crate::primitive::{AtomicBool, fence};

const MS: u64 = 1_000_000;
const READY: Poll<Result<(), ShutDown>> = Poll::Ready(Ok(()));

/// std's atomic, so that counting adds no ordering to the model.
#[derive(Default)]
struct Wakes(std::sync::atomic::AtomicUsize);

impl Wakes {
    fn new() -> (Arc<Wakes>, Waker) {
        let wakes = Arc::new(Wakes::default());
        (wakes.clone(), Waker::from(wakes))
    }

    fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[derive(Default)]
struct Sleeper {
    asleep: AtomicBool,
    interrupted: AtomicBool,
}

impl Watcher for Sleeper {
    fn deadline_moved_earlier(&self, _: u64) {
        // Loom takes `SeqCst` accesses for acquire and release, and models only the fence.
        fence(SeqCst);
        if self.asleep.load(Relaxed) {
            self.interrupted.store(true, Relaxed);
        }
    }
}

/// The clock stands at zero, so that only the wheel can tell a timer that it is due.
fn wheel() -> Arc<Wheel> {
    Wheel::new(Clock::new(true, true), Weak::<Sleeper>::new())
}

fn armed(wheel: &Arc<Wheel>, deadline: u64, waker: &Waker) -> Pin<Box<Timer>> {
    let mut timer = Box::pin(Timer::at(WheelRef::new(wheel), deadline));
    assert!(timer.as_mut().poll(waker).is_pending());
    timer
}

fn fire(wheel: &Arc<Wheel>, now: u64) -> JoinHandle<usize> {
    let wheel = wheel.clone();
    thread::spawn(move || wheel.fire_due(now))
}

#[test]
fn fire_against_cancel() {
    loom::model(|| {
        let wheel = wheel();
        let (kept, kept_waker) = Wakes::new();
        let (cancelled, waker) = Wakes::new();
        let _ahead = [(); 2].map(|()| armed(&wheel, MS, &kept_waker));
        let timer = armed(&wheel, MS, &waker);
        let _behind = armed(&wheel, MS, &kept_waker);
        let firing = fire(&wheel, MS);
        drop((timer, waker));
        assert_eq!(firing.join().unwrap(), 3 + cancelled.count());
        assert_eq!(kept.count(), 3);
        assert_eq!(Arc::strong_count(&cancelled), 1);
        assert_eq!(wheel.next_deadline(), NEVER);
    });
}

#[test]
fn fire_against_a_poll() {
    for same_task in [true, false] {
        loom::model(move || {
            let wheel = wheel();
            let first = Wakes::new();
            let mut timer = armed(&wheel, MS, &first.1);
            let (wakes, waker) = if same_task { first } else { Wakes::new() };
            let firing = fire(&wheel, MS);
            let poll = timer.as_mut().poll(&waker);
            assert_eq!(firing.join().unwrap(), 1);
            assert!(poll == READY || wakes.count() == 1);
            assert_eq!(timer.as_mut().poll(&waker), READY);
        });
    }
}

#[test]
fn fire_against_a_later_reset() {
    loom::model(|| {
        let wheel = wheel();
        let (wakes, waker) = Wakes::new();
        let mut timer = armed(&wheel, MS, &waker);
        let firing = fire(&wheel, MS);
        timer.as_mut().reset(2 * MS);
        assert!(timer.as_mut().poll(&waker).is_pending());
        firing.join().unwrap();
        let early_wakes = wakes.count();
        if early_wakes > 0 {
            assert!(timer.as_mut().poll(&waker).is_pending());
        }
        assert!(wheel.next_deadline() <= 2 * MS);
        assert_eq!(wheel.fire_due(2 * MS), 1);
        assert_eq!(wakes.count(), early_wakes + 1);
        assert_eq!(timer.as_mut().poll(&waker), READY);
    });
}

#[test]
fn fire_against_an_earlier_reset() {
    for old_deadline in [2 * MS, 3 * MS] {
        loom::model(move || {
            let wheel = wheel();
            let (wakes, waker) = Wakes::new();
            let mut timer = armed(&wheel, old_deadline, &waker);
            let firing = fire(&wheel, 2 * MS);
            timer.as_mut().reset(MS);
            firing.join().unwrap();
            assert_eq!(wakes.count(), 1);
            assert_eq!(timer.as_mut().poll(&waker), READY);
        });
    }
}

#[test]
fn shut_down_against_arming() {
    loom::model(|| {
        let wheel = wheel();
        let (wakes, waker) = Wakes::new();
        let mut timer = Box::pin(Timer::at(WheelRef::new(&wheel), MS));
        let closing = thread::spawn(move || wheel.shut_down());
        let poll = timer.as_mut().poll(&waker);
        closing.join().unwrap();
        assert_eq!(wakes.count(), usize::from(poll.is_pending()));
        assert_eq!(timer.as_mut().poll(&waker), Poll::Ready(Err(ShutDown)));
    });
}

#[test]
fn a_sleeper_sees_a_new_timer_or_is_interrupted() {
    loom::model(|| {
        let sleeper = Arc::new(Sleeper::default());
        let wheel = Wheel::new(Clock::new(true, true), Arc::<Sleeper>::downgrade(&sleeper));
        let sleeping = thread::spawn({
            let (sleeper, wheel) = (sleeper.clone(), wheel.clone());
            move || {
                sleeper.asleep.store(true, Relaxed);
                fence(SeqCst);
                wheel.next_deadline()
            }
        });
        let _timer = armed(&wheel, MS, Waker::noop());
        assert!(sleeping.join().unwrap() == MS || sleeper.interrupted.load(Relaxed));
    });
}
