//! Writes to a file that may be a FIFO or a terminal, without depending on its reader.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

/// Opens `path` in non-blocking mode. `None` for a FIFO that has no reader yet.
pub(crate) fn open(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
    let is_fifo = || path.metadata().is_ok_and(|it| it.file_type().is_fifo());
    match options.custom_flags(libc::O_NONBLOCK).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) && is_fifo() => Ok(None),
        opened => opened.map(Some),
    }
}

/// Returns when a write is worth another try, or after `limit`.
pub(crate) fn wait_for_room(file: &File, limit: Duration) {
    let mut asked = libc::pollfd {
        fd: file.as_raw_fd(),
        events: libc::POLLOUT,
        revents: 0,
    };
    // SAFETY: the pointer is to one entry.
    unsafe { libc::poll(&mut asked, 1, limit.as_millis() as libc::c_int) };
}
