//! An axum server, called through reqwest.

mod finding;
mod troubled;

use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{future, thread};

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use reqwest::{Client, Response, blocking};
use serde::{Deserialize, Serialize};
use support::{at_once, check, listen, pattern};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::{self, JoinHandle};

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Order {
    id: u32,
    prices: Vec<u32>,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Bill {
    id: u32,
    total: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    if std::env::args().nth(1).is_some_and(|it| it == "troubled") {
        return troubled::serve().await;
    }
    let server: Server = Server::start(
        Router::new()
            .route("/bill", post(bill))
            .route("/echo", post(async |body: Body| body))
            .route("/large", get(async || pattern(0, 2 << 20)))
            .route("/never", get(future::pending::<()>)),
    )
    .await?;
    // A proxy in the environment would take the requests off loopback.
    let client: Client = Client::builder().no_proxy().build()?;
    check![
        json_answers_reach_their_own_callers(&client, &server),
        a_body_streams_both_ways_at_once(&client, &server),
        a_request_times_out(&client, &server),
        the_blocking_client_works_from_a_thread_and_a_closure(&server),
        more_handlers_than_workers_can_block(&client),
        shutdown_waits_for_a_request_under_way(&client),
        finding::one_run_names_the_line_of_every_stall(&client),
        finding::a_running_service_tells_of_its_deadlock_and_its_leak(&client),
        finding::a_profile_tells_how_two_functions_share_the_cpu(&client),
    ];
    Ok(())
}

async fn bill(Json(order): Json<Order>) -> Json<Bill> {
    Json(Bill {
        id: order.id,
        total: order.prices.iter().sum(),
    })
}

struct Server {
    address: SocketAddr,
    /// Dropping it starts a graceful shutdown.
    stay: oneshot::Sender<()>,
    task: JoinHandle<io::Result<()>>,
}

impl Server {
    async fn start(router: Router) -> Result<Server> {
        let (listener, address): (TcpListener, SocketAddr) = listen().await?;
        let (stay, stop) = oneshot::channel::<()>();
        let serve = axum::serve(listener, router).with_graceful_shutdown(async { _ = stop.await });
        let task: JoinHandle<io::Result<()>> = tokio::spawn(serve.into_future());
        Ok(Server {
            address,
            stay,
            task,
        })
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

async fn json_answers_reach_their_own_callers(client: &Client, server: &Server) -> Result<()> {
    at_once(32, |caller| {
        let (client, url): (Client, String) = (client.clone(), server.url("/bill"));
        async move {
            for id in caller * 10..caller * 10 + 10 {
                let order: Order = Order {
                    id,
                    prices: vec![id, 5],
                };
                let bill: Bill = client.post(&url).json(&order).send().await?.json().await?;
                assert_eq!(bill, Bill { id, total: id + 5 });
            }
            Ok(())
        }
    })
    .await
}

/// No piece is sent until the one before has come back, so nothing can pass by buffering.
async fn a_body_streams_both_ways_at_once(client: &Client, server: &Server) -> Result<()> {
    let (upload, mut pieces) = mpsc::channel::<io::Result<Vec<u8>>>(1);
    let body: reqwest::Body =
        reqwest::Body::wrap_stream(stream::poll_fn(move |context| pieces.poll_recv(context)));
    upload.send(Ok(pattern(0, 50_000))).await?;
    let response: Response = client.post(server.url("/echo")).body(body).send().await?;
    let mut download = response.bytes_stream();
    for seed in 0..10 {
        if seed > 0 {
            upload.send(Ok(pattern(seed, 50_000))).await?;
        }
        let mut echoed: Vec<u8> = Vec::new();
        while echoed.len() < 50_000 {
            let piece: Bytes = download.next().await.context("the body ends early")??;
            echoed.extend_from_slice(&piece);
        }
        assert!(echoed == pattern(seed, 50_000));
    }
    drop(upload);
    assert!(download.next().await.is_none());
    Ok(())
}

async fn a_request_times_out(client: &Client, server: &Server) -> Result<()> {
    let request = client
        .get(server.url("/never"))
        .timeout(Duration::from_millis(20));
    assert!(request.send().await.is_err_and(|error| error.is_timeout()));
    Ok(())
}

/// That client runs a current-thread runtime of its own, on a thread of its own.
async fn the_blocking_client_works_from_a_thread_and_a_closure(server: &Server) -> Result<()> {
    let url: String = server.url("/large");
    let fetch = move || -> Result<()> {
        let client: blocking::Client = blocking::Client::builder().no_proxy().build()?;
        let mut body: Vec<u8> = Vec::new();
        client.get(&url).send()?.read_to_end(&mut body)?;
        assert!(body == pattern(0, 2 << 20));
        Ok(())
    };
    let on_a_thread: thread::JoinHandle<Result<()>> = thread::spawn(fetch.clone());
    task::spawn_blocking(fetch.clone()).await??;
    tokio::spawn(async { task::block_in_place(fetch) }).await??;
    on_a_thread.join().expect("the thread does not panic")
}

/// Each handler blocks its thread until all have come. Only a retake lets the later ones start.
async fn more_handlers_than_workers_can_block(client: &Client) -> Result<()> {
    let count: usize = Handle::current().metrics().num_workers() + 4;
    let meet = async |State(all): State<Arc<Barrier>>| {
        all.wait();
        "met"
    };
    let router: Router = Router::new()
        .route("/", get(meet))
        .with_state(Arc::new(Barrier::new(count)));
    let server: Server = Server::start(router).await?;
    at_once(count as u32, |_| {
        let sent = client.get(server.url("/")).send();
        async move {
            assert_eq!(sent.await?.text().await?, "met");
            Ok(())
        }
    })
    .await
}

async fn shutdown_waits_for_a_request_under_way(client: &Client) -> Result<()> {
    let steps: Arc<[Notify; 2]> = Arc::default();
    let [arrived, released]: &[Notify; 2] = &steps;
    let hold = async |State(steps): State<Arc<[Notify; 2]>>| {
        let [arrived, released]: &[Notify; 2] = &steps;
        arrived.notify_one();
        released.notified().await;
        "finished"
    };
    let server: Server = Server::start(
        Router::new()
            .route("/", get(hold))
            .with_state(steps.clone()),
    )
    .await?;
    let request: JoinHandle<reqwest::Result<Response>> =
        tokio::spawn(client.get(server.url("/")).send());
    arrived.notified().await;

    drop(server.stay);
    while TcpStream::connect(server.address).await.is_ok() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert!(!server.task.is_finished());
    released.notify_one();
    assert_eq!(request.await??.text().await?, "finished");
    Ok(server.task.await??)
}
