//! Stands in where gmp takes no lock on a file.

use std::fs::File;

pub(crate) fn claim(_file: &File) -> bool {
    true
}

pub(crate) fn unclaim(_file: &File) {}
