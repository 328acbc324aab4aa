//! Times workloads on published libraries, one sample in a process. `versus --libraries` runs it.
//!
//! Both ends of each connection are in the process, and so on the same runtime.

#[allow(dead_code, reason = "`api` uses the rest")]
#[path = "../fixtures.rs"]
mod fixtures;
#[path = "../laps.rs"]
mod laps;
#[allow(dead_code, reason = "`api` uses the rest")]
#[path = "../row.rs"]
mod row;

mod http;
mod in_process;
mod protocols;

use std::process::ExitCode;
use std::time::Duration;

use laps::Laps;

rows! {
    "hyper/files" in Task = 8.0 => |laps| http::files(laps, 16 * fixtures::KIB);
    "codec/pipelined" in Task = 2.0 => protocols::codec;
    "hyper/http2" in Task => http::http2;
    "hyper/reverse-proxy" in Task => http::reverse_proxy;
    "tonic/unary" in Task => protocols::grpc;
    "tungstenite/fan-out" in Task => protocols::websockets;
    "kameo/ask" in Task => in_process::actors;
    "bb8/pool" in Task => in_process::pool;
    "deadpool/sqlite" in Task => in_process::sqlite;
    "hyper/connect-tunnel" in Task => http::tunnel;
    "tower/buffer" in Task => in_process::middleware;
    "hyper/http1" in Task => http::http1;
}

fn main() -> ExitCode {
    row::main(&[ROWS], Duration::from_millis(150))
}

/// In each lap, every client makes a few requests in a task of its own.
async fn load<C, F>(laps: Laps, mut clients: Vec<C>, request: fn(C) -> F)
where
    C: Send + 'static,
    F: Future<Output = C> + Send + 'static,
{
    const REQUESTS: u64 = 16;
    for _ in laps.of(clients.len() as u64 * REQUESTS) {
        let requests = |mut client| async move {
            for _ in 0..REQUESTS {
                client = request(client).await;
            }
            client
        };
        let tasks: tokio::task::JoinSet<C> = clients.into_iter().map(requests).collect();
        clients = tasks.join_all().await;
    }
}
