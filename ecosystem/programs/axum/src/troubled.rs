//! A service with faults planted in it, for gmp's tools to find. It knows nothing of gmp.
//!
//! `with-axum troubled` runs it, and prints its address.

use std::hint::black_box;
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use axum::routing::get;
use tokio::sync::{self, Barrier, Notify};

pub async fn serve() -> Result<()> {
    let (listener, address) = support::listen().await?;
    println!("{address}");
    // It ends with whoever started it.
    thread::spawn(|| {
        std::io::stdin().lines().for_each(drop);
        std::process::exit(0);
    });
    let routes = Router::new()
        .route("/user", get(user))
        .route("/count", get(count))
        .route("/login", get(login))
        .route("/search", get(search))
        .route("/pay", get(pay))
        .route("/refund", get(refund))
        .route("/subscribe", get(subscribe));
    Ok(axum::serve(listener, routes).await?)
}

async fn user() -> String {
    load_profile(7)
}

fn load_profile(id: u32) -> String {
    format!("user {}", query(id))
}

fn query(id: u32) -> u32 {
    thread::sleep(Duration::from_millis(200)); // blocks
    id
}

async fn count() -> String {
    static VISITS: Mutex<u64> = Mutex::new(0);
    let mut visits = VISITS.lock().unwrap(); // waits
    thread::sleep(Duration::from_millis(40)); // holds
    *visits += 1;
    visits.to_string()
}

async fn login() -> String {
    hash_password(b"secret").to_string() // hashes
}

/// It takes 30 ms of CPU time, however the program was built and however busy the machine is.
fn hash_password(password: &[u8]) -> u64 {
    let (mut hash, mut rounds, mut quickest) = (0_u64, 0, Duration::from_millis(1));
    while quickest * rounds < Duration::from_millis(30) {
        let began = Instant::now();
        for &byte in password.iter().cycle().take(10_000) {
            hash = black_box((hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        }
        (rounds, quickest) = (rounds + 1, quickest.min(began.elapsed()));
    }
    hash
}

static ACCOUNTS: sync::Mutex<()> = sync::Mutex::const_new(());
static LEDGER: sync::Mutex<()> = sync::Mutex::const_new(());
/// Stands for bad luck: both handlers have their first lock before either goes on.
static TOGETHER: LazyLock<Barrier> = LazyLock::new(|| Barrier::new(2));

async fn pay() {
    let _accounts = ACCOUNTS.lock().await;
    TOGETHER.wait().await;
    let _ledger = LEDGER.lock().await; // pays
}

async fn refund() {
    let _ledger = LEDGER.lock().await;
    TOGETHER.wait().await;
    let _accounts = ACCOUNTS.lock().await; // refunds
}

async fn subscribe() {
    tokio::spawn(forward_news());
}

async fn forward_news() {
    static NEWS: Notify = Notify::const_new();
    NEWS.notified().await; // leaks
}

/// No poll of it is long. `rank` takes three times the CPU time of `render`.
async fn search() -> String {
    format!("{} {}", rank(), render())
}

#[inline(never)]
fn rank() -> u32 {
    let mut rounds = 0;
    while black_box(rounds) < 75_000 {
        rounds += 1;
    }
    rounds
}

#[inline(never)]
fn render() -> u32 {
    let mut rounds = 0;
    while black_box(rounds) < 25_000 {
        rounds += 1;
    }
    rounds
}
