//! The one way in which gmp reads an environment variable.

use std::env;
use std::ffi::OsString;

/// The variable's value. A privileged program sees none, since its caller chooses its environment:
/// `GMP_TRACE` would let that caller overwrite any file that the program may write.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|_| !is_privileged())
}

/// Was the program started with rights that its caller lacks, by a set-id bit or capabilities?
#[cfg(any(target_os = "linux", target_os = "android"))]
fn is_privileged() -> bool {
    const AT_SECURE: libc::c_ulong = 23;
    // SAFETY: the C library has this function with this signature, and it takes no pointer.
    unsafe extern "C" {
        safe fn getauxval(key: libc::c_ulong) -> libc::c_ulong;
    }
    getauxval(AT_SECURE) != 0
}

#[cfg(all(unix, not(any(target_os = "linux", target_os = "android"))))]
fn is_privileged() -> bool {
    #[cfg(any(
        target_vendor = "apple",
        target_os = "dragonfly",
        target_os = "freebsd",
        target_os = "illumos",
        target_os = "netbsd",
        target_os = "openbsd",
        target_os = "solaris"
    ))]
    {
        // SAFETY: these systems have this function with this signature, and it takes no pointer.
        unsafe extern "C" {
            safe fn issetugid() -> libc::c_int;
        }
        if issetugid() != 0 {
            return true;
        }
    }
    // SAFETY: these calls take no arguments and cannot fail.
    unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() }
}

#[cfg(not(unix))]
fn is_privileged() -> bool {
    false
}
