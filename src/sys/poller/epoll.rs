//! The Linux backend. `polling` owns the epoll instance, adds each descriptor that cannot be half
//! closed, and deletes them all. These calls go beside it:
//!
//! | Bare call | Reason |
//! |---|---|
//! | `epoll_ctl`, to add a socket or an `AsyncFd` | `polling` cannot ask for `EPOLLRDHUP`. Without that `is_read_closed` is wrong, and a short read proves nothing, so each request takes one more read: 10% of an echo. |
//! | `epoll_wait` | `polling`'s `wait` drops that flag, and makes two more system calls: 8% of an echo on one connection. |
//! | An eventfd and a timerfd | `polling`'s own are armed again only by its `wait`. These are edge-triggered and never read: each write and each expiry is a new edge. |

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use libc::{EPOLLERR, EPOLLET, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLPRI, EPOLLRDHUP, c_int};
use polling::{Event, PollMode};

use super::{Block, Watch, descriptor};
use crate::sys::Ready;

/// The key of the eventfd and the timerfd. Their events only have to end the wait.
/// `polling` reserves `usize::MAX` for itself.
const OWN_KEY: usize = usize::MAX - 1;

/// The timer is set at most this far ahead, which fits every `time_t`. The wait then ends early.
const LONGEST_TIMER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(crate) struct Poller {
    epoll: polling::Poller,
    notifier: OwnedFd,
    /// `None` where a sandbox refuses one. Waits are then rounded up to whole milliseconds.
    timer: Option<OwnedFd>,
    created: Instant,
    /// When the timer was last set to fire, in nanoseconds since `created`. Only `wait` uses it.
    timer_due: AtomicU64,
}

impl Poller {
    /// The peer's end of a stream is an event of its own, even if it arrives with the last bytes.
    #[cfg(feature = "net")]
    pub(crate) const REPORTS_HALF_CLOSE: bool = true;

    pub(crate) fn new() -> io::Result<Poller> {
        let epoll: polling::Poller = polling::Poller::new()?;
        // SAFETY: neither call takes a pointer, and each returns a new descriptor or -1.
        let (notifier, timer) = unsafe {
            let own = |result| check(result).map(|new| OwnedFd::from_raw_fd(new));
            (
                own(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK))?,
                own(libc::timerfd_create(
                    libc::CLOCK_MONOTONIC,
                    libc::TFD_CLOEXEC,
                ))
                .ok(),
            )
        };
        for own in timer.iter().chain([&notifier]) {
            // SAFETY: the descriptor outlives the epoll instance, which is the first field to drop.
            unsafe { epoll.add_with_mode(own, Event::readable(OWN_KEY), PollMode::Edge)? };
        }
        Ok(Poller {
            epoll,
            notifier,
            timer,
            created: Instant::now(),
            timer_due: AtomicU64::new(0),
        })
    }

    /// # Safety
    ///
    /// The descriptor stays open until it has been passed to [`Poller::delete`].
    pub(crate) unsafe fn add(&self, watch: &Watch) -> io::Result<()> {
        descriptor::validate(watch.descriptor)?;
        if !watch.may_half_close && !watch.interest.is_urgent() {
            let interest = watch.interest;
            let event = Event::new(watch.key, interest.is_readable(), interest.is_writable());
            // SAFETY: the caller's promise.
            return unsafe { (self.epoll).add_with_mode(watch.descriptor, event, PollMode::Edge) };
        }
        let flag = |flags: c_int, wanted: bool| if wanted { flags } else { 0 };
        let flags: c_int = EPOLLET
            | flag(EPOLLIN | EPOLLRDHUP, watch.interest.is_readable())
            | flag(EPOLLOUT, watch.interest.is_writable())
            | flag(
                EPOLLPRI,
                watch.interest.is_urgent() || watch.hears_urgent_data,
            );
        let mut event: libc::epoll_event = libc::epoll_event {
            events: flags as u32,
            u64: watch.key as u64,
        };
        let epoll: c_int = self.epoll.as_raw_fd();
        // SAFETY: `event` is valid for the call.
        check(unsafe { libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, watch.descriptor, &mut event) })
            .map(drop)
    }

    /// # Safety
    ///
    /// `watch` was added, and has not been deleted.
    pub(crate) unsafe fn delete(&self, watch: &Watch) -> io::Result<()> {
        // SAFETY: `add` validated the descriptor, and its caller keeps it open.
        self.epoll
            .delete(unsafe { descriptor::borrow(watch.descriptor) })
    }

    #[inline]
    pub(crate) fn is_oneshot(&self) -> bool {
        false
    }

    /// An edge-triggered descriptor is always armed.
    ///
    /// # Safety
    ///
    /// As for [`Poller::delete`].
    #[inline]
    pub(crate) unsafe fn rearm(&self, _watch: &Watch, _known: Ready) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn notify(&self) {
        // SAFETY: no pointer is passed. The call can only fail once the counter nears 2^64.
        unsafe { libc::eventfd_write(self.notifier.as_raw_fd(), 1) };
    }

    #[cfg(tokio_unstable)]
    pub(crate) fn descriptor(&self) -> Option<std::os::fd::RawFd> {
        descriptor::queue_of(&self.epoll)
    }

    pub(crate) fn has_events(&self) -> bool {
        descriptor::has_events(&self.epoll)
    }

    /// Replaces `events` with at most `limit` new ones. `limit` is positive and fits a `c_int`.
    #[inline(always)]
    pub(crate) fn wait(&self, events: &mut Events, limit: usize, block: Block) -> io::Result<()> {
        let list: &mut Vec<libc::epoll_event> = &mut events.0;
        list.clear();
        list.reserve(limit);
        let timeout: c_int = match block {
            Block::Never => 0,
            Block::Until(deadline) => self.set_timer(deadline),
            Block::Forever => -1,
        };
        // SAFETY: the list has room for `limit` events, and the kernel fills as many as it returns.
        unsafe {
            let epoll: c_int = self.epoll.as_raw_fd();
            let count: c_int = check(libc::epoll_wait(
                epoll,
                list.as_mut_ptr(),
                limit as c_int,
                timeout,
            ))?;
            list.set_len(count as usize);
        }
        Ok(())
    }

    /// Sees to it that the timer fires by `deadline`, and returns the timeout for `epoll_wait`.
    ///
    /// A timer that is still to fire, and no later than needed, is left alone. A server whose
    /// timeouts keep moving away thus sets it once for each timeout period, not for each request.
    fn set_timer(&self, deadline: Instant) -> c_int {
        let now: Instant = Instant::now();
        let delay: Duration = deadline.saturating_duration_since(now).min(LONGEST_TIMER);
        if delay.is_zero() {
            return 0;
        }
        let elapsed: u64 = (now - self.created).as_nanos() as u64;
        let due: u64 = elapsed + delay.as_nanos() as u64;
        if !(elapsed + 1..=due).contains(&self.timer_due.load(Relaxed)) {
            // SAFETY: an `itimerspec` is plain integers.
            let mut setting: libc::itimerspec = unsafe { mem::zeroed() };
            setting.it_value.tv_sec = delay.as_secs() as _;
            setting.it_value.tv_nsec = delay.subsec_nanos() as _;
            let is_set = self.timer.as_ref().is_some_and(|timer| {
                // SAFETY: `setting` is valid for the call, and the old setting is not asked for.
                unsafe {
                    libc::timerfd_settime(timer.as_raw_fd(), 0, &setting, ptr::null_mut()) == 0
                }
            });
            if !is_set {
                return c_int::try_from(delay.as_nanos().div_ceil(1_000_000)).unwrap_or(c_int::MAX);
            }
            self.timer_due.store(due, Relaxed);
        }
        -1
    }
}

/// What one `wait` found.
#[derive(Default)]
pub(crate) struct Events(Vec<libc::epoll_event>);

impl Events {
    #[cfg(tokio_unstable)]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Each event's key and readiness.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, Ready)> {
        self.0
            .iter()
            .map(|event| (event.u64 as usize, readiness(event.events as c_int)))
            .filter(|(key, _)| *key < OWN_KEY)
    }
}

#[inline]
fn readiness(flags: c_int) -> Ready {
    let has = |wanted: c_int| flags & wanted != 0;
    // The writer of a pipe learns that the reader has gone from an error, with or without room.
    let broken: bool = flags == EPOLLERR || (has(EPOLLERR) && has(EPOLLOUT));
    Ready::READABLE.only_if(has(EPOLLIN | EPOLLPRI))
        | Ready::WRITABLE.only_if(has(EPOLLOUT))
        | Ready::READ_CLOSED.only_if(has(EPOLLHUP | EPOLLRDHUP))
        | Ready::WRITE_CLOSED.only_if(has(EPOLLHUP) || broken)
        | Ready::URGENT.only_if(has(EPOLLPRI))
        | Ready::ERROR.only_if(has(EPOLLERR))
}

#[inline]
fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
