//! A child process that cannot outlive us, and what it has cost.
//!
//! Each job has a process group of its own, led by a shell that waits for the end of a pipe and
//! then kills the group. Only this process holds the other end. So however it ends, even by
//! SIGKILL, the job and everything that the job started end too, and no signal handler is needed.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use anyhow::{Context, Result};

/// How long to sleep between two looks at something that sends no event.
pub const GLANCE: Duration = Duration::from_millis(10);

/// How a process ended, and what it used along with the children that it waited for.
#[derive(Clone, Copy)]
pub struct Exit {
    pub status: ExitStatus,
    pub cpu: Duration,
    pub peak_bytes: u64,
    pub context_switches: u64,
}

pub struct Job {
    child: Child,
    /// Set once the child is reaped. From then on its id may be another process's.
    exit: Option<Exit>,
    pub started: Instant,
    guard: Guard,
}

struct Guard(Child);

impl Guard {
    /// Kills the group. `wait` closes the pipe first.
    fn trip(&mut self) {
        let _ = self.0.wait();
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.trip();
    }
}

impl Job {
    pub fn start(command: &mut Command) -> Result<Job> {
        let guard: Guard = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Guard)
            .context("cannot start /bin/sh")?;
        // A child's peak memory starts from that of the image which `exec` replaced. With no hook
        // that image is ours, whole. With one, std forks, and it holds only what we have written to.
        // SAFETY: the hook does nothing.
        unsafe { command.pre_exec(|| Ok(())) };
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it only gives free memory back, such as what Cargo's long answers took.
        unsafe {
            libc::malloc_trim(0)
        };
        let started: Instant = Instant::now();
        let child: Child = (command.stdin(Stdio::null()))
            .process_group(guard.0.id() as i32)
            .spawn()
            .with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Job {
            child,
            exit: None,
            started,
            guard,
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.child.stdout.take()
    }

    pub fn wait(&mut self) -> Result<Exit> {
        loop {
            if let Some(exit) = self.reap(0)? {
                return Ok(exit);
            }
        }
    }

    pub fn try_wait(&mut self) -> Result<Option<Exit>> {
        self.reap(libc::WNOHANG)
    }

    /// Asks the job to end, and kills it if it has not after `grace`.
    pub fn stop(&mut self, grace: Duration) -> Result<Exit> {
        self.signal(libc::SIGTERM);
        let deadline: Instant = Instant::now() + grace;
        while self.try_wait()?.is_none() && Instant::now() < deadline {
            thread::sleep(GLANCE);
        }
        self.signal(libc::SIGKILL);
        self.wait()
    }

    fn signal(&self, signal: i32) {
        if self.exit.is_none() {
            // SAFETY: `kill` touches no memory. The id is still our child's, as it is not reaped.
            unsafe { libc::kill(self.child.id() as i32, signal) };
        }
    }

    fn reap(&mut self, flags: i32) -> Result<Option<Exit>> {
        if self.exit.is_some() {
            return Ok(self.exit);
        }
        let mut status: i32 = 0;
        // SAFETY: `rusage` holds only integers, for which zero is a value.
        let mut usage: libc::rusage = unsafe { mem::zeroed() };
        // SAFETY: both pointers are to live values of the types that `wait4` writes.
        match unsafe { libc::wait4(self.child.id() as i32, &mut status, flags, &mut usage) } {
            0 => {}
            -1 => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error).context("cannot wait for a child process"),
            },
            _ => self.exit = Some(Exit::new(status, &usage)),
        }
        Ok(self.exit)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.guard.trip();
        // In case it has left the group.
        self.signal(libc::SIGKILL);
        let _ = self.wait();
    }
}

impl Exit {
    fn new(status: i32, usage: &libc::rusage) -> Exit {
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let rss_unit: u64 = if cfg!(target_vendor = "apple") {
            1
        } else {
            1024
        };
        Exit {
            status: ExitStatus::from_raw(status),
            cpu: time(usage.ru_utime) + time(usage.ru_stime),
            peak_bytes: usage.ru_maxrss as u64 * rss_unit,
            context_switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
        }
    }
}
