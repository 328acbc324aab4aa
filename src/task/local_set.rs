//! Tasks that stay on one thread, and so need not be `Send`.

use std::cell::RefCell;
use std::fmt;
use std::future::{Future, poll_fn};
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};

use futures_task::{LocalFutureObj, LocalSpawn, SpawnError};

use super::{JoinHandle, label, launch_on, new_local_task};
use crate::observe::instrument::TaskKind;
use crate::runtime::{self, Runtime};
use crate::sched::{self, G, LocalTasks, Mode, ModeGuard, Sched};

/// Neither `Send` nor `Sync`, which keeps a set's Gs on the thread that made it.
type Queue = Rc<Arc<LocalTasks>>;

thread_local! {
    static CURRENT: RefCell<Option<Queue>> = const { RefCell::new(None) };
}

/// A group of tasks that run on the thread that polls it.
///
/// They make progress only during [`run_until`](Self::run_until), or while the set itself is
/// awaited, which completes when all have ended. Dropping the set cancels them. They cannot move
/// to another thread, so one that blocks holds up the others.
///
/// ```
/// use std::rc::Rc;
///
/// # gmp::block_on(async {
/// let shared = Rc::new(20);
/// let sum = gmp::task::LocalSet::new()
///     .run_until(async { gmp::task::spawn_local(async move { *shared + 1 }).await })
///     .await;
/// assert_eq!(sum.unwrap(), 21);
/// # });
/// ```
pub struct LocalSet {
    queue: Queue,
}

/// Keeps a [`LocalSet`] the target of [`spawn_local`], until it is dropped.
#[must_use = "the set is current only while the guard lives"]
pub struct LocalEnterGuard {
    previous: Option<Queue>,
    this_thread: PhantomData<*mut ()>,
}

impl LocalSet {
    /// An empty set.
    pub fn new() -> LocalSet {
        LocalSet {
            queue: Rc::new(sched::start_local_set()),
        }
    }

    /// Makes [`spawn_local`] add to this set while the guard lives. It does not run any task.
    pub fn enter(&self) -> LocalEnterGuard {
        let previous: Option<Queue> = CURRENT
            .try_with(|current| current.replace(Some(self.queue.clone())))
            .ok()
            .flatten();
        LocalEnterGuard {
            previous,
            this_thread: PhantomData,
        }
    }

    /// Adds a task, which starts when the set next runs.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        let (g, handle): (G, JoinHandle<F::Output>) =
            new_local_task(future, label::<F>(TaskKind::Local, None));
        self.launch(g);
        handle
    }

    pub(super) fn launch(&self, g: G) {
        self.queue.spawn(g);
    }

    /// [`run_until`](Self::run_until) inside [`Runtime::block_on`].
    ///
    /// # Panics
    /// In async code, as `block_on` does.
    #[track_caller]
    pub fn block_on<F: Future>(&self, rt: &Runtime, future: F) -> F::Output {
        rt.block_on(self.run_until(future))
    }

    /// Runs the set's tasks until `future` is done. Those that have not ended stay in the set.
    ///
    /// It is cancel safe if `future` is.
    pub async fn run_until<F: Future>(&self, future: F) -> F::Output {
        let mut future: Pin<&mut F> = pin!(future);
        poll_fn(|cx| {
            let _inside = self.go_inside();
            let polled: Poll<F::Output> = future.as_mut().poll(cx);
            if polled.is_pending() {
                self.queue.run_round(cx.waker());
            }
            polled
        })
        .await
    }

    /// Sets what a panic in one of the set's tasks does. With `ShutdownRuntime` the set cancels its
    /// other tasks, and whatever runs it panics, then and each time after. The runtime goes on.
    #[cfg(tokio_unstable)]
    pub fn unhandled_panic(&mut self, behavior: runtime::UnhandledPanic) -> &mut Self {
        let shuts_down = &self.queue.ending.shuts_down_on_panic;
        shuts_down.store(behavior.shuts_down(), std::sync::atomic::Ordering::Relaxed);
        self
    }

    /// An id that no other set or runtime has.
    pub fn id(&self) -> runtime::Id {
        runtime::Id(self.queue.id())
    }

    fn go_inside(&self) -> (LocalEnterGuard, ModeGuard) {
        let mode: Mode = if sched::mode() == Mode::Blocking {
            Mode::Blocking
        } else {
            Mode::Pinned
        };
        (self.enter(), sched::enter_mode(mode))
    }
}

impl Future for LocalSet {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let _inside = self.go_inside();
        self.queue.run_round(cx.waker());
        if self.queue.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Drop for LocalSet {
    fn drop(&mut self) {
        let _inside = self.go_inside();
        self.queue.close();
    }
}

impl Default for LocalSet {
    fn default() -> LocalSet {
        LocalSet::new()
    }
}

impl LocalSpawn for LocalSet {
    // Inline, so that this kind of task is compiled only into the programs that use it.
    #[inline]
    fn spawn_local_obj(&self, future: LocalFutureObj<'static, ()>) -> Result<(), SpawnError> {
        drop(self.spawn_local(future));
        Ok(())
    }
}

impl fmt::Debug for LocalSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalSet").field("id", &self.id()).finish()
    }
}

impl Drop for LocalEnterGuard {
    fn drop(&mut self) {
        let _left = CURRENT.try_with(|current| current.replace(self.previous.take()));
    }
}

impl fmt::Debug for LocalEnterGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalEnterGuard").finish_non_exhaustive()
    }
}

/// Starts a task that need not be `Send`, on the current
/// [`LocalRuntime`](crate::runtime::LocalRuntime) or else the current [`LocalSet`].
///
/// # Panics
/// If there is neither, or on a thread other than the one that made the `LocalRuntime`.
#[track_caller]
pub fn spawn_local<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future + 'static,
    F::Output: 'static,
{
    let (g, handle): (G, JoinHandle<F::Output>) =
        new_local_task(future, label::<F>(TaskKind::Local, None));
    launch_on_current_set(g);
    handle
}

#[track_caller]
pub(super) fn launch_on_current_set(g: G) {
    if let Err((g, message)) = launch_local(g) {
        g.cancel();
        panic!("{message}");
    }
}

fn launch_local(g: G) -> Result<(), (G, &'static str)> {
    let runtime: Option<(ThreadId, Arc<Sched>)> = sched::with_current(|current| {
        current
            .ok()
            .and_then(|sched| Some((sched.config.local_to?, sched.clone())))
    });
    let set = || {
        CURRENT
            .try_with(|current| current.borrow().clone())
            .ok()
            .flatten()
    };
    match runtime {
        Some((owner, sched)) if owner == thread::current().id() => launch_on(&sched, g),
        Some(_) => {
            return Err((
                g,
                "Local tasks can only be spawned on a LocalRuntime from the thread the runtime was created on",
            ));
        }
        None => match set() {
            Some(queue) => queue.spawn(g),
            None => {
                return Err((
                    g,
                    "`spawn_local` called from outside of a `task::LocalSet` or `runtime::LocalRuntime`",
                ));
            }
        },
    }
    Ok(())
}
