//! One overlapped call on a pipe, whose end a thread of the system's pool reports.
//!
//! The kernel writes to a call's record and buffer until it ends. So both live in one box that the
//! call itself owns, with a share of the handle, and only the report frees it.

use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use std::sync::Arc;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{ERROR_IO_PENDING, ERROR_MORE_DATA};
use windows_sys::Win32::Storage::FileSystem::{ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{
    BindIoCompletionCallback, CancelIoEx, GetOverlappedResult, OVERLAPPED,
};
use windows_sys::Win32::System::Pipes::ConnectNamedPipe;

use super::{check, is};

/// Owns a pipe's handle, and hears of the end of each call on it.
pub(super) trait Owner: Send + Sync {
    fn handle(&self) -> BorrowedHandle<'_>;

    /// `bytes` are those that were read or written. It must not panic.
    fn ended(self: Arc<Self>, id: Id, call: Call, bytes: io::Result<Vec<u8>>);
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Connect,
    Read,
    Write,
}

/// The address of a call's record. No other call has it until [`Owner::ended`] has returned.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id(usize);

/// `repr(C)`, so that the address of the record is that of the whole.
#[repr(C)]
struct Operation {
    record: OVERLAPPED,
    call: Call,
    buffer: Vec<u8>,
    owner: Arc<dyn Owner>,
}

/// Sends the ends of all overlapped calls on `pipe` to this module.
///
/// # Safety
///
/// Only [`start`] makes such calls on it from now on.
pub(super) unsafe fn bind(pipe: BorrowedHandle<'_>) -> io::Result<()> {
    // SAFETY: the caller's promise is what `report` needs.
    check(unsafe { BindIoCompletionCallback(pipe.as_raw_handle(), Some(report), 0) })
}

/// Starts `call`, which fills or sends `buffer`. Its end is reported, unless this fails.
pub(super) fn start(owner: Arc<dyn Owner>, call: Call, mut buffer: Vec<u8>) -> io::Result<Id> {
    let pipe = owner.handle().as_raw_handle();
    let length = u32::try_from(buffer.len()).map_err(|_| io::ErrorKind::InvalidInput)?;
    let bytes = buffer.as_mut_ptr();
    let operation = Box::into_raw(Box::new(Operation {
        record: OVERLAPPED::default(),
        call,
        buffer,
        owner,
    }));
    let record = operation.cast::<OVERLAPPED>();
    // SAFETY: the handle, the record and the bytes stay until the box is freed.
    let started = check(unsafe {
        match call {
            Call::Connect => ConnectNamedPipe(pipe, record),
            Call::Read => ReadFile(pipe, bytes, length, ptr::null_mut(), record),
            Call::Write => WriteFile(pipe, bytes, length, ptr::null_mut(), record),
        }
    });
    match started {
        // A read that has got a part of a message at once is reported like any success.
        Err(error) if !is(&error, ERROR_IO_PENDING) && !is(&error, ERROR_MORE_DATA) => {
            // SAFETY: the kernel has refused the call, so no report will free the box.
            drop(unsafe { Box::from_raw(operation) });
            Err(error)
        }
        _ => Ok(Id(operation.addr())),
    }
}

/// Ends a call early. It is still reported.
pub(super) fn cancel(pipe: BorrowedHandle<'_>, id: Id) {
    // SAFETY: the kernel only compares the address with those of the calls that are under way.
    unsafe { CancelIoEx(pipe.as_raw_handle(), ptr::without_provenance(id.0)) };
}

/// # Safety
///
/// `record` is that of a call from [`start`], which has ended, and is reported only once.
unsafe extern "system" fn report(_status: u32, _count: u32, record: *mut OVERLAPPED) {
    // SAFETY: the caller's promise.
    let mut operation = unsafe { Box::from_raw(record.cast::<Operation>()) };
    let (pipe, mut count) = (operation.owner.handle().as_raw_handle(), 0);
    // The status that came with the report is the kernel's own. This gives the one that users know.
    // SAFETY: the record is that of a call on `pipe` which has ended.
    let outcome = check(unsafe { GetOverlappedResult(pipe, &operation.record, &mut count, 0) });
    let mut bytes = std::mem::take(&mut operation.buffer);
    let outcome = match (outcome, operation.call) {
        (Err(error), _) if !is(&error, ERROR_MORE_DATA) => Err(error),
        (_, Call::Write) if bytes.len() > count as usize => Err(io::ErrorKind::WriteZero.into()),
        _ => {
            bytes.truncate(count as usize);
            Ok(bytes)
        }
    };
    (operation.owner.clone()).ended(Id(record.addr()), operation.call, outcome);
}
