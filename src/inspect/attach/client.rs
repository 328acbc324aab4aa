//! The two pipes to one `cargo gmp`.
//!
//! Only gmp's own threads write here. They have all signals blocked, so a client that has gone
//! cannot kill the program with `SIGPIPE`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use crate::sys::{self, attach, output};

/// The time that a client has to send its request. One that was too slow rings again.
const TIME_TO_ASK: Duration = Duration::from_secs(2);

/// A client that takes longer to read on is dropped.
const TIME_TO_READ: Duration = Duration::from_secs(30);

const REQUEST_PERIOD: Duration = Duration::from_millis(5);

const LOOK_PERIOD: Duration = Duration::from_millis(10);

const LONGEST_REQUEST: usize = 64;

/// Ends an answer. To close the pipe is not enough while a forked child has a copy of it.
const END: &[u8] = b"\0\n";

/// The answer ends when the last copy is dropped.
#[derive(Clone)]
pub(super) struct Client(Arc<Pipes>);

struct Pipes {
    input: File,
    output: File,
    /// The writing of the answer's first line.
    head: Once,
    /// A write has failed, so no other is tried.
    is_broken: AtomicBool,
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
            head: Once::new(),
            is_broken: AtomicBool::new(false),
        };
        let request = String::from_utf8_lossy(&request[..length]).into_owned();
        Ok((Client(Arc::new(pipes)), request))
    }

    /// Sends the answer's first line, unless there has been one. Any other write implies `ok`.
    pub(super) fn begin(&self, head: &str) {
        let send = || drop(self.0.write(format!("{head}\n").as_bytes()));
        self.0.head.call_once(send);
    }

    pub(super) fn say(&mut self, text: &str) -> io::Result<()> {
        self.write_all(format!("{text}\n").as_bytes())
    }

    /// Waits a moment for the client to say stop or to go. False if it has.
    pub(super) fn wants_more(&self) -> bool {
        !self.0.is_broken.load(Relaxed) && !attach::wait(&self.0.input, &self.0.output, LOOK_PERIOD)
    }
}

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.begin("ok");
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pipes {
    /// The head and the end are short, and a pipe takes such a write whole.
    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let began = Instant::now();
        while !self.is_broken.load(Relaxed) {
            match (&self.output).write(bytes) {
                Err(it) if it.kind() == ErrorKind::WouldBlock && began.elapsed() < TIME_TO_READ => {
                    output::wait_for_room(&self.output, TIME_TO_READ);
                }
                Err(_) => self.is_broken.store(true, Relaxed),
                written => return written,
            }
        }
        Err(ErrorKind::BrokenPipe.into())
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        let _gone = self.write(END);
    }
}
