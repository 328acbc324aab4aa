//! Finds a running process's gmp, and makes a request of it.
//!
//! All that is done to a process that is not on gmp is to read about it in `/proc`.
//!
//! The name of the process's socket, and the secret that it asks for, stand in one of the links in
//! `/proc/PID/fd`. So the kernel decides who may attach. Any user can take a name that is free, so
//! the kernel is also asked who has answered, before anything is sent or believed.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, process, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};

/// After this the user is told why an answer may be late.
const EXPECTED: Duration = Duration::from_secs(2);

const PATIENCE: Duration = Duration::from_secs(30);

const WHY_SILENT: &str = "It answers when one of its runtimes looks at its sockets. It cannot while \
    the one thread of a current_thread runtime is stuck or outside block_on, or with no descriptor \
    or thread to spare. GMP_DEBUG=stalls finds a stuck thread";

/// A process on gmp that this user may ask.
#[derive(Clone)]
pub struct Process {
    pub id: u32,
    /// Its socket's abstract name.
    socket: String,
    secret: String,
}

/// What a process sends after it has accepted a request.
pub type Answer = BufReader<UnixStream>;

impl Process {
    pub fn find(id: u32) -> Result<Process> {
        ensure!(
            cfg!(target_os = "linux"),
            "attaching works only on Linux. Here, start the program with GMP_DEBUG or GMP_TRACE"
        );
        let folder = PathBuf::from(format!("/proc/{id}"));
        let status =
            read(&folder.join("status")).map_err(|_| anyhow!("there is no process {id}"))?;
        let field = |name: &str| {
            let line = status.lines().find_map(|it| it.strip_prefix(name));
            Vec::from_iter(line.unwrap_or_default().split_whitespace())
        };
        match field("State:").first() {
            Some(&"Z") if field("Threads:") == ["1"] => bail!("process {id} has ended"),
            Some(&("T" | "t")) => bail!("process {id} is stopped. Let it go on first"),
            _ => {}
        }
        let links = links(&folder).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => anyhow!(
                "process {id} is another user's, has changed its user, or has capabilities that \
                 you lack: it runs as uid {}. Only those who may read /proc/{id}/fd can attach",
                field("Uid:").get(1).unwrap_or(&"?")
            ),
            _ => anyhow!("process {id} has ended"),
        })?;
        // In a container it knows itself by another id. It may also hold its parent's socket.
        let own_id = (field("NStgid:").pop()).map_or(id.to_string(), str::to_owned);
        let prefix = format!("/memfd:gmp-attach/{own_id}/");
        let found = links.iter().find_map(|link| {
            let (random, secret) = link.strip_prefix(&prefix)?.split_once(' ')?;
            Some(Process {
                id: field("Tgid:").first()?.parse().ok()?,
                socket: format!("gmp-attach/{own_id}/{random}"),
                secret: secret.strip_suffix(" (deleted)")?.to_owned(),
            })
        });
        let found = found.ok_or_else(|| anyhow!("process {id} {}", why_no_socket(&folder)))?;
        let network = |id| fs::read_link(format!("/proc/{id}/ns/net")).ok();
        ensure!(
            network(id) == network(process::id()),
            "process {id} is in another network namespace. Run this in its container, or after \
             `nsenter --net --target {id}`"
        );
        Ok(found)
    }

    /// `src/inspect/attach/session.rs` in gmp lists the requests.
    pub fn ask(&self, request: &str) -> Result<Answer> {
        let (id, process, request) = (self.id, self.clone(), request.to_owned());
        // On a thread, since even `connect` waits while the process's queue is full.
        let (done, outcome) = mpsc::channel();
        thread::spawn(move || done.send(process.ask_and_wait(&request)).is_ok());
        let outcome = outcome.recv_timeout(EXPECTED).or_else(|_| {
            eprintln!("cargo gmp: waiting for process {id}. {WHY_SILENT}.");
            outcome.recv_timeout(PATIENCE)
        });
        outcome.map_err(|_| anyhow!("process {id} does not answer"))?
    }

    fn ask_and_wait(&self, request: &str) -> Result<Answer> {
        let id = self.id;
        let (stream, listener) =
            connect(&self.socket).with_context(|| format!("cannot reach process {id}"))?;
        ensure!(
            listener == id,
            "another process has answered in the place of process {id}, so nothing was asked"
        );
        // A refusal may have closed the connection already, and can still be read.
        let _refused = (&stream).write_all(format!("gmp 2 {} {request}\n", self.secret).as_bytes());
        let (mut answer, mut head) = (BufReader::new(stream), String::new());
        let _hung_up = answer.by_ref().take(1024).read_line(&mut head);
        match head.trim_end().strip_prefix("refused ") {
            Some(why) => bail!("process {id} refuses: {}", plain(why)),
            None if head == "ok\n" => Ok(answer),
            None => bail!("process {id} has hung up. It has ended, or has no thread to spare"),
        }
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

/// What the process's descriptors stand for. To list them takes fewer rights than to read them.
fn links(folder: &Path) -> io::Result<Vec<String>> {
    let mut links = Vec::new();
    for entry in fs::read_dir(folder.join("fd"))?.flatten() {
        match fs::read_link(entry.path()) {
            Ok(target) => links.push(target.to_string_lossy().into_owned()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
            Err(_closed_meanwhile) => {}
        }
    }
    Ok(links)
}

fn why_no_socket(folder: &Path) -> &'static str {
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

/// Also returns the id of the process that listens.
#[cfg(target_os = "linux")]
fn connect(name: &str) -> io::Result<(UnixStream, u32)> {
    use std::os::fd::AsRawFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::SocketAddr;

    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let (place, mut size) = (
        (&raw mut peer).cast(),
        size_of_val(&peer) as libc::socklen_t,
    );
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: the pointers are valid for the sizes that are given.
    match unsafe { libc::getsockopt(stream.as_raw_fd(), level, option, place, &mut size) } {
        0 => Ok((stream, peer.pid as u32)),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn connect(_: &str) -> io::Result<(UnixStream, u32)> {
    Err(ErrorKind::Unsupported.into())
}
