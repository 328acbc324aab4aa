//! hyper, as a client and as a server.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response, server, upgrade};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_util::io::ReaderStream;

use crate::fixtures::{KIB, file_of, listen, tcp_pair};
use crate::laps::Laps;
use crate::load;

const CLIENTS: usize = 32;
const PAGE: &[u8] = &[b'x'; 200];

type Connection = http1::SendRequest<Empty<Bytes>>;

async fn serve<F, B>(
    handler: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) -> SocketAddr
where
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let listener = listen().await;
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let handler = handler.clone();
            let service = service_fn(move |request| {
                let response = handler(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            let builder = server::conn::http1::Builder::new();
            let connection = builder.serve_connection(TokioIo::new(stream), service);
            tokio::spawn(connection.with_upgrades());
        }
    });
    address
}

async fn connect(address: SocketAddr) -> Connection {
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection.with_upgrades());
    sender
}

async fn check(response: Response<Incoming>, length: usize) {
    assert!(response.status().is_success());
    let (mut body, mut received) = (response.into_body(), 0);
    while let Some(frame) = body.frame().await {
        received += frame.unwrap().data_ref().map_or(0, Bytes::len);
    }
    assert_eq!(received, length);
}

/// Asks the server at `address` for pages of this `length`.
async fn browse(laps: Laps, address: SocketAddr, length: usize) {
    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        clients.push((connect(address).await, length));
    }
    load(laps, clients, |(mut connection, length)| async move {
        connection.ready().await.unwrap();
        let response = connection.send_request(Request::default()).await;
        check(response.unwrap(), length).await;
        (connection, length)
    })
    .await;
}

async fn page(_: Request<Incoming>) -> Response<Full<Bytes>> {
    Response::new(PAGE.into())
}

pub async fn http1(laps: Laps) {
    browse(laps, serve(page).await, PAGE.len()).await;
}

/// Streams a file as hyper's example does, with its length in the header.
pub async fn files(laps: Laps, length: usize) {
    let file = file_of(length);
    let path: Arc<std::path::Path> = file.path().into();
    let handler = move |_| {
        let path = path.clone();
        async move {
            let file = File::open(path).await.unwrap();
            let length = file.metadata().await.unwrap().len();
            let body = StreamBody::new(ReaderStream::new(file).map_ok(Frame::data));
            let response = Response::builder().header("content-length", length);
            response.body(body).unwrap()
        }
    };
    browse(laps, serve(handler).await, length).await;
}

pub async fn reverse_proxy(laps: Laps) {
    let origin: hyper::Uri = format!("http://{}/", serve(page).await).parse().unwrap();
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let handler = move |mut request: Request<Incoming>| {
        *request.uri_mut() = origin.clone();
        let response = client.request(request);
        async { response.await.unwrap() }
    };
    browse(laps, serve(handler).await, PAGE.len()).await;
}

pub async fn http2(laps: Laps) {
    let (near, far) = tcp_pair().await;
    let service = service_fn(async |request| Ok::<_, Infallible>(page(request).await));
    let builder = server::conn::http2::Builder::new(TokioExecutor::new());
    tokio::spawn(builder.serve_connection(TokioIo::new(far), service));
    let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(near));
    let (sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    load(laps, vec![sender; CLIENTS], |mut sender| async move {
        let request = Request::get("http://localhost/").body(Empty::<Bytes>::new());
        let response = sender.send_request(request.unwrap()).await;
        check(response.unwrap(), PAGE.len()).await;
        sender
    })
    .await;
}

/// Downloads of 256 KiB, through a proxy's `CONNECT`.
pub async fn tunnel(laps: Laps) {
    const LENGTH: usize = 256 * KIB;
    let proxy = serve(async |request| {
        let (mut back, mut origin) = tcp_pair().await;
        tokio::spawn(async move {
            let download = vec![1; LENGTH];
            while origin.read_u8().await.is_ok() && origin.write_all(&download).await.is_ok() {}
        });
        tokio::spawn(async move {
            let mut front = TokioIo::new(upgrade::on(request).await.unwrap());
            copy_bidirectional(&mut front, &mut back).await
        });
        Response::new(Empty::<Bytes>::new())
    });
    let (proxy, mut clients) = (proxy.await, Vec::new());
    for _ in 0..4 {
        let request = Request::connect("origin:443").body(Empty::new()).unwrap();
        let response = connect(proxy).await.send_request(request).await.unwrap();
        let tunnel = TokioIo::new(upgrade::on(response).await.unwrap());
        clients.push((tunnel, vec![0; LENGTH]));
    }
    load(laps, clients, |(mut tunnel, mut download)| async move {
        download[LENGTH - 1] = 0;
        tunnel.write_u8(0).await.unwrap();
        tunnel.read_exact(&mut download).await.unwrap();
        assert_eq!(download[LENGTH - 1], 1);
        (tunnel, download)
    })
    .await;
}
