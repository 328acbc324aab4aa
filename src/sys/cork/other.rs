//! No socket is corked here. To clear the BSDs' `TCP_NOPUSH` does not always send what it has held.

use std::ffi::c_int;

pub(crate) const IS_SUPPORTED: bool = false;

pub(crate) fn suits(_socket: c_int) -> bool {
    false
}

pub(crate) fn set(_socket: c_int, _is_corked: bool) -> bool {
    false
}
