//! Reports a read or a write that was cancelled part-way, once its stream is used again.
//!
//! `read_exact`, `write_all` and their kin keep their progress in the future, so to drop one loses
//! the framing. Under `GMP_DEBUG=torn` each call draws a ticket, which is current during its polls.
//! The stream at the bottom keeps the last ticket that it has seen, through any buffer or TLS above
//! it. If it is then used under another, and the kept one's call was dropped unfinished, that is
//! reported. Otherwise a call and a stream each cost one load of a flag.

#![allow(dead_code, reason = "which parts are in use depends on the features")]

use std::cell::RefCell;
use std::fmt;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use crate::primitive::lock;

type Site = &'static Location<'static>;

static IS_ON: AtomicBool = AtomicBool::new(false);

thread_local!(static CURRENT: RefCell<Option<Arc<Ticket>>> = const { RefCell::new(None) });

/// For the rest of the process's life.
pub(crate) fn turn_on() {
    IS_ON.store(true, Relaxed);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// Whoever has the stream next has been handed it, which orders the accesses to the atomics.
#[derive(Debug)]
struct Ticket {
    method: &'static str,
    site: Site,
    direction: Direction,
    /// False for a call that is cancel safe, such as one for a single byte.
    can_tear: bool,
    moved: AtomicUsize,
    is_finished: AtomicBool,
    is_dropped: AtomicBool,
}

/// A call's hold on its ticket. It has no lifetime, so its destructor lengthens no borrow.
/// `ManuallyDrop` keeps the `Arc`'s destructor out of every caller.
#[derive(Debug, Default)]
pub(crate) struct Watch(ManuallyDrop<Option<Arc<Ticket>>>);

impl Watch {
    #[inline]
    #[track_caller]
    pub(crate) fn new(method: &'static str, direction: Direction, can_tear: bool) -> Watch {
        match IS_ON.load(Relaxed) {
            true => Watch::draw(method, direction, can_tear),
            false => Watch::default(),
        }
    }

    #[cold]
    #[track_caller]
    fn draw(method: &'static str, direction: Direction, can_tear: bool) -> Watch {
        Watch(ManuallyDrop::new(Some(Arc::new(Ticket {
            method,
            site: Location::caller(),
            direction,
            can_tear,
            moved: AtomicUsize::new(0),
            is_finished: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
        }))))
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    #[cold]
    #[inline(never)]
    fn release(ticket: Arc<Ticket>) {
        ticket.is_dropped.store(true, Relaxed);
    }

    /// Makes the ticket current, if there is one.
    #[inline]
    pub(crate) fn enter(&self) -> Option<Entered> {
        self.0.as_ref().map(Entered::new)
    }
}

impl Drop for Watch {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.0.take() {
            Watch::release(ticket);
        }
    }
}

/// One poll of a call.
pub(crate) struct Entered {
    own: Arc<Ticket>,
    outer: Option<Arc<Ticket>>,
}

impl Entered {
    /// A stream may be built on calls of its own. Of those, only one that can tear counts.
    #[cold]
    fn new(own: &Arc<Ticket>) -> Entered {
        let outer = current();
        if own.can_tear || outer.is_none() {
            set_current(Some(own.clone()));
        }
        let own = own.clone();
        Entered { own, outer }
    }

    /// `moved` is the number of bytes that only the call knows of.
    #[cold]
    pub(crate) fn leave(self, is_finished: bool, moved: usize) {
        self.own.is_finished.store(is_finished, Relaxed);
        self.own.moved.store(moved, Relaxed);
    }
}

impl Drop for Entered {
    #[cold]
    fn drop(&mut self) {
        set_current(self.outer.take());
    }
}

fn current() -> Option<Arc<Ticket>> {
    CURRENT.try_with(|it| it.borrow().clone()).ok()?
}

fn set_current(ticket: Option<Arc<Ticket>>) {
    let _thread_is_exiting = CURRENT.try_with(|it| it.replace(ticket));
}

#[derive(Default)]
struct Kept {
    ticket: Option<Arc<Ticket>>,
    /// The line of the call before that one, if it has finished: in a frame, the header's.
    before: Option<Site>,
}

/// What a stream remembers of the calls on it.
#[derive(Default)]
pub(crate) struct Stream(OnceLock<Box<Mutex<[Kept; 2]>>>);

impl Stream {
    pub(crate) const fn new() -> Stream {
        Stream(OnceLock::new())
    }

    /// For the top of each attempt to read or to write.
    #[inline]
    pub(crate) fn note_use(&self, direction: Direction) {
        if IS_ON.load(Relaxed) {
            self.check(direction);
        }
    }

    #[cold]
    fn check(&self, direction: Direction) {
        let own = current();
        // TLS writes during a read, and a flush or a shutdown adds no bytes of the program's.
        if own.as_ref().map_or(Direction::Read, |it| it.direction) != direction {
            return;
        }
        let mut both = lock(self.0.get_or_init(Box::default));
        let kept = &mut both[direction as usize];
        if own.as_ref().map(Arc::as_ptr) == kept.ticket.as_ref().map(Arc::as_ptr) {
            return;
        }
        let site = own.as_ref().map(|it| it.site);
        let last = std::mem::replace(&mut kept.ticket, own);
        let finished = last.as_ref().filter(|it| it.is_finished.load(Relaxed));
        let before = std::mem::replace(&mut kept.before, finished.map(|it| it.site));
        drop(both);
        let Some(last) = last.filter(|it| it.is_cut_short()) else {
            return;
        };
        // With no bytes lost, to give up once is fine. To do it in a loop is to lose some one day.
        if last.moved.load(Relaxed) > 0
            || site.is_some_and(|it| it == last.site || Some(it) == before)
        {
            last.report(site);
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Ticket {
    fn is_cut_short(&self) -> bool {
        self.can_tear && self.is_dropped.load(Relaxed) && !self.is_finished.load(Relaxed)
    }

    /// Each line is reported once.
    fn report(&self, next: Option<Site>) {
        static REPORTED: Mutex<Vec<Site>> = Mutex::new(Vec::new());
        let mut reported = lock(&REPORTED);
        if !reported.contains(&self.site) {
            reported.push(self.site);
            #[cfg(feature = "rt")]
            crate::observe::print_line(&self.describe(next));
        }
        #[cfg(not(feature = "rt"))]
        let _ = next;
    }

    fn describe(&self, next: Option<Site>) -> String {
        let Ticket { method, site, .. } = self;
        let (noun, verb, harm, fix) = match (self.direction, *method) {
            (Direction::Read, "read_line") => ("read", "read", "lost", "use `lines`"),
            (Direction::Read, _) => ("read", "read", "lost", "gather the frame with `read_buf`"),
            (Direction::Write, _) => ("write", "written", "sent", "use `write_all_buf`"),
        };
        let next = next.map_or_else(String::new, |it| format!(" at {it}"));
        let (when, harm) = match self.moved.load(Relaxed) {
            0 => (
                String::new(),
                format!("Part of a frame can be {harm} that way"),
            ),
            bytes => {
                let plural = if bytes == 1 { "" } else { "s" };
                let when = format!(" after {bytes} byte{plural}");
                (when, format!("Part of a frame has been {harm}"))
            }
        };
        format!(
            "gmp: torn {noun}: `{method}` at {site} was cancelled{when}, and its stream was {verb} \
             again{next}. {harm}. Keep the one future until it ends, outside the `select!` or \
             `timeout`, or {fix}."
        )
    }
}
