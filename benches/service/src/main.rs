//! An ordinary axum service. `service PORT` serves these on loopback until SIGINT or SIGTERM:
//!
//! | Path | Answer |
//! |---|---|
//! | `/json` | A small JSON object |
//! | `/file` | A file of 4 KiB, read anew for each request |
//! | `/block` | JSON, after the handler has blocked its thread for 20 ms |

use std::error::Error;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port: u16 = (env::args().nth(1))
        .and_then(|text| text.parse().ok())
        .ok_or("usage: service PORT")?;

    let folder: TempDir = TempDir::new()?;
    let page: Arc<Path> = folder.path().join("page").into();
    tokio::fs::write(&page, [b'x'; 4096]).await?;

    let router: Router = Router::new()
        .route("/json", get(json))
        .route("/file", get(file))
        .route("/block", get(block))
        .with_state(page);

    // Ending by way of `main` removes the folder.
    let mut interrupt: Signal = signal(SignalKind::interrupt())?;
    let mut terminate: Signal = signal(SignalKind::terminate())?;
    let listener: TcpListener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("listening on {}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, router) => served?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}

async fn json() -> Json<Value> {
    Json(json!({ "message": "Hello, World!" }))
}

async fn file(State(page): State<Arc<Path>>) -> Result<Vec<u8>, StatusCode> {
    (tokio::fs::read(page).await).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// Stands for a synchronous database driver, or a password hash, called by mistake.
async fn block() -> Json<Value> {
    thread::sleep(Duration::from_millis(20));
    json().await
}
