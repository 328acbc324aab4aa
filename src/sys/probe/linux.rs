//! Asks Linux what another thread of this process is doing.

use std::fs::{self, File};
use std::io::{self, Read};
use std::time::Duration;

use super::Wait;

/// Each answer is `None` if the thread has ended, or the system does not tell.
pub(crate) struct ThreadProbe {
    pub(super) tid: libc::pid_t,
    pub(super) clock: Option<libc::clockid_t>,
}

pub(super) fn current_tid() -> libc::pid_t {
    // SAFETY: this call takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

impl ThreadProbe {
    pub(crate) fn of_current_thread() -> Self {
        let mut clock: libc::clockid_t = 0;
        // SAFETY: the thread named is the calling one, and `clock` is valid for a write.
        let status: libc::c_int =
            unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        Self {
            tid: current_tid(),
            clock: (status == 0).then_some(clock),
        }
    }

    /// The CPU time that the thread has used.
    pub(crate) fn cpu_time(&self) -> Option<Duration> {
        // SAFETY: a `timespec` is only integers.
        let mut time: libc::timespec = unsafe { std::mem::zeroed() };
        // SAFETY: `time` is valid for a write. The clock of a thread that has ended gives an error.
        let status: libc::c_int = unsafe { libc::clock_gettime(self.clock?, &mut time) };
        (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// True if the thread waits for an event or a disk, false if it has or wants a CPU.
    pub(crate) fn is_asleep(&self) -> Option<bool> {
        let mut start: [u8; 64] = [0; 64];
        let mut file: File = File::open(format!("/proc/self/task/{}/stat", self.tid)).ok()?;
        let length: usize = file.read(&mut start).ok()?;
        state(&start[..length]).map(|state| matches!(state, b'S' | b'D'))
    }

    /// What the thread waits for. `None` if it is awake.
    pub(crate) fn wait(&self) -> Option<Wait> {
        // A process that has changed its user may not read that file, but still `stat`.
        match self.sleep() {
            Ok(sleep) => Some(sleep?.futex.map_or(Wait::Other, Wait::Lock)),
            Err(_) => (self.is_asleep() != Some(false)).then_some(Wait::Unknown),
        }
    }

    /// Where the thread sleeps. `None` if it is awake.
    pub(super) fn sleep(&self) -> io::Result<Option<Sleep>> {
        Ok(parse_syscall(&self.read("syscall")?))
    }

    /// One of the thread's files in `/proc`.
    pub(super) fn read(&self, file: &str) -> io::Result<String> {
        let bytes = fs::read(format!("/proc/self/task/{}/{file}", self.tid))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[allow(dead_code, reason = "only a build that takes stacks reads it all")]
pub(super) struct Sleep {
    /// The address of the futex that it sleeps on.
    pub(super) futex: Option<usize>,
    pub(super) sp: usize,
    pub(super) pc: usize,
}

/// The line is `running`, or else the call's number and arguments, the stack pointer and the
/// program counter. Outside a call, as in a page fault, the number is -1 and has no arguments.
fn parse_syscall(line: &str) -> Option<Sleep> {
    let (call, rest) = line.trim_end().split_once(' ')?;
    let hex = |word: &str| Some(u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()? as usize);
    let numbers: Vec<usize> = rest.split(' ').map(hex).collect::<Option<_>>()?;
    let (arguments, &[sp, pc]) = numbers.split_last_chunk()?;
    let is_futex = call.parse() == Ok(libc::SYS_futex);
    let futex = arguments.first().copied().filter(|_| is_futex);
    Some(Sleep { futex, sp, pc })
}

/// The line is `id (name) state` and then numbers. The name may have anything in it.
fn state(line: &[u8]) -> Option<u8> {
    line.get(line.iter().rposition(|&byte| byte == b')')? + 2)
        .copied()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_state() {
        assert_eq!(state(b"17 (a) S (b) R 1 17 17"), Some(b'R'));
        assert_eq!(state(b"17 (cut"), None);
    }

    #[test]
    fn each_form_of_the_syscall_line_is_understood() {
        let parse = |line: &str| parse_syscall(line).map(|it| (it.sp, it.pc, it.futex));
        assert_eq!(parse("running\n"), None);
        assert_eq!(parse("-1 0x10 0x20\n"), Some((16, 32, None)));
        let call = |number| format!("{number} 0xa 0x1 0x2 0x3 0x4 0x5 0x10 0x20\n");
        assert_eq!(parse(&call(libc::SYS_futex)), Some((16, 32, Some(10))));
        assert_eq!(parse(&call(libc::SYS_read)), Some((16, 32, None)));
    }

    #[test]
    fn a_probe_tells_a_thread_that_sleeps_from_one_that_runs() {
        let own = ThreadProbe::of_current_thread();
        assert_eq!(own.is_asleep(), Some(false));
        let before = own.cpu_time().unwrap();
        while own.cpu_time().unwrap() == before {}

        let (send_probe, probe) = mpsc::channel();
        let (release, released) = mpsc::channel::<()>();
        let sleeper = thread::spawn(move || {
            send_probe.send(ThreadProbe::of_current_thread()).unwrap();
            released.recv().unwrap_err();
        });
        let probe = probe.recv().unwrap();
        let deadline = std::time::Instant::now() + Duration::from_secs(60);
        while probe.is_asleep() != Some(true) {
            assert!(std::time::Instant::now() < deadline);
            thread::yield_now();
        }
        drop(release);
        sleeper.join().unwrap();
    }
}
