//! The names of the tasks that have one. They are kept here, so that the others pay nothing.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;

use super::TaskId;
use crate::primitive::lock;

type Shard = BTreeMap<TaskId, Arc<str>>;

static SHARDS: [CachePadded<Mutex<Shard>>; 64] =
    [const { CachePadded::new(Mutex::new(BTreeMap::new())) }; 64];

/// Has any task ever had a name? A name is given before its task is queued.
static IN_USE: AtomicBool = AtomicBool::new(false);

fn shard(task: TaskId) -> &'static Mutex<Shard> {
    &SHARDS[(task.get() % SHARDS.len() as u64) as usize]
}

pub(crate) fn insert(task: TaskId, name: &str) {
    if !IN_USE.load(Relaxed) {
        IN_USE.store(true, Relaxed);
    }
    let name: Arc<str> = name.into();
    lock(shard(task)).insert(task, name);
}

pub(crate) fn remove(task: TaskId) {
    lock(shard(task)).remove(&task);
}

/// For a signal handler. It misses the name if the lock is taken, maybe by the interrupted code.
#[allow(dead_code, reason = "only a build that takes stacks has profiles")]
pub(crate) fn try_get(task: TaskId) -> Option<Arc<str>> {
    shard(task).try_lock().ok()?.get(&task).cloned()
}

pub(crate) fn get(task: TaskId) -> Option<Arc<str>> {
    IN_USE
        .load(Relaxed)
        .then(|| lock(shard(task)).get(&task).cloned())?
}
