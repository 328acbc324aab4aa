//! A client that tries the server with awkward requests, and checks the answers.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::TcpStream;

const GET: &str = "GET / HTTP/1.1\r\nHost: demo\r\n\r\n";
const POST: &str = "POST /echo HTTP/1.1\r\nHost: demo\r\nContent-Length: 5\r\n\r\nping\n";
const LAST: &str = "GET /nothing HTTP/1.1\r\nHost: demo\r\nConnection: close\r\n\r\n";

pub async fn run(server: SocketAddr) -> io::Result<()> {
    let all: String = [GET, POST, LAST, GET].concat();
    let huge: String = format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(20_000));
    let three: &[&str] = &[
        "200",
        "Hello from gmp",
        "200",
        "ping",
        "404",
        "Try GET / or POST /echo",
    ];
    let cases: [(&str, &[&str], &[&str]); 6] = [
        ("kept alive", &[GET, POST, LAST], three),
        ("pipelined", &[&all], three),
        (
            "split",
            &[&all[..9], &all[9..GET.len() + POST.len() - 2], "g\n", LAST],
            three,
        ),
        ("huge header", &[&huge], &["431"]),
        ("huge body", &[&POST.replace('5', "5000000")], &["413"]),
        ("not HTTP", &["\0\r\n\r\n"], &["400"]),
    ];
    for (name, pieces, expected) in cases {
        let answers: Vec<String> = exchange(server, pieces).await?;
        println!("{name:<12} {answers:?}");
        assert_eq!(answers, expected);
    }
    Ok(())
}

/// Sends `pieces` on one connection, and returns the status codes and bodies that come back.
async fn exchange(server: SocketAddr, pieces: &[&str]) -> io::Result<Vec<String>> {
    let mut stream: TcpStream = TcpStream::connect(server).await?;
    stream.set_nodelay(true)?;
    for piece in pieces {
        stream.write_all(piece.as_bytes()).await?;
        // So that the pieces arrive apart.
        gmp::time::sleep(Duration::from_millis(5)).await;
    }
    let mut text: String = String::new();
    stream.read_to_string(&mut text).await?;
    let answers = text
        .lines()
        .filter(|line| !line.is_empty() && !line.contains(": "))
        .map(|line| {
            line.strip_prefix("HTTP/1.1 ")
                .map_or(line, |status| &status[..3])
        });
    Ok(answers.map(String::from).collect())
}
