//! Whether the threads of this process sleep, and whether they can wake by themselves.
//!
//! It is read from `/proc`. Where there is none, every answer is `None`.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sleep {
    /// Or held up in the kernel, as by a disk. That ends by itself, and differs from run to run.
    Awake,
    /// On a futex with no time limit, as for a lock, a channel or a join.
    UntilWoken,
    /// In any other system call.
    Other,
}

/// A thread's folder in `/proc`.
#[derive(PartialEq, Eq)]
pub(crate) struct Thread(PathBuf);

impl Thread {
    pub(crate) fn current() -> Option<Thread> {
        let link = fs::read_link("/proc/thread-self").ok()?;
        Some(Thread(Path::new("/proc/self/task").join(link.file_name()?)))
    }

    pub(crate) fn sleep(&self) -> Option<Sleep> {
        let read = |name| fs::read_to_string(self.0.join(name)).ok();
        Some(match parse(&read("syscall")?) {
            Sleep::Other if !is_interruptible(&read("stat")?) => Sleep::Awake,
            sleep => sleep,
        })
    }

    /// The lines that count how often it has left a CPU.
    fn switches(&self) -> Option<String> {
        let status = fs::read_to_string(self.0.join("status")).ok()?;
        Some(String::from_iter(
            status.lines().filter(|it| it.contains("ctxt_switches")),
        ))
    }
}

/// The state follows the thread's name, which may hold any character.
fn is_interruptible(stat: &str) -> bool {
    (stat.rsplit_once(") ")).is_some_and(|(_, fields)| fields.starts_with('S'))
}

fn is_futex(call: &str) -> bool {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return call.parse() == Ok(libc::SYS_futex);
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    return call == "futex";
}

/// The line has the call's number and its arguments, of which a futex's fourth is its time limit.
fn parse(line: &str) -> Sleep {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        // -1 is a page fault.
        ["running" | "-1", ..] => Sleep::Awake,
        [call, _, _, _, "0x0", ..] if is_futex(call) => Sleep::UntilWoken,
        _ => Sleep::Other,
    }
}

/// If two of these are equal, no thread has run between them.
#[derive(PartialEq, Eq)]
pub(crate) struct Census(Vec<(Thread, String)>);

/// `None` unless every other thread sleeps until it is woken.
pub(crate) fn census() -> Option<Census> {
    let own = Thread::current()?;
    let mut all = Vec::new();
    for entry in fs::read_dir("/proc/self/task").ok()? {
        let thread = Thread(entry.ok()?.path());
        if thread != own {
            thread.sleep().filter(|&it| it == Sleep::UntilWoken)?;
            let switches = thread.switches()?;
            all.push((thread, switches));
        }
    }
    Some(Census(all))
}

#[cfg(all(test, target_os = "linux", not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_a_futex_without_a_time_limit_sleeps_until_it_is_woken() {
        let futex = |limit| format!("{} 0x7f10 0x89 0x2 {limit} 0x0 0xff\n", libc::SYS_futex);
        let read = format!("{} 0x3 0x7f10 0x2 0x0 0x0 0x0\n", libc::SYS_read);
        assert_eq!(parse(&futex("0x0")), Sleep::UntilWoken);
        assert_eq!(parse(&futex("0x7ffc")), Sleep::Other);
        assert_eq!(parse(&read), Sleep::Other);
        assert_eq!(parse("running\n"), Sleep::Awake);
        assert_eq!(parse("-1 0x7ffc 0x55aa\n"), Sleep::Awake);
    }

    #[test]
    fn a_wait_for_a_disk_is_no_sleep() {
        assert!(is_interruptible("7 (worker) S 1 7 7 0"));
        assert!(!is_interruptible("7 (a) S b) D 1 7 7 0"));
    }
}
