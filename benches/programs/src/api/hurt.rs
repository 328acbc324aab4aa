//! The programs that a way of being fast would hurt. None of them counts for a mean.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{spawn_blocking, yield_now};

use crate::fixtures::{KIB, MIB, file_of, tcp_pair};
use crate::io::through_relay;
use crate::laps::{Laps, P99};
use crate::row::{multi_thread, workers};
use crate::task::compute;

crate::rows! {
    "hurt/p99-request-on-full-cores" in Task = 1.0, Main = 1.0 => request_on_full_cores;
    "hurt/p99-turn-beside-bulk-copy" in One = 0.5 => turn_beside_copy;
    "hurt/p99-turn-beside-file-reader" in One = 0.5 => |laps| turn_beside_readers(laps, 1);
    "hurt/p99-turn-beside-file-readers" in Task = 0.5 => |laps| turn_beside_readers(laps, workers());
    "hurt/copy-messages-of-8k" in Task = 0.9 => messages_of_8k;
    "hurt/files-on-full-cores" in One = 0.9 => files_on_full_cores;
    "hurt/echo-beside-long-closure" in One = 0.9 => echo_beside_closure;
    "hurt/wait-for-slow-answers" in Thread = 0.9 => async |laps| slow_answers(laps);
    "hurt/16-threads-ask" in Thread = 0.9 => async |laps| threads_ask(laps);
    "hurt/write-then-compute-15us" in Task = 0.9 => |laps| write_then_compute(laps, 15);
    "hurt/write-then-compute-500us" in Task = 0.9 => |laps| write_then_compute(laps, 500);
    "hurt/p99-write-then-compute" in Task = 0.5 => delay_of_writes;
    "hurt/mostly-lone-writes" in Task = 0.9 => lone_writes;
}

/// Times each lap, for a row whose name says that it is judged by the p99 of those.
async fn delays(laps: Laps, mut lap: impl AsyncFnMut()) {
    let mut delays = Vec::new();
    for _ in laps {
        let began = Instant::now();
        lap().await;
        delays.push(began.elapsed());
        // Or most laps would fall in the gaps between whatever delays them.
        compute(20);
    }
    delays.sort();
    P99.get_or_init(|| delays[delays.len() * 99 / 100].as_nanos() as f64);
}

/// Has a thread compute on each core, until this is dropped.
struct FullCores;

static FULL: AtomicBool = AtomicBool::new(false);

impl FullCores {
    fn new() -> FullCores {
        FULL.store(true, Relaxed);
        for _ in 0..workers() {
            thread::spawn(|| {
                while FULL.load(Relaxed) {
                    compute(100)
                }
            });
        }
        FullCores
    }
}

impl Drop for FullCores {
    fn drop(&mut self) {
        FULL.store(false, Relaxed);
    }
}

async fn request_on_full_cores(laps: Laps) {
    let _full = FullCores::new();
    delays(laps, async || tokio::spawn(async {}).await.unwrap()).await;
}

async fn files_on_full_cores(laps: Laps) {
    let (path, _full) = (file_of(1), FullCores::new());
    for _ in laps {
        tokio::fs::metadata(&path).await.unwrap();
    }
}

/// A larger buffer must not make the polls of a copy longer.
async fn turn_beside_copy(laps: Laps) {
    let (client, server) = through_relay(true).await;
    let (mut client, mut server) = (client.into_std().unwrap(), server.into_std().unwrap());
    client.set_nonblocking(false).unwrap();
    server.set_nonblocking(false).unwrap();
    thread::spawn(move || {
        let bytes = vec![1; 256 * KIB];
        while std::io::Write::write_all(&mut client, &bytes).is_ok() {}
    });
    thread::spawn(move || {
        let mut room = vec![0; 256 * KIB];
        while std::io::Read::read(&mut server, &mut room).is_ok_and(|read| read > 0) {}
    });
    delays(laps, async || tokio::spawn(yield_now()).await.unwrap()).await;
}

/// On tokio each read of a file lets the other tasks run.
async fn turn_beside_readers(laps: Laps, readers: usize) {
    let path = file_of(MIB);
    for _ in 0..readers {
        let mut file = File::open(&path).await.unwrap();
        tokio::spawn(async move {
            let mut piece = [0; KIB];
            // The runtime's shutdown fails a call.
            while let Ok(read) = file.read(&mut piece).await {
                if read == 0 && file.rewind().await.is_err() {
                    return;
                }
                compute(100);
            }
        });
    }
    delays(laps, async || tokio::spawn(yield_now()).await.unwrap()).await;
}

/// Each message fills a copy's small buffer, and then the stream goes quiet.
async fn messages_of_8k(laps: Laps) {
    let ((mut client, mut server), mut message) = (through_relay(true).await, [1; 8 * KIB]);
    for _ in laps {
        client.write_all(&message).await.unwrap();
        server.read_exact(&mut message).await.unwrap();
    }
}

/// A thread that spins for a closure does not watch its sockets meanwhile.
async fn echo_beside_closure(laps: Laps) {
    let (_keep, kept) = std::sync::mpsc::channel::<()>();
    spawn_blocking(move || kept.recv());
    let (mut near, far) = tcp_pair().await;
    let mut far = far.into_std().unwrap();
    far.set_nonblocking(false).unwrap();
    thread::spawn(move || std::io::copy(&mut far.try_clone()?, &mut far));
    for lap in laps {
        near.write_u64(lap).await.unwrap();
        assert_eq!(near.read_u64().await.unwrap(), lap);
    }
}

/// A connection to a thread that gives `answer` for each request of 16 bytes.
async fn to_thread(answer: impl Fn(u128) -> u128 + Send + 'static) -> TcpStream {
    let (near, far) = tcp_pair().await;
    let (mut far, mut request) = (far.into_std().unwrap(), [0; 16]);
    far.set_nonblocking(false).unwrap();
    thread::spawn(move || {
        while std::io::Read::read_exact(&mut far, &mut request).is_ok() {
            let answer = answer(u128::from_be_bytes(request)).to_be_bytes();
            std::io::Write::write_all(&mut far, &answer).unwrap();
        }
    });
    near
}

async fn write_in_two(stream: &mut TcpStream, request: u128) {
    for half in request.to_be_bytes().chunks(8) {
        stream.write_all(half).await.unwrap();
    }
}

/// Both ends compute at the same time, unless the request is held back until the poll ends.
async fn write_then_compute(laps: Laps, micros: u64) {
    let slowly = move |request| {
        compute(micros);
        request
    };
    let mut near = to_thread(slowly).await;
    for lap in laps {
        write_in_two(&mut near, lap.into()).await;
        compute(micros);
        assert_eq!(near.read_u128().await.unwrap(), lap.into());
    }
}

/// How long a request is on its way, if its poll goes on to sleep.
async fn delay_of_writes(laps: Laps) {
    let (began, mut delays) = (Instant::now(), Vec::new());
    let mut near = to_thread(move |sent| began.elapsed().as_nanos() - sent).await;
    for _ in laps {
        write_in_two(&mut near, began.elapsed().as_nanos()).await;
        thread::sleep(Duration::from_micros(20));
        delays.push(near.read_u128().await.unwrap());
    }
    delays.sort();
    P99.get_or_init(|| delays[delays.len() * 99 / 100] as f64);
}

/// The one request in five that is written in two parts has the next one held for nothing, and is
/// not held itself.
async fn lone_writes(laps: Laps) {
    let (mut near, mut far) = tcp_pair().await;
    tokio::spawn(async move {
        while let Ok(request) = far.read_u128().await {
            far.write_u128(request).await.unwrap();
        }
    });
    for lap in laps {
        match lap % 5 {
            0 => write_in_two(&mut near, lap.into()).await,
            _ => near.write_u128(lap.into()).await.unwrap(),
        }
        assert_eq!(near.read_u128().await.unwrap(), lap.into());
    }
}

type Service = mpsc::Sender<oneshot::Sender<()>>;

fn ask(service: &Service) -> Option<()> {
    let (answer, answered) = oneshot::channel();
    service.blocking_send(answer).ok()?;
    answered.blocking_recv().ok()
}

/// Starts a task that takes `delay` for each answer, and calls `client`.
fn with_service(delay: Duration, client: impl FnOnce(Service)) {
    let (runtime, (service, mut requests)) = (multi_thread(), mpsc::channel(16));
    runtime.spawn(async move {
        while let Some(answer) = requests.recv().await {
            thread::sleep(delay);
            oneshot::Sender::send(answer, ()).unwrap();
        }
    });
    client(service);
}

/// The answers come too late for a spin. Read the CPU time.
fn slow_answers(laps: Laps) {
    with_service(Duration::from_micros(40), |service| {
        laps.for_each(|_| ask(&service).unwrap());
    });
}

/// More threads would spin than there are cores.
fn threads_ask(laps: Laps) {
    with_service(Duration::ZERO, |service| {
        for _ in 1..16 {
            let service = service.clone();
            thread::spawn(move || while ask(&service).is_some() {});
        }
        laps.for_each(|_| ask(&service).unwrap());
    });
}
