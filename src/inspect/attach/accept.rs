//! Accepts connections, and starts a session for each that shows the secret.
//!
//! Anybody can connect. So all who have not shown the secret share one thread and a few
//! descriptors, and the newest takes the place of the oldest. They cannot lock a client out.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::session::{self, PATIENCE};
use crate::primitive::lock;
use crate::sys::attach::{AttachSocket, is_own_user_or_root};
use crate::sys::thread::spawn_quiet;

/// Connections that may wait without having sent their request.
const MOST_SILENT: usize = 16;

const LONGEST_REQUEST: usize = 128;

/// The time between two looks, while no connection is queued.
const PAUSE: Duration = Duration::from_millis(5);

/// The thread stays for so long after a connection, so that a series of them starts only one.
const LINGER: Duration = Duration::from_millis(100);

const STRANGER: &str = "only the process's own user and root may attach";
const CROWDED: &str = "too many connections have sent no request. Try again";
const NO_SECRET: &str =
    "the request lacks its secret. Install the cargo-gmp that goes with its gmp";

pub(super) struct Acceptor {
    pub(super) socket: AttachSocket,
    /// The thread clears this under the same lock under which it has found the queue empty. So a
    /// connection whose event finds it set is still accepted.
    has_thread: Mutex<bool>,
}

impl Acceptor {
    pub(super) fn open() -> io::Result<Arc<Acceptor>> {
        Ok(Arc::new(Acceptor {
            socket: AttachSocket::open()?,
            has_thread: Mutex::new(false),
        }))
    }

    /// For each event of the socket. If the OS refuses a thread, the next connection tries again.
    pub(super) fn start(self: &Arc<Self>) {
        let (mut has_thread, acceptor) = (lock(&self.has_thread), Arc::downgrade(self));
        *has_thread = *has_thread || spawn_quiet("gmp-accept", move || run(&acceptor)).is_ok();
    }

    /// Answers the request that has come, if one has. Otherwise it gives the connection back.
    fn admit(&self, mut stream: UnixStream) -> Option<UnixStream> {
        let mut request = [0; LONGEST_REQUEST];
        let length = match stream.read(&mut request) {
            Ok(length) => length,
            Err(error) => return (error.kind() == ErrorKind::WouldBlock).then_some(stream),
        };
        let request = String::from_utf8_lossy(&request[..length]);
        match request
            .strip_prefix("gmp 2 ")
            .and_then(|it| it.split_once(' '))
        {
            Some((secret, rest)) if self.socket.is_secret(secret) => session::start(stream, rest),
            _ => session::refuse(&stream, NO_SECRET),
        }
        None
    }
}

fn run(acceptor: &Weak<Acceptor>) {
    let mut silent: VecDeque<(UnixStream, Instant)> = VecDeque::new();
    let mut last_accepted = Instant::now();
    while let Some(acceptor) = acceptor.upgrade() {
        let quiet_for = last_accepted.elapsed();
        let may_end = silent.is_empty() && quiet_for > LINGER;
        let has_thread = may_end.then(|| lock(&acceptor.has_thread));
        let accepted = acceptor.socket.listener.accept();
        if let (Some(mut has_thread), Err(error)) = (has_thread, &accepted) {
            // Any other error may pass, as a lack of descriptors does.
            if error.kind() == ErrorKind::WouldBlock || quiet_for > PATIENCE {
                *has_thread = false;
                return;
            }
        }
        if let Ok((stream, _)) = accepted {
            last_accepted = Instant::now();
            match is_own_user_or_root(&stream) && stream.set_nonblocking(true).is_ok() {
                true => silent.push_back((stream, last_accepted)),
                false => session::refuse(&stream, STRANGER),
            }
        } else {
            crate::sys::pause(PAUSE);
        }
        let patient = silent.drain(..).filter(|it| it.1.elapsed() < PATIENCE);
        silent = patient
            .filter_map(|(stream, since)| Some((acceptor.admit(stream)?, since)))
            .collect();
        for (oldest, _) in silent.drain(..silent.len().saturating_sub(MOST_SILENT)) {
            session::refuse(&oldest, CROWDED);
        }
    }
}
