//! The file of a timeline.
//!
//! It may be a FIFO whose reader comes late, never comes, or stops reading. Only the writer's thread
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

/// A file for a timeline, which no other timeline is being written to.
pub(super) struct TraceFile {
    /// `None` for a FIFO that has had no reader yet.
    file: Option<File>,
    path: PathBuf,
    /// The thread that writes. It tells whether the trace has been stopped.
    writer: Background,
    waited_since_stop: Duration,
}

fn open(path: &Path) -> io::Result<Option<File>> {
    let Some(file) = sys::output::open(path)? else {
        return Ok(None);
    };
    if file.metadata()?.is_file() {
        if !sys::output::claim(&file) {
            let why = "another trace is being written to it";
            return Err(io::Error::new(ErrorKind::ResourceBusy, why));
        }
        file.set_len(0)?;
    }
    Ok(Some(file))
}

impl Write for TraceFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.waited_since_stop;
        let written = loop {
            match self.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => break outcome,
            }
            if self.waited_since_stop > LONGEST_WAIT.min(before + LONGEST_SILENCE) {
                let why = "nothing reads it, or not fast enough; trace to a regular file";
                break Err(io::Error::new(ErrorKind::TimedOut, why));
            }
            let began = Instant::now();
            match &self.file {
                Some(file) => sys::output::wait_for_room(file, LOOK_PERIOD),
                None => sys::pause(LOOK_PERIOD),
            }
            if self.writer.is_stopped() {
                self.waited_since_stop += began.elapsed();
            }
        };
        written.map_err(|error| cannot_write(&self.path, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TraceFile {
    /// Creates or empties the file, for its owner alone. The error is `ResourceBusy` if another
    /// timeline has it.
    pub(super) fn create(path: &Path, writer: Background) -> io::Result<TraceFile> {
        Ok(TraceFile {
            file: open(path).map_err(|error| cannot_write(path, &error))?,
            path: path.to_owned(),
            writer,
            waited_since_stop: Duration::ZERO,
        })
    }

    fn try_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.file.is_none() {
            self.file = sys::output::open(&self.path)?;
        }
        let mut file = self.file.as_ref().ok_or(ErrorKind::WouldBlock)?;
        file.write(bytes)
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        self.file.iter().for_each(sys::output::unclaim);
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    let message = format!("cannot write the trace to {path:?}: {error}");
    io::Error::new(error.kind(), message)
}
