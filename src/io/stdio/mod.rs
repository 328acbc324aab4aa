//! The process's standard streams. They stay in blocking mode, since other processes share them.

/// Lends out the descriptor or the handle of the field `std`.
macro_rules! impl_os_handle {
    ($stream:ident) => {
        #[cfg(unix)]
        const _: () = {
            use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

            impl AsFd for $stream {
                fn as_fd(&self) -> BorrowedFd<'_> {
                    self.std.as_fd()
                }
            }

            impl AsRawFd for $stream {
                fn as_raw_fd(&self) -> RawFd {
                    self.std.as_raw_fd()
                }
            }
        };

        #[cfg(windows)]
        const _: () = {
            use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, RawHandle};

            impl AsHandle for $stream {
                fn as_handle(&self) -> BorrowedHandle<'_> {
                    self.std.as_handle()
                }
            }

            impl AsRawHandle for $stream {
                fn as_raw_handle(&self) -> RawHandle {
                    self.std.as_raw_handle()
                }
            }
        };

        impl std::fmt::Debug for $stream {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($stream)).finish_non_exhaustive()
            }
        }
    };
}

mod input;
mod output;
mod reader;

pub use input::{Stdin, stdin};
pub use output::{Stderr, Stdout, stderr, stdout};
