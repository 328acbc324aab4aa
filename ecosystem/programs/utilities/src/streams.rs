//! Codecs, streams and the bridges between them.

use std::io::Read;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use futures_util::SinkExt;
use support::{listen, pattern};
use tempfile::TempDir;
use tokio::fs::{self, File};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{self, JoinHandle};
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{StreamExt, StreamMap};
use tokio_util::bytes::Bytes;
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};
use tokio_util::sync::{CancellationToken, PollSender};
use tokio_util::task::{LocalPoolHandle, TaskTracker};

pub async fn frames_cross_a_socket() -> Result<()> {
    let frame = |seed: u32| Bytes::from(pattern(seed, seed as usize * 300));
    let (listener, address): (TcpListener, SocketAddr) = listen().await?;
    let writer: JoinHandle<Result<()>> = tokio::spawn(async move {
        let mut sink = FramedWrite::new(
            TcpStream::connect(address).await?,
            LengthDelimitedCodec::new(),
        );
        for seed in 0..100 {
            sink.send(frame(seed)).await?;
        }
        Ok(())
    });
    let mut frames = FramedRead::new(listener.accept().await?.0, LengthDelimitedCodec::new());
    for seed in 0..100 {
        assert!(frames.next().await.context("the frames end early")?? == frame(seed));
    }
    assert!(frames.next().await.is_none());
    writer.await?
}

pub async fn a_file_becomes_a_stream_and_a_blocking_reader() -> Result<()> {
    let folder: TempDir = TempDir::new()?;
    let path: PathBuf = folder.path().join("file");
    fs::write(&path, pattern(0, 1 << 20)).await?;
    let mut reader = SyncIoBridge::new(StreamReader::new(ReaderStream::new(
        File::open(&path).await?,
    )));
    let read = move || -> Result<()> {
        let mut bytes: Vec<u8> = Vec::new();
        reader.read_to_end(&mut bytes)?;
        assert!(bytes == pattern(0, 1 << 20));
        Ok(())
    };
    task::spawn_blocking(read).await?
}

pub async fn channels_merge() -> Result<()> {
    let mut merged: StreamMap<usize, ReceiverStream<u32>> = StreamMap::new();
    for key in 0..8 {
        let (sender, receiver) = mpsc::channel::<u32>(2);
        merged.insert(key, receiver.into());
        let mut numbers = tokio_stream::iter(0..500).map(Ok);
        tokio::spawn(async move { PollSender::new(sender).send_all(&mut numbers).await });
    }
    let mut expected: [u32; 8] = [0; 8];
    while let Some((key, number)) = merged.next().await {
        assert_eq!(number, expected[key]);
        expected[key] += 1;
    }
    assert_eq!(expected, [500; 8]);
    Ok(())
}

pub async fn a_token_stops_tracked_and_pinned_tasks() -> Result<()> {
    let token: CancellationToken = CancellationToken::new();
    let tracker: TaskTracker = TaskTracker::new();
    for _ in 0..100 {
        tracker.spawn(token.child_token().cancelled_owned());
    }
    tracker.close();
    let pool: LocalPoolHandle = LocalPoolHandle::new(2);
    let child: CancellationToken = token.child_token();
    let pinned: JoinHandle<u32> = pool.spawn_pinned(|| async move {
        let not_send: Rc<u32> = Rc::new(7);
        child.cancelled().await;
        *not_send
    });
    task::yield_now().await;
    assert_eq!(tracker.len(), 100);
    token.cancel();
    tracker.wait().await;
    assert_eq!(pinned.await?, 7);
    Ok(())
}
