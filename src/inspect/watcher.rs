//! Finds the polls that hold their thread for too long, while they still do.
//!
//! A thread of its own reads each thread's slot a few times in each threshold. It goes by threads
//! and not by Ps, so it also sees a poll that has lost its P, or never had one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{io, mem};

use super::suspect::Suspect;
use super::{Background, Stall};
use crate::observe::thread;
use crate::sched::Sched;

/// Reports that may wait for their reader. It misses further ones. A stall's end takes one too.
pub(super) const BACKLOG: usize = 4096;

/// A poll's time counts from the first look that sees it, so this sets how exact that is.
const LOOKS_PER_THRESHOLD: u32 = 4;

const SHORTEST_PAUSE: Duration = Duration::from_micros(250);

/// Looks in a row at which nothing has run, before the watcher sleeps.
const QUIET_LOOKS: u32 = 8;

/// A poll wakes the watcher without a fence, which could in principle fail. This backs it up.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Starts a watcher for polls longer than `threshold`, and a thread with that name to read its
/// reports. Both have ended when the watcher has: once it is stopped, or all have shut down.
pub(super) fn start(
    runtimes: Vec<Arc<Sched>>,
    threshold: Duration,
    name: &str,
    read: impl FnOnce(Receiver<Stall>) + Send + 'static,
) -> io::Result<Background> {
    let (stalls, found) = mpsc::sync_channel(BACKLOG);
    let reader = Background::spawn(name, move |_| read(found))?;
    Background::spawn("gmp-stalls", move |own| {
        watch(runtimes, threshold, own, stalls);
        reader.wait(Duration::MAX);
    })
}

fn watch(
    mut runtimes: Vec<Arc<Sched>>,
    threshold: Duration,
    own: &Background,
    to: SyncSender<Stall>,
) {
    let period = (threshold / LOOKS_PER_THRESHOLD).max(SHORTEST_PAUSE);
    // By the number of their thread.
    let mut suspects: HashMap<u32, Suspect> = HashMap::new();
    let (mut last_count, mut quiet_looks, mut pause) = (0, 0_u32, period);
    let waker = own.waker();
    while own.pause(pause) && !runtimes.is_empty() {
        runtimes.retain(|it| !it.observer.closed.load(Relaxed));
        look(&mut suspects, threshold, &to);
        let (spans, count) = thread::in_spans(|id| runtimes.iter().any(|it| it.id.get() == id));
        for poll in spans.into_iter().filter(|it| it.1.span.work.can_stall()) {
            (suspects.entry(poll.0.number)).or_insert_with(|| Suspect::new(poll));
        }
        if mem::replace(&mut last_count, count) != count || !suspects.is_empty() {
            (quiet_looks, pause) = (0, period);
        } else if quiet_looks < QUIET_LOOKS {
            quiet_looks += 1;
        } else {
            pause = LONGEST_SLEEP.max(period);
        }
        // It asks one look before it sleeps, so that a poll either wakes it or is seen.
        if quiet_looks == QUIET_LOOKS {
            (runtimes.iter()).for_each(|it| it.observer.wake_at_next_poll(&waker));
        }
    }
    for suspect in suspects.values_mut() {
        suspect.close(&|stall| drop(to.try_send(stall.clone())));
    }
}

fn look(suspects: &mut HashMap<u32, Suspect>, threshold: Duration, to: &SyncSender<Stall>) {
    let mut waiters: HashMap<usize, usize> = HashMap::new();
    for futex in suspects.values().filter_map(|it| it.trail.futex()) {
        *waiters.entry(futex).or_default() += 1;
    }
    let send = |stall: &mut Stall| {
        let all = stall.stack().and_then(|it| waiters.get(&it.futex?));
        stall.waiters = stall.waiters.max(all.copied().unwrap_or(0));
        let _missed = to.try_send(stall.clone());
    };
    suspects.retain(|_, suspect| suspect.look(threshold, &send));
}
