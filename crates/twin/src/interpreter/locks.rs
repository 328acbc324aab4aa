//! Steps on locks, semaphores and the other ways to wait for a task.

use std::fmt::Debug;
use std::pin::pin;

use super::api::sync;
use super::world::Scope;
use super::{Outcome, done, sequence, show};
use crate::program::{Lock, Notify, Once, Semaphore, Step};

pub struct Locks {
    mutex: sync::Mutex<()>,
    rwlock: sync::RwLock<()>,
    semaphore: sync::Semaphore,
    notify: sync::Notify,
    cell: sync::OnceCell<u32>,
    set_once: sync::SetOnce<u32>,
    barrier: sync::Barrier,
}

impl Locks {
    pub fn new(capacity: usize) -> Locks {
        Locks {
            mutex: sync::Mutex::new(()),
            rwlock: sync::RwLock::with_max_readers((), capacity as u32 + 1),
            semaphore: sync::Semaphore::new(capacity),
            notify: sync::Notify::new(),
            cell: sync::OnceCell::new(),
            set_once: sync::SetOnce::new(),
            barrier: sync::Barrier::new(capacity.min(3)),
        }
    }
}

/// Runs the step's body while it holds the guard, if it has got one.
async fn holding<G>(guard: Result<G, impl Debug>, scope: Scope, step: &'static Step) -> Outcome {
    if let Err(refusal) = &guard {
        return show(refusal);
    }
    scope.log(step, "holds");
    sequence(scope, &step.body).await;
    done()
}

pub async fn lock(op: Lock, scope: Scope, step: &'static Step) -> Outcome {
    let Locks { mutex, rwlock, .. } = &scope.object(step).locks;
    match op {
        Lock::Mutex => holding(Ok::<_, ()>(mutex.lock().await), scope, step).await,
        Lock::TryMutex => holding(mutex.try_lock(), scope, step).await,
        Lock::Read => holding(Ok::<_, ()>(rwlock.read().await), scope, step).await,
        Lock::TryRead => holding(rwlock.try_read(), scope, step).await,
        Lock::Write => holding(Ok::<_, ()>(rwlock.write().await), scope, step).await,
        Lock::TryWrite => holding(rwlock.try_write(), scope, step).await,
        Lock::Downgrade => {
            let guard = rwlock.write().await;
            sequence(scope, &step.body).await;
            holding(Ok::<_, ()>(guard.downgrade()), scope, step).await
        }
    }
}

pub async fn semaphore(op: Semaphore, scope: Scope, step: &'static Step) -> Outcome {
    let (semaphore, count) = (&scope.object(step).locks.semaphore, step.amount);
    match op {
        Semaphore::Acquire => holding(semaphore.acquire_many(count).await, scope, step).await,
        Semaphore::TryAcquire => holding(semaphore.try_acquire_many(count), scope, step).await,
        Semaphore::Take => show(semaphore.acquire_many(count).await.map(|all| all.forget())),
        Semaphore::Add => {
            semaphore.add_permits(count as usize);
            done()
        }
        Semaphore::Forget => show(semaphore.forget_permits(count as usize)),
        Semaphore::Close => {
            semaphore.close();
            done()
        }
        Semaphore::Inspect => show((semaphore.available_permits(), semaphore.is_closed())),
    }
}

pub async fn notify(op: Notify, scope: Scope, step: &'static Step) -> Outcome {
    let notify = &scope.object(step).locks.notify;
    match op {
        Notify::One => notify.notify_one(),
        Notify::Last => notify.notify_last(),
        Notify::Waiters => notify.notify_waiters(),
        Notify::Wait => notify.notified().await,
        Notify::Enable => {
            let mut notified = pin!(notify.notified());
            if step.amount > 0 && notified.as_mut().enable() {
                scope.log(step, "is notified at once");
            }
            sequence(scope, &step.body).await;
            notified.await;
        }
    }
    done()
}

pub async fn once(op: Once, scope: Scope, step: &'static Step) -> Outcome {
    let locks = &scope.object(step).locks;
    let make = || async {
        sequence(scope, &step.body).await;
        scope.message()
    };
    match op {
        Once::Init => show(locks.cell.get_or_init(make).await),
        Once::FailInit => show((locks.cell.get_or_try_init(|| async { Err(make().await) })).await),
        Once::Set => show((
            locks.cell.set(0).is_ok(),
            locks.set_once.set(scope.message()).is_ok(),
        )),
        Once::Wait => show(locks.set_once.wait().await),
        Once::Barrier => show(locks.barrier.wait().await.is_leader()),
    }
}
