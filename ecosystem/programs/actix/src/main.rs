//! actix-web, which gives each of its threads a current-thread runtime and a `LocalSet`.

use std::cell::Cell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::process::{self, ExitStatus};
use std::rc::Rc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpServer, rt};
use anyhow::{Context, Result};
use reqwest::Client;
use support::{LOOPBACK, at_once, check, pattern};
use tokio::process::Command;
use tokio::task::JoinHandle;

const WORKERS: usize = 3;

/// How many requests one worker has had. It is neither `Send` nor `Sync`.
type Count = Data<Rc<Cell<u32>>>;

fn main() -> Result<()> {
    rt::System::new().block_on(async {
        let server = HttpServer::new(|| {
            App::new()
                .app_data(Count::default())
                .route("/count", web::get().to(count))
                .route("/reverse", web::post().to(reverse))
        })
        .workers(WORKERS)
        .bind(LOOPBACK)?;
        let address: SocketAddr = server.addrs()[0];
        let server: JoinHandle<std::io::Result<()>> = rt::spawn::<Server>(server.run());

        // With no pool each request has a new connection, and those go round the workers.
        let client: Client = Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .build()?;
        check![
            each_worker_keeps_its_own_state(&client, address),
            at_once(16, |seed| a_handler_may_block(
                client.clone(),
                address,
                seed
            )),
            sigterm_stops_the_server(server),
        ];
        Ok(())
    })
}

async fn count(count: Count) -> String {
    let home: ThreadId = thread::current().id();
    let local_task = async move {
        rt::time::sleep(Duration::from_millis(1)).await;
        assert_eq!(thread::current().id(), home);
        count.set(count.get() + 1);
        count.get()
    };
    format!(
        "{home:?} {}",
        rt::spawn(local_task).await.expect("the task stays at home")
    )
}

async fn reverse(body: Bytes) -> actix_web::Result<Vec<u8>> {
    Ok(web::block(move || body.iter().copied().rev().collect()).await?)
}

async fn each_worker_keeps_its_own_state(client: &Client, address: SocketAddr) -> Result<()> {
    let mut counts: HashMap<String, u32> = HashMap::new();
    for _ in 0..10 * WORKERS {
        let answer: String = client
            .get(format!("http://{address}/count"))
            .send()
            .await?
            .text()
            .await?;
        let (worker, count): (&str, &str) = answer.split_once(' ').context("garbled")?;
        let expected: &mut u32 = counts.entry(worker.to_owned()).or_default();
        *expected += 1;
        assert_eq!(count.parse::<u32>()?, *expected);
    }
    assert_eq!(counts.len(), WORKERS);
    Ok(())
}

async fn a_handler_may_block(client: Client, address: SocketAddr, seed: u32) -> Result<()> {
    let sent: Vec<u8> = pattern(seed, 100_000);
    let request = client
        .post(format!("http://{address}/reverse"))
        .body(sent.clone());
    assert!(
        request
            .send()
            .await?
            .bytes()
            .await?
            .iter()
            .eq(sent.iter().rev())
    );
    Ok(())
}

async fn sigterm_stops_the_server(server: JoinHandle<std::io::Result<()>>) -> Result<()> {
    let kill: String = format!("kill -s TERM {}", process::id());
    let status: ExitStatus = Command::new("/bin/sh").args(["-c", &kill]).status().await?;
    assert!(status.success());
    Ok(server.await??)
}
