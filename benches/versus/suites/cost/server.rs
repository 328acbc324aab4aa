//! Runs one of the servers in `benches/service`.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::os;
use crate::suites::package::scratch;

/// A running service, which ends when this is dropped.
pub struct Server {
    child: Child,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(program: &Path) -> io::Result<Server> {
        let mut child: Child = Command::new(program)
            .arg("0")
            // It is killed, and so leaves its temporary folder behind.
            .env("TMPDIR", scratch("service"))
            .stdout(Stdio::piped())
            .spawn()?;
        let mut line: String = String::new();
        BufReader::new(child.stdout.take().expect("piped")).read_line(&mut line)?;
        let mut server: Server = Server {
            child,
            address: ([127, 0, 0, 1], 0).into(),
        };
        server.address = (line.trim().strip_prefix("listening on "))
            .and_then(|address| address.parse().ok())
            .ok_or_else(|| {
                io::Error::other(format!("the server did not start: it said {line:?}"))
            })?;
        Ok(server)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// User and system time, of all its threads.
    pub fn cpu_time(&self) -> io::Result<Duration> {
        os::cpu_time(self.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
