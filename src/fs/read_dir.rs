//! Listing a directory, a batch of entries for each blocking call.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, FileType, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::io::offload::{abandoned, call};
use crate::task::{JoinError, JoinHandle, spawn_own_blocking};

/// Few enough that a batch from the cache is a short call.
const BATCH: usize = 32;

/// Starts to list a directory, in no particular order and without `.` and `..`.
pub async fn read_dir(path: impl AsRef<Path>) -> io::Result<ReadDir> {
    let path: PathBuf = path.as_ref().to_owned();
    let batch: Batch = call(move || fs::read_dir(path).map(Batch::fetch)).await?;
    Ok(ReadDir {
        batch,
        fetching: None,
    })
}

/// The entries of a directory. [`read_dir`] returns it.
///
/// ```
/// # gmp::block_on(async {
/// let mut entries = gmp::fs::read_dir(".").await?;
/// while let Some(entry) = entries.next_entry().await? {
///     println!("{}", entry.path().display());
/// }
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Debug)]
#[must_use = "a listing does nothing unless it is asked for entries"]
pub struct ReadDir {
    batch: Batch,
    fetching: Option<JoinHandle<Batch>>,
}

#[derive(Debug, Default)]
struct Batch {
    entries: VecDeque<io::Result<DirEntry>>,
    /// `None` at the end of the directory.
    rest: Option<fs::ReadDir>,
}

impl Batch {
    fn fetch(mut listing: fs::ReadDir) -> Batch {
        let entries: VecDeque<io::Result<DirEntry>> = listing
            .by_ref()
            .take(BATCH)
            .map(|entry| entry.map(DirEntry::new))
            .collect();
        Batch {
            rest: (entries.len() == BATCH).then_some(listing),
            entries,
        }
    }
}

impl ReadDir {
    /// The next entry, or `None` after the last. It is cancel safe.
    pub async fn next_entry(&mut self) -> io::Result<Option<DirEntry>> {
        std::future::poll_fn(|cx| self.poll_next_entry(cx)).await
    }

    /// [`next_entry`](Self::next_entry) for a hand-written `poll`. The latest caller is woken.
    // Inline, so that this kind of task is compiled only into the programs that use it.
    #[inline]
    pub fn poll_next_entry(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<DirEntry>>> {
        loop {
            if let Some(fetching) = &mut self.fetching {
                let fetched: Result<Batch, JoinError> = ready!(Pin::new(fetching).poll(cx));
                self.fetching = None;
                self.batch = fetched.map_err(|_| abandoned())?;
            }
            if let Some(entry) = self.batch.entries.pop_front() {
                return Poll::Ready(entry.map(Some));
            }
            match self.batch.rest.take() {
                Some(rest) => self.fetching = Some(spawn_own_blocking(|| Batch::fetch(rest))),
                None => return Poll::Ready(Ok(None)),
            }
        }
    }
}

/// One name in a directory, from [`ReadDir`].
#[derive(Debug)]
pub struct DirEntry {
    std: Arc<fs::DirEntry>,
    /// Fetched with the batch: most file systems list it along with the name.
    file_type: Option<FileType>,
}

impl DirEntry {
    fn new(entry: fs::DirEntry) -> DirEntry {
        DirEntry {
            file_type: entry.file_type().ok(),
            std: Arc::new(entry),
        }
    }

    /// The path that [`read_dir`] was given, joined with the name.
    pub fn path(&self) -> PathBuf {
        self.std.path()
    }

    /// The name alone.
    pub fn file_name(&self) -> OsString {
        self.std.file_name()
    }

    /// Describes the entry itself, even if it is a symbolic link.
    pub async fn metadata(&self) -> io::Result<Metadata> {
        let entry: Arc<fs::DirEntry> = self.std.clone();
        call(move || entry.metadata()).await
    }

    /// Whether the entry is a file, a directory or a symbolic link.
    pub async fn file_type(&self) -> io::Result<FileType> {
        if let Some(known) = self.file_type {
            return Ok(known);
        }
        let entry: Arc<fs::DirEntry> = self.std.clone();
        call(move || entry.file_type()).await
    }

    /// The inode number that the directory lists.
    #[cfg(unix)]
    pub fn ino(&self) -> u64 {
        std::os::unix::fs::DirEntryExt::ino(&*self.std)
    }
}
