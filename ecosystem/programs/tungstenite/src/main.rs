//! A WebSocket chat room, through tokio-tungstenite.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use futures_util::{SinkExt, StreamExt};
use support::{at_once, check, listen, pattern};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

const MEMBERS: u32 = 8;
const LINES: u32 = 50;

#[tokio::main]
async fn main() -> Result<()> {
    let (listener, address): (TcpListener, SocketAddr) = listen().await?;
    let room: broadcast::Sender<Message> = broadcast::Sender::new((MEMBERS * LINES) as usize);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream, room.clone()));
        }
    });
    check![
        everybody_hears_everybody_in_order(address),
        a_large_message_and_a_ping_are_answered(address),
    ];
    Ok(())
}

async fn serve(stream: TcpStream, room: broadcast::Sender<Message>) -> Result<()> {
    let mut said: broadcast::Receiver<Message> = room.subscribe();
    let mut socket: WebSocketStream<TcpStream> = tokio_tungstenite::accept_async(stream).await?;
    loop {
        tokio::select! {
            message = said.recv() => socket.send(message?).await?,
            message = socket.next() => match message.transpose()? {
                Some(message @ (Message::Text(_) | Message::Binary(_))) => _ = room.send(message)?,
                Some(_) => {}
                None => return Ok(()),
            },
        }
    }
}

/// Goes by name, so that the resolver runs too.
async fn join(address: SocketAddr) -> Result<Socket> {
    let url: String = format!("ws://localhost:{}", address.port());
    Ok(tokio_tungstenite::connect_async(url).await?.0)
}

async fn hear(socket: &mut Socket) -> Result<Message> {
    Ok(socket.next().await.context("the socket closed early")??)
}

async fn leave(mut socket: Socket) -> Result<()> {
    socket.close(None).await?;
    assert_eq!(hear(&mut socket).await?, Message::Close(None));
    assert!(socket.next().await.is_none());
    Ok(())
}

async fn everybody_hears_everybody_in_order(address: SocketAddr) -> Result<()> {
    let mut sockets: Vec<Socket> = Vec::new();
    for _ in 0..MEMBERS {
        sockets.push(join(address).await?);
    }
    at_once(MEMBERS, |member| chat(member, sockets.remove(0))).await
}

async fn chat(member: u32, mut socket: Socket) -> Result<()> {
    for line in 0..LINES {
        socket
            .send(Message::text(format!("{member} {line}")))
            .await?;
    }
    let mut heard: [u32; MEMBERS as usize] = [0; MEMBERS as usize];
    for _ in 0..MEMBERS * LINES {
        let message: Message = hear(&mut socket).await?;
        let (speaker, line): (&str, &str) =
            message.to_text()?.split_once(' ').context("garbled")?;
        let expected: &mut u32 = &mut heard[speaker.parse::<usize>()?];
        assert_eq!(line.parse::<u32>()?, *expected);
        *expected += 1;
    }
    leave(socket).await
}

async fn a_large_message_and_a_ping_are_answered(address: SocketAddr) -> Result<()> {
    let mut socket: Socket = join(address).await?;
    let large: Message = Message::binary(pattern(0, 4 << 20));
    socket.send(large.clone()).await?;
    assert!(hear(&mut socket).await? == large);
    socket.send(Message::Ping("there?".into())).await?;
    assert_eq!(hear(&mut socket).await?, Message::Pong("there?".into()));
    leave(socket).await
}
