//! Finds a running process's gmp, and makes a request of it.
//!
//! All that is done to a process that is not on gmp is to read about it in `/proc`.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, process};

use anyhow::{Context, Result, anyhow, bail, ensure};

/// After this the user is told why an answer may be late.
const EXPECTED: Duration = Duration::from_secs(2);

const PATIENCE: Duration = Duration::from_secs(30);

const WHY_SILENT: &str = "It answers when one of its runtimes looks at its sockets. It cannot while \
    the one thread of a current_thread runtime is stuck or outside block_on, or with no descriptor \
    or thread to spare. GMP_DEBUG=stalls finds a stuck thread";

/// A process on gmp that this user may ask.
pub struct Process {
    pub id: u32,
    /// Its socket's abstract name.
    door: String,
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
        let sockets = sockets(&folder).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => anyhow!(
                "process {id} is another user's, or has changed its user: it runs as uid {}. Only \
                 its own user and root can attach",
                field("Uid:").get(1).unwrap_or(&"?")
            ),
            _ => anyhow!("process {id} has ended"),
        })?;
        // In a container it knows itself by another id. It may also hold its parent's socket.
        let own_id = (field("NStgid:").pop()).map_or(id.to_string(), str::to_owned);
        let prefix = format!("@gmp-attach/{own_id}/");
        let table =
            read(&folder.join("net/unix")).with_context(|| format!("cannot read {folder:?}"))?;
        let door = table.lines().find_map(|line| {
            let mut words = line.split_whitespace().skip(6);
            let (inode, name) = (words.next()?, words.next()?);
            (name.starts_with(&prefix) && sockets.contains(inode)).then(|| name[1..].to_owned())
        });
        let door = door.ok_or_else(|| anyhow!("process {id} {}", why_no_door(&folder)))?;
        let network = |id| fs::read_link(format!("/proc/{id}/ns/net")).ok();
        ensure!(
            network(id) == network(process::id()),
            "process {id} is in another network namespace. Run this in its container, or after \
             `nsenter --net --target {id}`"
        );
        Ok(Process { id, door })
    }

    /// `src/inspect/attach/session.rs` in gmp lists the requests.
    pub fn ask(&self, request: &str) -> Result<Answer> {
        let id = self.id;
        let stream = connect(&self.door).with_context(|| format!("cannot reach process {id}"))?;
        // A refusal may have closed the connection already, and can still be read.
        let _refused = (&stream).write_all(format!("gmp 1 {request}\n").as_bytes());
        let (mut answer, mut head) = (BufReader::new(stream), String::new());
        for limit in [EXPECTED, PATIENCE] {
            answer.get_ref().set_read_timeout(Some(limit))?;
            match answer.by_ref().take(1024).read_line(&mut head) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ensure!(limit == EXPECTED, "process {id} does not answer");
                    eprintln!("cargo gmp: waiting for process {id}. {WHY_SILENT}.");
                }
                _ => break,
            }
        }
        answer.get_ref().set_read_timeout(None)?;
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

/// The inodes of the process's sockets.
fn sockets(folder: &Path) -> io::Result<HashSet<String>> {
    let inode = |entry: fs::DirEntry| {
        let target = fs::read_link(entry.path()).ok()?;
        let inode = target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']');
        inode.map(str::to_owned)
    };
    Ok(fs::read_dir(folder.join("fd"))?
        .flatten()
        .filter_map(inode)
        .collect())
}

fn why_no_door(folder: &Path) -> &'static str {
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
         `enable_all`, tokio's feature `net` or gmp's `stacks`, and no `--cfg gmp_no_stacks`"
    } else {
        "is not on gmp, or has no runtime at the moment that was built with the feature `net` \
         and `enable_all`. `cargo gmp run` starts a tokio program on gmp"
    }
}

#[cfg(target_os = "linux")]
fn connect(name: &str) -> io::Result<UnixStream> {
    use std::os::linux::net::SocketAddrExt;
    UnixStream::connect_addr(&std::os::unix::net::SocketAddr::from_abstract_name(name)?)
}

#[cfg(not(target_os = "linux"))]
fn connect(_: &str) -> io::Result<UnixStream> {
    Err(ErrorKind::Unsupported.into())
}
