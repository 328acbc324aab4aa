//! Spawns a task that has a name.

use std::future::Future;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::blocking::{new_closure, settle};
use super::local_set::launch_on_current_set;
use super::{JoinHandle, LocalSet, label, launch_on, new_local_task, new_task};
use crate::observe::instrument::TaskKind;
use crate::observe::names;
use crate::runtime::Handle;
use crate::sched::{self, G};

/// Spawns a task with a name, which stall reports, dumps and traces then show.
///
/// Each method is like the plain function of its name, and panics where that does. None returns
/// an error at present; the `Result` is tokio's signature.
///
/// ```
/// # gmp::block_on(async {
/// let task = gmp::task::Builder::new().name("billing").spawn(async { 7 })?;
/// assert_eq!(task.await?, 7);
/// # Ok::<(), std::io::Error>(())
/// # }).unwrap();
/// ```
#[derive(Debug, Default)]
pub struct Builder<'a> {
    name: Option<&'a str>,
}

/// Takes a task's name out of the table. It is part of the task's future, and so is dropped while
/// the task's id is current.
struct NameTag {
    is_named: bool,
}

impl Drop for NameTag {
    fn drop(&mut self) {
        if self.is_named {
            sched::current_g_id().into_iter().for_each(names::remove);
        }
    }
}

pin_project! {
    struct Tagged<F> {
        #[pin]
        future: F,
        tag: NameTag,
    }
}

impl<F: Future> Future for Tagged<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<'a> Builder<'a> {
    /// For a task with no name yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the name. Any text will do, and tasks may share one.
    pub fn name(&self, name: &'a str) -> Self {
        Self { name: Some(name) }
    }

    fn tag(&self) -> NameTag {
        NameTag {
            is_named: self.name.is_some(),
        }
    }

    /// Enters the name before the task can run, and so before it can end.
    fn register<T>(self, task: (G, JoinHandle<T>)) -> (G, JoinHandle<T>) {
        if let Some(name) = self.name {
            names::insert(task.1.id().0, name);
        }
        task
    }

    /// [`spawn`](super::spawn) on the current runtime.
    #[track_caller]
    pub fn spawn<F>(self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.spawn_on(future, &Handle::current())
    }

    /// [`Handle::spawn`].
    #[track_caller]
    pub fn spawn_on<F>(self, future: F, handle: &Handle) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        let tag: NameTag = self.tag();
        let label = label::<F>(TaskKind::Async, self.name);
        let (g, task) = self.register(new_task(Tagged { future, tag }, label));
        launch_on(&handle.sched, g);
        Ok(task)
    }

    /// [`spawn_local`](super::spawn_local) on the current `LocalRuntime` or `LocalSet`.
    #[track_caller]
    pub fn spawn_local<F>(self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        let tag: NameTag = self.tag();
        let label = label::<F>(TaskKind::Local, self.name);
        let (g, task) = self.register(new_local_task(Tagged { future, tag }, label));
        launch_on_current_set(g);
        Ok(task)
    }

    /// [`LocalSet::spawn_local`].
    #[track_caller]
    pub fn spawn_local_on<F>(
        self,
        future: F,
        local_set: &LocalSet,
    ) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        let tag: NameTag = self.tag();
        let label = label::<F>(TaskKind::Local, self.name);
        let (g, task) = self.register(new_local_task(Tagged { future, tag }, label));
        local_set.launch(g);
        Ok(task)
    }

    /// [`spawn_blocking`](super::spawn_blocking) on the current runtime.
    #[track_caller]
    pub fn spawn_blocking<F, R>(self, function: F) -> io::Result<JoinHandle<R>>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        self.spawn_blocking_on(function, &Handle::current())
    }

    /// [`Handle::spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking_on<F, R>(self, function: F, handle: &Handle) -> io::Result<JoinHandle<R>>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        let tag: NameTag = self.tag();
        let tagged = move || {
            let _tag: NameTag = tag;
            function()
        };
        let label = label::<F>(TaskKind::Closure, self.name);
        let (g, task) = self.register(new_closure(tagged, label));
        settle(super::blocking::spawn_closure(
            &handle.sched,
            g,
            sched::ClosureType::of::<F>(),
            true,
        ));
        Ok(task)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::future::pending;

    use super::*;

    #[test]
    fn a_name_goes_when_its_task_does_however_that_ends() {
        let runtime = crate::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let (handle, set) = (runtime.handle().clone(), LocalSet::new());
        let named = || Builder::new().name("x");
        let own_name = || assert!(names::get(crate::task::id().0).is_some());
        let mut tasks = [
            named().spawn_on(async move { own_name() }, &handle),
            named().spawn_blocking_on(own_name, &handle),
            named().spawn_on(async { panic!("meant") }, &handle),
            named().spawn_on(pending(), &handle),
            named().spawn_on(pending(), &handle),
            named().spawn_local_on(pending(), &set),
        ]
        .map(Result::unwrap);
        let ids = tasks.each_ref().map(|task| task.id().0);
        tasks[3].abort();
        let succeeded = [0, 1, 2, 3].map(|at| runtime.block_on(&mut tasks[at]).is_ok());
        assert_eq!(succeeded, [true, true, false, false]);
        let kept = || ids.map(|id| names::get(id).is_some());
        assert_eq!(kept(), [false, false, false, false, true, true]);
        drop((runtime, set));
        assert_eq!(kept(), [false; 6]);
        let late = named().spawn_on(async {}, &handle).unwrap();
        assert_eq!(names::get(late.id().0), None);
    }
}
