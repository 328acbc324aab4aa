//! Many connections, many tasks and many runtimes, each with nothing left behind.
//!
//! It needs 18,100 descriptors and about 3 GB of memory.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use gmp::net::{TcpListener, TcpStream};
use gmp::runtime::{Builder, Handle, Runtime};
use gmp::sync::Semaphore;
use gmp::task::JoinSet;

use crate::footprint::{Footprint, on_own_thread};
use crate::{alarm, traffic};

const CONNECTIONS: usize = 9_000;
const TASKS: usize = 10_000_000;
const RUNTIMES: usize = 1_000;

pub fn run(echo_for: Duration) {
    println!("at the start: {}", Footprint::now());
    check(&format!("{CONNECTIONS} connections"), || {
        allow_descriptors(2 * CONNECTIONS + 100)?;
        on(Runtime::new()?, echo_for, connections(echo_for))
    });
    check(&format!("{TASKS} tasks"), || {
        on(Runtime::new()?, alarm::PATIENCE, tasks())
    });
    check(&format!("{RUNTIMES} runtimes"), runtimes);
}

fn check(name: &str, body: impl FnOnce() -> io::Result<String> + Send) {
    alarm::set_scene(name.to_owned());
    let (start, before): (Instant, Footprint) = (Instant::now(), Footprint::now());
    let summary: String = on_own_thread(body).unwrap_or_else(|error| panic!("{error}"));
    let (took, after): (Duration, Footprint) = (start.elapsed(), before.await_return());
    println!("{name}: {summary} in {took:.1?}; then {after}");
}

/// Runs `future` and drops the runtime, under watch.
fn on<T>(runtime: Runtime, expected: Duration, future: impl Future<Output = T>) -> T {
    let limit: Duration = expected.saturating_add(alarm::PATIENCE);
    alarm::watch(runtime.handle().clone(), limit, move || {
        runtime.block_on(future)
    })
}

#[cfg(unix)]
fn allow_descriptors(needed: usize) -> io::Result<()> {
    let mut limit: libc::rlimit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the calls touch only `limit`.
    let raised: bool = unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 && {
            limit.rlim_cur = limit.rlim_cur.max(needed as libc::rlim_t);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit) == 0
        }
    };
    let refusal = || io::Error::other(format!("raise `ulimit -Hn` to {needed} for this check"));
    raised.then_some(()).ok_or_else(refusal)
}

#[cfg(not(unix))]
fn allow_descriptors(_: usize) -> io::Result<()> {
    Ok(())
}

async fn connections(echo_for: Duration) -> io::Result<String> {
    let listener: TcpListener = TcpListener::bind("127.0.0.1:0").await?;
    let address: SocketAddr = listener.local_addr()?;
    let mut streams: Vec<TcpStream> = Vec::new();
    for _ in 0..CONNECTIONS {
        streams.push(traffic::connect(address).await?);
        gmp::spawn(traffic::echo(listener.accept().await?.0));
    }
    let start: Instant = Instant::now();
    let mut clients: JoinSet<io::Result<u64>> = JoinSet::new();
    for (seed, mut stream) in (0..).zip(streams) {
        clients.spawn(async move {
            let (mut rng, mut exchanges): (Rng, u64) = (Rng::with_seed(seed), 0);
            while exchanges == 0 || start.elapsed() < echo_for {
                let bytes: Vec<u8> = traffic::noise(&mut rng);
                traffic::exchange(&mut stream, &bytes, &mut rng).await?;
                exchanges += 1;
            }
            Ok(exchanges)
        });
    }
    let counts: Vec<u64> = clients
        .join_all()
        .await
        .into_iter()
        .collect::<io::Result<_>>()?;
    Ok(format!(
        "{} messages echoed, at least {} on each,",
        counts.iter().sum::<u64>(),
        counts.iter().min().unwrap_or(&0)
    ))
}

async fn tasks() -> io::Result<String> {
    static PARKED: AtomicUsize = AtomicUsize::new(0);
    static WOKEN: AtomicUsize = AtomicUsize::new(0);
    let gate: Arc<Semaphore> = Arc::new(Semaphore::new(0));
    for _ in 0..TASKS {
        let gate: Arc<Semaphore> = gate.clone();
        gmp::spawn(async move {
            PARKED.fetch_add(1, Relaxed);
            gate.acquire().await.expect_err("there are no permits");
            WOKEN.fetch_add(1, Relaxed);
        });
    }
    until(|| PARKED.load(Relaxed) == TASKS).await;
    let (heap, early): (usize, usize) = (Footprint::now().heap, WOKEN.load(Relaxed));
    gate.close();
    until(|| Handle::current().metrics().num_alive_tasks() == 0).await;
    assert_eq!((early, WOKEN.load(Relaxed)), (0, TASKS));
    Ok(format!(
        "parked at {} bytes each, woken and freed",
        heap / TASKS
    ))
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        gmp::time::sleep(Duration::from_millis(10)).await;
    }
}

fn runtimes() -> io::Result<String> {
    for seed in 0..RUNTIMES {
        let mut builder: Builder = match seed % 4 {
            0 => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        on(builder.enable_all().build()?, Duration::ZERO, async {
            // These two are left for the shutdown.
            let listener: TcpListener = TcpListener::bind("127.0.0.1:0").await?;
            gmp::spawn(async move { listener.accept().await });
            gmp::spawn(gmp::time::sleep(Duration::MAX));
            traffic::over_tcp(Rng::with_seed(seed as u64)).await?;
            traffic::through_a_file(Rng::with_seed(seed as u64)).await
        })?;
    }
    Ok("built, used and dropped".to_owned())
}
