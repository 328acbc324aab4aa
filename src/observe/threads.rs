//! The threads that run a runtime's code, for a dump to find while nobody has been listening.
//!
//! A poll writes nothing here. What a thread is polling lies in a thread-local of the scheduler's,
//! which a dump has the kernel read.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;
use std::time::Duration;

use super::{Site, TaskId};
use crate::inspect::trail::Trail;
use crate::inspect::{Background, Stack};
use crate::observe::waits::question::PollRecord;
use crate::observe::waits::{Actor, ON, coarse};
use crate::primitive::lock;
use crate::sys::stack::{self, Missing, Sampler, ThreadRef};
use crate::sys::{PerProcess, ThreadProbe};

const PAUSE: Duration = Duration::from_millis(2);

/// A poll counts as stuck if it is seen at this many looks in a row.
const FEWEST_LOOKS: u32 = 4;

/// On a crowded machine a thread that computes can take this many to give its stack.
const MOST_LOOKS: u32 = 250;

static ALL: PerProcess<Mutex<Vec<Weak<KnownThread>>>> = PerProcess::new();

thread_local! {
    static OWN: Cell<Option<Arc<KnownThread>>> = const { Cell::new(None) };
    /// Zero on a thread that has never been in a runtime.
    static NUMBER: Cell<u32> = const { Cell::new(0) };
}

/// Where the scheduler keeps what a thread is doing. Each comes with the value to compare it to.
#[derive(Clone, Copy)]
pub(crate) struct Whereabouts {
    /// The address of the current task's id, which is zero if there is none.
    pub(crate) task: usize,
    /// The address of a word, and what that holds outside any poll.
    pub(crate) idle: (usize, usize),
    /// The address of a byte, and what that holds in a call that may block.
    pub(crate) blocking: (usize, u8),
}

struct KnownThread {
    id: ThreadRef,
    probe: ThreadProbe,
    whereabouts: Whereabouts,
    actor: Actor,
    /// The runtime that it works for, or zero.
    runtime: AtomicU64,
    roots: Mutex<Vec<Arc<Root>>>,
}

/// The future of a `block_on`, from its first `Pending` on.
pub(crate) struct Root {
    pub(crate) runtime: u64,
    pub(crate) site: Site,
    pub(crate) actor: Actor,
    pub(crate) waker: Waker,
    pub(crate) record: PollRecord,
}

/// Who takes a lock on this thread, outside any task.
#[inline]
pub(crate) fn actor() -> Actor {
    Actor::thread(NUMBER.get())
}

/// Shows dumps the calling thread, and its root if it gets one, until it is dropped.
pub(crate) struct Shown {
    outer: u64,
    has_root: bool,
}

/// Does nothing if the thread is too far into its exit.
fn with_own<R>(visit: impl FnOnce(&KnownThread) -> R) -> Option<R> {
    let visited = OWN.try_with(|own| {
        let known = own.take()?;
        let result = visit(&known);
        own.set(Some(known));
        Some(result)
    });
    visited.ok()?
}

pub(crate) fn show(runtime: u64, whereabouts: fn() -> Whereabouts) -> Option<Shown> {
    if ON && NUMBER.get() == 0 {
        introduce(whereabouts());
    }
    coarse::update();
    let enter = |own: &KnownThread| {
        let outer = own.runtime.load(Relaxed);
        own.runtime.store(runtime, Relaxed);
        Shown {
            outer,
            has_root: false,
        }
    };
    ON.then(|| with_own(enter))?
}

#[cold]
fn introduce(whereabouts: Whereabouts) {
    static NUMBERED: AtomicU32 = AtomicU32::new(1);
    NUMBER.set(NUMBERED.fetch_add(1, Relaxed));
    let known = Arc::new(KnownThread {
        id: ThreadRef::current(),
        probe: ThreadProbe::of_current_thread(),
        whereabouts,
        actor: actor(),
        runtime: AtomicU64::new(0),
        roots: Mutex::default(),
    });
    let mut all = lock(ALL.get());
    if all.len() == all.capacity() {
        all.retain(|it| it.strong_count() > 0);
    }
    all.push(Arc::downgrade(&known));
    let _exiting = OWN.try_with(|own| own.set(Some(known)));
}

impl Shown {
    /// It is called at most once.
    pub(crate) fn add_root(&mut self, root: Arc<Root>) {
        self.has_root = with_own(|own| lock(&own.roots).push(root)).is_some();
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        with_own(|own| {
            own.runtime.store(self.outer, Relaxed);
            self.has_root.then(|| lock(&own.roots).pop())
        });
    }
}

fn all() -> Vec<Arc<KnownThread>> {
    lock(ALL.get()).iter().filter_map(Weak::upgrade).collect()
}

pub(crate) fn roots(runtime: u64) -> Vec<Arc<Root>> {
    let roots = all().into_iter().flat_map(|it| lock(&it.roots).clone());
    roots.filter(|root| root.runtime == runtime).collect()
}

/// A poll or a blocking call, as seen from outside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Call {
    /// `None` for a root.
    pub(crate) task: Option<TaskId>,
    pub(crate) may_block: bool,
}

/// A thread that stays in one call.
pub(crate) struct Busy {
    pub(crate) call: Call,
    pub(crate) actor: Actor,
    pub(crate) computes: bool,
    pub(crate) stack: Result<Arc<Stack>, Option<Missing>>,
}

impl KnownThread {
    /// The reads are not of one instant, so only a result that comes again can be trusted.
    fn call(&self) -> Result<Option<Call>, Missing> {
        let at = self.whereabouts;
        let [task, poll, mode] = stack::read_words([at.task, at.idle.0, at.blocking.0])?;
        let call = || {
            (poll? != at.idle.1).then_some(Call {
                task: TaskId::new(task? as u64),
                may_block: mode? as u8 == at.blocking.1,
            })
        };
        Ok(call())
    }
}

/// The runtime's threads that stay in one poll or closure, with their stacks. It takes some 10 ms.
pub(crate) fn busy(runtime: u64, thread: &Background) -> Result<Vec<Busy>, Missing> {
    let mut followed = Vec::new();
    for known in all() {
        if known.runtime.load(Relaxed) == runtime {
            followed.extend(known.call()?.map(|call| (known, call, Trail::default())));
        }
    }
    let (mut found, mut sampler) = (Vec::new(), Sampler::default());
    for look in 1..=MOST_LOOKS {
        followed.retain_mut(|(known, call, trail)| {
            trail.follow(known.id, &known.probe, &mut sampler);
            if known.call() != Ok(Some(*call)) {
                return false;
            }
            let computes = !trail.is_asleep();
            let stack = trail.stack(computes);
            let is_settled = stack.is_ok() || !trail.expects(computes);
            if look < FEWEST_LOOKS || (!is_settled && look < MOST_LOOKS) {
                return true;
            }
            found.push(Busy {
                call: *call,
                actor: call.task.map_or(known.actor, Actor::task),
                computes,
                stack,
            });
            false
        });
        if followed.is_empty() || !thread.pause(PAUSE) {
            break;
        }
    }
    Ok(found)
}
