//! Writes the packages that the chores make under `target`.

use std::fs;
use std::path::Path;

use crate::Result;

pub fn copy_tree(from: &Path, to: &Path) -> Result {
    if !from.is_dir() {
        return write(to, &fs::read(from)?);
    }
    for entry in fs::read_dir(from)? {
        let entry: fs::DirEntry = entry?;
        copy_tree(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}

/// Leaves a file that is right already, so that cargo need not build it again.
pub fn write(path: &Path, contents: &[u8]) -> Result {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().ok_or("a file needs a folder")?)?;
    Ok(fs::write(path, contents)?)
}
