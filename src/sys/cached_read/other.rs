//! For an OS that cannot read a file without the risk of waiting.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;

pub(crate) fn suits(_file: &File) -> bool {
    false
}

pub(crate) fn is_direct(_file: &File) -> bool {
    false
}

pub(crate) fn read(_file: &File, _room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
