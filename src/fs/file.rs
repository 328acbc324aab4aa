//! An open file, and all that it does besides reading, writing and seeking.

use std::fs::{self, Metadata, Permissions};
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use super::file_io::Cursor;
use super::last_write::LastWrite;
use super::{FileTimes, OpenOptions};
use crate::coop::consume_budget;
use crate::io::offload::{Baton, Held, MAX_BUFFER, call};

/// An open file.
///
/// A write returns once its bytes are copied, and reaches the OS in the background, even if the
/// file or the runtime is dropped first. Flush before anything else is to see the bytes. Dropping a
/// regular file completes a last write of up to 2 MiB, but cannot report its error. Reads, writes
/// and seeks take effect in order, and cancelling a read loses nothing.
///
/// A write's error comes with the next write, flush or sync. The bytes that the OS refused are
/// kept, and each later write, flush or sync first tries them again. A read or a seek gives them
/// up: flushes and syncs then fail until a new write or a [`set_len`](Self::set_len) succeeds.
///
/// ```
/// use gmp::io::{AsyncReadExt, AsyncWriteExt};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("notes");
/// # gmp::block_on(async {
/// let mut file = gmp::fs::File::create(&path).await?;
/// file.write_all(b"kept").await?;
/// file.flush().await?;
///
/// let mut text = String::new();
/// gmp::fs::File::open(&path).await?.read_to_string(&mut text).await?;
/// assert_eq!(text, "kept");
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct File {
    /// Each blocking call has a clone for as long as it runs.
    pub(super) std: Arc<fs::File>,
    pub(super) cursor: Baton<Cursor>,
    /// The latest operation that was started is a read, which may still be under way.
    pub(super) read_last: bool,
    pub(super) last_write: LastWrite,
    pub(super) max_buf_size: usize,
}

impl File {
    /// Opens a file for reading.
    pub async fn open(path: impl AsRef<Path>) -> io::Result<File> {
        let path: PathBuf = path.as_ref().to_owned();
        call(|| fs::File::open(path).map(File::examined)).await
    }

    /// Opens a file for writing, after making it or emptying it.
    pub async fn create(path: impl AsRef<Path>) -> io::Result<File> {
        let path: PathBuf = path.as_ref().to_owned();
        call(|| fs::File::create(path)).await.map(File::from_std)
    }

    /// Makes a file for reading and writing, and fails if the name is taken.
    pub async fn create_new<P: AsRef<Path>>(path: P) -> io::Result<File> {
        let path: PathBuf = path.as_ref().to_owned();
        call(|| fs::File::create_new(path))
            .await
            .map(File::from_std)
    }

    /// Short for [`OpenOptions::new`].
    #[must_use]
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Takes over a file that is open. It needs no runtime yet.
    pub fn from_std(std: fs::File) -> File {
        File {
            std: Arc::new(std),
            cursor: Baton::default(),
            read_last: false,
            last_write: LastWrite::default(),
            max_buf_size: MAX_BUFFER,
        }
    }

    /// A file that is ready for cached reads from the first. It blocks.
    fn examined(std: fs::File) -> File {
        let file = File::from_std(std);
        file.idle_cursor().cached.examine_plain(&file.std);
        file
    }

    fn idle_cursor(&self) -> Held<Cursor> {
        self.cursor.try_take().expect("the file is new")
    }

    /// Flushes, and waits until the contents and the metadata are on the disk.
    pub async fn sync_all(&self) -> io::Result<()> {
        self.flush_shared().await?;
        let file: Arc<fs::File> = self.std.clone();
        call(move || file.sync_all()).await
    }

    /// Like [`sync_all`](Self::sync_all), but may leave out metadata that reading does not need.
    pub async fn sync_data(&self) -> io::Result<()> {
        self.flush_shared().await?;
        let file: Arc<fs::File> = self.std.clone();
        call(move || file.sync_data()).await
    }

    /// Cuts the file to `size` bytes, or pads it with zeroes. The position stays where it is.
    pub async fn set_len(&self, size: u64) -> io::Result<()> {
        consume_budget().await;
        let mut cursor: Held<Cursor> = self.take_cursor().await;
        let file: Arc<fs::File> = self.std.clone();
        call(move || {
            cursor.unread(&file)?;
            file.set_len(size)?;
            cursor.outgoing.start_afresh();
            Ok(())
        })
        .await
    }

    /// Describes the file, with every write so far counted.
    pub async fn metadata(&self) -> io::Result<Metadata> {
        let file: Arc<fs::File> = self.after_writes().await;
        call(move || file.metadata()).await
    }

    /// Another handle to the same open file. The two share one position.
    pub async fn try_clone(&self) -> io::Result<File> {
        consume_budget().await;
        let mut cursor: Held<Cursor> = self.take_cursor().await;
        let file: Arc<fs::File> = self.std.clone();
        cursor.cached.rule_out();
        let std: fs::File = call(move || cursor.unread(&file).and(file.try_clone())).await?;
        let mut clone = File::from_std(std);
        clone.max_buf_size = self.max_buf_size;
        clone.idle_cursor().cached.rule_out();
        Ok(clone)
    }

    /// Waits for what is under way, and returns std's file. Flush first to learn of an error.
    pub async fn into_std(mut self) -> fs::File {
        loop {
            drop(self.cursor.take().await);
            match self.try_into_std() {
                Ok(std) => return std,
                Err(shared) => self = shared,
            }
            // Only a call whose future was dropped can still have the file, and it tells nobody
            // when it ends.
            let pause = || {
                crate::sys::pause(Duration::from_millis(1));
                Ok(())
            };
            let _: io::Result<()> = call(pause).await;
        }
    }

    /// Returns std's file, or `self` if an operation is under way.
    pub fn try_into_std(self) -> Result<fs::File, Self> {
        let Some(mut cursor) = self.cursor.try_take() else {
            return Err(self);
        };
        let std: fs::File = Arc::try_unwrap(self.std).map_err(|std| File { std, ..self })?;
        // There is nobody to tell, and the file is usable all the same.
        let _: io::Result<()> = cursor.unread(&std);
        Ok(std)
    }

    /// Changes who may do what with the file.
    pub async fn set_permissions(&self, perm: Permissions) -> io::Result<()> {
        let file: Arc<fs::File> = self.after_writes().await;
        call(move || file.set_permissions(perm)).await
    }

    /// Changes the file's timestamps, after every write so far.
    pub async fn set_times(&self, times: FileTimes) -> io::Result<()> {
        let file: Arc<fs::File> = self.after_writes().await;
        call(move || file.set_times(times.0)).await
    }

    /// [`set_times`](Self::set_times) for the time of the last write alone.
    pub async fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.set_times(FileTimes::new().set_modified(time)).await
    }

    /// Limits the bytes that one read or write moves, and so its buffer. The default is 2 MiB.
    ///
    /// # Panics
    /// If `max_buf_size` is zero.
    #[track_caller]
    pub fn set_max_buf_size(&mut self, max_buf_size: usize) {
        assert!(max_buf_size > 0, "`max_buf_size` must be greater than 0");
        self.max_buf_size = max_buf_size;
    }

    /// The limit of [`set_max_buf_size`](Self::set_max_buf_size).
    pub fn max_buf_size(&self) -> usize {
        self.max_buf_size
    }

    async fn take_cursor(&self) -> Held<Cursor> {
        let mut cursor = self.cursor.take().await;
        cursor.forget_seek();
        cursor
    }

    /// A flush that any number of tasks may wait for at once.
    async fn flush_shared(&self) -> io::Result<()> {
        consume_budget().await;
        let mut guest = self.cursor.guest();
        let mut cursor = poll_fn(|cx| self.poll_written(|| guest.poll_take(cx))).await?;
        cursor.outgoing.check_all_written()
    }

    /// Does not wait for a read, which on a device may never end.
    async fn after_writes(&self) -> Arc<fs::File> {
        consume_budget().await;
        if !self.read_last {
            drop(self.take_cursor().await);
        }
        self.std.clone()
    }
}

impl From<fs::File> for File {
    fn from(std: fs::File) -> Self {
        Self::from_std(std)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("gmp::fs::File")
            .field("std", &self.std)
            .finish()
    }
}

#[cfg(unix)]
mod unix {
    use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

    use super::File;

    impl From<OwnedFd> for File {
        fn from(fd: OwnedFd) -> Self {
            Self::from_std(fd.into())
        }
    }

    impl AsFd for File {
        fn as_fd(&self) -> BorrowedFd<'_> {
            self.std.as_fd()
        }
    }

    impl AsRawFd for File {
        fn as_raw_fd(&self) -> RawFd {
            self.std.as_raw_fd()
        }
    }

    impl FromRawFd for File {
        unsafe fn from_raw_fd(fd: RawFd) -> Self {
            // SAFETY: the caller gives up an open descriptor that it owned.
            unsafe { OwnedFd::from_raw_fd(fd) }.into()
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::os::windows::io::{
        AsHandle, AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle, RawHandle,
    };

    use super::File;

    impl From<OwnedHandle> for File {
        fn from(handle: OwnedHandle) -> Self {
            Self::from_std(handle.into())
        }
    }

    impl AsHandle for File {
        fn as_handle(&self) -> BorrowedHandle<'_> {
            self.std.as_handle()
        }
    }

    impl AsRawHandle for File {
        fn as_raw_handle(&self) -> RawHandle {
            self.std.as_raw_handle()
        }
    }

    impl FromRawHandle for File {
        unsafe fn from_raw_handle(handle: RawHandle) -> Self {
            // SAFETY: the caller gives up an open handle that it owned.
            unsafe { OwnedHandle::from_raw_handle(handle) }.into()
        }
    }
}
