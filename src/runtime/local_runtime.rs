//! A current-thread runtime that is bound to one thread.

use std::future::Future;
use std::io;
use std::marker::PhantomData;
use std::time::Duration;

use futures_task::{LocalFutureObj, LocalSpawn, SpawnError};

use super::{Builder, EnterGuard, Handle, Runtime, RuntimeMetrics};
use crate::observe::instrument::TaskKind;
use crate::sched::G;
use crate::task::{self, JoinHandle};

/// Settings that only a [`LocalRuntime`] has. There are none yet, so pass the default.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LocalOptions {
    this_thread: PhantomData<*mut ()>,
}

/// A runtime that cannot leave its thread, so [`spawn_local`](task::spawn_local) works on it with
/// no [`LocalSet`](task::LocalSet). In all else it is a current-thread [`Runtime`].
///
/// ```
/// let runtime = gmp::runtime::LocalRuntime::new()?;
/// let shared = std::rc::Rc::new(3);
/// let task = runtime.spawn_local(async move { *shared });
/// assert_eq!(runtime.block_on(task).unwrap(), 3);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct LocalRuntime {
    /// `None` only while it shuts down.
    runtime: Option<Runtime>,
    this_thread: PhantomData<*mut ()>,
}

impl LocalRuntime {
    pub(super) fn from_runtime(runtime: Runtime) -> LocalRuntime {
        LocalRuntime {
            runtime: Some(runtime),
            this_thread: PhantomData,
        }
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("taken only at shutdown")
    }

    /// One with I/O and timers.
    ///
    /// # Errors
    /// If the OS refuses a descriptor.
    pub fn new() -> io::Result<LocalRuntime> {
        Builder::new_current_thread()
            .enable_all()
            .build_local(LocalOptions::default())
    }

    /// A handle, through which other threads can spawn tasks that are `Send`.
    pub fn handle(&self) -> &Handle {
        self.runtime().handle()
    }

    /// Starts a task that need not be `Send`. It runs during [`block_on`](Self::block_on).
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        let (g, handle): (G, JoinHandle<F::Output>) =
            task::new_local_task(future, task::label::<F>(TaskKind::Local, None));
        task::launch_on(&self.handle().sched, g);
        handle
    }

    /// See [`Runtime::spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking<F, R>(&self, func: F) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        self.runtime().spawn_blocking(func)
    }

    /// See [`Runtime::block_on`].
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.runtime().block_on(future)
    }

    /// See [`Handle::enter`].
    #[track_caller]
    pub fn enter(&self) -> EnterGuard<'_> {
        self.runtime().enter()
    }

    /// See [`Runtime::shutdown_timeout`].
    pub fn shutdown_timeout(mut self, duration: Duration) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(duration);
        }
    }

    /// See [`Runtime::shutdown_background`].
    pub fn shutdown_background(self) {
        self.shutdown_timeout(Duration::ZERO);
    }

    /// A live view of the runtime's counters.
    pub fn metrics(&self) -> RuntimeMetrics {
        self.runtime().metrics()
    }
}

impl Drop for LocalRuntime {
    fn drop(&mut self) {
        drop(self.runtime.take());
    }
}

impl LocalSpawn for LocalRuntime {
    // Inline, so that this kind of task is compiled only into the programs that use it.
    #[inline]
    fn spawn_local_obj(&self, future: LocalFutureObj<'static, ()>) -> Result<(), SpawnError> {
        drop(self.spawn_local(future));
        Ok(())
    }
}
