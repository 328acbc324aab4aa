//! TCP on loopback.

use std::net::SocketAddr;

use super::harness::{sum_of_tasks, time_task};
use super::rt;
use super::rt::io::{AsyncReadExt, AsyncWriteExt};
use super::rt::net::{TcpListener, TcpStream};
use crate::workload::Setup;

pub type Message = [u8; 64];

/// Clients and server share the runtime. An operation is a round trip, on any connection.
pub fn echo(setup: Setup, connections: u64, trips_each: u64) -> Vec<f64> {
    let connections: u64 = connections * setup.crowd;
    time_task(setup, trips_each, |trips| async move {
        let server: SocketAddr = start_echo_server(connections).await;
        sum_of_tasks(connections, |_| client(server, trips)).await
    })
}

/// Starts a server that accepts this many connections, and echoes on each until it closes.
pub async fn start_echo_server(connections: u64) -> SocketAddr {
    let listener: TcpListener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address: SocketAddr = listener.local_addr().unwrap();
    rt::spawn(async move {
        for _ in 0..connections {
            rt::spawn(serve(listener.accept().await.unwrap().0));
        }
    });
    address
}

async fn serve(mut stream: TcpStream) {
    stream.set_nodelay(true).unwrap();
    let mut buffer: [u8; 1024] = [0; 1024];
    loop {
        match stream.read(&mut buffer).await.unwrap() {
            0 => return,
            length => stream.write_all(&buffer[..length]).await.unwrap(),
        }
    }
}

async fn client(server: SocketAddr, trips: u64) -> u64 {
    let mut stream: TcpStream = TcpStream::connect(server).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let mut reply: Message = [0; 64];
    for trip in 0..trips {
        let message: Message = [trip as u8; 64];
        stream.write_all(&message).await.unwrap();
        stream.read_exact(&mut reply).await.unwrap();
        assert_eq!(reply, message);
    }
    trips
}
