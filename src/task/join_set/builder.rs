//! Spawns a task with a name into a set.

use std::future::Future;
use std::{fmt, io};

use super::JoinSet;
use crate::runtime::Handle;
use crate::task::{self, AbortHandle, LocalSet};

/// A [`task::Builder`] whose task goes into a [`JoinSet`].
///
/// ```
/// # gmp::block_on(async {
/// let mut set = gmp::task::JoinSet::new();
/// set.build_task().name("billing").spawn(async { 7 })?;
/// assert_eq!(set.join_all().await, [7]);
/// # Ok::<(), std::io::Error>(())
/// # }).unwrap();
/// ```
#[must_use = "no task starts until one of the spawn methods is called"]
pub struct Builder<'a, T> {
    set: &'a mut JoinSet<T>,
    task: task::Builder<'a>,
}

impl<T: 'static> JoinSet<T> {
    /// Prepares a task with a name. It needs `--cfg tokio_unstable`.
    pub fn build_task(&mut self) -> Builder<'_, T> {
        Builder {
            set: self,
            task: task::Builder::new(),
        }
    }
}

impl<'a, T: 'static> Builder<'a, T> {
    /// See [`task::Builder::name`].
    pub fn name(self, name: &'a str) -> Self {
        Self {
            task: self.task.name(name),
            ..self
        }
    }

    /// [`JoinSet::spawn`] with the name.
    #[track_caller]
    pub fn spawn<F>(self, future: F) -> io::Result<AbortHandle>
    where
        F: Future<Output = T> + Send + 'static,
        T: Send,
    {
        Ok(self.set.adopt(self.task.spawn(future)?))
    }

    /// [`JoinSet::spawn_on`] with the name.
    #[track_caller]
    pub fn spawn_on<F>(self, future: F, handle: &Handle) -> io::Result<AbortHandle>
    where
        F: Future<Output = T> + Send + 'static,
        T: Send,
    {
        Ok(self.set.adopt(self.task.spawn_on(future, handle)?))
    }

    /// [`JoinSet::spawn_local`] with the name.
    #[track_caller]
    pub fn spawn_local<F>(self, future: F) -> io::Result<AbortHandle>
    where
        F: Future<Output = T> + 'static,
    {
        Ok(self.set.adopt(self.task.spawn_local(future)?))
    }

    /// [`JoinSet::spawn_local_on`] with the name.
    #[track_caller]
    pub fn spawn_local_on<F>(self, future: F, local_set: &LocalSet) -> io::Result<AbortHandle>
    where
        F: Future<Output = T> + 'static,
    {
        Ok(self.set.adopt(self.task.spawn_local_on(future, local_set)?))
    }

    /// [`JoinSet::spawn_blocking`] with the name.
    #[track_caller]
    pub fn spawn_blocking<F>(self, f: F) -> io::Result<AbortHandle>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send,
    {
        Ok(self.set.adopt(self.task.spawn_blocking(f)?))
    }

    /// [`JoinSet::spawn_blocking_on`] with the name.
    #[track_caller]
    pub fn spawn_blocking_on<F>(self, f: F, handle: &Handle) -> io::Result<AbortHandle>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send,
    {
        Ok(self.set.adopt(self.task.spawn_blocking_on(f, handle)?))
    }
}

impl<T> fmt::Debug for Builder<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_tuple("Builder").field(&self.set).field(&self.task)).finish()
    }
}
