//! std's builders, with an asynchronous last step.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::File;
use crate::io::offload::call;

/// How to open a file. Everything starts out off, and each option means what it does in
/// [`std::fs::OpenOptions`].
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("log");
/// # gmp::block_on(async {
/// let log = gmp::fs::OpenOptions::new().append(true).create(true).open(&path).await?;
/// assert_eq!(log.metadata().await?.len(), 0);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct OpenOptions(fs::OpenOptions);

macro_rules! options {
    ($($(#[$doc:meta])* $name:ident($value:ident: $kind:ty);)+) => {
        impl OpenOptions {$(
            $(#[$doc])*
            pub fn $name(&mut self, $value: $kind) -> &mut OpenOptions {
                self.0.$name($value);
                self
            }
        )+}
    };
}

impl OpenOptions {
    /// Options that allow nothing yet.
    pub fn new() -> OpenOptions {
        OpenOptions(fs::OpenOptions::new())
    }

    /// Opens `path`. Options that contradict each other give `InvalidInput`.
    pub async fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let (options, path): (fs::OpenOptions, PathBuf) = (self.0.clone(), path.as_ref().into());
        call(move || options.open(path)).await.map(File::from_std)
    }
}

options! {
    /// Allows reading.
    read(read: bool);
    /// Allows writing, over what is there.
    write(write: bool);
    /// Allows writing, and sends every write to the end of the file.
    append(append: bool);
    /// Empties the file. It needs `write`.
    truncate(truncate: bool);
    /// Makes the file if it is missing. It needs `write` or `append`.
    create(create: bool);
    /// Makes the file, and fails if the name is taken. It overrides `create` and `truncate`.
    create_new(create_new: bool);
}

#[cfg(unix)]
const _: () = {
    use std::os::unix::fs::OpenOptionsExt;

    options! {
        /// The permission bits of a new file, before the umask. The default is `0o666`.
        mode(mode: u32);
        /// More flags for `open(2)`. Those of the access mode are ignored.
        custom_flags(flags: i32);
    }
};

#[cfg(windows)]
const _: () = {
    use std::os::windows::fs::OpenOptionsExt;

    options! {
        /// `CreateFile`'s `dwDesiredAccess`, in place of `read`, `write` and `append`.
        access_mode(access: u32);
        /// `CreateFile`'s `dwShareMode`. By default others may read, write and delete.
        share_mode(share: u32);
        /// The flags in `CreateFile`'s `dwFlagsAndAttributes`.
        custom_flags(flags: u32);
        /// The attributes in `CreateFile`'s `dwFlagsAndAttributes`.
        attributes(attributes: u32);
        /// How far the server of a named pipe may act as this process.
        security_qos_flags(flags: u32);
    }
};

impl Default for OpenOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<fs::OpenOptions> for OpenOptions {
    fn from(options: fs::OpenOptions) -> OpenOptions {
        OpenOptions(options)
    }
}

/// How to make a directory.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("a/b/c");
/// # gmp::block_on(async {
/// gmp::fs::DirBuilder::new().recursive(true).create(&path).await?;
/// assert!(path.is_dir());
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Debug, Default)]
pub struct DirBuilder {
    recursive: bool,
    #[cfg(unix)]
    mode: Option<u32>,
}

impl DirBuilder {
    /// Options that make one directory, with the usual permissions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes missing parents too, and accepts a directory that exists.
    pub fn recursive(&mut self, recursive: bool) -> &mut Self {
        self.recursive = recursive;
        self
    }

    /// The permission bits of new directories, before the umask. The default is `0o777`.
    #[cfg(unix)]
    pub fn mode(&mut self, mode: u32) -> &mut Self {
        self.mode = Some(mode);
        self
    }

    /// Makes the directory `path`.
    pub async fn create(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path: PathBuf = path.as_ref().to_owned();
        let mut builder: fs::DirBuilder = fs::DirBuilder::new();
        builder.recursive(self.recursive);
        #[cfg(unix)]
        if let Some(mode) = self.mode {
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, mode);
        }
        call(move || builder.create(path)).await
    }
}

/// The timestamps that [`File::set_times`] is to change.
///
/// ```
/// # gmp::block_on(async {
/// # let file = gmp::fs::File::from_std(tempfile::tempfile()?);
/// let now = std::time::SystemTime::now();
/// file.set_times(gmp::fs::FileTimes::new().set_accessed(now).set_modified(now)).await?;
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
pub struct FileTimes(pub(super) fs::FileTimes);

impl FileTimes {
    /// Changes none of them.
    pub fn new() -> Self {
        Self::default()
    }

    /// When the file was last read.
    pub fn set_accessed(self, t: SystemTime) -> Self {
        Self(self.0.set_accessed(t))
    }

    /// When the file was last written.
    pub fn set_modified(self, t: SystemTime) -> Self {
        Self(self.0.set_modified(t))
    }

    /// When the file was made.
    #[cfg(any(windows, target_vendor = "apple"))]
    pub fn set_created(self, t: SystemTime) -> Self {
        #[cfg(target_vendor = "apple")]
        use std::os::darwin::fs::FileTimesExt;
        #[cfg(windows)]
        use std::os::windows::fs::FileTimesExt;

        Self(self.0.set_created(t))
    }
}
