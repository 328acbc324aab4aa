use std::io::ErrorKind;

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{UnixDatagram, UnixListener, UnixStream};

use super::{is_pending, run};

#[test]
fn a_listener_serves_its_path_and_knows_its_peer() {
    run(async || {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        let mut client = UnixStream::connect_addr(&listener.local_addr()?).await?;
        let (mut server, peer) = listener.accept().await?;
        assert!(peer.is_unnamed());
        assert_eq!(client.peer_addr()?.as_pathname(), Some(&*path));
        if cfg!(target_os = "linux") {
            assert_eq!(server.peer_cred()?.pid(), Some(std::process::id() as i32));
        }
        client.write_all(b"last").await?;
        drop(client);
        assert_eq!(server.read_to_end(&mut Vec::new()).await?, 4);
        assert_eq!(
            server.write(b"x").await.unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn an_abstract_name_survives_the_trip_through_the_os() {
    run(async || {
        let name = format!("gmp\0test-{}", std::process::id());
        let listener = UnixListener::bind(format!("\0{name}"))?;
        let client = UnixStream::connect_addr(&listener.local_addr()?).await?;
        assert_eq!(
            client.peer_addr()?.as_abstract_name(),
            Some(name.as_bytes())
        );
        Ok(())
    });
}

#[test]
fn a_path_that_the_os_would_cut_short_is_refused() {
    run(async || {
        let directory = tempfile::tempdir()?;
        for name in ["cut\0here".to_owned(), "x".repeat(200)] {
            let refusal = UnixListener::bind(directory.path().join(name)).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
        }
        assert_eq!(directory.path().read_dir()?.count(), 0);
        Ok(())
    });
}

#[test]
fn a_datagram_names_its_sender() {
    run(async || {
        let directory = tempfile::tempdir()?;
        let [here, there] = ["here", "there"].map(|name| directory.path().join(name));
        let (named, receiver) = (UnixDatagram::bind(&here)?, UnixDatagram::bind(&there)?);
        named.send_to(b"1", &there).await?;
        UnixDatagram::unbound()?.send_to(b"2", &there).await?;
        assert_eq!(
            receiver.recv_from(&mut [0]).await?.1.as_pathname(),
            Some(&*here)
        );
        assert!(receiver.recv_from(&mut [0]).await?.1.is_unnamed());
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_sender_waits_for_room_in_the_queue() {
    run(async || {
        let (sender, receiver) = UnixDatagram::pair()?;
        let queued = (0..).take_while(|_| sender.try_send(b"x").is_ok()).count();
        assert!(is_pending(sender.send(b"last")));
        let last = gmp::spawn(async move { sender.send(b"last").await });
        for _ in 0..queued {
            assert_eq!(receiver.recv(&mut [0; 8]).await?, 1);
        }
        assert_eq!((receiver.recv(&mut [0; 8]).await?, last.await??), (4, 4));
        Ok(())
    });
}
