//! Named pipes, by which the programs of one Windows machine talk.
//!
//! A server makes one instance of the pipe for each client. To leave no moment at which a client
//! finds none, it makes the next before it gives the connected one away.
//!
//! ```
//! use gmp::io::{AsyncReadExt, AsyncWriteExt};
//! use gmp::net::windows::named_pipe::{ClientOptions, ServerOptions};
//!
//! # gmp::block_on(async {
//! let name = r"\\.\pipe\gmp-greeting";
//! let mut server = ServerOptions::new().first_pipe_instance(true).create(name)?;
//! let mut client = ClientOptions::new().open(name)?;
//! server.connect().await?;
//! client.write_u8(7).await?;
//! assert_eq!(server.read_u8().await?, 7);
//! # std::io::Result::Ok(())
//! # }).unwrap();
//! ```
//!
//! A write is copied, and counts as done at once. It goes on after the pipe is dropped, and its
//! error, if it has one, goes to the next write. Flushing does not wait for it.

mod options;

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::windows::io::{
    AsHandle, AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle, RawHandle,
};
use std::pin::Pin;
use std::task::{Context, Poll};

use windows_sys::Win32::System::Pipes::{PIPE_SERVER_END, PIPE_TYPE_MESSAGE};

use crate::io::{AsyncRead, AsyncWrite, ReadBuf};
use crate::net::shared::buffer::{self, Buffer, Transport};
use crate::net::shared::stream::{self, impl_read, try_read_methods, try_write_methods};
use crate::net::shared::waiting::waiting_methods;
use crate::netpoll::{Interest, Ready, Source};
use crate::runtime::current_netpoller;
use crate::sys::net::named_pipe::{self, Pipe};

pub use options::{ClientOptions, ServerOptions};

/// The server's end of one instance of a pipe. [`ServerOptions`] makes it.
pub struct NamedPipeServer(Source<Pipe>);

/// A client's end of a pipe. [`ClientOptions`] makes it.
pub struct NamedPipeClient(Source<Pipe>);

/// Whether a pipe keeps the bounds between writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PipeMode {
    /// It is one stream.
    Byte,
    /// Each write is a message, and no read has bytes of two.
    Message,
}

/// One of the two ends of a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PipeEnd {
    /// The end that was opened.
    Client,
    /// The end that was created.
    Server,
}

/// What Windows tells of a pipe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PipeInfo {
    /// The mode that the server gave it.
    pub mode: PipeMode,
    /// The end that was asked.
    pub end: PipeEnd,
    /// How many instances it may have. 255 stands for no limit.
    pub max_instances: u32,
    /// The room for bytes on their way out.
    pub out_buffer_size: u32,
    /// The room for bytes on their way in.
    pub in_buffer_size: u32,
}

impl NamedPipeServer {
    /// Waits until a client has opened this instance, which it may have already. Cancel safe.
    pub async fn connect(&self) -> io::Result<()> {
        let connect = || self.0.get_ref().connect();
        match connect() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.0.async_io(Interest::WRITABLE, connect).await
            }
            outcome => outcome,
        }
    }

    /// Cuts the client off, and drops what it has not read. [`connect`](Self::connect) can then
    /// wait for another.
    pub fn disconnect(&self) -> io::Result<()> {
        self.0.get_ref().disconnect()
    }
}

macro_rules! impl_end {
    ($end:ident) => {
        impl $end {
            /// Hands a pipe to the current runtime.
            ///
            /// # Safety
            ///
            /// `handle` is open, was made with `FILE_FLAG_OVERLAPPED`, and has no other owner.
            ///
            /// # Panics
            ///
            /// Outside a runtime, and in one that was built without I/O.
            #[track_caller]
            pub unsafe fn from_raw_handle(handle: RawHandle) -> io::Result<Self> {
                // SAFETY: the caller's promise.
                Self::register(unsafe { OwnedHandle::from_raw_handle(handle) })
            }

            #[track_caller]
            fn register(handle: OwnedHandle) -> io::Result<Self> {
                let source = Source::self_reporting(current_netpoller(), |reporter| {
                    // SAFETY: the handle is ours alone.
                    unsafe { Pipe::new(handle, move |ready| reporter.report(ready)) }
                });
                source.map(Self)
            }

            /// Asks Windows about the pipe.
            pub fn info(&self) -> io::Result<PipeInfo> {
                info(self.as_handle())
            }

            waiting_methods!(self => self.0; ready, poll_read_ready, poll_write_ready, try_io, async_io);
            try_read_methods!(self => self.0);
            try_write_methods!(self => self.0);
        }

        impl_read!($end, self => self.0);

        impl AsyncWrite for $end {
            fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
                stream::poll_write(&self.0, cx, buf)
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            /// A pipe cannot be closed in one direction.
            fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }
        }

        crate::io::impl_futures_io!($end: write);

        impl AsHandle for $end {
            fn as_handle(&self) -> BorrowedHandle<'_> {
                self.0.get_ref().as_handle()
            }
        }

        impl AsRawHandle for $end {
            fn as_raw_handle(&self) -> RawHandle {
                self.as_handle().as_raw_handle()
            }
        }

        impl fmt::Debug for $end {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($end)).field(&self.as_raw_handle()).finish()
            }
        }
    };
}

impl_end!(NamedPipeServer);
impl_end!(NamedPipeClient);

fn info(pipe: BorrowedHandle<'_>) -> io::Result<PipeInfo> {
    let (flags, sizes) = named_pipe::info(pipe)?;
    Ok(PipeInfo {
        mode: match flags & PIPE_TYPE_MESSAGE {
            0 => PipeMode::Byte,
            _ => PipeMode::Message,
        },
        end: match flags & PIPE_SERVER_END {
            0 => PipeEnd::Client,
            _ => PipeEnd::Server,
        },
        max_instances: sizes.max_instances,
        out_buffer_size: sizes.out_buffer,
        in_buffer_size: sizes.in_buffer,
    })
}

impl Transport for Pipe {
    fn receive<B: Buffer + ?Sized>(&self, buffer: &mut B) -> io::Result<usize> {
        // SAFETY: only bytes are written to the room, from its start, and `read` counts them.
        unsafe {
            let room = buffer.room();
            let count = self.read(|unread| {
                let taken = unread.drain(..room.len().min(unread.len()));
                for (place, byte) in room.iter_mut().zip(taken) {
                    place.write(byte);
                }
            })?;
            buffer.commit(count);
            Ok(count)
        }
    }

    fn receive_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        // A read from memory cannot fail.
        self.read(|unread| {
            buffers
                .iter_mut()
                .for_each(|buffer| _ = unread.read(buffer))
        })
    }

    fn transmit(&self, bytes: &[u8]) -> io::Result<usize> {
        self.write(bytes)
    }

    /// One slice at a time, so that a pipe of messages gets the same messages as on tokio.
    fn transmit_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write(
            slices
                .iter()
                .find(|slice| !slice.is_empty())
                .map_or(&[], |slice| slice),
        )
    }
}
