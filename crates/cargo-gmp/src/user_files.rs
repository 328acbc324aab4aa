//! The user's manifests and lock file. Only `adopt` writes to them, and only through here.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::{mem, ptr};

use anyhow::{Context, Result, ensure};

use crate::files;

/// A file, and what it held when we began.
#[derive(Clone)]
pub struct UserFile {
    /// With links resolved, so that a link is still one afterwards.
    pub path: PathBuf,
    /// `None` if there was no such file.
    pub original: Option<String>,
}

impl UserFile {
    /// Fails if the file could not be replaced, so that no build is spent on finding that out.
    pub fn open(path: &Path) -> Result<UserFile> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        for needed in path.ancestors().take(2) {
            ensure!(
                !is_read_only(needed),
                "{} is read-only. Make it writable, or use `cargo gmp build`, which edits nothing",
                needed.display()
            );
        }
        let original = files::read(&path)?;
        Ok(UserFile { path, original })
    }

    pub fn text(&self) -> &str {
        self.original.as_deref().unwrap_or_default()
    }

    /// Replaces the file in one step. `None` removes it.
    pub fn set(&self, text: Option<&str>) -> Result<()> {
        if files::read(&self.path)?.as_deref() == text {
            return Ok(());
        }
        let Some(text) = text else {
            files::remove(&self.path)?;
            // The folders that were made for it go too. The first that holds anything else stays.
            let _ = self.path.ancestors().skip(1).try_for_each(fs::remove_dir);
            return Ok(());
        };
        files::create_folder(&self.path.with_file_name(""))?;
        let draft = self.path.with_extension("gmp-draft");
        files::remove(&draft)?;
        let replace = || -> io::Result<()> {
            let mut file = File::create_new(&draft)?;
            if let Ok(old) = fs::metadata(&self.path) {
                // Only root may give a file away. Anyone else's stays their own.
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(old.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)
        };
        replace()
            .inspect_err(|_| drop(fs::remove_file(&draft)))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Root may write to anything, so the file's mode is asked as well as the system.
fn is_read_only(path: &Path) -> bool {
    let may_write = CString::new(path.as_os_str().as_bytes())
        // SAFETY: the pointer is to a string that ends in a zero.
        .is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::W_OK) } == 0);
    fs::metadata(path).is_ok_and(|found| found.permissions().readonly() || !may_write)
}

/// Runs `change`, which sets `files`. If it fails they are put back. Ctrl-C waits until then.
pub fn change_together(files: &[&UserFile], change: impl FnOnce() -> Result<()>) -> Result<()> {
    let _held = HeldSignals::new();
    for file in files {
        ensure!(
            files::read(&file.path)? == file.original,
            "{} has changed in the meantime. Run this again",
            file.path.display()
        );
    }
    change().or_else(|error| {
        for file in files {
            (file.set(file.original.as_deref()))
                .with_context(|| format!("{error:#}\nPutting the files back failed too"))?;
        }
        Err(error)
    })
}

/// Holds back the signals that ask a program to end. It has the mask to go back to.
struct HeldSignals(libc::sigset_t);

impl HeldSignals {
    fn new() -> HeldSignals {
        // SAFETY: a signal set is plain integers, and each pointer is to a live one.
        unsafe {
            let (mut held, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigemptyset(&mut held);
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
                libc::sigaddset(&mut held, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before);
            HeldSignals(before)
        }
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        // SAFETY: the pointer is to a live signal set, and the old one is not asked for.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
