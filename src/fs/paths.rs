//! The operations that take a path and leave nothing open.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use crate::io::offload::call;

/// To the scheduler each use of this macro is one call site, so it defines one function.
macro_rules! on_paths {
    ($(#[$attribute:meta])* $name:ident($($path:ident),+) -> $output:ty = $std:path) => {
        $(#[$attribute])*
        pub async fn $name($($path: impl AsRef<Path>),+) -> io::Result<$output> {
            $(let $path: PathBuf = $path.as_ref().to_owned();)+
            call(move || $std($($path),+)).await
        }
    };
}

on_paths! {
    /// The absolute form of `path`, with every symbolic link followed.
    canonicalize(path) -> PathBuf = fs::canonicalize
}

on_paths! {
    /// Copies a file's contents and permissions over `to`, and tells how many bytes that was.
    copy(from, to) -> u64 = fs::copy
}

on_paths! {
    /// Makes a directory. Its parent has to exist, and it must not.
    create_dir(path) -> () = fs::create_dir
}

on_paths! {
    /// Makes a directory and any missing parents. It may exist already.
    create_dir_all(path) -> () = fs::create_dir_all
}

on_paths! {
    /// Gives the file at `original` a second name.
    hard_link(original, link) -> () = fs::hard_link
}

on_paths! {
    /// Describes what `path` leads to, through any symbolic links.
    metadata(path) -> Metadata = fs::metadata
}

on_paths! {
    /// The whole contents of a file.
    read(path) -> Vec<u8> = fs::read
}

on_paths! {
    /// Where a symbolic link points.
    read_link(path) -> PathBuf = fs::read_link
}

on_paths! {
    /// The whole contents of a file, which have to be UTF-8.
    read_to_string(path) -> String = fs::read_to_string
}

on_paths! {
    /// Deletes a directory that is empty.
    remove_dir(path) -> () = fs::remove_dir
}

on_paths! {
    /// Deletes a directory with all that is in it. Symbolic links are not followed.
    remove_dir_all(path) -> () = fs::remove_dir_all
}

on_paths! {
    /// Deletes a file's name.
    remove_file(path) -> () = fs::remove_file
}

on_paths! {
    /// Moves a file or a directory within its file system, over `to` if that exists.
    rename(from, to) -> () = fs::rename
}

on_paths! {
    /// Describes `path` itself, even if it is a symbolic link.
    symlink_metadata(path) -> Metadata = fs::symlink_metadata
}

on_paths! {
    /// Tells whether `path` leads to anything. It fails if the OS cannot tell.
    try_exists(path) -> bool = fs::exists
}

on_paths! {
    /// Makes `link` a symbolic link that points at `original`.
    #[cfg(unix)]
    symlink(original, link) -> () = std::os::unix::fs::symlink
}

on_paths! {
    /// Makes `link` a symbolic link to the directory `original`.
    #[cfg(windows)]
    symlink_dir(original, link) -> () = std::os::windows::fs::symlink_dir
}

on_paths! {
    /// Makes `link` a symbolic link to the file `original`.
    #[cfg(windows)]
    symlink_file(original, link) -> () = std::os::windows::fs::symlink_file
}

/// Changes who may do what with a file or a directory.
pub async fn set_permissions(path: impl AsRef<Path>, perm: Permissions) -> io::Result<()> {
    let path: PathBuf = path.as_ref().to_owned();
    call(move || fs::set_permissions(path, perm)).await
}

/// Makes `contents` the whole of a file, which is created if need be.
///
/// A `Vec<u8>` or a `String` is taken as it is. Anything else is copied first.
pub async fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let path: PathBuf = path.as_ref().to_owned();
    let contents: Vec<u8> = into_bytes(contents);
    call(move || fs::write(path, contents)).await
}

fn into_bytes<T: AsRef<[u8]>>(contents: T) -> Vec<u8> {
    castaway::match_type!(contents, {
        Vec<u8> as bytes => bytes,
        String as text => text.into_bytes(),
        other => other.as_ref().to_vec(),
    })
}
