//! Peers that leave in each way, from another thread, so that it races with the reader.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{self, Shutdown};
use std::thread;

use futures::future::try_join_all;
use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{TcpListener, TcpStream};

use crate::support::on_each_runtime;

const ROUNDS: usize = 200;

/// Lets `peer` and `serve` have a connection for each round. Both are told which it is.
fn rounds<F>(peer: fn(net::TcpStream, usize) -> io::Result<()>, serve: fn(TcpStream, usize) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    on_each_runtime(async move || {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let peers = thread::spawn(move || {
            (0..ROUNDS).try_for_each(|round| {
                let mut stream = net::TcpStream::connect(address)?;
                stream.read_exact(&mut [0])?;
                peer(stream, round)
            })
        });
        let mut servers = Vec::new();
        for round in 0..ROUNDS {
            let mut stream = listener.accept().await?.0;
            stream.write_u8(0).await?;
            servers.push(gmp::spawn(serve(stream, round)));
        }
        try_join_all(servers)
            .await?
            .into_iter()
            .try_for_each(|served| served)?;
        peers.join().unwrap()
    });
}

#[test]
fn a_reset_ends_a_read_with_its_error() {
    rounds(
        |stream, _| socket2::SockRef::from(&stream).set_linger(Some(Default::default())),
        |mut stream, _| async move {
            let error = stream.read(&mut [0; 8]).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
            Ok(())
        },
    );
}

#[test]
fn a_peer_that_has_half_closed_gets_its_answer() {
    rounds(
        |mut stream, round| {
            stream.write_all(&vec![1; round])?;
            stream.shutdown(Shutdown::Write)?;
            assert_eq!(io::read_to_string(stream)?, round.to_string());
            Ok(())
        },
        |mut stream, _| async move {
            let len = stream.read_to_end(&mut Vec::new()).await?;
            stream.write_all(len.to_string().as_bytes()).await
        },
    );
}

#[test]
fn the_last_bytes_and_the_close_both_arrive() {
    rounds(
        |mut stream, round| stream.write_all(&vec![round as u8; round]),
        |mut stream, round| async move {
            // So roomy that each read is short, which usually means that no more is there.
            let mut got = Vec::with_capacity(4096);
            stream.read_to_end(&mut got).await?;
            assert_eq!(got, vec![round as u8; round]);
            Ok(())
        },
    );
}

#[cfg(unix)]
#[test]
fn a_descriptor_whose_number_is_reused_at_once_gets_only_its_own_events() {
    use std::os::fd::AsRawFd;

    use futures::FutureExt;
    use gmp::io::Interest;
    use gmp::net::UnixStream;

    async fn churn() -> io::Result<()> {
        let mut numbers = std::collections::BTreeSet::new();
        for round in 0..2000 {
            let (mut ours, theirs) = UnixStream::pair()?;
            numbers.insert(ours.as_raw_fd());
            gmp::task::yield_now().await;
            if let Some(ready) = ours.ready(Interest::READABLE).now_or_never() {
                assert!(!ready?.is_read_closed(), "that was its predecessor");
            }
            theirs.into_std()?.write_all(&u32::to_be_bytes(round))?;
            // Every other one goes with its hang-up still uncollected, or in a poller's hands.
            if round % 2 == 0 {
                assert_eq!(ours.read_u32().await?, round);
            }
        }
        assert!(numbers.len() < 2000);
        Ok(())
    }
    on_each_runtime(async || {
        let churners = try_join_all((0..4).map(|_| gmp::spawn(churn()))).await?;
        churners.into_iter().collect()
    });
}
