//! Servers, proxies and clients, over TCP on loopback. An item is a request and its answer.

use std::net::SocketAddr;
use std::thread;

use super::actors::ask;
use super::harness::{current_thread, in_task, spawn_each, start, sum};
use super::rt;
use super::rt::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, BufWriter, copy_bidirectional};
use super::rt::net::{TcpListener, TcpStream};
use super::rt::sync::{mpsc, oneshot};
use super::rt::task::{LocalSet, spawn_local};
use crate::shape::{Job, Sample};
use crate::work::Work;

const CLIENTS: u64 = 8;

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn accept(listener: &TcpListener) -> TcpStream {
    let (stream, _) = listener.accept().await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

async fn connect(server: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(server).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// Sends each line back, until the stream ends.
async fn serve(stream: TcpStream, work: Work) {
    let mut stream = BufReader::new(stream);
    let mut line = String::new();
    while stream.read_line(&mut line).await.unwrap() > 0 {
        work.on(line.len() as u64);
        stream.write_all(line.as_bytes()).await.unwrap();
        line.clear();
    }
}

async fn run_clients(job: Job, server: SocketAddr) {
    let each = job.share(CLIENTS);
    let clients = spawn_each(CLIENTS, |_| async move {
        let mut stream = BufReader::new(connect(server).await);
        for item in 0..each {
            let (request, mut answer) = (format!("{item}\n"), String::new());
            stream.write_all(request.as_bytes()).await.unwrap();
            stream.read_line(&mut answer).await.unwrap();
            assert_eq!(answer, request);
        }
        each
    });
    assert_eq!(sum(clients).await, job.items);
}

pub async fn proxy(job: Job) {
    let ((front, front_address), (back, back_address)) = (listen().await, listen().await);
    start(async move {
        for _ in 0..CLIENTS {
            start(serve(accept(&back).await, job.work));
        }
    });
    let relays = start(async move {
        let mut relays = Vec::new();
        for _ in 0..CLIENTS {
            let mut client = accept(&front).await;
            relays.push(start(async move {
                let mut server = connect(back_address).await;
                let (up, down) = copy_bidirectional(&mut client, &mut server).await.unwrap();
                u64::from(up == down)
            }));
        }
        sum(relays).await
    });
    run_clients(job, front_address).await;
    assert_eq!(relays.await.unwrap(), CLIENTS);
}

/// The server has a thread, a `current_thread` runtime and a `LocalSet` of its own, as in actix.
pub fn local_server(job: Job) -> Sample {
    let (started, address) = oneshot::channel();
    let (stop, mut stopping) = oneshot::channel::<()>();
    let server = thread::spawn(move || {
        LocalSet::new().block_on(&current_thread(), async {
            let (listener, address) = listen().await;
            started.send(address).unwrap();
            loop {
                rt::select! {
                    stream = accept(&listener) => drop(spawn_local(serve(stream, job.work))),
                    _ = &mut stopping => return,
                }
            }
        })
    });
    let address = address.blocking_recv().unwrap();
    let sample = in_task(job, |job| run_clients(job, address));
    drop(stop);
    server.join().unwrap();
    sample
}

/// Callers share one connection, with a task that writes and one that reads, as with Redis.
pub async fn multiplexed_client(job: Job) {
    const CALLERS: u64 = 16;
    let (listener, address) = listen().await;
    start(async move { serve(accept(&listener).await, job.work.of(0)).await });
    let (reader, writer) = connect(address).await.into_split();
    let (client, mut requests) = mpsc::channel(32);
    let (sent, mut in_flight) = mpsc::unbounded_channel::<oneshot::Sender<u64>>();
    start(async move {
        let mut writer = BufWriter::new(writer);
        while let Some((item, reply)) = requests.recv().await {
            sent.send(reply).unwrap();
            writer
                .write_all(format!("{item}\n").as_bytes())
                .await
                .unwrap();
            if requests.is_empty() {
                writer.flush().await.unwrap();
            }
        }
    });
    start(async move {
        let mut lines = BufReader::new(reader).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            let reply = in_flight.recv().await.unwrap();
            reply.send(line.parse().unwrap()).unwrap();
        }
    });
    let each = job.share(CALLERS);
    let callers = spawn_each(CALLERS, |_| {
        let client = client.clone();
        async move {
            for item in 0..each {
                assert_eq!(job.work.on(ask(&client, item).await), item);
            }
            each
        }
    });
    assert_eq!(sum(callers).await, job.items);
}
