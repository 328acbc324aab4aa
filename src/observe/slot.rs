//! The span that a thread is in, for another thread or a signal handler to read.
//!
//! Every poll writes it, so it takes only plain stores. The site is null between spans. The count
//! goes up before any other field gets a new value, so a reader who finds the same count before and
//! after its other loads has the fields of one span.

use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Site, Span, TaskId, Work};
use crate::primitive::{AtomicPtr, AtomicU64};

/// A span in progress. Two readings are equal only if the thread was in it all the while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reading {
    count: u64,
    pub(crate) runtime: u64,
    pub(crate) span: Span,
}

/// A runtime's id and a kind of work, in one word.
#[derive(Clone, Copy)]
pub(super) struct Tag(u64);

impl Tag {
    #[inline]
    pub(super) fn new(runtime: u64, work: Work) -> Tag {
        Tag(runtime << 8 | work as u64)
    }

    fn runtime(self) -> u64 {
        self.0 >> 8
    }

    fn work(self) -> Work {
        Work::ALL[usize::from(self.0 as u8)]
    }
}

/// All that a slot has held, for its own thread to put back.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    tag: Tag,
    task: Option<TaskId>,
    site: Option<Site>,
}

/// Only its own thread writes it. Each `Release` here pairs with that field's load in `read`.
#[derive(Default)]
pub(crate) struct Slot {
    count: AtomicU64,
    tag: AtomicU64,
    task: AtomicU64,
    site: AtomicPtr<Location<'static>>,
}

impl Slot {
    /// The span before it has ended.
    #[inline(always)]
    pub(super) fn begin(&self, task: Option<TaskId>, site: Site) {
        self.count_up();
        self.task.store(task.map_or(0, TaskId::get), Release);
        self.site.store(ptr::from_ref(site).cast_mut(), Release);
    }

    #[inline(always)]
    pub(super) fn end(&self) {
        self.site.store(ptr::null_mut(), Relaxed);
    }

    /// Ends any span, and gives the following ones that tag.
    #[inline]
    pub(super) fn switch(&self, tag: Tag) {
        self.end();
        self.count_up();
        self.tag.store(tag.0, Release);
    }

    #[inline(always)]
    fn count_up(&self) {
        self.count.store(self.count.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub(super) fn save(&self) -> Saved {
        Saved {
            // SAFETY: the pointer is null or was a `Site`, which lives for ever and never changes.
            site: unsafe { self.site.load(Acquire).as_ref() },
            task: TaskId::new(self.task.load(Acquire)),
            tag: Tag(self.tag.load(Acquire)),
        }
    }

    /// A span that goes on counts as a new one.
    #[inline]
    pub(super) fn restore(&self, saved: Saved) {
        self.switch(saved.tag);
        if let Some(site) = saved.site {
            self.begin(saved.task, site);
        }
    }

    /// The runtime that the thread works for, or zero, and a count that each span raises.
    pub(crate) fn progress(&self) -> (u64, u64) {
        let runtime = Tag(self.tag.load(Relaxed)).runtime();
        (runtime, self.count.load(Relaxed))
    }

    /// `None` between spans, and while one begins.
    pub(crate) fn read(&self) -> Option<Reading> {
        let count = self.count.load(Acquire);
        let Saved { tag, task, site } = self.save();
        let (work, site) = (tag.work(), site?);
        (self.count.load(Relaxed) == count).then_some(Reading {
            count,
            runtime: tag.runtime(),
            span: Span { work, task, site },
        })
    }
}

#[cfg(all(test, loom))]
mod models;
