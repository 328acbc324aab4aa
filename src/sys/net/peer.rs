//! Who is at the other end of a Unix socket.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::fd::check;

/// The user, the group and, where the OS tells, the process.
pub(crate) type Credentials = (u32, u32, Option<i32>);

#[cfg(any(target_os = "linux", target_os = "android"))]
pub(crate) fn credentials(socket: BorrowedFd<'_>) -> io::Result<Credentials> {
    // SAFETY: `ucred` is plain integers.
    let peer: libc::ucred = unsafe { option(socket, libc::SOL_SOCKET, libc::SO_PEERCRED)? };
    Ok((peer.uid, peer.gid, Some(peer.pid)))
}

#[cfg(target_os = "freebsd")]
pub(crate) fn credentials(socket: BorrowedFd<'_>) -> io::Result<Credentials> {
    // SAFETY: `xucred` is integers and a raw pointer, which shares its place with the process id.
    let (peer, process) = unsafe {
        let peer: libc::xucred = option(socket, libc::SOL_LOCAL, libc::LOCAL_PEERCRED)?;
        (peer, peer.cr_pid__c_anonymous_union.cr_pid)
    };
    // The first group is the effective one. Before FreeBSD 13 the process id is left zero.
    Ok((
        peer.cr_uid,
        peer.cr_groups[0],
        (process != 0).then_some(process),
    ))
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_os = "freebsd")))]
pub(crate) fn credentials(socket: BorrowedFd<'_>) -> io::Result<Credentials> {
    let (mut user, mut group): (libc::uid_t, libc::gid_t) = (0, 0);
    // SAFETY: both pointers are valid for writes.
    check(unsafe { libc::getpeereid(socket.as_raw_fd(), &mut user, &mut group) })?;
    #[cfg(target_vendor = "apple")]
    // SAFETY: a process id is a plain integer.
    let process: Option<i32> =
        Some(unsafe { option(socket, libc::SOL_LOCAL, libc::LOCAL_PEEREPID)? });
    #[cfg(not(target_vendor = "apple"))]
    let process: Option<i32> = None;
    Ok((user, group, process))
}

/// # Safety
///
/// Any bytes make a valid `T`.
#[cfg(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    target_vendor = "apple"
))]
unsafe fn option<T>(
    socket: BorrowedFd<'_>,
    level: libc::c_int,
    name: libc::c_int,
) -> io::Result<T> {
    let mut length: libc::socklen_t = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `value`, and any bytes will do.
    unsafe {
        let mut value: T = std::mem::zeroed();
        check(libc::getsockopt(
            socket.as_raw_fd(),
            level,
            name,
            (&raw mut value).cast(),
            &mut length,
        ))?;
        Ok(value)
    }
}
