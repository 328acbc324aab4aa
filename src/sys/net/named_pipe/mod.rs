//! Windows' named pipes: making and asking one here, and moving its bytes in `transfer`.

mod operation;
mod transfer;

use std::ffi::{OsStr, c_void};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::{io, ptr};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{CreateFileW, FILE_FLAG_OVERLAPPED, OPEN_EXISTING};
use windows_sys::Win32::System::Pipes::{
    CreateNamedPipeW, GetNamedPipeInfo, PIPE_READMODE_MESSAGE, SetNamedPipeHandleState,
};

pub(crate) use transfer::Pipe;

/// The numbers that a pipe is made with, and that Windows tells of one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sizes {
    pub(crate) max_instances: u32,
    pub(crate) out_buffer: u32,
    pub(crate) in_buffer: u32,
}

/// A new instance of the pipe `name`, as its server's end.
///
/// # Safety
///
/// `security` is null, or points to a valid `SECURITY_ATTRIBUTES`.
pub(crate) unsafe fn create(
    name: &OsStr,
    open_mode: u32,
    pipe_mode: u32,
    sizes: Sizes,
    security: *mut c_void,
) -> io::Result<OwnedHandle> {
    let name = wide(name)?;
    // SAFETY: `name` ends in a zero, the caller vouches for `security`, and the handle is new.
    unsafe {
        own(CreateNamedPipeW(
            name.as_ptr(),
            open_mode | FILE_FLAG_OVERLAPPED,
            pipe_mode,
            sizes.max_instances,
            sizes.out_buffer,
            sizes.in_buffer,
            0,
            security.cast(),
        ))
    }
}

/// A client's end of the pipe `name`.
///
/// # Safety
///
/// As for [`create`].
pub(crate) unsafe fn open(
    name: &OsStr,
    access: u32,
    flags: u32,
    security: *mut c_void,
) -> io::Result<OwnedHandle> {
    let name = wide(name)?;
    // SAFETY: as in `create`.
    unsafe {
        own(CreateFileW(
            name.as_ptr(),
            access,
            0,
            security.cast(),
            OPEN_EXISTING,
            flags | FILE_FLAG_OVERLAPPED,
            ptr::null_mut(),
        ))
    }
}

/// Makes each read of a client end with a message.
pub(crate) fn read_messages(pipe: BorrowedHandle<'_>) -> io::Result<()> {
    let (pipe, unchanged) = (pipe.as_raw_handle(), ptr::null());
    // SAFETY: the one pointer that is not null is to a `u32`.
    check(unsafe { SetNamedPipeHandleState(pipe, &PIPE_READMODE_MESSAGE, unchanged, unchanged) })
}

/// The flags that tell the pipe's type and which end this is, and its sizes.
pub(crate) fn info(pipe: BorrowedHandle<'_>) -> io::Result<(u32, Sizes)> {
    let (mut flags, mut sizes) = (0, Sizes::default());
    // SAFETY: each pointer is to a `u32` that may be written.
    check(unsafe {
        GetNamedPipeInfo(
            pipe.as_raw_handle(),
            &mut flags,
            &mut sizes.out_buffer,
            &mut sizes.in_buffer,
            &mut sizes.max_instances,
        )
    })?;
    Ok((flags, sizes))
}

fn wide(name: &OsStr) -> io::Result<Vec<u16>> {
    // Windows would stop at the zero, and open another pipe than the one that was named.
    if name.encode_wide().any(|unit| unit == 0) {
        let message = "the name of a pipe cannot hold a zero";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok(name.encode_wide().chain([0]).collect())
}

/// # Safety
///
/// `handle` is what the last system call has returned, and nobody else owns it.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn check(succeeded: i32) -> io::Result<()> {
    match succeeded {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn is(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}
