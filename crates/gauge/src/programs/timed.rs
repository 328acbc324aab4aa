//! The programs of `cargo xtask ramp` and `cargo xtask quota`.

use std::thread;
use std::time::{Duration, Instant};

use super::operations::compute;
use super::{Runtime, api, in_task};
use api::io::{AsyncReadExt, AsyncWriteExt};
use api::net::TcpListener;

/// Prints, for each of several bursts, how many microseconds pass until every worker is at work.
///
/// The tasks put their threads to sleep, so that two real cores can stand for many.
pub fn ramp(runtime: &Runtime) {
    const WARM_UP: usize = 2;
    const BURSTS: usize = 15;
    let workers = runtime.metrics().num_workers();
    // Well over what the slowest ramp takes, so that no worker gets to a second task.
    let hold = Duration::from_micros(200) * workers as u32;
    for burst in 0..WARM_UP + BURSTS {
        thread::sleep(Duration::from_millis(5));
        let last = in_task(runtime, async move {
            let start = Instant::now();
            let task = |_| {
                api::spawn(async move {
                    let began = start.elapsed();
                    thread::sleep(hold);
                    began
                })
            };
            let mut last = Duration::ZERO;
            for task in Vec::from_iter((0..workers).map(task)) {
                last = last.max(task.await.unwrap());
            }
            last
        });
        if burst >= WARM_UP {
            println!("{}", last.as_micros());
        }
    }
}

/// Prints a port. Answers each byte from one client there, beside a task that never stops computing.
///
/// `lengths` is `POLL/REQUEST`: the microseconds of that task's polls, and of the work for a byte.
pub fn serve_beside_computing(runtime: &Runtime, lengths: &str) {
    let micros = |text: &str| Duration::from_micros(text.parse().expect("a length is a number"));
    let (poll, request) = lengths.split_once('/').expect("there are two lengths");
    let (poll, request) = (micros(poll), micros(request));
    in_task(runtime, async move {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("{}", listener.local_addr().unwrap().port());
        let (mut client, _) = listener.accept().await.unwrap();
        client.set_nodelay(true).unwrap();
        api::spawn(async move {
            loop {
                compute(poll);
                api::task::yield_now().await;
            }
        });
        while let Ok(byte) = client.read_u8().await {
            compute(request);
            client.write_u8(byte).await.unwrap();
        }
    });
}
