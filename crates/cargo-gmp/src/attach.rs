//! Finds a running process's gmp, and makes a request of it.
//!
//! All that is done to a process that is not on gmp is to read about it in `/proc`.
//!
//! The process has a pipe for rings, and makes two more for each request. They are opened through
//! `/proc/PID/fd`, where the name of a memfd says which they are. So the kernel decides who may
//! attach, and no other process can answer. `src/inspect/attach` in gmp is the other side.
//!
//! The process may be another user's, so nothing that it names or sends is trusted.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{iter, process, thread};

use anyhow::{Result, anyhow, bail, ensure};

/// After this the user is told why an answer may be late.
const EXPECTED: Duration = Duration::from_secs(2);

pub const PATIENCE: Duration = Duration::from_secs(30);

const WHY_SILENT: &str = "It answers when one of its runtimes looks at its sockets. It cannot while \
    the one thread of a current_thread runtime is stuck or outside block_on, or with no descriptor \
    or thread to spare. GMP_DEBUG=stalls finds a stuck thread";

/// The process may lose a ring.
const RING_PERIOD: Duration = Duration::from_secs(1);

/// The time that a process has to finish its answer. It may have to read its debug information.
const TIME_TO_FINISH: Duration = Duration::from_secs(120);

/// Bounds the memory that an answer takes while it waits to be printed.
const LONGEST_ANSWER: usize = 256 << 20;

/// A longer line comes in pieces.
const LONGEST_LINE: u64 = 1 << 20;

/// Opens a path without any effect on what it leads to.
#[cfg(target_os = "linux")]
const O_PATH: i32 = libc::O_PATH;
#[cfg(not(target_os = "linux"))]
const O_PATH: i32 = 0;

/// A process on gmp that this user may ask.
#[derive(Clone)]
pub struct Process {
    pub id: u32,
    folder: PathBuf,
    /// How the links of its memfds begin.
    prefix: String,
    /// The user who owns the pipes that it makes.
    user: Option<u32>,
}

/// A pipe of a process's, which is open neither for reading nor for writing.
struct Pipe {
    held: File,
    /// Its number in that process.
    descriptor: u32,
}

/// The lines that a process sends after it has accepted a request, each with its newline.
pub struct Answer {
    text: Option<BufReader<File>>,
    stop: File,
}

impl Process {
    pub fn find(id: u32) -> Result<Process> {
        ensure!(
            cfg!(target_os = "linux"),
            "attaching works only on Linux. Here, start the program with GMP_DEBUG or GMP_TRACE"
        );
        let folder = PathBuf::from(format!("/proc/{id}"));
        let status =
            read(&folder.join("status")).map_err(|_| anyhow!("there is no process {id}"))?;
        let field = |name: &str| Vec::from_iter(field(&status, name).split_whitespace());
        match field("State:").first() {
            Some(&"Z") if field("Threads:") == ["1"] => bail!("process {id} has ended"),
            Some(&("T" | "t")) => bail!("process {id} is stopped. Let it go on first"),
            _ => {}
        }
        // In a container it knows itself by another id. It may also hold its parent's pipe.
        let own_id = field("NStgid:").pop().map_or(id.to_string(), str::to_owned);
        let prefix = format!("/memfd:gmp-attach/{own_id}/");
        let user = field("Uid:").get(3).and_then(|it| it.parse().ok());
        let process = Process {
            id,
            folder,
            prefix,
            user,
        };
        match process.pipes("bell") {
            Ok(Some(_)) => Ok(process),
            Ok(None) => bail!("process {id} {}", why_no_bell(&process.folder)),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
                "process {id} is another user's, has changed its user, or has capabilities that \
                 you lack: it runs as uid {}. Only those who may open /proc/{id}/fd can attach",
                field("Uid:").get(1).unwrap_or(&"?")
            ),
            Err(_) => bail!("process {id} has ended"),
        }
    }

    /// The CPU time of all its threads so far, or zero if it has ended.
    pub fn cpu_seconds(&self) -> f64 {
        let line = read(&self.folder.join("stat")).unwrap_or_default();
        // After the name come the state and ten numbers, and then the user and the system time.
        let times = line
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        let ticks: f64 = times.skip(11).take(2).flat_map(str::parse::<f64>).sum();
        // SAFETY: the call takes no pointer.
        ticks / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64
    }

    /// `src/inspect/attach/session.rs` in gmp lists the requests.
    pub fn ask(&self, request: &str) -> Result<Answer> {
        let (id, process, request) = (self.id, self.clone(), request.to_owned());
        let (done, outcome) = mpsc::channel();
        thread::spawn(move || done.send(process.ask_and_wait(&request)).is_ok());
        let outcome = outcome.recv_timeout(EXPECTED).or_else(|_| {
            eprintln!("cargo gmp: waiting for process {id}. {WHY_SILENT}.");
            outcome.recv_timeout(PATIENCE)
        });
        let outcome = outcome.map_err(|_| anyhow!("process {id} does not answer"))?;
        let (head, answer) = outcome.map_err(|it| anyhow!("cannot reach process {id}: {it}"))?;
        match head.trim_end().strip_prefix("refused ") {
            Some(why) => bail!("process {id} refuses: {}", plain(why)),
            None if head == "ok\n" => Ok(answer),
            None => bail!("process {id} has hung up"),
        }
    }

    /// Also returns the answer's first line.
    fn ask_and_wait(&self, request: &str) -> io::Result<(String, Answer)> {
        let (key, mut next_ring) = (RandomState::new().hash_one(()), Instant::now());
        loop {
            if Instant::now() >= next_ring {
                let bell = self.pipes("bell")?.and_then(|mut pipes| pipes.pop());
                let bell = bell.ok_or_else(|| io::Error::other("its runtimes have shut down"))?;
                let bell = self.hold(&bell)?;
                // Its owner proves nothing, since the process may have changed its user.
                if !self.has_write_end(&bell)? {
                    return Err(not_its_own());
                }
                bell.open(true)?.write_all(&key.to_le_bytes())?;
                next_ring = Instant::now() + RING_PERIOD;
            }
            thread::sleep(Duration::from_millis(5));
            let pipes = self.pipes(&key.to_string())?.unwrap_or_default();
            let [input, output] = &pipes[..] else {
                continue;
            };
            // The process may have given up on these pipes meanwhile.
            let (Ok(input), Ok(output)) = (self.hold(input), self.hold(output)) else {
                continue;
            };
            // It may hold one end of another user's pipe, and must not get the other through us.
            if [input.owner()?, output.owner()?].map(Some) != [self.user; 2] {
                return Err(not_its_own());
            }
            let (text, mut stop) = (output.open(false)?, input.open(true)?);
            let _given_up = stop.write_all(format!("gmp 2 {request}\n").as_bytes());
            let text = Some(BufReader::new(text));
            let mut answer = Answer { text, stop };
            if let Some(Ok(head)) = answer.next() {
                return Ok((String::from_utf8_lossy(&head).into_owned(), answer));
            }
        }
    }

    /// Each `DESCRIPTOR:INODE` in the name of the process's memfd with that key.
    fn pipes(&self, key: &str) -> io::Result<Option<Vec<String>>> {
        let prefix = format!("{}{key} ", self.prefix);
        for entry in fs::read_dir(self.folder.join("fd"))?.flatten() {
            // To list the links takes fewer rights than to read them.
            let link = match fs::read_link(entry.path()) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
                link => link.unwrap_or_default(),
            };
            let pipes = link.to_str().and_then(|it| it.strip_prefix(&prefix));
            if let Some(pipes) = pipes.and_then(|it| it.strip_suffix(" (deleted)")) {
                return Ok(Some(pipes.split(' ').map(str::to_owned).collect()));
            }
        }
        Ok(None)
    }

    /// Holds a descriptor only if it is the pipe that was named. It could be any file by now.
    fn hold(&self, name: &str) -> io::Result<Pipe> {
        let (descriptor, inode) = name.split_once(':').unwrap_or_default();
        let descriptor: u32 = descriptor.parse().map_err(io::Error::other)?;
        let path = self.folder.join(format!("fd/{descriptor}"));
        let held = File::options().read(true).custom_flags(O_PATH).open(path)?;
        let pipe = Pipe { held, descriptor };
        if fs::read_link(pipe.own_path("fd"))? != Path::new(&format!("pipe:[{inode}]")) {
            return Err(io::Error::other("what it offers is no pipe"));
        }
        Ok(pipe)
    }

    /// One reading gives the descriptor's mode and, from Linux 5.14, which file it is by then.
    fn has_write_end(&self, pipe: &Pipe) -> io::Result<bool> {
        let its = read(&self.folder.join(format!("fdinfo/{}", pipe.descriptor)))?;
        let own = read(&pipe.own_path("fdinfo"))?;
        let flags = i32::from_str_radix(field(&its, "flags:").trim(), 8).unwrap_or(0);
        let is_equal = |name| field(&its, name) == field(&own, name);
        Ok(flags & libc::O_WRONLY != 0 && is_equal("mnt_id:") && is_equal("ino:"))
    }
}

impl Pipe {
    fn own_path(&self, folder: &str) -> PathBuf {
        format!("/proc/self/{folder}/{}", self.held.as_raw_fd()).into()
    }

    fn owner(&self) -> io::Result<u32> {
        Ok(self.held.metadata()?.uid())
    }

    fn open(&self, for_writing: bool) -> io::Result<File> {
        File::options()
            .read(!for_writing)
            .write(for_writing)
            .open(self.own_path("fd"))
    }
}

fn not_its_own() -> io::Error {
    io::Error::other("the pipes that it offers are not its own")
}

impl Answer {
    /// The process then sends what it has left. One that goes on for long ends this program.
    pub fn stop_after(&self, seconds: u16) -> Result<()> {
        let stop = self.stop.try_clone()?;
        thread::spawn(move || {
            thread::sleep(Duration::from_secs(seconds.into()));
            say_stop(stop);
            thread::sleep(TIME_TO_FINISH);
            eprintln!("error: the process does not end its answer");
            process::exit(1)
        });
        Ok(())
    }

    /// Says stop at once.
    pub fn stop(&self) -> io::Result<()> {
        self.stop.try_clone().map(say_stop)
    }

    /// The lines that come within `limit`, and then an error if that was not all. They are read
    /// ahead, so a pager that makes the caller wait costs neither time nor lines.
    pub fn within(self, limit: Duration) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let (deadline, (sender, lines)) = (Instant::now() + limit, mpsc::channel());
        let mut size = 0;
        let bounded = move |line: io::Result<Vec<u8>>| {
            size += size_of_val(&line) + line.as_ref().map_or(0, Vec::capacity);
            let too_long = || io::Error::other("the process sends more than 256 MiB");
            match size <= LONGEST_ANSWER {
                true => sender.send(line).ok(),
                false => sender.send(Err(too_long())).ok().and(None),
            }
        };
        thread::spawn(move || { self }.try_for_each(bounded));
        iter::from_fn(move || {
            match lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => Some(Err(io::Error::other(format!(
                    "the process has not ended its answer after {} s",
                    limit.as_secs()
                )))),
                line => line.ok(),
            }
        })
    }

    /// Would the next line have to be waited for?
    pub fn is_drained(&self) -> bool {
        self.text.as_ref().is_none_or(|it| it.buffer().is_empty())
    }
}

/// The process may have filled the pipe, so this does not wait for the write.
fn say_stop(mut pipe: File) {
    thread::spawn(move || pipe.write_all(b"stop\n"));
}

impl Iterator for Answer {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = Vec::new();
        let text = self.text.as_mut()?;
        let read = text.take(LONGEST_LINE).read_until(b'\n', &mut line);
        // A zero byte ends the answer.
        if matches!(read, Ok(0)) || line.ends_with(b"\0\n") {
            self.text = None;
            let why = "the process has ended, or has given up waiting for this command to read";
            return line
                .is_empty()
                .then(|| Err(io::Error::new(ErrorKind::UnexpectedEof, why)));
        }
        Some(read.map(|_| line))
    }
}

/// `line` with its control characters escaped. The process may be another user's.
pub fn plain(line: &str) -> String {
    let escape = |it: char| match it.is_control() {
        true => it.escape_default().to_string(),
        false => it.to_string(),
    };
    line.chars().map(escape).collect()
}

fn read(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

/// What follows `name` on its line, in a file of `/proc`.
fn field<'a>(text: &'a str, name: &str) -> &'a str {
    let line = text.lines().find_map(|it| it.strip_prefix(name));
    line.unwrap_or_default()
}

fn why_no_bell(folder: &Path) -> &'static str {
    let environment = read(&folder.join("environ")).unwrap_or_default();
    let setting = environment
        .split('\0')
        .find_map(|it| it.strip_prefix("GMP_ATTACH="));
    let mut threads = fs::read_dir(folder.join("task"))
        .into_iter()
        .flatten()
        .flatten();
    if setting.is_some_and(|it| !["", "1"].contains(&it)) {
        "refuses all attaching, because it was started with GMP_ATTACH set to do that"
    } else if threads.any(|it| read(&it.path().join("comm")).is_ok_and(|it| it.starts_with("gmp-")))
    {
        "is on gmp, but takes no requests. That needs Linux on x86-64, a runtime with `enable_io` or \
         `enable_all`, tokio's feature `net` or gmp's `stacks`, no `--cfg gmp_no_stacks`, and the \
         gmp that goes with this cargo-gmp"
    } else {
        "is not on gmp, or has no runtime at the moment that was built with the feature `net` \
         and `enable_all`. `cargo gmp run` starts a tokio program on gmp"
    }
}

#[cfg(test)]
impl Answer {
    pub fn of(text: File, stop: File) -> Answer {
        let text = Some(BufReader::new(text));
        Answer { text, stop }
    }
}
