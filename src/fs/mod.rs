//! Files and directories, without holding up other tasks.
//!
//! Each operation is the one of [`std::fs`] with the same name, made in a
//! [`spawn_blocking`](crate::task::spawn_blocking) closure. On a multi-thread runtime, one that the
//! OS answers from its cache costs no thread switch. On Linux, a cached read of an open [`File`]
//! costs none on any runtime. Dropping a future does not stop an operation that has begun.
//!
//! All of them panic outside a runtime, and fail once it has shut down. For pipes use
//! `net::unix::pipe`: a read that waits for ever here keeps the runtime from shutting down.
//!
//! ```
//! # let dir = tempfile::tempdir().unwrap();
//! # let path = dir.path().join("greeting");
//! # gmp::block_on(async {
//! gmp::fs::write(&path, "hello").await?;
//! assert_eq!(gmp::fs::read_to_string(&path).await?, "hello");
//! # std::io::Result::Ok(()) }).unwrap();
//! ```

mod cached;
mod file;
mod file_io;
mod last_write;
mod options;
mod paths;
mod read_dir;

pub use file::File;
pub use options::{DirBuilder, FileTimes, OpenOptions};
pub use paths::*;
pub use read_dir::{DirEntry, ReadDir, read_dir};
