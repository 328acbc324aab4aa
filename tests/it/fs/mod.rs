//! Files and directories, each test in a temporary directory of its own.

#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod cached;
mod file;
mod paths;
mod unflushed;

use std::io;
use std::path::Path;

use crate::support::on_each_runtime;

fn in_temp_dir(test: impl AsyncFn(&Path) -> io::Result<()> + Send + 'static) {
    on_each_runtime(async move || test(tempfile::tempdir()?.path()).await);
}
