//! Tries static-web-server as its users do, since its package lacks the files that its tests include.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::{Result, files};

/// Only a hang gets here.
const PATIENCE: Duration = Duration::from_secs(60);

const CLIENTS: usize = 8;
const ROUNDS: usize = 5;

/// Has `program` serve a small file beside a large one that it compresses, and compares each answer.
pub fn serves(program: &Path, folder: &Path) -> Result<String> {
    let www = folder.join("target/www");
    let large: String = (0..50_000).map(|line| format!("{line}\n")).collect();
    files::write(&www.join("large.txt"), large.as_bytes())?;
    files::write(&www.join("small.txt"), b"small")?;

    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port();
    let mut server = Command::new(program)
        .args(["--host=127.0.0.1", &format!("--port={port}"), "--root"])
        .arg(&www)
        .stdin(Stdio::null())
        .spawn()?;
    let start = Instant::now();
    while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(10));
    }

    let client = |number: usize| -> Result {
        for _ in 0..ROUNDS {
            let packed = www.join(format!("answer-{number}"));
            fs::write(&packed, get(port, "large.txt", "gzip")?)?;
            let unpacked = Command::new("gzip").arg("-dc").arg(packed).output()?.stdout;
            if unpacked != large.as_bytes() || get(port, "small.txt", "identity")? != b"small" {
                return Err("an answer differs from its file".into());
            }
        }
        Ok(())
    };
    let outcome: std::result::Result<(), String> = thread::scope(|scope| {
        let start = |number| scope.spawn(move || client(number).map_err(|it| it.to_string()));
        let mut clients = Vec::from_iter((0..CLIENTS).map(start)).into_iter();
        clients.try_for_each(|client| client.join().expect("a client does not panic"))
    });
    server.kill()?;
    server.wait()?;
    outcome?;
    Ok(format!("all {} answers are right", 2 * CLIENTS * ROUNDS))
}

/// The body of the answer. With HTTP/1.0 it comes in one piece, and ends with the connection.
fn get(port: u16, file: &str, encoding: &str) -> Result<Vec<u8>> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    write!(
        stream,
        "GET /{file} HTTP/1.0\r\nAccept-Encoding: {encoding}\r\n\r\n"
    )?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    let head = answer.windows(4).position(|it| it == b"\r\n\r\n");
    Ok(answer.split_off(head.ok_or("an answer has no head")? + 4))
}
