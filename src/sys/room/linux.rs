//! The process's own limits, its cgroups', and the machine's memory. A figure that cannot be read
//! counts as no limit.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Resource, Shortage};

/// One part in this many of each limit is left to the program. Of memory it is half as much, since
/// a healthy process may well use most of that.
const RESERVE_DIVISOR: u64 = 4;

/// Rust's default for a thread's stack.
const DEFAULT_STACK: u64 = 2 << 20;

/// The address space that glibc's allocator reserves for each new thread.
const ARENA: u64 = if cfg!(target_env = "gnu") {
    64 << 20
} else {
    0
};

/// A cgroup of version 1 with no limit on memory has one of at least this.
const UNLIMITED: u64 = 1 << 62;

pub(super) fn shortage(threads: u64, stack_size: Option<usize>) -> Option<Shortage> {
    // These need no descriptor, so they still answer when those have run out.
    let limit = |resource| {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: 0,
        };
        // SAFETY: the call writes one `rlimit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        #[allow(clippy::useless_conversion, reason = "it has 32 bits on some systems")]
        (limit.rlim_cur != libc::RLIM_INFINITY).then(|| u64::from(limit.rlim_cur))
    };
    let (cgroups, root) = (read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
    let per_thread = stack_size.map_or(DEFAULT_STACK, |bytes| bytes as u64) + ARENA;
    let mapped = || Some(field(&read("/proc/self/status"), "VmSize:")? << 10);
    (limit(libc::RLIMIT_NPROC).and_then(|limit| user_threads(limit, threads)))
        .or_else(|| cgroup_threads(root, &cgroups, threads))
        .or_else(|| {
            let limit = limit(libc::RLIMIT_AS)?;
            short_of(
                Resource::AddressSpace,
                mapped()? + threads * per_thread,
                limit,
            )
        })
        .or_else(|| cgroup_memory(root, &cgroups))
        .or_else(|| machine_memory(&read("/proc/meminfo")))
        .or_else(|| {
            short_of(
                Resource::Descriptors,
                descriptors()?,
                limit(libc::RLIMIT_NOFILE)?,
            )
        })
}

fn short_of(resource: Resource, used: u64, limit: u64) -> Option<Shortage> {
    let reserve = limit / RESERVE_DIVISOR / if resource == Resource::Memory { 2 } else { 1 };
    (used > limit - reserve).then_some(Shortage { resource, limit })
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The number after `name`, at the start of a line. `max` gives `None`.
fn field(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The limit counts all the threads of the user, and does not bind root.
fn user_threads(limit: u64, more: u64) -> Option<Shortage> {
    // SAFETY: the call takes no arguments and cannot fail.
    let user = Some(unsafe { libc::getuid() }).filter(|&user| user != 0)?;
    // The machine's count is one read, and the user's is one for each process.
    let on_machine = field(read("/proc/loadavg").split_once('/')?.1, "")?;
    short_of(Resource::Threads, on_machine + more, limit)?;
    let folders = (fs::read_dir("/proc").ok()?.flatten())
        .filter(|entry| {
            entry
                .file_name()
                .as_encoded_bytes()
                .iter()
                .all(u8::is_ascii_digit)
        })
        .filter_map(|entry| fs::metadata(entry.path().join("task")).ok());
    // A folder has two links of its own, and one for each thread.
    let links = folders
        .filter(|it| it.uid() == user)
        .map(|it| it.nlink().saturating_sub(2));
    short_of(Resource::Threads, links.sum::<u64>() + more, limit)
}

/// The folders of the process's cgroup and its ancestors, in either version.
fn folders(root: &Path, cgroups: &str, controller: &str) -> Vec<PathBuf> {
    let of_line = |line| {
        let (controllers, path) = str::split_once(line, ':')?.1.split_once(':')?;
        let mount = match controllers {
            "" => root.to_owned(),
            _ if controllers.split(',').any(|it| it == controller) => root.join(controllers),
            _ => return None,
        };
        let ancestors = Path::new(path.trim_start_matches('/')).ancestors();
        Some(ancestors.map(move |path| mount.join(path)))
    };
    cgroups.lines().filter_map(of_line).flatten().collect()
}

fn cgroup_threads(root: &Path, cgroups: &str, more: u64) -> Option<Shortage> {
    folders(root, cgroups, "pids").iter().find_map(|folder| {
        let number = |file| field(&read(folder.join(file)), "");
        let limit = number("pids.max")?;
        short_of(Resource::Threads, number("pids.current")? + more, limit)
    })
}

fn cgroup_memory(root: &Path, cgroups: &str) -> Option<Shortage> {
    // The files of the limit and the use, and the lines that count cached files, in each version.
    const NAMES: [[&str; 4]; 2] = [
        [
            "memory.max",
            "memory.current",
            "active_file ",
            "inactive_file ",
        ],
        [
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_active_file ",
            "total_inactive_file ",
        ],
    ];
    folders(root, cgroups, "memory").iter().find_map(|folder| {
        NAMES.iter().find_map(|&[limit, usage, active, inactive]| {
            let number = |file| field(&read(folder.join(file)), "");
            let limit = number(limit).filter(|&limit| limit < UNLIMITED)?;
            // The kernel drops cached files, and their names and inodes, before it kills anything.
            let stat = read(folder.join("memory.stat"));
            let cached = field(&stat, active)? + field(&stat, inactive)?;
            // Version 1 does not say how much of the kernel's memory it can reclaim. To count all of
            // it as free is the lesser error, since little else grows that large.
            let slab = field(&stat, "slab_reclaimable ");
            let slab = slab.or_else(|| number("memory.kmem.usage_in_bytes"));
            let cached = cached + slab.unwrap_or(0);
            short_of(
                Resource::Memory,
                number(usage)?.saturating_sub(cached),
                limit,
            )
        })
    })
}

pub(super) fn cpu_quota() -> Option<f64> {
    cgroup_cores(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup"))
}

fn cgroup_cores(root: &Path, cgroups: &str) -> Option<f64> {
    let of_folder = |folder: PathBuf| {
        // Either version gives the quota and then the period. No quota is `max`, or -1.
        let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
        let text = files.map(|file| read(folder.join(file))).concat();
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        Some(numbers.next()?? as f64 / numbers.next()?? as f64)
    };
    let quotas = folders(root, cgroups, "cpu")
        .into_iter()
        .filter_map(of_folder);
    quotas.reduce(f64::min)
}

pub(super) fn cpu_time() -> Option<Duration> {
    // SAFETY: a `timespec` is only integers, and the call writes one.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) == 0)
            .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

fn machine_memory(meminfo: &str) -> Option<Shortage> {
    let total = field(meminfo, "MemTotal:")? << 10;
    let available = field(meminfo, "MemAvailable:")? << 10;
    short_of(Resource::Memory, total.saturating_sub(available), total)
}

/// Since Linux 6.2 the folder's size is the count. To list it takes a millisecond for 3,000.
fn descriptors() -> Option<u64> {
    match fs::metadata("/proc/self/fd").ok()?.len() {
        0 => match fs::read_dir("/proc/self/fd") {
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => Some(u64::MAX),
            listing => Some(listing.ok()?.count() as u64),
        },
        count => Some(count),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files
            .iter()
            .map(|(path, text)| (root.path().join(path), text))
        {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn a_limit_on_threads_counts_on_any_ancestor_and_in_either_version() {
        for (cgroups, mount) in [
            ("0::/pod/app\n", ""),
            ("5:cpu:/x\n4:pids:/pod/app\n", "pids/"),
        ] {
            let at = |path| format!("{mount}{path}");
            let root = tree(&[
                (&at("pod/app/pids.max"), "max\n"),
                (&at("pod/pids.max"), "64\n"),
                (&at("pod/pids.current"), "40\n"),
            ]);
            let limits =
                [8, 9].map(|more| cgroup_threads(root.path(), cgroups, more).map(|it| it.limit));
            assert_eq!(limits, [None, Some(64)]);
        }
    }

    #[test]
    fn the_lowest_cpu_quota_counts_in_either_version() {
        let root = tree(&[
            ("free/cpu.max", "max 100000\n"),
            ("pod/cpu.max", "150000 100000\n"),
            ("pod/app/cpu.max", "400000 100000\n"),
            ("cpu,cpuacct/cpu.cfs_quota_us", "-1\n"),
            ("cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("cpu,cpuacct/old/cpu.cfs_quota_us", "25000\n"),
            ("cpu,cpuacct/old/cpu.cfs_period_us", "50000\n"),
        ]);
        let cgroups = [
            "0::/free",
            "0::/pod/app",
            "2:cpu,cpuacct:/",
            "2:cpu,cpuacct:/old",
        ];
        let quotas = cgroups.map(|cgroups| cgroup_cores(root.path(), cgroups));
        assert_eq!(quotas, [None, Some(1.5), None, Some(0.5)]);
    }

    #[test]
    fn reclaimable_slab_does_not_count_as_memory_in_use() {
        let is_short = |slab: u64| {
            let stat = format!("active_file 0\ninactive_file 0\nslab_reclaimable {slab}\n");
            let new = tree(&[
                ("memory.max", "800\n"),
                ("memory.current", "790\n"),
                ("memory.stat", &stat),
            ]);
            let old = tree(&[
                ("memory/memory.limit_in_bytes", "800\n"),
                ("memory/memory.usage_in_bytes", "790\n"),
                ("memory/memory.kmem.usage_in_bytes", &slab.to_string()),
                (
                    "memory/memory.stat",
                    "total_active_file 0\ntotal_inactive_file 0\n",
                ),
            ]);
            [(new, "0::/\n"), (old, "3:memory:/\n")]
                .map(|(root, cgroups)| cgroup_memory(root.path(), cgroups).is_some())
        };
        assert_eq!([89, 90].map(is_short), [[true; 2], [false; 2]]);
    }

    #[test]
    fn cached_files_do_not_count_as_memory_in_use() {
        let is_short = |cached: u64| {
            let stat = format!("anon 1\ninactive_file {cached}\nactive_file 0\n");
            let root = tree(&[
                ("memory.max", "800\n"),
                ("memory.current", "790\n"),
                ("memory.stat", &stat),
            ]);
            cgroup_memory(root.path(), "0::/\n").is_some()
        };
        assert_eq!([89, 90].map(is_short), [true, false]);
        assert!(machine_memory("MemTotal: 800 kB\nMemFree: 1 kB\nMemAvailable: 99 kB\n").is_some());
        assert!(
            machine_memory("MemTotal: 800 kB\nMemFree: 1 kB\nMemAvailable: 100 kB\n").is_none()
        );
    }
}
