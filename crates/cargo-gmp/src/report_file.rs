//! Writes the files that show what a process has done.

use std::fs::{File, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const OWNER_ONLY: u32 = 0o600;

/// Creates or empties a file for its owner alone. It will hold task names, paths and stacks, which
/// the process shows to no other user.
///
/// It refuses what another user has put at that path. That user could read such a file, or have a
/// link lead to any file that the caller may write.
pub fn create(path: &Path) -> Result<File> {
    open(path).with_context(|| format!("cannot write {path:?}"))
}

fn open(path: &Path) -> Result<File> {
    let found = path.symlink_metadata().ok();
    found.iter().try_for_each(check_owner)?;
    let is_link = found.is_some_and(|it| it.is_symlink());
    let mut options = File::options();
    options.write(true).create(true).mode(OWNER_ONLY);
    options.custom_flags(if is_link { 0 } else { libc::O_NOFOLLOW });
    let file = options.truncate(false).open(path)?;
    let opened = file.metadata()?;
    if !is_link || opened.is_file() {
        // It may have been replaced since the first look, or be where our own link leads.
        check_owner(&opened)?;
    }
    if opened.is_file() {
        let _roots_choice = file.set_permissions(Permissions::from_mode(OWNER_ONLY));
        file.set_len(0)?;
    }
    Ok(file)
}

fn check_owner(found: &Metadata) -> Result<()> {
    // SAFETY: the call takes no arguments and cannot fail.
    let is_ours = [0, unsafe { libc::geteuid() }].contains(&found.uid());
    let is_hard_link = found.is_file() && found.nlink() > 1;
    ensure!(
        is_ours && !is_hard_link || found.file_type().is_char_device(),
        "it is another user's, or a hard link. Remove it, or name another with --output"
    );
    Ok(())
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = create(path)?.write_all(bytes);
    written.with_context(|| format!("cannot write {path:?}"))
}
