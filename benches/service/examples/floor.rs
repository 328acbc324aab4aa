//! The least that a server can do: one thread, one epoll loop, and no runtime.
//!
//! It answers what begins with `GET` with as many bytes as the axum service's `/json`, and echoes
//! all else. It trusts its client to send one small request at a time.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};

const JSON: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 27\r\n\
    date: Thu, 01 Jan 1970 00:00:00 GMT\r\n\r\n{\"message\":\"Hello, World!\"}";
const LISTENER: u64 = u64::MAX;

fn main() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("listening on {}", listener.local_addr()?);
    // SAFETY: the call takes no pointer.
    let epoll = unsafe { libc::epoll_create1(0) };
    watch(epoll, &listener, libc::EPOLLIN, LISTENER)?;

    let mut streams: Vec<TcpStream> = Vec::new();
    let mut events = [libc::epoll_event { events: 0, u64: 0 }; 1024];
    let mut buffer = [0; 1024];
    loop {
        // SAFETY: `events` has room for as many as are asked for.
        let count = unsafe { libc::epoll_wait(epoll, events.as_mut_ptr(), events.len() as _, -1) };
        for key in events[..count.max(0) as usize].iter().map(|it| it.u64) {
            if key == LISTENER {
                let (stream, _) = listener.accept()?;
                let key = streams.len() as u64;
                watch(epoll, &stream, libc::EPOLLIN | libc::EPOLLET, key)?;
                streams.push(stream);
                continue;
            }
            let stream = &mut streams[key as usize];
            let length = stream.read(&mut buffer)?;
            let request = &buffer[..length];
            let is_http = request.starts_with(b"GET");
            stream.write_all(if is_http { JSON } else { request })?;
        }
    }
}

fn watch(epoll: RawFd, socket: &impl AsRawFd, flags: i32, key: u64) -> io::Result<()> {
    let mut event = libc::epoll_event {
        events: flags as u32,
        u64: key,
    };
    // SAFETY: `event` is valid for the call.
    match unsafe { libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, socket.as_raw_fd(), &mut event) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
