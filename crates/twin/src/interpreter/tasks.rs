//! Steps that start, await and abort tasks and closures.

use std::thread;

use futures::FutureExt;

use super::api::io::AsyncWriteExt;
use super::api::task::coop::unconstrained;
use super::api::task::{self, JoinError, JoinHandle};
use super::waking::{no_late_wakes, only_with_budget};
use super::world::{Scope, Slot};
use super::{Outcome, api, done, millis, sequence, show};
use crate::log::LEFT_BEHIND;
use crate::program::{Blocking, JoinSet, Step, Task};

pub struct Handles {
    /// Of the last task that was spawned on this object. It can be aborted while it is awaited.
    last: Slot<JoinHandle<u32>>,
    abort: Slot<task::AbortHandle>,
    set: Slot<task::JoinSet<u32>>,
}

impl Handles {
    pub fn new() -> Handles {
        Handles {
            last: Slot::empty(),
            abort: Slot::empty(),
            set: Slot::new(task::JoinSet::new()),
        }
    }
}

/// Leaves out the task's id, which no program can rely on.
pub fn plain<T>(result: Result<T, JoinError>) -> Result<T, &'static str> {
    result.map_err(|error| match error.is_panic() {
        true => "panicked",
        false => "cancelled",
    })
}

/// The handles that no step is awaiting.
pub fn take_handles(scope: Scope) -> Vec<JoinHandle<u32>> {
    (scope
        .objects
        .iter()
        .filter_map(|objects| objects.tasks.last.take()))
    .collect()
}

/// Logs that a task's future is dropped, whether or not it was ever polled.
pub struct Witness(pub Scope, pub &'static Step);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.for_destructor().log(self.1, "is dropped");
    }
}

fn future(scope: Scope, step: &'static Step) -> impl Future<Output = u32> {
    let witness = Witness(scope, step);
    async move {
        let _witness = witness;
        sequence(scope, &step.body).await;
        step.id
    }
}

pub async fn task(op: Task, scope: Scope, step: &'static Step) -> Outcome {
    let Handles { last, abort, .. } = &scope.object(step).tasks;
    let spawned = match op {
        Task::Spawn => task::spawn(future(scope, step)),
        Task::SpawnLocal => task::spawn_local(future(scope, step)),
        Task::Await => {
            let mut handle = last.borrow()?;
            let result = (&mut *handle).await;
            handle.discard();
            return show(plain(result));
        }
        Task::Abort => return abort.cloned().map(|task| task.abort()).and(done()),
        Task::IsFinished => return show(abort.cloned()?.is_finished()),
    };
    abort.put(spawned.abort_handle());
    last.put(spawned);
    done()
}

pub async fn join_set(op: JoinSet, scope: Scope, step: &'static Step) -> Outcome {
    let mut set = scope.object(step).tasks.set.borrow()?;
    match op {
        JoinSet::Spawn => _ = set.spawn(future(scope, step)),
        JoinSet::Next => {
            let next = no_late_wakes(only_with_budget(set.join_next()));
            return show(next.await.map(plain));
        }
        JoinSet::TryNext => return show(set.try_join_next().map(plain)),
        JoinSet::AbortAll => set.abort_all(),
        JoinSet::DetachAll => set.detach_all(),
        JoinSet::Shutdown => no_late_wakes(unconstrained(set.shutdown())).await,
        JoinSet::Drop => *set = task::JoinSet::new(),
    }
    show(set.len())
}

pub async fn blocking(op: Blocking, scope: Scope, step: &'static Step) -> Outcome {
    let lane = scope.lane.and(Some(LEFT_BEHIND));
    match op {
        Blocking::Call => {
            let call = task::spawn_blocking(move || sequence(scope, &step.body).now_or_never());
            // No task runs meanwhile, so the closure's steps have one place in the log.
            while !call.is_finished() {
                thread::yield_now();
            }
            show(plain(call.await))
        }
        Blocking::Detach => {
            task::spawn_blocking(move || {
                thread::sleep(millis(step.amount));
                lane.inspect(|lane| scope.run.log(lane, &format!("#{} has run", step.id)));
            });
            done()
        }
        Blocking::Save => {
            let file = scope.run.open(&format!("saved by #{}", step.id), lane);
            // On tokio alone, this write needs no budget.
            show(
                unconstrained(api::fs::File::from_std(file).write(b"saved"))
                    .await
                    .ok(),
            )
        }
    }
}
