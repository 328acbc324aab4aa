//! Reads what the page cache has of a file, and never waits for the rest.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use libc::c_long;

const RWF_NOWAIT: c_long = 8;

/// May [`read`] be tried on this file, unless it [`is_direct`]? It blocks.
///
/// A short read of anything but a regular file cannot be continued.
pub(crate) fn suits(file: &File) -> bool {
    // Linux 5.9 and 5.10 may report the end of the file in place of `WouldBlock`.
    static IS_SOUND: LazyLock<bool> = LazyLock::new(|| kernel_version() >= Some((5, 11)));
    *IS_SOUND && file.metadata().is_ok_and(|it| it.is_file())
}

/// With `O_DIRECT` the kernel waits for the disk, whatever it is told.
pub(crate) fn is_direct(file: &File) -> bool {
    // SAFETY: the call takes no pointer. Its -1 has every flag set.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) & libc::O_DIRECT != 0 }
}

/// Reads at the file's position, and initialises as many bytes of `room` as it returns.
///
/// `WouldBlock` means that the next byte is not cached. Many file systems refuse the call.
pub(crate) fn read(file: &File, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    let slice = libc::iovec {
        iov_base: room.as_mut_ptr().cast(),
        iov_len: room.len(),
    };
    let (fd, slices, here): (c_long, c_long, c_long) = (file.as_raw_fd().into(), 1, -1);
    // SAFETY: `slice` describes memory that is writable. The offset is passed as two halves.
    // libc's wrapper would not link against a glibc before 2.26.
    let count = unsafe {
        let slice = &raw const slice;
        libc::syscall(libc::SYS_preadv2, fd, slice, slices, here, here, RWF_NOWAIT)
    };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}

fn kernel_version() -> Option<(u32, u32)> {
    // SAFETY: a `utsname` is arrays of bytes. The call ends each string with a zero, and if it
    // fails they stay empty.
    let release = unsafe {
        let mut names: libc::utsname = mem::zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.release.as_ptr()).to_owned()
    };
    let mut numbers = release.to_str().ok()?.split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
