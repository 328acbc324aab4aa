//! Runs a program that may hang, crash or leave children behind.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;

pub struct Ended {
    /// `None` if time ran out.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

/// The output goes by way of files in `folder`, since a stray child could hold a pipe open. What
/// `GMP_DEBUG=torn` reports is printed too, since it fails no run.
pub fn run(command: &mut Command, limit: Duration, folder: &Path) -> Result<Ended> {
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.join(name));
    command
        .stdin(Stdio::null())
        .stdout(File::create(&stdout)?)
        .stderr(File::create(&stderr)?);
    let mut child: Child = group::spawn(command)?;
    let start: Instant = Instant::now();
    let mut status: Option<ExitStatus> = None;
    while status.is_none() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(5));
        status = child.try_wait()?;
    }
    group::kill(&mut child);
    child.wait()?;

    let take = |path: &Path| -> Result<String> {
        let text: String = String::from_utf8_lossy(&fs::read(path)?).into_owned();
        fs::remove_file(path)?;
        Ok(text)
    };
    let (stdout, stderr) = (take(&stdout)?, take(&stderr)?);
    for report in stderr.lines().filter(|it| it.contains("gmp: torn ")) {
        println!("{report}");
    }
    Ok(Ended {
        status,
        stdout,
        stderr,
    })
}

#[cfg(unix)]
mod group {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command};

    pub fn spawn(command: &mut Command) -> io::Result<Child> {
        // Ctrl-C does not reach another group, so the child has to follow its parent out.
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        command.process_group(0).spawn()
    }

    pub fn kill(leader: &mut Child) {
        // SAFETY: the call touches no memory.
        unsafe { libc::killpg(leader.id() as libc::pid_t, libc::SIGKILL) };
    }
}

#[cfg(not(unix))]
mod group {
    use std::io;
    use std::process::{Child, Command};

    pub fn spawn(command: &mut Command) -> io::Result<Child> {
        command.spawn()
    }

    pub fn kill(child: &mut Child) {
        let _ = child.kill();
    }
}
