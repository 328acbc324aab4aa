//! The calls to Linux that the measurements need.

use std::io;
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

fn check(result: i32) -> io::Result<i32> {
    match result {
        0.. => Ok(result),
        _ => Err(io::Error::last_os_error()),
    }
}

/// User and system time of a process, to the nanosecond.
pub fn cpu_time(process: u32) -> io::Result<Duration> {
    // SAFETY: a `timespec` is plain integers, and each pointer is valid for its call.
    unsafe {
        let (mut clock, mut time) = (0, mem::zeroed());
        match libc::clock_getcpuclockid(process as _, &mut clock) {
            0 => check(libc::clock_gettime(clock, &mut time))?,
            code => return Err(io::Error::from_raw_os_error(code)),
        };
        Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

/// The cores that this thread may use.
pub fn cores() -> io::Result<Vec<usize>> {
    // SAFETY: a `cpu_set_t` is plain integers, and its size is passed with it.
    unsafe {
        let mut set = mem::zeroed();
        check(libc::sched_getaffinity(0, size_of_val(&set), &mut set))?;
        let all = 0..libc::CPU_SETSIZE as usize;
        Ok(all.filter(|&core| libc::CPU_ISSET(core, &set)).collect())
    }
}

/// Keeps this thread, and the processes that it starts from now on, on one of [`cores`].
pub fn pin_to(core: usize) -> io::Result<()> {
    // SAFETY: as in `cores`.
    unsafe {
        let mut set = mem::zeroed();
        libc::CPU_SET(core, &mut set);
        check(libc::sched_setaffinity(0, size_of_val(&set), &set)).map(drop)
    }
}

/// Lets this process and its children open as many files as the hard limit allows.
pub fn allow_many_files() -> io::Result<()> {
    // SAFETY: an `rlimit` is plain integers, and is valid for both calls.
    unsafe {
        let mut limit: libc::rlimit = mem::zeroed();
        check(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit))?;
        limit.rlim_cur = limit.rlim_max;
        check(libc::setrlimit(libc::RLIMIT_NOFILE, &limit)).map(drop)
    }
}

/// Asks a child to end, as Ctrl-C would.
pub fn interrupt(child: &std::process::Child) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::kill(child.id() as _, libc::SIGINT) }).map(drop)
}

pub struct Epoll {
    queue: OwnedFd,
    events: Vec<libc::epoll_event>,
}

impl Epoll {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            // SAFETY: the call returns a new descriptor, or -1.
            queue: unsafe {
                OwnedFd::from_raw_fd(check(libc::epoll_create1(libc::EPOLL_CLOEXEC))?)
            },
            events: vec![libc::epoll_event { events: 0, u64: 0 }; 256],
        })
    }

    pub fn watch(&self, socket: &impl AsRawFd, key: usize) -> io::Result<()> {
        let mut event = libc::epoll_event {
            events: (libc::EPOLLIN | libc::EPOLLET) as u32,
            u64: key as u64,
        };
        let (queue, socket) = (self.queue.as_raw_fd(), socket.as_raw_fd());
        // SAFETY: `event` is valid for the call.
        check(unsafe { libc::epoll_ctl(queue, libc::EPOLL_CTL_ADD, socket, &mut event) }).map(drop)
    }

    /// The keys of the sockets that have new bytes. An error if none has any within `patience`.
    pub fn wait(&mut self, patience: Duration) -> io::Result<impl Iterator<Item = usize>> {
        let (queue, room) = (self.queue.as_raw_fd(), self.events.len() as i32);
        let millis = patience.as_millis() as i32;
        // SAFETY: `events` has that much room.
        match check(unsafe { libc::epoll_wait(queue, self.events.as_mut_ptr(), room, millis) })? {
            0 => Err(io::Error::other("the server has stopped answering")),
            count => Ok(self.events[..count as usize]
                .iter()
                .map(|it| it.u64 as usize)),
        }
    }
}
