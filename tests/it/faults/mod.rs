//! What goes wrong around a service, and what gmp then still has to do.

mod crowds;
#[cfg(target_os = "linux")]
mod exhaustion;
mod odd_futures;
#[cfg(target_os = "linux")]
mod overload;
mod panics;
mod peers;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod sandbox;
mod shutdown;
#[cfg(target_os = "linux")]
mod signals;

use std::io;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{TcpListener, TcpStream};
use gmp::runtime::{Builder, Retake, Runtime};

use crate::support::PATIENCE;

fn builder(procs: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(procs).enable_all();
    builder.retake_from(Retake::All);
    builder
}

fn runtime(procs: usize) -> Runtime {
    builder(procs).build().unwrap()
}

/// A `current_thread` runtime, and multi-thread ones with one P and with several.
fn each_builder() -> [Builder; 3] {
    let mut one_thread = Builder::new_current_thread();
    one_thread.enable_all();
    [one_thread, builder(1), builder(3)]
}

/// For a state that announces itself in no other way.
#[track_caller]
fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never came about");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Blocks threads in the OS until it is opened, and counts them.
#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<(bool, usize)>, Condvar)>);

impl Gate {
    fn pass(&self) {
        let mut state = self.0.0.lock().unwrap();
        state.1 += 1;
        drop(self.0.1.wait_while(state, |state| !state.0).unwrap());
    }

    fn arrived(&self) -> usize {
        self.0.0.lock().unwrap().1
    }

    fn open(&self) {
        self.0.0.lock().unwrap().0 = true;
        self.0.1.notify_all();
    }

    /// A task that blocks its worker here without saying so.
    fn task(&self) -> impl Future<Output = ()> + use<> {
        let gate = self.clone();
        async move { gate.pass() }
    }

    fn closure(&self) -> impl FnOnce() + use<> {
        let gate = self.clone();
        move || gate.pass()
    }
}

/// A connection to a task that echoes.
async fn echo_client() -> io::Result<TcpStream> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = TcpStream::connect(listener.local_addr()?).await?;
    let (mut reader, mut writer) = listener.accept().await?.0.into_split();
    gmp::spawn(async move { gmp::io::copy(&mut reader, &mut writer).await });
    Ok(client)
}

/// Takes a timer that is not early, a socket and two tasks.
async fn serve_once(client: &mut TcpStream) {
    let (start, pause) = (Instant::now(), Duration::from_millis(1));
    gmp::spawn(gmp::time::sleep(pause)).await.unwrap();
    assert!(start.elapsed() >= pause);
    client.write_u32(7).await.unwrap();
    assert_eq!(client.read_u32().await.unwrap(), 7);
}

async fn still_serves() {
    serve_once(&mut echo_client().await.unwrap()).await;
}
