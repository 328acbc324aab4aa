//! How each end of a named pipe is made.

use std::ffi::{OsStr, c_void};
use std::os::windows::io::AsHandle;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX, PIPE_ACCESS_INBOUND, PIPE_ACCESS_OUTBOUND,
    SECURITY_IDENTIFICATION, SECURITY_SQOS_PRESENT, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::Pipes::{
    PIPE_READMODE_MESSAGE, PIPE_REJECT_REMOTE_CLIENTS, PIPE_TYPE_MESSAGE, PIPE_UNLIMITED_INSTANCES,
};

use super::{NamedPipeClient, NamedPipeServer, PipeMode};
use crate::sys::net::named_pipe::{self, Sizes};

/// windows-sys has this in a module that takes seconds to compile.
const ACCESS_SYSTEM_SECURITY: u32 = 0x0100_0000;

/// Setters that each turn `BITS` on or off in a field.
macro_rules! switches {
    ($($(#[$doc:meta])+ $name:ident($argument:ident): $field:ident, $bits:expr;)+) => {$(
        $(#[$doc])+
        pub fn $name(&mut self, $argument: bool) -> &mut Self {
            set(&mut self.$field, $bits, $argument);
            self
        }
    )+};
}

fn set(flags: &mut u32, bits: u32, on: bool) {
    *flags = if on { *flags | bits } else { *flags & !bits };
}

/// The settings for a [`NamedPipeServer`].
#[derive(Clone, Debug)]
pub struct ServerOptions {
    open_mode: u32,
    pipe_mode: u32,
    sizes: Sizes,
}

impl ServerOptions {
    /// A stream of bytes in both directions, for any number of clients on this machine, with 64 KiB
    /// of room each way.
    pub fn new() -> ServerOptions {
        ServerOptions {
            open_mode: PIPE_ACCESS_DUPLEX,
            pipe_mode: PIPE_REJECT_REMOTE_CLIENTS,
            sizes: Sizes {
                max_instances: PIPE_UNLIMITED_INSTANCES,
                out_buffer: 1 << 16,
                in_buffer: 1 << 16,
            },
        }
    }

    /// Whether the pipe carries bytes or messages.
    pub fn pipe_mode(&mut self, pipe_mode: PipeMode) -> &mut Self {
        let bits = PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE;
        set(&mut self.pipe_mode, bits, pipe_mode == PipeMode::Message);
        self
    }

    switches! {
        /// Whether a client may write.
        access_inbound(allowed): open_mode, PIPE_ACCESS_INBOUND;
        /// Whether a client may read.
        access_outbound(allowed): open_mode, PIPE_ACCESS_OUTBOUND;
        /// Whether to fail with `PermissionDenied` if the pipe exists, as another program's may.
        first_pipe_instance(first): open_mode, FILE_FLAG_FIRST_PIPE_INSTANCE;
        /// Asks for the right to change who may use the pipe.
        write_dac(requested): open_mode, WRITE_DAC;
        /// Asks for the right to change the pipe's owner.
        write_owner(requested): open_mode, WRITE_OWNER;
        /// Asks for the right to change how the pipe is audited.
        access_system_security(requested): open_mode, ACCESS_SYSTEM_SECURITY;
        /// Whether to refuse clients on other machines.
        reject_remote_clients(reject): pipe_mode, PIPE_REJECT_REMOTE_CLIENTS;
    }

    /// How many instances the pipe may have at once. The first instance decides.
    ///
    /// # Panics
    ///
    /// Above 254. For no limit, do not call this.
    #[track_caller]
    pub fn max_instances(&mut self, instances: usize) -> &mut Self {
        assert!(
            instances < PIPE_UNLIMITED_INSTANCES as usize,
            "cannot specify more than 254 instances; for no limit, leave `max_instances` out"
        );
        self.sizes.max_instances = instances as u32;
        self
    }

    /// The room for bytes on their way to the client.
    pub fn out_buffer_size(&mut self, buffer: u32) -> &mut Self {
        self.sizes.out_buffer = buffer;
        self
    }

    /// The room for bytes on their way from the client.
    pub fn in_buffer_size(&mut self, buffer: u32) -> &mut Self {
        self.sizes.in_buffer = buffer;
        self
    }

    /// Makes an instance of the pipe `addr`, such as `\\.\pipe\name`.
    ///
    /// # Panics
    ///
    /// Outside a runtime, and in one that was built without I/O.
    #[track_caller]
    pub fn create(&self, addr: impl AsRef<OsStr>) -> io::Result<NamedPipeServer> {
        // SAFETY: null is allowed.
        unsafe { self.create_with_security_attributes_raw(addr, ptr::null_mut()) }
    }

    /// [`create`](Self::create), with a say in who may use the pipe.
    ///
    /// # Safety
    ///
    /// `attrs` is null, or points to a valid `SECURITY_ATTRIBUTES`.
    #[track_caller]
    pub unsafe fn create_with_security_attributes_raw(
        &self,
        addr: impl AsRef<OsStr>,
        attrs: *mut c_void,
    ) -> io::Result<NamedPipeServer> {
        // SAFETY: the caller's promise.
        NamedPipeServer::register(unsafe {
            named_pipe::create(
                addr.as_ref(),
                self.open_mode,
                self.pipe_mode,
                self.sizes,
                attrs,
            )?
        })
    }
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// The settings for a [`NamedPipeClient`].
#[derive(Clone, Debug)]
pub struct ClientOptions {
    access: u32,
    flags: u32,
    mode: PipeMode,
}

impl ClientOptions {
    /// To read and write bytes. The server may learn who the client is, and not act as it.
    pub fn new() -> Self {
        ClientOptions {
            access: GENERIC_READ | GENERIC_WRITE,
            flags: SECURITY_IDENTIFICATION | SECURITY_SQOS_PRESENT,
            mode: PipeMode::Byte,
        }
    }

    switches! {
        /// Whether to ask for the right to read.
        read(allowed): access, GENERIC_READ;
        /// Whether to ask for the right to write.
        write(allowed): access, GENERIC_WRITE;
    }

    /// How far the server may act as the client, in `CreateFile`'s `SECURITY_*` flags.
    pub fn security_qos_flags(&mut self, flags: u32) -> &mut Self {
        self.flags = flags | SECURITY_SQOS_PRESENT;
        self
    }

    /// Whether to read bytes or messages. Only a pipe of messages allows the second.
    pub fn pipe_mode(&mut self, pipe_mode: PipeMode) -> &mut Self {
        self.mode = pipe_mode;
        self
    }

    /// Connects to the pipe `addr`, without waiting. It fails with `NotFound` if there is no such
    /// pipe, and with the code `ERROR_PIPE_BUSY` if every instance has a client.
    ///
    /// # Panics
    ///
    /// Outside a runtime, and in one that was built without I/O.
    #[track_caller]
    pub fn open(&self, addr: impl AsRef<OsStr>) -> io::Result<NamedPipeClient> {
        // SAFETY: null is allowed.
        unsafe { self.open_with_security_attributes_raw(addr, ptr::null_mut()) }
    }

    /// [`open`](Self::open), with a say in whether child processes inherit the handle.
    ///
    /// # Safety
    ///
    /// `attrs` is null, or points to a valid `SECURITY_ATTRIBUTES`.
    #[track_caller]
    pub unsafe fn open_with_security_attributes_raw(
        &self,
        addr: impl AsRef<OsStr>,
        attrs: *mut c_void,
    ) -> io::Result<NamedPipeClient> {
        // SAFETY: the caller's promise.
        let handle = unsafe { named_pipe::open(addr.as_ref(), self.access, self.flags, attrs)? };
        if self.mode == PipeMode::Message {
            named_pipe::read_messages(handle.as_handle())?;
        }
        NamedPipeClient::register(handle)
    }
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self::new()
    }
}
