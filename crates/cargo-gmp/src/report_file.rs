//! Writes the files that show what a process has done.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};

const OWNER_ONLY: u32 = 0o600;

/// Creates or empties a file for its owner alone. It will hold task names, paths and stacks, which
/// the process shows to no other user.
pub fn create(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    let file = options.mode(OWNER_ONLY).open(path);
    let file = file.with_context(|| format!("cannot write {path:?}"))?;
    if file.metadata()?.is_file() {
        // Another user's file keeps the mode that its owner has chosen.
        let _not_ours = file.set_permissions(Permissions::from_mode(OWNER_ONLY));
    }
    Ok(file)
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = create(path)?.write_all(bytes);
    written.with_context(|| format!("cannot write {path:?}"))
}
