use std::sync::Arc;

use futures::future::try_join_all;
use gmp::net::UdpSocket;

use super::{is_pending, run};

async fn pair() -> std::io::Result<(UdpSocket, UdpSocket)> {
    let (left, right) = (
        UdpSocket::bind("127.0.0.1:0").await?,
        UdpSocket::bind("127.0.0.1:0").await?,
    );
    left.connect(right.local_addr()?).await?;
    right.connect(left.local_addr()?).await?;
    Ok((left, right))
}

#[test]
fn datagrams_behind_one_event_all_arrive_with_their_bounds() {
    run(async || {
        let (left, right) = pair().await?;
        for datagram in [&b"one"[..], b"", b"far too long", b"2"] {
            left.send(datagram).await?;
        }
        for length in [3, 0, 8, 1] {
            let received = right.recv(&mut [0; 8]).await;
            if cfg!(windows) && length == 8 {
                const WSAEMSGSIZE: i32 = 10040;
                assert_eq!(received.unwrap_err().raw_os_error(), Some(WSAEMSGSIZE));
            } else {
                assert_eq!(received?, length);
            }
        }
        assert!(is_pending(right.recv(&mut [0; 8])));
        Ok(())
    });
}

#[test]
fn peeking_leaves_the_datagram_and_names_its_sender() {
    run(async || {
        let (left, right) = pair().await?;
        left.send(b"ping").await?;
        assert_eq!(right.peek_sender().await?, left.local_addr()?);
        assert_eq!(right.peek_from(&mut [0; 8]).await?, (4, left.local_addr()?));
        let mut heard = b">".to_vec();
        assert_eq!(
            right.recv_buf_from(&mut heard).await?,
            (4, left.local_addr()?)
        );
        assert_eq!(heard, b">ping");
        Ok(())
    });
}

#[test]
fn each_of_many_receivers_gets_one_datagram() {
    run(async || {
        let (left, right) = pair().await?;
        let right = Arc::new(right);
        let receivers: Vec<_> = (0..16)
            .map(|_| right.clone())
            .map(|socket| {
                gmp::spawn(async move {
                    let mut byte = [0];
                    socket.recv(&mut byte).await.unwrap();
                    byte[0]
                })
            })
            .collect();
        for byte in 0..16 {
            gmp::task::yield_now().await;
            left.send(&[byte]).await?;
        }
        let mut heard = try_join_all(receivers).await?;
        heard.sort();
        assert_eq!(heard, Vec::from_iter(0..16));
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_refusal_wakes_the_receiver_and_then_passes() {
    run(async || {
        let (left, right) = pair().await?;
        // `right` keeps its port, but now hears only itself.
        right.connect(right.local_addr()?).await?;
        let (mut buf, mut other) = ([0; 8], [0; 8]);
        let (received, sent) = futures::join!(left.recv(&mut buf), left.send(b"anyone?"));
        assert_eq!(
            (received.unwrap_err().kind(), sent?),
            (std::io::ErrorKind::ConnectionRefused, 7)
        );
        assert!(is_pending(left.recv(&mut buf)));
        right.send_to(b"here", left.local_addr()?).await?;
        assert_eq!(left.recv(&mut other).await?, 4);
        Ok(())
    });
}
