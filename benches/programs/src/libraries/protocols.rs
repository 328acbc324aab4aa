//! A codec, websockets and gRPC, each over loopback.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Message, protocol::Role};
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tonic::transport::{Endpoint, Server, server::TcpIncoming};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::fixtures::{listen, tcp_pair};
use crate::laps::Laps;
use crate::load;

const MESSAGE: &str = "a message of sixty-four bytes, as a quote or a line of chat is..";

/// Clients keep 16 requests in flight, and the server sends each answer when it has it.
pub async fn codec(laps: Laps) {
    let mut clients = Vec::new();
    for _ in 0..4 {
        let (near, far) = tcp_pair().await;
        let mut far = Framed::new(far, LengthDelimitedCodec::new());
        tokio::spawn(async move {
            while let Some(Ok(request)) = far.next().await {
                far.send(request.freeze()).await.unwrap();
            }
        });
        clients.push(Framed::new(near, LengthDelimitedCodec::new()));
    }
    load(laps, clients, |mut client| async move {
        for _ in 0..16 {
            client.send(Bytes::from(MESSAGE)).await.unwrap();
        }
        for _ in 0..16 {
            assert_eq!(client.next().await.unwrap().unwrap(), MESSAGE);
        }
        client
    })
    .await;
}

/// Bursts of 8 messages go out to 32 subscribers.
pub async fn websockets(laps: Laps) {
    let (feed, mut clients) = (broadcast::Sender::<Message>::new(16), Vec::new());
    for _ in 0..32 {
        let ((near, far), mut feed) = (tcp_pair().await, feed.subscribe());
        let mut far = WebSocketStream::from_raw_socket(far, Role::Server, None).await;
        tokio::spawn(async move {
            while let Ok(message) = feed.recv().await {
                far.send(message).await.unwrap();
            }
        });
        clients.push(WebSocketStream::from_raw_socket(near, Role::Client, None).await);
    }
    for _ in laps.of(32 * 8) {
        let receive = |mut client: WebSocketStream<_>| async move {
            for _ in 0..8 {
                assert_eq!(client.next().await.unwrap().unwrap().len(), MESSAGE.len());
            }
            client
        };
        let tasks: JoinSet<_> = clients.into_iter().map(receive).collect();
        for _ in 0..8 {
            feed.send(MESSAGE.into()).unwrap();
        }
        clients = tasks.join_all().await;
    }
}

/// The calls that tonic's generated code makes, for a method that echoes a string.
pub async fn grpc(laps: Laps) {
    let codec = ProstCodec::<String, String>::default;
    let service = service_fn(move |request| async move {
        let echo = service_fn(async |request: Request<String>| {
            Ok::<_, Status>(Response::new(request.into_inner()))
        });
        let mut server = tonic::server::Grpc::new(codec());
        Ok::<_, Infallible>(server.unary(echo, request).await)
    });
    let listener = listen().await;
    let address = format!("http://{}", listener.local_addr().unwrap());
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    let channel = Endpoint::from_shared(address).unwrap().connect().await;
    let clients = vec![tonic::client::Grpc::new(channel.unwrap()); 32];
    load(laps, clients, |mut client| async move {
        client.ready().await.unwrap();
        let (request, path) = (Request::new(MESSAGE.into()), "/Echo/Say".parse().unwrap());
        let answer = client.unary(request, path, ProstCodec::<String, String>::default());
        assert_eq!(answer.await.unwrap().into_inner(), MESSAGE);
        client
    })
    .await;
}
