//! Unix's side of a child process: the netpoller hears its end and serves its pipes.

mod exit;
mod orphans;
mod pipe;

use std::sync::Arc;
use std::{io, process};

pub(super) use self::exit::Unreaped;
pub(super) use self::pipe::Pipe;
use crate::netpoll::Netpoller;
use crate::runtime::current_netpoller;
use crate::signal_relay;

/// What a child and its pipes need of a runtime.
pub(super) struct Host(Arc<Netpoller>);

impl Host {
    #[track_caller]
    pub(super) fn current() -> Host {
        Host(current_netpoller())
    }

    pub(super) fn spawn(
        &self,
        start: impl FnOnce() -> io::Result<process::Child>,
    ) -> io::Result<process::Child> {
        // Now, so that a wait can fall back on `SIGCHLD` when descriptors have run out.
        signal_relay::Hub::get()?;
        orphans::sweep();
        start()
    }
}
