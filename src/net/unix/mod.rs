//! Pipes, and the types that go with Unix sockets.

mod address;
mod credentials;
#[doc(hidden)]
pub mod datagram;
pub(super) mod listener;
pub mod pipe;
pub(super) mod socket;
pub(super) mod stream;

pub use address::SocketAddr;
pub use credentials::{Permissions, UCred, gid_t, mode_t, pid_t, uid_t};
pub use stream::{OwnedReadHalf, OwnedWriteHalf, ReadHalf, ReuniteError, WriteHalf};
