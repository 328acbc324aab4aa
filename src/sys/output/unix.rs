//! Writes to a file that only its owner may read. If it is a FIFO or a terminal, nothing here
//! depends on its reader.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

const OWNER_ONLY: u32 = 0o600;

/// Opens `path` in non-blocking mode. `None` for a FIFO that has no reader yet.
pub(crate) fn open(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
    let is_fifo = || path.metadata().is_ok_and(|it| it.file_type().is_fifo());
    match options
        .mode(OWNER_ONLY)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
    {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) && is_fifo() => Ok(None),
        opened => opened.map(Some),
    }
}

/// For a file that was there already. Another user's keeps the mode that its owner has chosen.
pub(crate) fn make_private(file: &File) {
    let _not_ours = file.set_permissions(Permissions::from_mode(OWNER_ONLY));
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
