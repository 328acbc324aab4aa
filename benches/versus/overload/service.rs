//! A TCP service whose quick and slow requests come through one line that spawns, as in any
//! framework. A request is one byte, and its answer is the same byte. The clients are plain threads.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::rt::io::{AsyncReadExt, AsyncWriteExt};
use super::rt::{self, runtime::Runtime};
use crate::sustained::{Conditions, Figures, Schedule};
use crate::work::Work;

const CONNECTIONS: usize = 32;
const PROBE_PERIOD: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Quick,
    Compute,
    Block,
    Lock,
}

fn start(at: Conditions) -> (Runtime, SocketAddr) {
    let runtime = super::runtime(at);
    let listener = (runtime.block_on(rt::net::TcpListener::bind("127.0.0.1:0"))).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            rt::spawn(handle(stream, at.work));
        }
    });
    (runtime, address)
}

async fn handle(mut stream: rt::net::TcpStream, work: Work) -> io::Result<()> {
    static LOCK: Mutex<()> = Mutex::new(());
    stream.set_nodelay(true)?;
    loop {
        let request = stream.read_u8().await?;
        if request == Request::Compute as u8 {
            work.of(30_000).on(1);
        } else if request == Request::Block as u8 {
            thread::sleep(Duration::from_millis(20));
        } else if request == Request::Lock as u8 {
            let _held = LOCK.lock().unwrap();
            thread::sleep(Duration::from_millis(2));
        }
        stream.write_u8(request).await?;
    }
}

fn connect(server: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(server).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

fn ask(mut stream: &TcpStream, request: Request) {
    let mut answer = [0];
    stream.write_all(&[request as u8]).unwrap();
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(answer, [request as u8]);
}

/// Each connection makes one `slow` request after another, and one more sends quick ones on a
/// schedule, whether or not the last has been answered.
pub fn saturated(at: Conditions, slow: Request) -> Figures {
    let (_runtime, server) = start(at);
    let (probe, schedule) = (connect(server), at.schedule(PROBE_PERIOD));
    let (send_time, times) = mpsc::channel();
    thread::scope(|scope| {
        let client = || {
            let stream = connect(server);
            ask(&stream, Request::Quick);
            let ends = std::iter::repeat_with(|| (ask(&stream, slow), Instant::now()).1);
            (ends.take_while(|&end| end < schedule.end()))
                .filter(|&end| schedule.counts(end))
                .count()
        };
        let clients = Vec::from_iter((0..CONNECTIONS).map(|_| scope.spawn(client)));
        let probe = &probe;
        scope.spawn(move || {
            for () in schedule.pace() {
                send_time.send(Instant::now()).unwrap();
                (&*probe).write_all(&[Request::Quick as u8]).unwrap();
            }
        });
        let answer = |sent: Instant| {
            (&*probe).read_exact(&mut [0]).unwrap();
            (sent, sent.elapsed())
        };
        let p99 = schedule.p99(times.iter().map(answer));
        let done = clients
            .into_iter()
            .map(|client| client.join().unwrap())
            .sum();
        Figures::new(p99, schedule.rate(done), super::threads())
    })
}

/// 4,000 requests a second, of which every hundredth blocks. Each client waits for its answer, and
/// they take turns so that none is ever behind its schedule because of its own slow request.
pub fn mixed(at: Conditions, keeps_connections: bool) -> Figures {
    const CLIENTS: u32 = 128;
    const PERIOD: Duration = Duration::from_micros(250);
    let (_runtime, server) = start(at);
    let first = at.schedule(PERIOD * CLIENTS);
    let client = |number: u32, schedule: Schedule| {
        let kept = keeps_connections.then(|| connect(server));
        let request = |(round, ())| {
            let is_slow = (round * CLIENTS + number) % 100 == 0;
            let request = if is_slow {
                Request::Block
            } else {
                Request::Quick
            };
            let sent = Instant::now();
            let new = kept.is_none().then(|| connect(server));
            ask(kept.as_ref().or(new.as_ref()).unwrap(), request);
            new.inspect(|stream| stream.shutdown(Shutdown::Both).unwrap());
            (is_slow, sent, sent.elapsed())
        };
        Vec::from_iter((0..).zip(schedule.pace()).map(request))
    };
    let requests = thread::scope(|scope| {
        let start = |number| scope.spawn(move || client(number, first.later_by(PERIOD * number)));
        let clients = Vec::from_iter((0..CLIENTS).map(start));
        Vec::from_iter(
            clients
                .into_iter()
                .flat_map(|client| client.join().unwrap()),
        )
    });
    let (slow, quick): (Vec<_>, Vec<_>) = requests.into_iter().partition(|it| it.0);
    let p99 = first.p99(quick.into_iter().map(|(_, sent, took)| (sent, took)));
    let done = slow
        .iter()
        .filter(|(_, sent, _)| first.counts(*sent))
        .count();
    Figures::new(p99, first.rate(done), super::threads())
}
