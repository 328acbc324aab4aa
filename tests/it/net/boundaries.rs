//! Linux ends a read at some marks in a stream. The bytes behind one need no further event.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::{mem, net, os::unix};

use gmp::io::{AsyncRead, AsyncReadExt, Interest};
use gmp::net::{TcpListener, TcpStream, UnixListener, UnixStream};

use super::run;

async fn assert_gets(mut stream: impl AsyncRead + Unpin, expected: &[u8]) -> io::Result<()> {
    let (mut all, mut buffer) = (Vec::new(), [0; 64]);
    while all.len() < expected.len() {
        let count = stream.read(&mut buffer).await?;
        assert_ne!(count, 0);
        all.extend_from_slice(&buffer[..count]);
    }
    assert_eq!(all, expected);
    Ok(())
}

/// Sends `head`, with a descriptor, and `tail`.
fn send_past_a_descriptor(socket: &impl AsRawFd) {
    let mut control = [0_u64; 3];
    let mut data = libc::iovec {
        iov_base: b"head".as_ptr().cast_mut().cast(),
        iov_len: 4,
    };
    // SAFETY: `control` has room for one descriptor, and all pointers are valid for the call.
    unsafe {
        let mut message: libc::msghdr = mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&mut data, 1);
        message.msg_control = control.as_mut_ptr().cast();
        message.msg_controllen = libc::CMSG_SPACE(4) as _;
        let header = &mut *libc::CMSG_FIRSTHDR(&message);
        header.cmsg_len = libc::CMSG_LEN(4) as _;
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        let descriptor = libc::CMSG_DATA(header).cast::<libc::c_int>();
        descriptor.write(libc::STDERR_FILENO);
        assert_eq!(libc::sendmsg(socket.as_raw_fd(), &message, 0), 4);
    }
    send(socket, b"tail", 0);
}

fn send(socket: &impl AsRawFd, bytes: &[u8], flags: libc::c_int) {
    // SAFETY: the buffer is valid for its length.
    let sent = unsafe {
        libc::send(
            socket.as_raw_fd(),
            bytes.as_ptr().cast(),
            bytes.len(),
            flags,
        )
    };
    assert_eq!(sent, bytes.len() as isize);
}

#[test]
fn bytes_behind_a_descriptor_are_read_however_the_stream_was_made() {
    run(async || {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        let client = UnixStream::connect(&path).await?;
        let (one, other) = unix::net::UnixStream::pair()?;
        let adopted = [one, other].map(|end| {
            end.set_nonblocking(true).unwrap();
            UnixStream::from_std(end).unwrap()
        });
        for (one, other) in [
            (client, listener.accept().await?.0),
            UnixStream::pair()?,
            adopted.into(),
        ] {
            let mut ends = [one, other];
            ends.iter().for_each(send_past_a_descriptor);
            for end in &mut ends {
                // A yield ends after a look at the events, which leaves none to come.
                gmp::task::yield_now().await;
                assert_gets(end, b"headtail").await?;
            }
        }
        Ok(())
    });
}

#[test]
fn each_packet_of_an_adopted_packet_socket_is_read() {
    run(async || {
        let (mut ends, kind) = ([0; 2], libc::SOCK_SEQPACKET | libc::SOCK_NONBLOCK);
        // SAFETY: the call writes two new descriptors, which nobody else owns.
        let [mut peer, ours] = unsafe {
            let kind = kind | libc::SOCK_CLOEXEC;
            assert_eq!(
                libc::socketpair(libc::AF_UNIX, kind, 0, ends.as_mut_ptr()),
                0
            );
            ends.map(|end| unix::net::UnixStream::from_raw_fd(end))
        };
        peer.write_all(b"head")?;
        peer.write_all(b"tail")?;
        assert_gets(UnixStream::from_std(ours)?, b"headtail").await
    });
}

#[test]
fn bytes_behind_urgent_data_are_read_whether_or_not_that_has_been_taken() {
    run(async || {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        for takes_it in [false, true] {
            let peer = net::TcpStream::connect(listener.local_addr()?)?;
            peer.set_nodelay(true)?;
            send(&peer, b"head!", libc::MSG_OOB);
            send(&peer, b"tail", 0);
            let ours = TcpStream::from_std(listener.accept().await?.0.into_std()?)?;
            let ready = ours.ready(Interest::READABLE | Interest::PRIORITY).await?;
            assert!(!ready.is_priority());
            if takes_it {
                let (socket, mut byte) = (ours.as_raw_fd(), 0_u8);
                // SAFETY: the buffer is valid for its length.
                unsafe { libc::recv(socket, (&raw mut byte).cast(), 1, libc::MSG_OOB) };
                assert_eq!(byte, b'!');
            }
            assert_gets(ours, b"headtail").await?;
        }
        Ok(())
    });
}
