//! What steps work on, and where they log.

use std::fs;
use std::io::Write;
use std::ops::{Deref, DerefMut, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::api::time::{Instant, Interval};
use super::{channels, io, locks, shared, tasks};
use crate::log::{self, SHUTDOWN};
use crate::program::{OBJECTS, Setup, Step};

/// What all tasks of a program have in common.
pub struct Run {
    pub setup: Setup,
    pub start: Instant,
    /// From before the runtime was built, so that a timer for it is due whatever has been driven.
    pub long_ago: Instant,
    /// The milliseconds that the latest `advance`s in a row have passed over.
    pub leap: Mutex<Range<u128>>,
    pub shutting_down: AtomicBool,
    pub commons: shared::Commons,
    /// The files whose contents are logged after the shutdown, each with its lane.
    pub files: Mutex<Vec<(&'static str, PathBuf)>>,
    folder: PathBuf,
    log: fs::File,
}

impl Run {
    pub fn new(setup: Setup, folder: &Path, log: fs::File) -> &'static Run {
        let start = Instant::now();
        Box::leak(Box::new(Run {
            setup,
            start,
            long_ago: start - super::millis(30_000),
            leap: Mutex::default(),
            shutting_down: AtomicBool::new(false),
            commons: shared::Commons::new(),
            files: Mutex::default(),
            folder: folder.into(),
            log,
        }))
    }

    /// The stretch of time, up to now, whose timers may not have fired yet. It is empty except
    /// after an `advance`, when the tasks that are ready run before any timer fires.
    pub fn unfired_millis(&self) -> Range<u128> {
        let now = self.start.elapsed().as_millis();
        let leap = self.leap.lock().unwrap().clone();
        if leap.end == now { leap } else { now..now }
    }

    pub fn log(&self, lane: &str, text: &str) {
        let line = log::line(lane, text);
        (&self.log).write_all(line.as_bytes()).unwrap();
    }

    /// Opens a file. With a lane, what it holds after the shutdown is logged there.
    pub fn open(&self, name: &str, lane: Option<&'static str>) -> fs::File {
        let Some(lane) = lane else {
            return tempfile::tempfile_in(&self.folder).unwrap();
        };
        let path = self.folder.join(name);
        self.files.lock().unwrap().push((lane, path.clone()));
        let mut options = fs::File::options();
        options.read(true).write(true).create(true);
        options.open(path).unwrap()
    }
}

/// One object of each sort.
pub struct Objects {
    pub channels: channels::Channels,
    pub locks: locks::Locks,
    pub tasks: tasks::Handles,
    pub streams: io::Streams,
    pub interval: OnceLock<Slot<Interval>>,
}

/// The objects that a step can reach, and its lane of the log.
#[derive(Clone, Copy)]
pub struct Scope {
    pub run: &'static Run,
    pub objects: &'static [Objects; OBJECTS],
    /// `None` in a task that may be cancelled at any point, whose log would prove nothing.
    pub lane: Option<&'static str>,
    sent: &'static AtomicU32,
}

impl Scope {
    pub fn new(run: &'static Run, lane: Option<String>) -> Scope {
        let objects = std::array::from_fn(|_| Objects {
            channels: channels::Channels::new(run.setup.capacity),
            locks: locks::Locks::new(run.setup.capacity),
            tasks: tasks::Handles::new(),
            streams: io::Streams::new(run.setup.capacity),
            interval: OnceLock::new(),
        });
        Scope {
            run,
            objects: Box::leak(Box::new(objects)),
            lane: lane.map(|lane| &*lane.leak()),
            sent: Box::leak(Box::default()),
        }
    }

    /// A scope with new objects, and a lane of its own if this one has any.
    pub fn apart(self, name: impl std::fmt::Display) -> Scope {
        Scope::new(self.run, self.lane.map(|lane| format!("{lane}.{name}")))
    }

    /// The scope for a destructor. Those of a shutdown run in no set order, so they get new objects.
    pub fn for_destructor(self) -> Scope {
        match self.run.shutting_down.load(Relaxed) {
            true => Scope::new(self.run, self.lane.map(|_| SHUTDOWN.into())),
            false => self,
        }
    }

    pub fn object(self, step: &Step) -> &'static Objects {
        &self.objects[step.object]
    }

    /// A number that this scope has not sent before.
    pub fn message(self) -> u32 {
        self.sent.fetch_add(1, Relaxed) + 1
    }

    pub fn log(self, step: &Step, text: &str) {
        let Some(lane) = self.lane else { return };
        let mut line = format!("#{} {:?}: {text}", step.id, step.op);
        if self.run.setup.is_paused() && !self.run.shutting_down.load(Relaxed) {
            line += &format!(", at {:?}", self.run.start.elapsed());
        }
        self.run.log(lane, &line);
    }
}

/// Holds an object that one step at a time can use, and that a step may drop.
pub struct Slot<T>(Mutex<Option<T>>);

impl<T> Slot<T> {
    pub fn new(object: T) -> Self {
        Slot(Mutex::new(Some(object)))
    }

    pub fn empty() -> Self {
        Slot(Mutex::new(None))
    }

    pub fn take(&self) -> Option<T> {
        self.0.lock().unwrap().take()
    }

    /// Drops what was there, outside the lock: its destructor may run steps.
    pub fn put(&self, object: T) {
        let before = self.0.lock().unwrap().replace(object);
        drop(before);
    }

    pub fn cloned(&self) -> Option<T>
    where
        T: Clone,
    {
        self.0.lock().unwrap().clone()
    }

    pub fn borrow(&self) -> Option<Borrowed<'_, T>> {
        Some(Borrowed(self, Some(self.take()?)))
    }
}

/// Puts the object back when its step ends or is cancelled.
pub struct Borrowed<'a, T>(&'a Slot<T>, Option<T>);

impl<T> Borrowed<'_, T> {
    /// Drops the object instead.
    pub fn discard(mut self) {
        self.1 = None;
    }
}

impl<T> Deref for Borrowed<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.1.as_ref().unwrap()
    }
}

impl<T> DerefMut for Borrowed<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.1.as_mut().unwrap()
    }
}

impl<T> Drop for Borrowed<'_, T> {
    fn drop(&mut self) {
        if let Some(object) = self.1.take() {
            self.0.put(object);
        }
    }
}

/// Both ends of a channel or a stream.
pub struct Ends<S, R> {
    pub tx: Slot<S>,
    pub rx: Slot<R>,
}

impl<S, R> From<(S, R)> for Ends<S, R> {
    fn from((tx, rx): (S, R)) -> Self {
        Ends {
            tx: Slot::new(tx),
            rx: Slot::new(rx),
        }
    }
}
