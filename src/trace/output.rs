//! The file that a timeline goes to.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::sys;

/// A file for a timeline, which no other timeline is being written to.
pub(crate) struct Output {
    file: File,
    path: PathBuf,
}

impl Output {
    /// Creates or empties the file. The error is `ResourceBusy` if another timeline has it.
    pub(crate) fn create(path: &Path) -> io::Result<Output> {
        let open = || -> io::Result<File> {
            let file: File = (OpenOptions::new().write(true).create(true))
                .truncate(false)
                .open(path)?;
            if file.metadata()?.is_file() {
                if !sys::claim(&file) {
                    let why: &str = "another trace is being written to it";
                    return Err(io::Error::new(io::ErrorKind::ResourceBusy, why));
                }
                file.set_len(0)?;
            }
            Ok(file)
        };
        Ok(Output {
            file: open().map_err(|error| cannot_write(path, &error))?,
            path: path.to_owned(),
        })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        (self.file.write_all(bytes)).map_err(|error| cannot_write(&self.path, &error))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        sys::unclaim(&self.file);
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    let message: String = format!("cannot write the trace to {path:?}: {error}");
    io::Error::new(error.kind(), message)
}
