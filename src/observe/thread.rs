//! One record for each thread that runs a runtime's code, and the one list of them.
//!
//! Stall reports, dumps, timelines and profiles all read these. A record is kept up whether or not
//! anybody reads it, so that a poll which is stuck already can be found.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use crossbeam_utils::CachePadded;

use super::slot::{Reading, Saved, Slot, Tag};
use super::waits::Actor;
use super::waits::question::PollRecord;
use super::{Site, TaskId, Work};
use crate::on_drop::OnDrop;
use crate::primitive::lock;
use crate::sys::{PerProcess, ThreadProbe, process_id};

thread_local! {
    static OWN: RefCell<Option<OwnRecord>> = const { RefCell::new(None) };
    /// Zero on a thread that has never been in a runtime or on a timeline.
    static NUMBER: Cell<u32> = const { Cell::new(0) };
}

/// A thread, as other threads see it.
pub(crate) struct ThreadRecord {
    pub(crate) slot: CachePadded<Slot>,
    /// No two threads of a process have the same.
    pub(crate) number: u32,
    pub(crate) probe: ThreadProbe,
    /// The futures of its `block_on` calls, the innermost last.
    pub(crate) roots: Mutex<Vec<Arc<Root>>>,
}

/// The future of a `block_on`, from its first `Pending` on.
pub(crate) struct Root {
    pub(crate) runtime: u64,
    pub(crate) site: Site,
    pub(crate) actor: Actor,
    pub(crate) waker: Waker,
    pub(crate) record: PollRecord,
}

fn list() -> MutexGuard<'static, Vec<Arc<ThreadRecord>>> {
    static LIST: PerProcess<Mutex<Vec<Arc<ThreadRecord>>>> = PerProcess::new();
    lock(LIST.get())
}

/// The threads that have not ended.
pub(crate) fn all() -> Vec<Arc<ThreadRecord>> {
    list().clone()
}

/// The calling thread's [`ThreadRecord::number`], whether or not it has a record.
#[inline]
pub(crate) fn number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    if NUMBER.get() == 0 {
        NUMBER.set(NEXT.fetch_add(1, Relaxed));
    }
    NUMBER.get()
}

/// The threads that are in a span of a wanted runtime, and a count that changes with each such span.
pub(crate) fn in_spans(wants: impl Fn(u64) -> bool) -> (Vec<(Arc<ThreadRecord>, Reading)>, u64) {
    let (mut found, mut total) = (Vec::new(), 0);
    for thread in list().iter() {
        let (works_for, count) = thread.slot.progress();
        total += if wants(works_for) { count } else { 0 };
        let reading = thread.slot.read().filter(|it| wants(it.runtime));
        found.extend(reading.map(|reading| (thread.clone(), reading)));
    }
    (found, total)
}

/// Who takes a lock on this thread, outside any task.
#[inline]
pub(crate) fn actor() -> Actor {
    Actor::thread(NUMBER.get())
}

/// The calling thread's record, with the right to write it.
#[derive(Clone)]
pub(crate) struct OwnRecord(Rc<Owner>);

struct Owner {
    record: Arc<ThreadRecord>,
    process: u32,
    /// The highest id of a runtime for which `process` has been checked.
    newest_runtime: Cell<u64>,
}

impl Drop for Owner {
    /// It takes no lock of the record's. In a forked child, a thread of the parent may have that.
    fn drop(&mut self) {
        list().retain(|it| !Arc::ptr_eq(it, &self.record));
    }
}

impl OwnRecord {
    /// For work on behalf of that runtime, or of none if it is zero.
    #[inline]
    pub(crate) fn get(runtime: u64) -> OwnRecord {
        let known = OWN.try_with(|own| own.borrow().clone()).ok().flatten();
        match known {
            Some(own) if runtime <= own.0.newest_runtime.get() => own,
            other => OwnRecord::check(other, runtime),
        }
    }

    /// A forked child must not take its parent's record for its own. It always builds a newer
    /// runtime than any that its parent had, so only a new runtime costs the system call.
    #[cold]
    fn check(known: Option<OwnRecord>, runtime: u64) -> OwnRecord {
        let process = process_id();
        let own = known.filter(|it| it.0.process == process);
        let own = own.unwrap_or_else(|| OwnRecord::new(process));
        own.0.newest_runtime.set(runtime);
        // A thread that is too far into its exit gets a new record each time.
        let _exiting = OWN.try_with(|place| place.replace(Some(own.clone())));
        own
    }

    fn new(process: u32) -> OwnRecord {
        let record = Arc::new(ThreadRecord {
            slot: CachePadded::default(),
            number: number(),
            probe: ThreadProbe::of_current_thread(),
            roots: Mutex::default(),
        });
        list().push(record.clone());
        OwnRecord(Rc::new(Owner {
            record,
            process,
            newest_runtime: Cell::new(0),
        }))
    }

    #[inline(always)]
    pub(crate) fn record(&self) -> &Arc<ThreadRecord> {
        &self.0.record
    }

    #[inline]
    pub(crate) fn enter(self, runtime: u64, work: Work) -> Scope {
        let outer = self.record().slot.save();
        self.record().slot.switch(Tag::new(runtime, work));
        Scope {
            own: self,
            work,
            outer,
        }
    }
}

/// While this lives, the thread does one kind of work for one runtime. Scopes nest, and the span
/// that an inner one has interrupted goes on when that is dropped.
pub(crate) struct Scope {
    own: OwnRecord,
    pub(crate) work: Work,
    outer: Saved,
}

impl Scope {
    #[inline]
    pub(crate) fn enter(runtime: u64, work: Work) -> Scope {
        OwnRecord::get(runtime).enter(runtime, work)
    }

    /// Begins a span, which lasts as long as the result. The one before it has to have ended.
    #[inline(always)]
    pub(crate) fn begin(&self, task: Option<TaskId>, site: Site) -> impl Sized {
        let slot = &self.own.record().slot;
        slot.begin(task, site);
        OnDrop(|| slot.end())
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        self.own.record().slot.restore(self.outer);
    }
}
