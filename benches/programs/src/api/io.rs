//! `io`: its adapters over memory, and its copies between every kind of stream.

use std::hint::black_box;
use std::io::Cursor;

use tokio::fs::File;
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::TcpStream;

use crate::fixtures::{KIB, MIB, file_of, tcp_pair};
use crate::laps::Laps;

crate::rows! {
    "io/copy-tcp-to-tcp" in Task = 3.0, One = 3.0 => |laps| relay(laps, false);
    "io/copy-bidirectional" in Task = 3.0 => |laps| relay(laps, true);
    "io/copy-file-to-tcp" in Task = 3.0, One = 3.0 => file_to_socket;
    "io/read-until-2k" in Task = 1.0 => |laps| read_until(laps, 2 * KIB);
    "io/lines-2k" in Task = 1.0 => |laps| lines(laps, 2 * KIB);
    "io/read-until-40" in Task => |laps| read_until(laps, 40);
    "io/lines-40" in Task => |laps| lines(laps, 40);
    "io/read-line-80" in Task => read_line;
    "io/copy-memory-100" in Task => |laps| copy_in_memory(laps, 100);
    "io/copy-memory-1m" in Task => |laps| copy_in_memory(laps, MIB);
    "io/copy-buf-1m" in Task => copy_buf;
    "io/copy-small-messages" in Task => relay_messages;
    "io/duplex-64" in Task, One => |laps| duplex(laps, 64);
    "io/duplex-64k" in Task => |laps| duplex(laps, 64 * KIB);
    "io/read-u32-buffered" in Task => read_numbers;
    "io/write-u32-buffered" in Task => write_numbers;
    "io/read-to-end-1m" in Task => read_to_end;
    "io/read-to-string-4k" in Task => read_to_string;
    "io/take-and-chain" in Task => take_and_chain;
    "io/split-halves" in Task => halves;
    "io/copy-tcp-to-file" in Task => socket_to_file;
}

/// Reads `length` bytes, in pieces as large as `room`.
async fn drain(source: &mut TcpStream, room: &mut [u8], mut length: usize) {
    while length > 0 {
        let read = source.read(room).await.unwrap();
        assert!(read > 0);
        length -= read;
    }
}

/// Keeps `sink` full until its peer goes away.
fn flood(mut sink: TcpStream) {
    tokio::spawn(async move {
        let bytes = vec![7; 256 * KIB];
        while sink.write_all(&bytes).await.is_ok() {}
    });
}

/// The two outer ends of a connection that passes through a relay.
pub async fn through_relay(both_ways: bool) -> (TcpStream, TcpStream) {
    let ((client, mut front), (mut back, server)) = (tcp_pair().await, tcp_pair().await);
    tokio::spawn(async move {
        match both_ways {
            true => drop(io::copy_bidirectional(&mut front, &mut back).await),
            false => drop(io::copy(&mut front, &mut back).await),
        }
    });
    (client, server)
}

async fn relay(laps: Laps, both_ways: bool) {
    let (client, mut server) = through_relay(both_ways).await;
    flood(client);
    let mut room = vec![0; 256 * KIB];
    for _ in laps {
        for _ in 0..4 {
            server.read_exact(&mut room).await.unwrap();
        }
    }
    assert!(room.iter().all(|byte| *byte == 7));
}

async fn relay_messages(laps: Laps) {
    let (mut client, mut server) = through_relay(true).await;
    for lap in laps {
        client.write_u64(lap).await.unwrap();
        let request = server.read_u64().await.unwrap();
        server.write_u64(request).await.unwrap();
        assert_eq!(client.read_u64().await.unwrap(), lap);
    }
}

async fn file_to_socket(laps: Laps) {
    let (path, mut room) = (file_of(MIB), vec![0; 256 * KIB]);
    let (mut near, mut far) = tcp_pair().await;
    for _ in laps {
        let mut file = File::open(&path).await.unwrap();
        let (copied, ()) = tokio::join!(
            io::copy(&mut file, &mut near),
            drain(&mut far, &mut room, MIB)
        );
        assert_eq!(copied.unwrap(), MIB as u64);
    }
}

async fn socket_to_file(laps: Laps) {
    let (path, (near, mut far)) = (file_of(0), tcp_pair().await);
    flood(near);
    for _ in laps {
        let mut file = File::options().write(true).open(&path).await.unwrap();
        let copied = io::copy(&mut (&mut far).take(MIB as u64), &mut file).await;
        assert_eq!(copied.unwrap(), MIB as u64);
    }
}

const LINES: u64 = 100;

fn text(line: usize) -> Vec<u8> {
    ("x".repeat(line - 1) + "\n").repeat(LINES as usize).into()
}

async fn read_until(laps: Laps, length: usize) {
    let (text, mut line) = (text(length), Vec::new());
    for _ in laps.of(LINES) {
        let mut reader = BufReader::new(&text[..]);
        for _ in 0..LINES {
            line.clear();
            assert_eq!(reader.read_until(b'\n', &mut line).await.unwrap(), length);
        }
    }
}

async fn lines(laps: Laps, length: usize) {
    let text = text(length);
    for _ in laps.of(LINES) {
        let mut lines = BufReader::new(&text[..]).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            assert_eq!(line.len(), length - 1);
        }
    }
}

async fn read_line(laps: Laps) {
    let (text, mut line) = (text(80), String::new());
    for _ in laps.of(LINES) {
        let mut reader = BufReader::new(&text[..]);
        for _ in 0..LINES {
            line.clear();
            assert_eq!(reader.read_line(&mut line).await.unwrap(), 80);
        }
    }
}

async fn copy_in_memory(laps: Laps, length: usize) {
    let (from, mut to) = (vec![1; length], Vec::new());
    for _ in laps {
        to.clear();
        io::copy(&mut &from[..], &mut to).await.unwrap();
        assert_eq!(black_box(&to).len(), length);
    }
}

async fn copy_buf(laps: Laps) {
    let (from, mut to) = (vec![1; MIB], Vec::new());
    for _ in laps {
        to.clear();
        let mut reader = BufReader::new(&from[..]);
        io::copy_buf(&mut reader, &mut to).await.unwrap();
        assert_eq!(black_box(&to).len(), MIB);
    }
}

async fn duplex(laps: Laps, length: usize) {
    let (mut near, mut far) = io::duplex(16 * KIB);
    tokio::spawn(async move {
        let mut message = vec![0; length];
        while far.read_exact(&mut message).await.is_ok() {
            far.write_all(&message).await.unwrap();
        }
    });
    let mut message = vec![0; length];
    for lap in laps {
        message[0] = lap as u8;
        near.write_all(&message).await.unwrap();
        near.read_exact(&mut message).await.unwrap();
        assert_eq!(message[0], lap as u8);
    }
}

async fn read_numbers(laps: Laps) {
    let mut reader = BufReader::new(io::repeat(1));
    for _ in laps {
        assert_eq!(reader.read_u32().await.unwrap(), 0x0101_0101);
    }
}

async fn write_numbers(laps: Laps) {
    let mut writer = BufWriter::new(io::sink());
    for lap in laps {
        writer.write_u32(lap as u32).await.unwrap();
        black_box(writer.buffer());
    }
}

async fn read_to_end(laps: Laps) {
    let from = vec![1; MIB];
    for _ in laps {
        let mut to = Vec::new();
        Cursor::new(&from).read_to_end(&mut to).await.unwrap();
        assert_eq!(black_box(to).len(), MIB);
    }
}

async fn read_to_string(laps: Laps) {
    let from = vec![b'x'; 4 * KIB];
    for _ in laps {
        let mut to = String::new();
        (&from[..]).read_to_string(&mut to).await.unwrap();
        assert_eq!(black_box(to).len(), from.len());
    }
}

async fn halves(laps: Laps) {
    let (mut reader, mut writer) = io::split(io::join(io::repeat(1), io::sink()));
    let mut message = [0; 64];
    for _ in laps {
        reader.read_exact(&mut message).await.unwrap();
        writer.write_all(black_box(&message)).await.unwrap();
    }
}

async fn take_and_chain(laps: Laps) {
    let (head, body, mut message) = ([1; 16], [2; 200], [0; 128]);
    for _ in laps {
        let mut reader = black_box(&head[..]).chain(black_box(&body[..]).take(112));
        reader.read_exact(&mut message).await.unwrap();
        assert_eq!(black_box(&message)[127], 2);
    }
}
