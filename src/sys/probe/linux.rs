//! Asks Linux what another thread of this process is doing.

use std::fs::{self, File};
use std::io::Read;
use std::time::Duration;

use super::Wait;

/// Each answer is `None` if the thread has ended, or the system does not tell.
pub(crate) struct ThreadProbe {
    tid: libc::c_long,
    clock: Option<libc::clockid_t>,
}

impl ThreadProbe {
    pub(crate) fn of_current_thread() -> Self {
        let mut clock: libc::clockid_t = 0;
        // SAFETY: the thread named is the calling one, and `clock` is valid for a write.
        let status: libc::c_int =
            unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        // SAFETY: this call takes no arguments and cannot fail.
        let tid: libc::c_long = unsafe { libc::syscall(libc::SYS_gettid) };
        Self {
            tid,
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
        // A process that has changed its user may not read this file, but still `stat`.
        match fs::read_to_string(format!("/proc/self/task/{}/syscall", self.tid)) {
            Ok(line) => wait(&line),
            Err(_) => (self.is_asleep() != Some(false)).then_some(Wait::Unknown),
        }
    }
}

/// The line is `running`, or the number of the call and then its arguments in hex.
fn wait(line: &str) -> Option<Wait> {
    let mut words = line.split_whitespace();
    let call: libc::c_long = words.next()?.parse().ok()?;
    let address = words
        .next()
        .and_then(|word| usize::from_str_radix(word.get(2..)?, 16).ok());
    Some(
        address
            .filter(|_| call == libc::SYS_futex)
            .map_or(Wait::Other, Wait::Lock),
    )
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
    fn only_a_futex_call_waits_for_a_lock() {
        let futex = format!("{} 0x7f10 0x89 0x2\n", libc::SYS_futex);
        let waits = ["running\n", "-1 0x7ffc 0x55aa\n", &futex].map(wait);
        assert_eq!(waits, [None, Some(Wait::Other), Some(Wait::Lock(0x7f10))]);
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
