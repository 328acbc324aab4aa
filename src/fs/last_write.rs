//! Completes a file's last write when the file is dropped.
//!
//! A write is a blocking closure, which may not begin before the poll that made it ends. So its
//! job lies where both the closure and the drop can reach it, and the first to come does it.

use std::fs;
use std::sync::{Arc, Mutex, Weak};

use super::file_io::Cursor;
use crate::io::offload::{Held, MAX_BUFFER, call_here};
use crate::primitive::lock;
use crate::task::spawn_mandatory_blocking;

/// Locked while it is being done, which is what a drop that comes second waits for. The file is in
/// here so that it is closed by then too: a program cannot be run while it is open for writing.
type Job = Mutex<Option<(Held<Cursor>, Arc<fs::File>)>>;

#[derive(Default)]
pub(super) struct LastWrite {
    /// Dead once the closure has ended.
    job: Weak<Job>,
    file: Weak<fs::File>,
    len: usize,
}

impl LastWrite {
    /// Starts to write the `len` bytes that `cursor` has accepted. False if the runtime refuses.
    pub(super) fn start(
        &mut self,
        mut cursor: Held<Cursor>,
        file: &Arc<fs::File>,
        len: usize,
    ) -> bool {
        cursor.begin_call();
        let job = Arc::new(Mutex::new(Some((cursor, file.clone()))));
        (self.job, self.file, self.len) = (Arc::downgrade(&job), Arc::downgrade(file), len);
        spawn_mandatory_blocking(move || complete(&job)).is_some()
    }
}

/// Returns the cursor, since dropping that calls wakers, which must not run under the lock.
fn complete(job: &Job) -> Option<Held<Cursor>> {
    let mut job = lock(job);
    let (mut cursor, file) = job.take()?;
    cursor.write_accepted(&file);
    Some(cursor)
}

impl Drop for LastWrite {
    fn drop(&mut self) {
        let Some(job) = self.job.upgrade() else {
            return;
        };
        let Some(file) = self.file.upgrade() else {
            // The closure has written, and closes the file under this lock.
            return drop(job.lock());
        };
        // A write to a pipe or a device may wait for ever, and for this very thread.
        let is_regular = || file.metadata().is_ok_and(|found| found.is_file());
        if self.len <= MAX_BUFFER {
            call_here(|| is_regular().then(|| complete(&job)));
        }
    }
}
