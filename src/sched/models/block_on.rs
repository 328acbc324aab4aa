//! The wake of a root future, whose thread sleeps by itself or in the netpoller.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use loom::thread::JoinHandle;

use super::{model, spawn_with};
use crate::netpoll::{Batch, Netpoller};
use crate::primitive::AtomicBool;
use crate::sched::m::netpoll_sleep::NetpollSleep;
use crate::sched::one_thread::block_on::Root;
use crate::timers::{Clock, NEVER};

/// Raises a flag and wakes the root, on another thread. Only the wake orders the flag.
fn raise(root: &Root) -> (Arc<AtomicBool>, JoinHandle<()>) {
    let (flag, waker) = (Arc::new(AtomicBool::new(false)), root.waker().clone());
    let raising = spawn_with(&flag, |flag| {
        flag.store(true, Relaxed);
        waker.wake();
    });
    (flag, raising)
}

fn poll_finds(root: &Root, flags: &[Arc<AtomicBool>]) -> bool {
    let look = poll_fn(|_| Poll::Ready(flags.iter().all(|flag| flag.load(Relaxed))));
    root.poll(pin!(look)) == Poll::Ready(true)
}

#[test]
fn a_root_that_parks_misses_no_wake_even_one_that_finds_it_woken() {
    model(3, || {
        let root = Root::new(None);
        let (flags, threads): (Vec<_>, Vec<_>) = (0..2).map(|_| raise(&root)).unzip();
        while !poll_finds(&root, &flags) {
            root.sleep();
        }
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

/// The wait is the OS's own, so a wake that is lost shows as a hang.
#[test]
fn a_root_that_drives_the_runtime_is_interrupted_in_the_netpoller() {
    model(3, || {
        let watch = Arc::new(NetpollSleep::new(Netpoller::new().unwrap()));
        let root = Root::new(Some(&watch));
        assert!(poll_finds(&root, &[]));
        let (flag, raising) = raise(&root);
        let mut raising = Some(raising);
        let cancelled = || {
            let woken = root.is_woken();
            // No other thread can run during the wait, so the wake is given its turn here.
            raising
                .take_if(|_| !woken)
                .into_iter()
                .for_each(|raising| raising.join().unwrap());
            woken
        };
        watch.wait(
            watch.netpoller.try_claim().unwrap(),
            (&mut Batch::default(), 1),
            (&Clock::new(true, true), || NEVER),
            cancelled,
        );
        assert!(poll_finds(&root, &[flag]));
        raising.map(|raising| raising.join().unwrap());
    });
}
