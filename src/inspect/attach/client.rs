//! The two pipes to one `cargo gmp`.
//!
//! Only gmp's own threads write here. They have all signals blocked, so a client that has gone
//! cannot kill the program with `SIGPIPE`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::sys::{self, attach, output};

/// The time that a client has to send its request. One that was too slow rings again.
const TIME_TO_ASK: Duration = Duration::from_secs(2);

/// A client that takes longer to read on is dropped.
const TIME_TO_READ: Duration = Duration::from_secs(30);

const REQUEST_PERIOD: Duration = Duration::from_millis(5);

const LOOK_PERIOD: Duration = Duration::from_millis(100);

const LONGEST_REQUEST: usize = 64;

/// Ends an answer. To close the pipe is not enough while a forked child has a copy of it.
const END: &[u8] = b"\0\n";

/// Dropping any copy, or a write that fails, ends the answer for all.
#[derive(Clone)]
pub(super) struct Client {
    pipes: Arc<Pipes>,
    /// This copy has yet to say `ok`. Until then, dropping it leaves room for a refusal.
    owes_ok: bool,
}

struct Pipes {
    input: File,
    output: File,
    has_ended: AtomicBool,
}

impl Client {
    /// Shows new pipes under `key`, and waits for the request. Whoever has sent that could open
    /// them just now, which a ring does not prove: a forked child can ring.
    pub(super) fn accept(key: u64) -> io::Result<(Client, String)> {
        let ([mut input, _], [_, mut output]) = (attach::pipe()?, attach::pipe()?);
        let mut request = [0; LONGEST_REQUEST];
        // The clients' ends are closed, or a forked child would get them. Did one fork in between?
        let has_no_reader = (output.write(END)).is_err_and(|it| it.kind() == ErrorKind::BrokenPipe);
        if !has_no_reader || input.read(&mut request)? != 0 {
            return Err(ErrorKind::ResourceBusy.into());
        }
        let label = attach::label(&key.to_string(), &[&input, &output])?;
        let began = Instant::now();
        // `poll` does not wait on a pipe that has no writer.
        let length = loop {
            match input.read(&mut request) {
                Ok(length @ 1..) => break length,
                _ if began.elapsed() < TIME_TO_ASK => sys::pause(REQUEST_PERIOD),
                _ => return Err(ErrorKind::TimedOut.into()),
            }
        };
        drop(label);
        let pipes = Pipes {
            input,
            output,
            has_ended: AtomicBool::new(false),
        };
        let request = String::from_utf8_lossy(&request[..length]).into_owned();
        let (pipes, owes_ok) = (Arc::new(pipes), false);
        Ok((Client { pipes, owes_ok }, request))
    }

    /// A copy that says `ok` before its first write, for a caller who must not wait for the pipe.
    pub(super) fn with_ok_first(&self) -> Client {
        let (pipes, owes_ok) = (self.pipes.clone(), true);
        Client { pipes, owes_ok }
    }

    pub(super) fn say(&mut self, text: &str) -> io::Result<()> {
        self.write_all(format!("{text}\n").as_bytes())
    }

    /// Waits up to `limit` for the client to say stop or to go, or for the answer to end.
    pub(super) fn goes_on_after(&self, limit: Duration) -> bool {
        let pipes = &*self.pipes;
        !pipes.has_ended.load(Relaxed) && !attach::wait(&pipes.input, &pipes.output, limit)
    }

    pub(super) fn wait_for_the_end(&self) {
        while self.goes_on_after(LOOK_PERIOD) {}
    }

    fn write_in_time(&self, bytes: &[u8]) -> io::Result<usize> {
        let (mut pipe, began) = (&self.pipes.output, Instant::now());
        loop {
            match pipe.write(bytes) {
                Err(it) if it.kind() == ErrorKind::WouldBlock && began.elapsed() < TIME_TO_READ => {
                    output::wait_for_room(pipe, LOOK_PERIOD);
                }
                outcome => return outcome,
            }
        }
    }
}

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if std::mem::take(&mut self.owes_ok) {
            self.say("ok")?;
        }
        if self.pipes.has_ended.load(Relaxed) {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let written = self.write_in_time(bytes);
        written.inspect_err(|_| self.pipes.has_ended.store(true, Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if !self.owes_ok && !self.pipes.has_ended.swap(true, Relaxed) {
            let _gone = self.write_in_time(END);
        }
    }
}
