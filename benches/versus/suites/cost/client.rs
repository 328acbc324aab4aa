//! A client that keeps its connections, and can load a server for a few milliseconds at a time.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::os::Epoll;

const PATIENCE: Duration = Duration::from_secs(10);

/// Each answer ends with a brace, as the echo of this and the service's JSON do, and has no other.
pub const ECHO: &[u8] = b"{ sixty-four bytes that are to come back just as they were sent}";
pub const JSON: &[u8] = b"GET /json HTTP/1.1\r\nHost: localhost\r\n\r\n";

pub struct Client {
    request: &'static [u8],
    streams: Vec<TcpStream>,
    epoll: Epoll,
    buffer: [u8; 512],
}

impl Client {
    pub fn connect(server: SocketAddr, count: usize, request: &'static [u8]) -> io::Result<Self> {
        let mut client = Self {
            request,
            streams: Vec::new(),
            epoll: Epoll::new()?,
            buffer: [0; 512],
        };
        for key in 0..count {
            let stream = TcpStream::connect(server)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            client.streams.push(stream);
            // To wait for an answer keeps the server's backlog from overflowing.
            client.ask(key)?;
        }
        Ok(client)
    }

    fn ask(&mut self, key: usize) -> io::Result<()> {
        self.streams[key].write_all(self.request)?;
        read_answer(&self.streams[key], &mut self.buffer)
    }

    /// Readies the client for [`flood`](Self::flood).
    pub fn watch_all(&self) -> io::Result<()> {
        (self.streams.iter().enumerate()).try_for_each(|(key, it)| self.epoll.watch(it, key))
    }

    /// Asks again on each connection as soon as it has its answer. Returns the number of requests.
    pub fn flood(&mut self, length: Duration) -> io::Result<u64> {
        let end = Instant::now() + length;
        (self.streams.iter()).try_for_each(|mut stream| stream.write_all(self.request))?;
        let (mut asked, mut answered) = (self.streams.len() as u64, 0);
        while answered < asked {
            let goes_on = Instant::now() < end;
            for key in self.epoll.wait(PATIENCE)? {
                read_answer(&self.streams[key], &mut self.buffer)?;
                answered += 1;
                if goes_on {
                    self.streams[key].write_all(self.request)?;
                    asked += 1;
                }
            }
        }
        Ok(answered)
    }

    /// Asks `rate` times a second, on each connection in turn. Returns the number of requests.
    pub fn pace(&mut self, length: Duration, rate: u32) -> io::Result<u64> {
        let period = Duration::from_secs(1) / rate;
        let count = length.div_duration_f64(period) as usize;
        let mut due = Instant::now();
        for key in (0..self.streams.len()).cycle().take(count) {
            // A sleep would end later than the next request is due.
            while Instant::now() < due {}
            // A request that is late moves the rest: to catch up would be a flood.
            due = Instant::now() + period;
            self.ask(key)?;
        }
        Ok(count as u64)
    }
}

fn read_answer(mut stream: &TcpStream, buffer: &mut [u8]) -> io::Result<()> {
    loop {
        match stream.read(buffer)?.checked_sub(1) {
            None => return Err(io::Error::other("the server has closed a connection")),
            Some(last) if buffer[last] == b'}' => return Ok(()),
            Some(_) => {}
        }
    }
}
