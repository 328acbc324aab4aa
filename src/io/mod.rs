//! The traits for asynchronous byte streams, and the tools built on them.
//!
//! [`AsyncRead`], [`AsyncWrite`], [`AsyncBufRead`] and [`AsyncSeek`] are what a stream implements.
//! Programs seldom call them. They use the methods of the `…Ext` traits, which come with the
//! `io-util` feature, as do buffering, copying, splitting and in-memory pipes. The `io-std`
//! feature adds the standard streams.

#[doc(no_inline)]
pub use std::io::{Error, ErrorKind, Result, SeekFrom};

#[cfg(any(feature = "fs", feature = "io-util", feature = "net"))]
pub(crate) mod direct;
#[cfg(any(
    feature = "fs",
    feature = "io-std",
    feature = "io-util",
    feature = "net"
))]
mod futures_io;
mod read_buf;
mod std_impls;
mod traits;
#[cfg(any(
    feature = "fs",
    feature = "io-std",
    feature = "io-util",
    feature = "net"
))]
pub(crate) use self::futures_io::impl_futures_io;
pub use read_buf::ReadBuf;
pub use traits::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite};

#[cfg(feature = "net")]
pub use crate::sys::{Interest, Ready};
#[cfg(all(unix, feature = "net"))]
pub mod unix;

#[cfg(any(feature = "fs", feature = "io-std"))]
pub(crate) mod offload;

#[cfg(feature = "io-std")]
mod stdio;
#[cfg(feature = "io-std")]
pub use stdio::{Stderr, Stdin, Stdout, stderr, stdin, stdout};

#[cfg(feature = "io-util")]
mod util;
#[cfg(feature = "io-util")]
pub use util::*;
