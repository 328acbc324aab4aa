use std::io::{ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::sync::Arc;

use futures::future::{try_join, try_join_all};
use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{TcpListener, TcpSocket, TcpStream};

use super::{is_pending, run, tcp_pair};

#[test]
fn bytes_arrive_in_order_whatever_the_sizes_of_reads_and_writes() {
    run(async || {
        let mut rng = fastrand::Rng::with_seed(1);
        let sent: Vec<u8> = (0..3_000_000).map(|_| rng.u8(..)).collect();
        let (mut client, server) = tcp_pair().await?;
        let echo = gmp::spawn(async move {
            let (mut reader, mut writer) = server.into_split();
            gmp::io::copy(&mut reader, &mut writer).await
        });
        let (mut reader, mut writer) = client.split();
        let write = async {
            let (mut rng, mut left) = (fastrand::Rng::with_seed(2), &sent[..]);
            while !left.is_empty() {
                let size = (1 << rng.usize(..21)).min(left.len());
                left = &left[writer.write(&left[..size]).await?..];
            }
            writer.shutdown().await
        };
        let read = async {
            let (mut heard, mut buf) = (Vec::new(), vec![0; 1 << 16]);
            loop {
                match reader.read(&mut buf[..1 << rng.usize(..17)]).await? {
                    0 => return Ok(heard),
                    count => heard.extend_from_slice(&buf[..count]),
                }
            }
        };
        assert!(try_join(write, read).await?.1 == sent);
        assert_eq!(echo.await??, sent.len() as u64);
        Ok(())
    });
}

#[test]
fn the_end_is_seen_when_it_arrives_with_the_last_bytes() {
    run(async || {
        for half_close in [false, true] {
            let (mut client, mut server) = tcp_pair().await?;
            assert!(is_pending(server.read(&mut [0; 64])));
            client.write_all(b"last").await?;
            client.shutdown().await?;
            let _open = half_close.then_some(client);
            assert_eq!(server.read(&mut [0; 64]).await?, 4);
            assert_eq!(server.read(&mut [0; 64]).await?, 0);
            assert_eq!(server.read(&mut [0; 64]).await?, 0);
        }
        Ok(())
    });
}

#[test]
fn a_half_closed_stream_still_carries_the_answer() {
    run(async || {
        let (client, mut server) = tcp_pair().await?;
        let (mut reader, writer) = client.into_split();
        drop(writer);
        assert_eq!(server.read(&mut [0]).await?, 0);
        server.write_u8(42).await?;
        assert_eq!(reader.read_u8().await?, 42);
        Ok(())
    });
}

#[test]
#[cfg(all(target_os = "linux", not(gmp_portable_poller)))]
fn a_half_close_shows_in_the_readiness() {
    use gmp::io::Interest;

    run(async || {
        let (client, mut server) = tcp_pair().await?;
        server.shutdown().await?;
        assert!(client.ready(Interest::READABLE).await?.is_read_closed());
        assert!(!client.ready(Interest::WRITABLE).await?.is_write_closed());
        Ok(())
    });
}

#[test]
fn a_reset_wakes_both_a_reader_and_a_blocked_writer() {
    run(async || {
        let (client, server) = tcp_pair().await?;
        let (mut reader, mut writer) = client.into_split();
        let block = vec![0; 1 << 16];
        while writer.try_write(&block).is_ok() {}
        let reading = gmp::spawn(async move { reader.read(&mut [0]).await });
        let writing = gmp::spawn(async move {
            loop {
                if let Err(error) = writer.write(&block).await {
                    return error.kind();
                }
            }
        });
        gmp::task::yield_now().await;
        server.set_zero_linger()?;
        drop(server);
        // The OS reports the reset once, to whichever asks first.
        match (reading.await?.map_err(|error| error.kind()), writing.await?) {
            (Err(ErrorKind::ConnectionReset), _) | (Ok(0), ErrorKind::ConnectionReset) => Ok(()),
            other => panic!("{other:?}"),
        }
    });
}

#[test]
fn a_reused_descriptor_inherits_no_readiness() {
    run(async || {
        for _ in 0..100 {
            let (mut client, mut server) = tcp_pair().await?;
            assert!(is_pending(client.readable()));
            server.write_u8(1).await?;
            assert_eq!(client.read_u8().await?, 1);
            // Leaves an event that nobody has collected.
            drop(server);
        }
        Ok(())
    });
}

#[test]
fn connect_tries_each_address_and_reports_the_last_failure() {
    run(async || {
        // Bound, so that nobody else has the port, but not listening.
        let deaf = TcpSocket::new_v4()?;
        deaf.bind("127.0.0.1:0".parse().unwrap())?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let addresses = [deaf.local_addr()?, listener.local_addr()?];
        assert_eq!(
            TcpStream::connect(&addresses[..]).await?.peer_addr()?,
            addresses[1]
        );
        let failure =
            async |list: &[SocketAddr]| TcpStream::connect(list).await.unwrap_err().kind();
        assert_eq!(failure(&addresses[..1]).await, ErrorKind::ConnectionRefused);
        assert_eq!(failure(&[]).await, ErrorKind::InvalidInput);
        assert_eq!(
            TcpListener::bind(addresses[1]).await.unwrap_err().kind(),
            ErrorKind::AddrInUse
        );
        Ok(())
    });
}

#[test]
fn many_tasks_accept_from_one_listener() {
    run(async || {
        let listener = Arc::new(TcpListener::bind("127.0.0.1:0").await?);
        assert!(is_pending(listener.accept()));
        let acceptors: Vec<_> = (0..20)
            .map(|_| listener.clone())
            .map(|listener| gmp::spawn(async move { listener.accept().await?.0.write_u8(7).await }))
            .collect();
        for _ in 0..20 {
            assert_eq!(
                TcpStream::connect(listener.local_addr()?)
                    .await?
                    .read_u8()
                    .await?,
                7
            );
        }
        try_join_all(acceptors).await?.into_iter().collect()
    });
}

#[test]
fn a_short_peek_leaves_the_stream_readable() {
    run(async || {
        let (mut client, mut server) = tcp_pair().await?;
        server.write_all(b"abc").await?;
        assert_eq!(client.peek(&mut [0; 16]).await?, 3);
        assert_eq!(client.read(&mut [0; 16]).await?, 3);
        Ok(())
    });
}

#[test]
fn more_slices_than_the_os_takes_make_a_short_write_that_does_not_stall() {
    run(async || {
        let (mut client, mut server) = tcp_pair().await?;
        let mut slices = vec![IoSlice::new(b"x"); 3000];
        let mut left = &mut slices[..];
        while !left.is_empty() {
            let written = client.write_vectored(left).await?;
            IoSlice::advance_slices(&mut left, written);
        }
        server.read_exact(&mut [0; 3000]).await.map(drop)
    });
}

#[test]
fn slices_arrive_in_order_whether_or_not_they_are_small_enough_to_join() {
    run(async || {
        let (mut client, mut server) = tcp_pair().await?;
        for length in [2, 511, 512, 513, 2000] {
            let sent: Vec<u8> = (0..length).map(|n| (n % 251) as u8).collect();
            let (head, body) = sent.split_at(length / 3);
            let slices = [head, b"", body].map(IoSlice::new);
            assert_eq!(client.write_vectored(&slices).await?, length);
            let mut received = vec![0; length];
            server.read_exact(&mut received).await?;
            assert_eq!(received, sent);
        }
        Ok(())
    });
}

#[test]
fn only_the_halves_of_one_stream_reunite_and_that_sends_no_end() {
    run(async || {
        let (client, server) = tcp_pair().await?;
        let ((client_in, client_out), (server_in, server_out)) =
            (client.into_split(), server.into_split());
        let refused = client_in.reunite(server_out).unwrap_err();
        let (mut client, mut server) = (
            refused.0.reunite(client_out).unwrap(),
            refused.1.reunite(server_in).unwrap(),
        );
        client.write_u8(5).await?;
        assert_eq!(server.read_u8().await?, 5);
        Ok(())
    });
}

#[test]
fn a_stream_goes_to_std_and_back_with_its_data() {
    run(async || {
        let (mut client, server) = tcp_pair().await?;
        client.write_u8(9).await?;
        server.peek(&mut [0]).await?;
        assert_eq!(TcpStream::from_std(server.into_std()?)?.read_u8().await?, 9);
        Ok(())
    });
}

#[test]
fn options_read_back_as_they_were_set() {
    run(async || {
        let socket = TcpSocket::new_v4()?;
        assert!(!socket.keepalive()? && !socket.nodelay()? && !socket.reuseaddr()?);
        socket.set_keepalive(true)?;
        socket.set_nodelay(true)?;
        socket.set_reuseaddr(true)?;
        socket.set_recv_buffer_size(20_000)?;
        assert!(socket.keepalive()? && socket.nodelay()? && socket.reuseaddr()?);
        assert!((20_000..=40_000).contains(&socket.recv_buffer_size()?));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let stream = socket.connect(listener.local_addr()?).await?;
        stream.set_ttl(9)?;
        assert_eq!((stream.nodelay()?, stream.ttl()?), (true, 9));
        Ok(())
    });
}

#[test]
fn a_stream_works_with_the_futures_traits() {
    run(async || {
        let (mut client, mut server) = tcp_pair().await?;
        futures::AsyncWriteExt::write_all(&mut client, b"hello").await?;
        futures::AsyncWriteExt::close(&mut client).await?;
        let mut heard = Vec::new();
        futures::AsyncReadExt::read_to_end(&mut server, &mut heard).await?;
        assert_eq!(heard, b"hello");
        Ok(())
    });
}

#[test]
fn a_socket_that_is_always_ready_still_makes_its_task_yield() {
    run(async || {
        let (client, mut server) = tcp_pair().await?;
        drop(client);
        assert_eq!(server.read(&mut [0]).await?, 0);
        let spinner = gmp::spawn(async move {
            (0..1000)
                .take_while(|_| !is_pending(server.read(&mut [0])))
                .count()
        });
        assert!(spinner.await? <= 128);
        Ok(())
    });
}
