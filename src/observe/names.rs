//! The names of the tasks that have one. They are kept here, so that the others pay nothing.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use crossbeam_utils::CachePadded;

use super::TaskId;
use crate::primitive::lock;

type Shard = BTreeMap<TaskId, Arc<str>>;

static SHARDS: [CachePadded<Mutex<Shard>>; 64] =
    [const { CachePadded::new(Mutex::new(BTreeMap::new())) }; 64];

/// Has any task ever had a name? A name is given before its task is queued.
static IN_USE: AtomicBool = AtomicBool::new(false);

fn shard(task: TaskId) -> MutexGuard<'static, Shard> {
    lock(&SHARDS[(task.get() % SHARDS.len() as u64) as usize])
}

pub(crate) fn insert(task: TaskId, name: &str) {
    if !IN_USE.load(Relaxed) {
        IN_USE.store(true, Relaxed);
    }
    let name: Arc<str> = name.into();
    shard(task).insert(task, name);
}

pub(crate) fn remove(task: TaskId) {
    shard(task).remove(&task);
}

pub(crate) fn get(task: TaskId) -> Option<Arc<str>> {
    IN_USE
        .load(Relaxed)
        .then(|| shard(task).get(&task).cloned())?
}
