//! Finds the *runs* of a poll, which are its small writes in a row to one TCP socket, and corks the
//! socket for them. [`Cork`] has the rule for when that pays.
//!
//! # Every cork is pulled
//! A run is held only by a poll that has a P, since sysmon watches no other. The M pulls the cork
//! when the poll ends, reads a socket, writes to another, or announces a blocking call. Whatever else
//! the poll does, sysmon pulls it at its next look, and after a retake. It finds the cork as it
//! does a promised closure.

#![cfg_attr(not(feature = "net"), allow(dead_code, reason = "there is no socket"))]

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::g0::{G0, with_g0};
use crate::netpoll::cork::{Cork, LazyCork, Run};
use crate::primitive::lock;
use crate::sched::slow::vitals::Vitals;
use crate::sched::tuning::{LARGEST_HELD_WRITE, Nanos, SEGMENT, WRITES_PER_RUN};
use crate::sys::{self, PerProcess};

/// For a write of `length` bytes to a TCP socket, just before its system call.
#[inline]
pub(crate) fn before_write(cork: &LazyCork, socket: c_int, length: usize) {
    with_g0(|g0| {
        let Some(g0) = g0 else { return };
        let poll = g0.with_lent(|p| p.map(|p| p.polls()));
        let Some(poll) = poll.filter(|_| length <= LARGEST_HELD_WRITE) else {
            return end_run(g0);
        };
        let (run, key) = (&g0.held_writes, (ptr::from_ref(cork).addr(), poll));
        if run.key.get() == key && run.writes.get() < WRITES_PER_RUN {
            run.writes.set(run.writes.get() + 1);
            if run.writes.get() == 2 {
                cork.get_or_make(socket).record(Run::Several);
            }
            return;
        }
        end_run(g0);
        run.key.set(key);
        run.writes.set(1);
        if let Some(cork) = cork.get().filter(|cork| cork.is_worth_it()) {
            hold(g0, cork);
        }
    });
}

#[inline(never)]
fn hold(g0: &G0, cork: &Arc<Cork>) {
    let has_p = || g0.with_lent(|p| p.is_some_and(|p| p.lease.is_valid()));
    if !g0.is_in_poll() || !has_p() {
        return;
    }
    if !g0.held_writes.is_listed.replace(true) {
        list_for_exit(&g0.vitals);
    }
    let will_be_found = || has_p() && !IS_EXITING.load(Relaxed);
    if !cork.insert(|| g0.vitals.cork.put(cork.clone(), will_be_found).is_ok()) {
        g0.vitals.cork.take();
        return cork.record(Run::Wasted);
    }
    let now = g0.sched.clock.nanos();
    g0.held_writes.held.set(Some((cork.clone(), now)));
    g0.has_chores.set(true);
}

/// Set before an exit looks for corks, and read under the lock that it takes for each. So the exit
/// finds a cork, or the M finds this.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Has the M's cork pulled if any thread exits the process, as one may that a poll has told of its
/// last writes. With unread input the kernel resets the connection, and drops what it has not sent.
#[cold]
fn list_for_exit(vitals: &Arc<Vitals>) {
    static MS: PerProcess<Mutex<Vec<Weak<Vitals>>>> = PerProcess::new();
    static IS_HOOKED: AtomicBool = AtomicBool::new(false);
    extern "C" fn pull_all() {
        IS_EXITING.store(true, Relaxed);
        let ms = lock(MS.get());
        let corks = ms.iter().filter_map(|m| m.upgrade()?.cork.get());
        corks.for_each(|cork| cork.pull());
    }
    let mut ms = lock(MS.get());
    ms.retain(|m| m.strong_count() > 0);
    ms.push(Arc::downgrade(vitals));
    if !IS_HOOKED.swap(true, Relaxed) {
        sys::at_exit(pull_all);
    }
}

/// Ends this thread's run, for a call that may wait for its bytes or could see the cork.
#[inline]
pub(crate) fn push_held_writes() {
    with_g0(|g0| g0.map(end_run));
}

#[inline]
pub(super) fn end_run(g0: &G0) {
    g0.held_writes.key.set((0, 0));
    if let Some((cork, began)) = g0.held_writes.held.take() {
        push(g0, cork, began);
    }
}

#[inline(never)]
fn push(g0: &G0, cork: Arc<Cork>, began: Nanos) {
    let writes = g0.held_writes.writes.get();
    if g0.sched.clock.nanos().saturating_sub(began) > Nanos::from(writes) * SEGMENT {
        cork.record(Run::Late);
    } else if writes == 1 {
        cork.record(Run::Wasted);
    }
    // In this order, an exit that finds no cork comes after the push.
    cork.pull();
    g0.vitals.cork.take();
}
