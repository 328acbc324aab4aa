//! `net`, over loopback.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::net::{TcpStream, UdpSocket, UnixDatagram, UnixStream, lookup_host};

use crate::fixtures::{KIB, MIB, listen, tcp_pair};
use crate::laps::Laps;

crate::rows! {
    "net/small-writes-in-a-row" in Task = 2.0 => small_writes;
    "net/read-to-end-1m" in Task = 1.0 => read_to_end;
    "net/tcp-echo-64" in Task, Main, One => async |laps| echo(laps, tcp_pair().await, 64).await;
    "net/tcp-echo-64k" in Task => async |laps| echo(laps, tcp_pair().await, 64 * KIB).await;
    "net/unix-echo-64" in Task, One => async |laps| echo(laps, UnixStream::pair().unwrap(), 64).await;
    "net/connect-and-accept" in Task, One => connect;
    "net/udp-echo" in Task => udp;
    "net/unix-datagram" in Task => datagrams;
    "net/pipe-4k" in Task => pipe;
    "net/lookup-localhost" in Task, One => lookup;
    "net/ready-and-try" in Task => ready_and_try;
}

async fn echo<S>(laps: Laps, (mut near, mut far): (S, S), length: usize)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    tokio::spawn(async move {
        let mut message = vec![0; length];
        while far.read_exact(&mut message).await.is_ok() {
            far.write_all(&message).await.unwrap();
        }
    });
    let (mut sent, mut answer) = (vec![0; length], vec![0; length]);
    for lap in laps {
        sent[0] = lap as u8;
        near.write_all(&sent).await.unwrap();
        near.read_exact(&mut answer).await.unwrap();
        assert_eq!(answer[0], sent[0]);
    }
}

/// A pipelined protocol: 16 requests go out one by one, and so do their answers.
async fn small_writes(laps: Laps) {
    let (near, far) = tcp_pair().await;
    let (mut near, mut far) = (BufReader::new(near), BufReader::new(far));
    tokio::spawn(async move {
        while let Ok(request) = far.read_u128().await {
            far.write_u128(request).await.unwrap();
        }
    });
    for _ in laps.of(16) {
        for request in 0..16 {
            near.write_u128(request).await.unwrap();
        }
        for request in 0..16 {
            assert_eq!(near.read_u128().await.unwrap(), request);
        }
    }
}

async fn read_to_end(laps: Laps) {
    let listener = listen().await;
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let bytes = vec![1; MIB];
        while let Ok((mut stream, _)) = listener.accept().await {
            stream.write_all(&bytes).await.unwrap();
        }
    });
    for _ in laps {
        let (mut stream, mut bytes) = (TcpStream::connect(address).await.unwrap(), Vec::new());
        assert_eq!(stream.read_to_end(&mut bytes).await.unwrap(), MIB);
    }
}

async fn connect(laps: Laps) {
    let listener = listen().await;
    let address = listener.local_addr().unwrap();
    for _ in laps {
        let (near, far) = tokio::join!(TcpStream::connect(address), listener.accept());
        let (near, (_far, peer)) = (near.unwrap(), far.unwrap());
        assert_eq!(near.local_addr().unwrap(), peer);
        // A reset, or closed connections would use up the ports.
        near.set_zero_linger().unwrap();
        drop(near);
    }
}

async fn udp(laps: Laps) {
    let bind = async || UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (near, far) = (bind().await, bind().await);
    near.connect(far.local_addr().unwrap()).await.unwrap();
    tokio::spawn(async move {
        let mut packet = [0; 64];
        while let Ok((length, peer)) = far.recv_from(&mut packet).await {
            far.send_to(&packet[..length], peer).await.unwrap();
        }
    });
    let mut packet = [0; 64];
    for _ in laps {
        near.send(&packet).await.unwrap();
        assert_eq!(near.recv(&mut packet).await.unwrap(), 64);
    }
}

async fn datagrams(laps: Laps) {
    let (near, far) = UnixDatagram::pair().unwrap();
    tokio::spawn(async move { while far.send(&[1; 64]).await.is_ok() {} });
    let mut packet = [0; 64];
    for _ in laps {
        assert_eq!(near.recv(&mut packet).await.unwrap(), 64);
    }
}

async fn pipe(laps: Laps) {
    let (mut sender, mut receiver) = pipe::pipe().unwrap();
    tokio::spawn(async move { while sender.write_all(&[1; 4 * KIB]).await.is_ok() {} });
    let mut piece = [0; 4 * KIB];
    for _ in laps {
        receiver.read_exact(&mut piece).await.unwrap();
    }
    assert_eq!(piece, [1; 4 * KIB]);
}

async fn ready_and_try(laps: Laps) {
    let ((near, far), mut message) = (tcp_pair().await, [0; 64]);
    for _ in laps {
        near.writable().await.unwrap();
        assert_eq!(near.try_write(&message).unwrap(), 64);
        while far.try_read(&mut message).is_err() {
            far.readable().await.unwrap();
        }
    }
}

async fn lookup(laps: Laps) {
    for _ in laps {
        let mut found = lookup_host("localhost:80").await.unwrap();
        assert!(found.next().unwrap().ip().is_loopback());
    }
}
