//! Hears that a child process has ended, and reaps it.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{self, ExitStatus};
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::{Host, orphans};
use crate::netpoll::{Interest, Kind, Netpoller, ReadyEvent, Source};
use crate::runtime::try_current_netpoller;
use crate::signal_relay::Listener;
use crate::sys;

/// A process that has not been reaped, so that its id is still its own.
pub(in crate::process) struct Unreaped {
    pub(in crate::process) child: process::Child,
    netpoller: Arc<Netpoller>,
    /// Set up by the first wait that finds the process running.
    notice: Option<Notice>,
}

impl Unreaped {
    pub(in crate::process) fn new(child: process::Child, host: &Host) -> Self {
        Unreaped {
            child,
            netpoller: host.0.clone(),
            notice: None,
        }
    }

    /// Waits in the current runtime, if there is one.
    pub(in crate::process) fn poll_wait(&mut self, waker: &Waker) -> Poll<io::Result<ExitStatus>> {
        if let Some(netpoller) = try_current_netpoller() {
            self.move_to(netpoller);
        }
        self.poll_reap(waker)
    }

    /// Has it reaped once it has ended.
    pub(in crate::process) fn abandon(self) {
        orphans::adopt(self);
    }

    /// Makes the next waits rely on `netpoller`.
    pub(super) fn move_to(&mut self, netpoller: Arc<Netpoller>) {
        if !Arc::ptr_eq(&self.netpoller, &netpoller) {
            self.notice = None;
            self.netpoller = netpoller;
        }
    }

    pub(super) fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Asks the OS again after setting up the notice, and after each one, so no end slips by.
    pub(super) fn poll_reap(&mut self, waker: &Waker) -> Poll<io::Result<ExitStatus>> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Poll::Ready(Ok(status));
            }
            match &mut self.notice {
                Some(notice) => ready!(notice.poll(waker))?,
                None => self.notice = Some(Notice::new(self.child.id(), &self.netpoller)?),
            }
        }
    }
}

/// Says that the process may have ended. Even a pidfd can be early: a debugger gets to see the
/// end before the parent does.
enum Notice {
    Pidfd(Source<OwnedFd>),
    Sigchld(Listener),
}

impl Notice {
    fn new(pid: u32, netpoller: &Arc<Netpoller>) -> io::Result<Notice> {
        let watch = |pidfd: OwnedFd| {
            Source::new(netpoller.clone(), pidfd, Interest::READABLE, Kind::Discrete).ok()
        };
        match sys::child::open_pidfd(pid).and_then(watch) {
            Some(pidfd) => Ok(Notice::Pidfd(pidfd)),
            None => Listener::new(libc::SIGCHLD, netpoller).map(Notice::Sigchld),
        }
    }

    fn poll(&mut self, waker: &Waker) -> Poll<io::Result<()>> {
        match self {
            Notice::Pidfd(pidfd) => {
                let event: ReadyEvent = ready!(pidfd.poll_ready_with(waker, Interest::READABLE))?;
                pidfd.clear(event);
                Poll::Ready(Ok(()))
            }
            Notice::Sigchld(listener) => listener.poll(waker),
        }
    }
}
