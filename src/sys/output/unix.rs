//! Writes to a file that only its owner may read. If it is a FIFO or a terminal, nothing here
//! depends on its reader.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

const OWNER_ONLY: u32 = 0o600;

/// Opens `path` for writing in non-blocking mode, or creates it. `None` for a FIFO that has no
/// reader yet.
///
/// It refuses what another user has put at that path. That user could read such a file, or have a
/// link lead to any file that this process may write.
pub(crate) fn open(path: &Path) -> io::Result<Option<File>> {
    let found = path.symlink_metadata().ok();
    found.iter().try_for_each(check_owner)?;
    let is_link = found.is_some_and(|it| it.is_symlink());
    let flags = libc::O_NONBLOCK | if is_link { 0 } else { libc::O_NOFOLLOW };
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    let is_fifo = || path.metadata().is_ok_and(|it| it.file_type().is_fifo());
    match options.mode(OWNER_ONLY).custom_flags(flags).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) && is_fifo() => Ok(None),
        // It may have been replaced since the first look, or be where our own link leads.
        Ok(file) if !is_link || file.metadata()?.is_file() => {
            check_owner(&file.metadata()?).map(|()| Some(file))
        }
        opened => opened.map(Some),
    }
}

fn check_owner(found: &Metadata) -> io::Result<()> {
    // SAFETY: the call takes no arguments and cannot fail.
    let is_ours = [0, unsafe { libc::geteuid() }].contains(&found.uid());
    let is_hard_link = found.is_file() && found.nlink() > 1;
    match is_ours && !is_hard_link || found.file_type().is_char_device() {
        true => Ok(()),
        false => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it is another user's, or a hard link; remove it first",
        )),
    }
}

/// Keeps other timelines out of a file with an advisory lock, and other users with its mode. False
/// if somebody else has the lock.
pub(crate) fn claim(file: &File) -> bool {
    // SAFETY: `flock` touches no memory, and the descriptor is open.
    let status = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    let is_free = status == 0 || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock;
    // One of root's keeps the mode that root has chosen.
    let _not_ours = is_free.then(|| file.set_permissions(Permissions::from_mode(OWNER_ONLY)));
    is_free
}

/// Closing the file is not enough while a forked child has a copy of it.
pub(crate) fn unclaim(file: &File) {
    // SAFETY: as in `claim`.
    unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_UN) };
}

/// Returns when a write is worth another try, or after `limit`.
pub(crate) fn wait_for_room(file: &File, limit: Duration) {
    poll([(file, libc::POLLOUT)], limit);
}

/// Waits until one of the files has its events or an error. False after `limit`.
pub(super) fn poll<const N: usize>(files: [(&File, libc::c_short); N], limit: Duration) -> bool {
    let mut entries = files.map(|(file, events)| libc::pollfd {
        fd: file.as_raw_fd(),
        events,
        revents: 0,
    });
    // SAFETY: the pointer is to that many entries.
    unsafe { libc::poll(entries.as_mut_ptr(), N as _, limit.as_millis() as _) != 0 }
}
