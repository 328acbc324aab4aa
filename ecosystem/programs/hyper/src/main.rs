//! hyper over HTTP/2, with many streams on one connection.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{self as client, SendRequest};
use hyper::server::conn::http2 as server;
use hyper::service::service_fn;
use hyper::{Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use support::{at_once, check, listen, pattern};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

type Sender = SendRequest<Full<Bytes>>;

/// For each request to `/hang`, a channel that closes when the handler is dropped.
type Hanging = mpsc::Receiver<()>;

#[tokio::main]
async fn main() -> Result<()> {
    let (listener, address): (TcpListener, SocketAddr) = listen().await?;
    let (report, mut hanging) = mpsc::unbounded_channel::<Hanging>();
    let server: JoinHandle<Result<()>> = tokio::spawn(serve(listener, report));

    let stream: TcpStream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    // Small windows make the two ends wait for each other often.
    let (sender, connection): (Sender, _) = client::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(Duration::from_millis(10))
        .keep_alive_timeout(Duration::from_secs(600))
        .initial_stream_window_size(16 << 10)
        .handshake(TokioIo::new(stream))
        .await?;
    let connection: JoinHandle<hyper::Result<()>> = tokio::spawn(connection);

    check![
        streams_share_the_connection(&sender),
        dropping_a_request_drops_its_handler(sender.clone(), &mut hanging),
        streams_share_the_connection(&sender),
    ];
    drop(sender);
    connection.await??;
    server.await?
}

async fn serve(listener: TcpListener, report: mpsc::UnboundedSender<Hanging>) -> Result<()> {
    let (stream, _): (TcpStream, SocketAddr) = listener.accept().await?;
    stream.set_nodelay(true)?;
    let service = service_fn(|request| echo(request, report.clone()));
    Ok(server::Builder::new(TokioExecutor::new())
        .initial_stream_window_size(16 << 10)
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

async fn echo(
    request: Request<Incoming>,
    report: mpsc::UnboundedSender<Hanging>,
) -> Result<Response<Incoming>, Infallible> {
    if request.uri().path() == "/hang" {
        let (_alive, hanging) = mpsc::channel::<()>(1);
        report.send(hanging).expect("the client is listening");
        std::future::pending::<()>().await;
    }
    Ok(Response::new(request.into_body()))
}

fn post(path: &str, body: Vec<u8>) -> Result<Request<Full<Bytes>>> {
    Ok(Request::post(format!("http://localhost{path}")).body(Full::from(body))?)
}

async fn streams_share_the_connection(sender: &Sender) -> Result<()> {
    at_once(50, |seed| {
        let mut sender: Sender = sender.clone();
        async move {
            let body: Vec<u8> = pattern(seed, 70_000);
            let response: Response<Incoming> =
                sender.send_request(post("/", body.clone())?).await?;
            assert_eq!(response.version(), Version::HTTP_2);
            assert!(response.collect().await?.to_bytes() == body);
            Ok(())
        }
    })
    .await
}

async fn dropping_a_request_drops_its_handler(
    mut sender: Sender,
    hanging: &mut mpsc::UnboundedReceiver<Hanging>,
) -> Result<()> {
    let mut handler: Hanging = tokio::select! {
        answer = sender.send_request(post("/hang", Vec::new())?) => panic!("it answered {answer:?}"),
        handler = hanging.recv() => handler.context("the server has gone")?,
    };
    assert_eq!(handler.recv().await, None);
    Ok(())
}
