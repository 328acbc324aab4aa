//! The deadlocks in an awaited dump.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gmp::runtime::{Deadlock, DeadlockKind, Dump, Handle, WaitKind};
use gmp::sync::{Barrier, Mutex, RwLock, oneshot};
use gmp::task::{self, yield_now};
use gmp::time::{sleep, timeout};

use super::waits::{dump_where, waits};
use crate::support::{PATIENCE, on_each_runtime};

/// The value stays reachable, so that LeakSanitizer reports only gmp's leaks.
fn leak<T: Sync>(value: T) -> &'static T {
    static KEPT: std::sync::Mutex<Vec<&dyn Sync>> = std::sync::Mutex::new(Vec::new());
    let value = &*Box::leak(Box::new(value));
    KEPT.lock().unwrap().push(value);
    value
}

async fn the_deadlock() -> Deadlock {
    let dump = dump_where(|dump| !dump.deadlocks().is_empty()).await;
    assert_eq!(dump.deadlocks().len(), 1);
    dump.deadlocks()[0].clone()
}

/// The lines at which its tasks wait, in rising order.
fn lines(deadlock: &Deadlock) -> Vec<u32> {
    let mut lines = Vec::from_iter(deadlock.tasks().iter().map(|it| waits(it)[0].1));
    lines.sort_unstable();
    lines
}

fn ids(deadlock: &Deadlock) -> Vec<task::Id> {
    deadlock.tasks().iter().flat_map(|it| it.ids()).collect()
}

#[test]
fn a_cycle_over_a_mutex_a_reader_and_a_join_handle_has_each_line() {
    on_each_runtime(async || {
        let (mutex, rwlock) = (leak(Mutex::new(())), leak(RwLock::new(())));
        let both_hold = leak(Barrier::new(2));
        let line = line!();
        gmp::spawn(async move {
            let _held = mutex.lock().await;
            both_hold.wait().await;
            drop(rwlock.write().await);
        });
        gmp::spawn(async move {
            let _held = rwlock.read().await;
            // Readers that come and go do not push this one out of the record.
            for _ in 0..10 {
                gmp::spawn(async { drop(rwlock.read().await) })
                    .await
                    .unwrap();
            }
            both_hold.wait().await;
            let child = gmp::spawn(async { drop(mutex.lock().await) });
            child.await.unwrap();
        });
        let deadlock = the_deadlock().await;
        let source = include_str!("deadlocks.rs")
            .lines()
            .zip(1..)
            .skip(line as usize);
        let marks = ["rwlock.write()", "let child", "child.await"];
        let marked = source.filter(|it| marks.iter().any(|mark| it.0.contains(mark)));
        assert_eq!(
            lines(&deadlock),
            Vec::from_iter(marked.take(3).map(|it| it.1))
        );
        assert!(deadlock.is_certain() && deadlock.kind() == DeadlockKind::Cycle);
        assert!(
            deadlock
                .to_string()
                .starts_with("Deadlock: a cycle of 3 tasks\n")
        );
        Ok(())
    });
}

#[test]
fn a_reader_that_reads_again_behind_a_writer_waits_for_itself() {
    on_each_runtime(async || {
        for _ in 0..3 {
            let lock = leak(RwLock::new(()));
            gmp::spawn(async move {
                let _held = lock.write().await.downgrade();
                gmp::spawn(async { drop(lock.write().await) });
                while lock.try_read().is_ok() {
                    yield_now().await;
                }
                drop(lock.read().await);
            });
        }
        let dump = dump_where(|it| it.deadlocks().iter().any(|it| it.count() == 3)).await;
        assert_eq!(dump.deadlocks().len(), 1);
        assert_eq!(dump.deadlocks()[0].tasks().len(), 1);
        Ok(())
    });
}

#[test]
fn the_root_future_can_be_in_a_cycle() {
    on_each_runtime(async || {
        let (lock, (report, reported)) = (leak(Mutex::new(())), oneshot::channel());
        let _held = lock.lock().await;
        let child = gmp::spawn(async { drop(lock.lock().await) });
        let id = child.id();
        gmp::spawn(async { report.send(the_deadlock().await) });
        let deadlock = gmp::select! {
            _ = child => unreachable!(),
            found = reported => found.unwrap(),
        };
        assert_eq!((deadlock.tasks().len(), ids(&deadlock)), (2, vec![id]));
        assert!(deadlock.to_string().contains("that the root future holds"));
        Ok(())
    });
}

#[test]
fn a_timeout_or_an_owned_guard_makes_it_only_possible() {
    on_each_runtime(async || {
        let lock = Arc::new(Mutex::new(()));
        let task = gmp::spawn(async move {
            let _held = lock.lock().await;
            drop(timeout(PATIENCE, lock.lock()).await);
        });
        let text = the_deadlock().await.to_string();
        assert!(text.starts_with("Possible") && text.ends_with("hears from a timer."));
        task.abort();
        task.await.unwrap_err();

        let lock = Arc::new(Mutex::new(()));
        gmp::spawn(async move {
            let passed_on = lock.clone().lock_owned().await;
            gmp::spawn(async move { (pending::<()>().await, passed_on) });
            drop(lock.lock().await);
        });
        assert!(!the_deadlock().await.is_certain());
        Ok(())
    });
}

#[test]
fn a_lock_that_was_granted_to_a_future_left_behind_by_a_select_is_named() {
    macro_rules! with {
        ($lock:expr, $first:ident, $second:ident) => {
            on_each_runtime(async || {
                let (lock, (left, has_left)) = (leak($lock), oneshot::channel());
                let held = lock.$second().await;
                let task = gmp::spawn(async move {
                    let mut first = pin!(lock.$first());
                    gmp::select! {
                        biased;
                        _ = &mut first => unreachable!(),
                        () = async {} => left.send(()).unwrap(),
                    }
                    drop(lock.$second().await);
                });
                has_left.await.unwrap();
                assert!(Handle::current().dump().await.deadlocks().is_empty());
                drop(held);
                let deadlock = the_deadlock().await;
                assert_eq!(deadlock.kind(), DeadlockKind::ForgottenFuture);
                assert!(deadlock.is_certain() && ids(&deadlock) == [task.id()]);
                assert_eq!(deadlock.tasks()[0].waits()[0].kind(), WaitKind::Lock);
                Ok(())
            })
        };
    }
    with!(Mutex::new(()), lock, lock);
    with!(RwLock::new(()), read, write);
}

#[test]
fn the_task_that_has_forgotten_a_future_is_shown_where_it_waits_instead() {
    on_each_runtime(async || {
        let (lock, (queued, has_queued)) = (leak(Mutex::new(())), oneshot::channel());
        let held = lock.lock().await;
        let forgets = gmp::spawn(async move {
            let mut request = pin!(lock.lock());
            assert!(futures::poll!(&mut request).is_pending());
            queued.send(()).unwrap();
            sleep(PATIENCE).await;
        });
        has_queued.await.unwrap();
        drop(held);
        let suffers = gmp::spawn(async { drop(lock.lock().await) });
        let deadlock = the_deadlock().await;
        assert_eq!(ids(&deadlock), [suffers.id(), forgets.id()]);
        assert!(deadlock.to_string().contains("on a timer instead"));
        Ok(())
    });
}

/// Each task holds one lock while it waits for the other, but never at the same time.
#[test]
fn a_busy_program_with_no_deadlock_is_never_accused() {
    on_each_runtime(async || {
        let (mutex, rwlock) = (leak(Mutex::new(())), leak(RwLock::new(())));
        let done = leak(AtomicBool::new(false));
        let work = |index: usize| async move {
            while !done.load(SeqCst) {
                let outer = (index % 2 == 0).then(|| mutex.lock());
                let outer = futures::future::OptionFuture::from(outer).await;
                let inner = rwlock.write().await.downgrade();
                yield_now().await;
                drop((inner, outer));
                let _alone = mutex.lock().await;
                yield_now().await;
            }
        };
        let tasks = Vec::from_iter((0..6).map(|index| gmp::spawn(work(index))));
        let waits_on_a_lock = |dump: &Dump| {
            assert!(dump.deadlocks().is_empty());
            (dump.groups().iter().flat_map(|it| it.waits())).any(|it| it.kind() == WaitKind::Lock)
        };
        for _ in 0..15 {
            dump_where(waits_on_a_lock).await;
        }
        done.store(true, SeqCst);
        futures::future::try_join_all(tasks).await?;
        Ok(())
    });
}
