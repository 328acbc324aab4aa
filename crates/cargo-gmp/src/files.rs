//! Writing below the target folder, so that being killed at any moment does no harm.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// The file's text, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => (other.map(Some)).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Replaces a file in one step, and never writes through a link. A file that is already right
/// keeps its date, so that Cargo does not rebuild.
pub fn write(path: &Path, text: &str) -> Result<()> {
    if !path.is_symlink() && read(path)?.as_deref() == Some(text) {
        return Ok(());
    }
    let draft: PathBuf = path.with_extension("gmp-draft");
    remove(&draft)?;
    fs::write(&draft, text)
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Removes whatever is at `path`. It follows no link.
pub fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    }
    .with_context(|| format!("cannot remove {}", path.display()))
}

/// Keeps any other `cargo gmp` out of `folder` until the returned file is closed.
pub fn lock(folder: &Path) -> Result<File> {
    create_folder(folder)?;
    let failed = || format!("cannot lock {}", folder.display());
    let file: File = File::create(folder.join("lock")).with_context(failed)?;
    // SAFETY: `flock` touches no memory, and the descriptor is open.
    let flock = |mode: i32| -> bool { unsafe { libc::flock(file.as_raw_fd(), mode) == 0 } };
    if !flock(libc::LOCK_EX | libc::LOCK_NB) {
        eprintln!("cargo gmp: waiting for another cargo gmp in this project");
        if !flock(libc::LOCK_EX) {
            return Err(io::Error::last_os_error()).with_context(failed);
        }
    }
    Ok(file)
}
