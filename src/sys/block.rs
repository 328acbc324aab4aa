//! How long a thread waits for the OS.

use std::time::Instant;

/// How long a `wait` may block.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Block {
    Never,
    Until(Instant),
    Forever,
}
