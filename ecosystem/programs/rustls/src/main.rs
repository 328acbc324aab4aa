//! TLS through tokio-rustls.

#![allow(
    deprecated,
    reason = "`ring` is not post-quantum, but it builds far sooner than the default"
)]

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use support::tls::{self, HOST, Identity};
use support::{at_once, check, listen, pattern};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, client};

#[tokio::main]
async fn main() -> Result<()> {
    let Identity { chain, key, roots } = tls::identity()?;
    let config: ServerConfig = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    let acceptor: TlsAcceptor = Arc::new(config).into();
    let (listener, address): (TcpListener, SocketAddr) = listen().await?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(echo(acceptor.clone(), stream));
        }
    });
    check![
        at_once(8, |seed| data_flows_both_ways_up_to_a_clean_close(
            address,
            roots.clone(),
            seed
        )),
        an_unknown_certificate_is_refused(address),
    ];
    Ok(())
}

async fn echo(acceptor: TlsAcceptor, stream: TcpStream) -> io::Result<()> {
    let (mut reader, mut writer) = io::split(acceptor.accept(stream).await?);
    io::copy(&mut reader, &mut writer).await?;
    writer.shutdown().await
}

async fn connect(
    address: SocketAddr,
    roots: Arc<RootCertStore>,
) -> Result<client::TlsStream<TcpStream>> {
    let config: ClientConfig = ClientConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream: TcpStream = TcpStream::connect(address).await?;
    let connector: TlsConnector = Arc::new(config).into();
    Ok(connector.connect(HOST.try_into()?, stream).await?)
}

async fn data_flows_both_ways_up_to_a_clean_close(
    address: SocketAddr,
    roots: Arc<RootCertStore>,
    seed: u32,
) -> Result<()> {
    let (mut reader, mut writer) = io::split(connect(address, roots).await?);
    let sent: Vec<u8> = pattern(seed, 1 << 20);
    let mut echoed: Vec<u8> = Vec::new();
    let send = async {
        writer.write_all(&sent).await?;
        writer.shutdown().await
    };
    tokio::try_join!(send, reader.read_to_end(&mut echoed))?;
    assert!(echoed == sent);
    Ok(())
}

async fn an_unknown_certificate_is_refused(address: SocketAddr) -> Result<()> {
    let error: io::Error = connect(address, tls::identity()?.roots)
        .await
        .expect_err("no trust")
        .downcast()?;
    assert_eq!(error.kind(), ErrorKind::InvalidData, "{error}");
    Ok(())
}
