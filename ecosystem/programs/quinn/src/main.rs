//! QUIC through quinn, which drives its own UDP socket and leans on timers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use quinn::{
    ClientConfig, Connection, ConnectionError, Endpoint, RecvStream, SendStream, ServerConfig,
    TransportConfig,
};
use support::tls::{self, HOST, Identity};
use support::{LOOPBACK, at_once, check, pattern};
use tokio::time::{self, Interval};

#[tokio::main]
async fn main() -> Result<()> {
    let Identity { chain, key, roots } = tls::identity()?;
    let server: Endpoint = Endpoint::server(ServerConfig::with_single_cert(chain, key)?, LOOPBACK)?;
    let client: Endpoint = Endpoint::client(LOOPBACK)?;
    let connect = async |config: ClientConfig| -> Result<(Connection, Connection)> {
        tokio::try_join!(
            async {
                Ok(client
                    .connect_with(config, server.local_addr()?, HOST)?
                    .await?)
            },
            async {
                Ok(server
                    .accept()
                    .await
                    .context("the endpoint closed")?
                    .await?)
            },
        )
    };

    let mut config: ClientConfig = ClientConfig::with_root_certificates(roots)?;
    let (near, far): (Connection, Connection) = connect(config.clone()).await?;
    tokio::spawn(echo_streams(far.clone()));
    check![
        at_once(16, |seed| a_stream_is_echoed(near.clone(), seed)),
        a_datagram_arrives(&near, &far),
        a_close_carries_its_reason(near, far),
    ];

    // Long enough for the handshake on a busy machine.
    let mut transport: TransportConfig = TransportConfig::default();
    transport.max_idle_timeout(Some(Duration::from_secs(2).try_into()?));
    config.transport_config(Arc::new(transport));
    let (near, far): (Connection, Connection) = connect(config).await?;
    check![an_idle_connection_times_out(near, far)];
    tokio::join!(client.wait_idle(), server.wait_idle());
    Ok(())
}

async fn echo_streams(connection: Connection) {
    while let Ok((mut send, mut receive)) = connection.accept_bi().await {
        tokio::spawn(async move {
            tokio::io::copy(&mut receive, &mut send).await?;
            anyhow::Ok(send.finish()?)
        });
    }
}

async fn a_stream_is_echoed(connection: Connection, seed: u32) -> Result<()> {
    let (mut send, mut receive): (SendStream, RecvStream) = connection.open_bi().await?;
    let sent: Vec<u8> = pattern(seed, 200_000);
    let ((), echoed): ((), Vec<u8>) = tokio::try_join!(
        async {
            send.write_all(&sent).await?;
            anyhow::Ok(send.finish()?)
        },
        async { Ok(receive.read_to_end(sent.len()).await?) },
    )?;
    assert!(echoed == sent);
    Ok(())
}

/// Datagrams may be lost, so it sends until one gets through.
async fn a_datagram_arrives(near: &Connection, far: &Connection) -> Result<()> {
    let mut again: Interval = time::interval(Duration::from_millis(50));
    loop {
        tokio::select! {
            _ = again.tick() => near.send_datagram("hello".into())?,
            datagram = far.read_datagram() => {
                assert_eq!(datagram?, "hello");
                return Ok(());
            }
        }
    }
}

async fn a_close_carries_its_reason(near: Connection, far: Connection) -> Result<()> {
    near.close(7u8.into(), b"done");
    match far.closed().await {
        ConnectionError::ApplicationClosed(close) => {
            assert_eq!(
                (close.error_code, &close.reason[..]),
                (7u8.into(), &b"done"[..])
            );
            Ok(())
        }
        other => Err(other.into()),
    }
}

async fn an_idle_connection_times_out(near: Connection, far: Connection) -> Result<()> {
    assert_eq!(near.closed().await, ConnectionError::TimedOut);
    assert_eq!(far.closed().await, ConnectionError::TimedOut);
    Ok(())
}
