//! Appends bytes to a `String` only once they are known to be UTF-8.

use std::io::{self, ErrorKind};
use std::mem;

/// Where to gather the bytes for `text`: in its own allocation, if that holds nothing.
#[inline]
pub(super) fn scratch_for(text: &mut String) -> Vec<u8> {
    if text.is_empty() {
        mem::take(text).into_bytes()
    } else {
        Vec::new()
    }
}

/// Appends `bytes` and tells their number, or leaves `text` alone if they are not UTF-8.
pub(super) fn append(text: &mut String, bytes: Vec<u8>) -> io::Result<usize> {
    let len: usize = bytes.len();
    match String::from_utf8(bytes) {
        Ok(tail) if text.is_empty() => *text = tail,
        Ok(tail) => text.push_str(&tail),
        Err(invalid) => {
            // The error's offset counts from the start of `text`.
            let whole: Vec<u8> = [text.as_bytes(), invalid.as_bytes()].concat();
            let cause: std::str::Utf8Error = std::str::from_utf8(&whole)
                .err()
                .unwrap_or(invalid.utf8_error());
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        }
    }
    Ok(len)
}
