//! Stands in where a file cannot be written without blocking.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

pub(crate) fn open(path: &Path) -> io::Result<Option<File>> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    options.open(path).map(Some)
}

/// It takes no lock, and a file has the access rights of its folder.
pub(crate) fn claim(_file: &File) -> bool {
    true
}

pub(crate) fn unclaim(_file: &File) {}

pub(crate) fn wait_for_room(_file: &File, limit: Duration) {
    std::thread::sleep(limit);
}
