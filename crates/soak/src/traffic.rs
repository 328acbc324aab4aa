//! Seeded bytes through sockets and files, each checked when it arrives.

use std::io;
use std::net::SocketAddr;

use fastrand::Rng;
use gmp::io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt};
use gmp::net::{TcpListener, TcpSocket, TcpStream};

use crate::ledger::spawn;

/// Small, so that writers have to wait.
const SEND_BUFFER: u32 = 4096;

pub fn noise(rng: &mut Rng) -> Vec<u8> {
    let most: usize = 1 << rng.u32(..16);
    let mut bytes: Vec<u8> = vec![0; rng.usize(1..=most)];
    rng.fill(&mut bytes);
    bytes
}

/// Cuts `bytes` into a few dozen pieces at most.
fn pieces(bytes: &[u8], mut rng: Rng) -> impl Iterator<Item = &[u8]> {
    let most: usize = 1 + bytes.len() / rng.usize(1..20);
    let mut rest: &[u8] = bytes;
    std::iter::from_fn(move || {
        let piece: &[u8];
        (piece, rest) = rest.split_at(rng.usize(1..=most).min(rest.len()));
        (!piece.is_empty()).then_some(piece)
    })
}

async fn send(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8], rng: Rng) -> io::Result<()> {
    for piece in pieces(bytes, rng) {
        to.write_all(piece).await?;
    }
    to.flush().await
}

async fn expect(from: &mut (impl AsyncRead + Unpin), bytes: &[u8], rng: Rng) -> io::Result<()> {
    for piece in pieces(bytes, rng) {
        let mut got: Vec<u8> = vec![0; piece.len()];
        from.read_exact(&mut got).await?;
        assert!(got == piece, "bytes have arrived changed or out of order");
    }
    Ok(())
}

pub async fn echo(stream: TcpStream) -> io::Result<u64> {
    stream.set_nodelay(true)?;
    let (mut reader, mut writer) = stream.into_split();
    gmp::io::copy(&mut reader, &mut writer).await
}

/// Its close is a reset. A port that lingers after each would soon use them all up.
pub async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let socket: TcpSocket = TcpSocket::new_v4()?;
    socket.set_send_buffer_size(SEND_BUFFER)?;
    let stream: TcpStream = socket.connect(address).await?;
    stream.set_nodelay(true)?;
    stream.set_zero_linger()?;
    Ok(stream)
}

/// Sends `bytes` to an echo, and checks what comes back meanwhile.
pub async fn exchange(stream: &mut TcpStream, bytes: &[u8], rng: &mut Rng) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    let (cuts, other_cuts): (Rng, Rng) = (rng.fork(), rng.fork());
    gmp::try_join!(
        send(&mut writer, bytes, cuts),
        expect(&mut reader, bytes, other_cuts)
    )
    .map(drop)
}

pub async fn over_tcp(mut rng: Rng) -> io::Result<()> {
    let listener: TcpListener = TcpListener::bind("127.0.0.1:0").await?;
    let address: SocketAddr = listener.local_addr()?;
    let server = spawn(async move { echo(listener.accept().await?.0).await });
    let mut client: TcpStream = connect(address).await?;
    for _ in 0..rng.u32(1..4) {
        exchange(&mut client, &noise(&mut rng), &mut rng).await?;
    }
    drop(client);
    server.await?.map(drop).or_else(|error| match error.kind() {
        io::ErrorKind::ConnectionReset => Ok(()),
        _ => Err(error),
    })
}

/// One way, with the close right behind the last byte.
pub async fn over_a_pair(mut rng: Rng) -> io::Result<()> {
    #[cfg(unix)]
    let (mut writer, mut reader) = gmp::net::UnixStream::pair()?;
    #[cfg(not(unix))]
    let (mut writer, mut reader) = gmp::io::duplex(SEND_BUFFER as usize);
    let bytes: Vec<u8> = noise(&mut rng);
    let (copy, cuts): (Vec<u8>, Rng) = (bytes.clone(), rng.fork());
    let sender = spawn(async move { send(&mut writer, &copy, cuts).await });
    expect(&mut reader, &bytes, rng).await?;
    assert_eq!(reader.read(&mut [0]).await?, 0, "a byte too many");
    sender.await?
}

pub async fn through_a_file(mut rng: Rng) -> io::Result<()> {
    let mut file: gmp::fs::File = tempfile::tempfile()?.into();
    let bytes: Vec<u8> = noise(&mut rng);
    send(&mut file, &bytes, rng.fork()).await?;
    file.rewind().await?;
    expect(&mut file, &bytes, rng).await
}
