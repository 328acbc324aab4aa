//! Asks Linux what another thread of this process is doing.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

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
