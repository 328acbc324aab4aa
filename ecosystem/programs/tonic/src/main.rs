//! gRPC through tonic, with streams in each direction.

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use anyhow::Result;
use support::{LOOPBACK, at_once, check};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{self, Channel, Server};
use tonic::{Code, Request, Response, Status, Streaming};

include!(concat!(env!("OUT_DIR"), "/numbers.Numbers.rs"));

type Client = numbers_client::NumbersClient<Channel>;
type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Number {
    #[prost(uint32, tag = "1")]
    value: u32,
}

struct Service;

#[tonic::async_trait]
impl numbers_server::Numbers for Service {
    type CountStream = ReceiverStream<Result<Number, Status>>;
    type DoubleStream = Pin<Box<dyn Stream<Item = Result<Number, Status>> + Send>>;

    async fn stall(&self, _: Request<Number>) -> Answer<Number> {
        std::future::pending().await
    }

    async fn count(&self, request: Request<Number>) -> Answer<Self::CountStream> {
        let (sender, receiver) = mpsc::channel::<Result<Number, Status>>(4);
        tokio::spawn(async move {
            for value in 0..request.get_ref().value {
                sender
                    .send(Ok(Number { value }))
                    .await
                    .expect("the client reads to the end");
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn sum(&self, mut request: Request<Streaming<Number>>) -> Answer<Number> {
        let mut value: u32 = 0;
        while let Some(number) = request.get_mut().message().await? {
            value += number.value;
        }
        Ok(Response::new(Number { value }))
    }

    async fn double(&self, request: Request<Streaming<Number>>) -> Answer<Self::DoubleStream> {
        let double = |number: Result<Number, Status>| {
            Ok(Number {
                value: 2 * number?.value,
            })
        };
        Ok(Response::new(Box::pin(request.into_inner().map(double))))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let incoming: TcpIncoming = TcpIncoming::bind(LOOPBACK)?.with_nodelay(Some(true));
    let address: SocketAddr = incoming.local_addr()?;
    let (stay, stop) = oneshot::channel::<()>();
    let server: JoinHandle<Result<(), transport::Error>> = tokio::spawn(
        Server::builder()
            .add_service(numbers_server::NumbersServer::new(Service))
            .serve_with_incoming_shutdown(incoming, async { _ = stop.await }),
    );

    let client: Client = Client::connect(format!("http://{address}")).await?;
    check![
        at_once(8, |_| the_server_streams(client.clone())),
        at_once(8, |_| the_client_streams(client.clone())),
        at_once(8, |_| both_stream_in_turn(client.clone())),
        a_deadline_ends_a_call(client),
    ];
    drop(stay);
    Ok(server.await??)
}

async fn the_server_streams(mut client: Client) -> Result<()> {
    let mut numbers: Streaming<Number> = client.count(Number { value: 500 }).await?.into_inner();
    for value in 0..500 {
        assert_eq!(numbers.message().await?, Some(Number { value }));
    }
    assert_eq!(numbers.message().await?, None);
    Ok(())
}

async fn the_client_streams(mut client: Client) -> Result<()> {
    let numbers = tokio_stream::iter(1..=1000).map(|value| Number { value });
    assert_eq!(client.sum(numbers).await?.get_ref().value, 500_500);
    Ok(())
}

async fn both_stream_in_turn(mut client: Client) -> Result<()> {
    let (sender, receiver) = mpsc::channel::<Number>(1);
    let mut doubles: Streaming<Number> = client
        .double(ReceiverStream::new(receiver))
        .await?
        .into_inner();
    for value in 0..100 {
        sender.send(Number { value }).await?;
        assert_eq!(doubles.message().await?, Some(Number { value: 2 * value }));
    }
    drop(sender);
    assert_eq!(doubles.message().await?, None);
    Ok(())
}

async fn a_deadline_ends_a_call(mut client: Client) -> Result<()> {
    let mut request: Request<Number> = Request::new(Number::default());
    request.set_timeout(Duration::from_millis(20));
    let status: Status = client
        .stall(request)
        .await
        .expect_err("the call never ends");
    assert!(
        matches!(status.code(), Code::Cancelled | Code::DeadlineExceeded),
        "{status}"
    );
    Ok(())
}
