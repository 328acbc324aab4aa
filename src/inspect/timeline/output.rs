//! Where a timeline goes: to a file, or to a client that has attached.
//!
//! The file may be a FIFO whose reader comes late, never comes, or stops reading. Only the writer's thread
//! waits for that, and not for long once somebody waits for the thread.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::inspect::Background;
use crate::sys;

/// Once a trace has been stopped: how long its reader may take nothing at all.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

/// Once a trace has been stopped: how long the writer waits for its reader in all.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The time between two looks at a reader that takes nothing.
const LOOK_PERIOD: Duration = Duration::from_millis(20);

pub(crate) enum Output {
    File(TraceFile),
    #[cfg_attr(
        not(all(
            feature = "stacks",
            not(gmp_no_stacks),
            target_os = "linux",
            target_arch = "x86_64"
        )),
        allow(dead_code)
    )]
    Client(Box<dyn Write + Send>),
}

impl Output {
    /// Creates or empties the file, for its owner alone. The error is `ResourceBusy` if another timeline has it.
    pub(crate) fn create(path: &Path) -> io::Result<Output> {
        TraceFile::create(path).map(Output::File)
    }

    /// The handle by which the thread that writes this is started and stopped.
    pub(super) fn writer(&self) -> Background {
        match self {
            Output::File(file) => file.writer.clone(),
            Output::Client(_) => Background::default(),
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Output::File(file) => file.write(bytes),
            Output::Client(client) => client.write_all(bytes),
        }
    }
}

/// A file for a timeline, which no other timeline is being written to.
pub(crate) struct TraceFile {
    /// `None` for a FIFO that has had no reader yet.
    file: Option<File>,
    path: PathBuf,
    /// The thread that writes. It tells whether the trace has been stopped.
    writer: Background,
    waited_since_stop: Duration,
}

impl TraceFile {
    fn create(path: &Path) -> io::Result<TraceFile> {
        let open = || -> io::Result<Option<File>> {
            let Some(file) = sys::output::open(path)? else {
                return Ok(None);
            };
            if file.metadata()?.is_file() {
                if !sys::claim(&file) {
                    let why: &str = "another trace is being written to it";
                    return Err(io::Error::new(ErrorKind::ResourceBusy, why));
                }
                sys::output::make_private(&file);
                file.set_len(0)?;
            }
            Ok(Some(file))
        };
        Ok(TraceFile {
            file: open().map_err(|error| cannot_write(path, &error))?,
            path: path.to_owned(),
            writer: Background::default(),
            waited_since_stop: Duration::ZERO,
        })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)
            .map_err(|error| cannot_write(&self.path, &error))
    }

    fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut silence = Duration::ZERO;
        while !bytes.is_empty() {
            match self.try_write(bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => (bytes, silence) = (&bytes[written..], Duration::ZERO),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if silence > LONGEST_SILENCE || self.waited_since_stop > LONGEST_WAIT {
                        let why = "nothing reads it, or not fast enough; trace to a regular file";
                        return Err(io::Error::new(ErrorKind::TimedOut, why));
                    }
                    let waited = self.wait_for_reader();
                    if self.writer.is_stopped() {
                        silence += waited;
                        self.waited_since_stop += waited;
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn try_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.file.is_none() {
            self.file = sys::output::open(&self.path)?;
        }
        self.file
            .as_ref()
            .ok_or(ErrorKind::WouldBlock)?
            .write(bytes)
    }

    /// Tells how long that took.
    fn wait_for_reader(&self) -> Duration {
        let began = Instant::now();
        match &self.file {
            Some(file) => sys::output::wait_for_room(file, LOOK_PERIOD),
            None => sys::pause(LOOK_PERIOD),
        }
        began.elapsed()
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        self.file.iter().for_each(sys::unclaim);
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    let message: String = format!("cannot write the trace to {path:?}: {error}");
    io::Error::new(error.kind(), message)
}
