//! Steps on files, pipes and streams in memory.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Result, SeekFrom};
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, ready};

use super::api::fs;
use super::api::io::{
    self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt,
    DuplexStream,
};
use super::api::net::{TcpStream, UnixStream, unix::pipe};
use super::waking::without_yielding;
use super::world::{Ends, Scope, Slot};
use super::{Outcome, done, show};
use crate::log::SHUTDOWN;
use crate::program::{Duplex, File, OBJECTS, Pipe, Step};

pub struct Streams {
    duplex: Ends<DuplexStream, DuplexStream>,
    pipe: OnceLock<Ends<pipe::Sender, pipe::Receiver>>,
    file: OnceLock<Slot<fs::File>>,
}

impl Streams {
    pub fn new(capacity: usize) -> Streams {
        Streams {
            duplex: io::duplex(capacity * 4).into(),
            pipe: OnceLock::new(),
            file: OnceLock::new(),
        }
    }
}

pub fn digest(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    format!("{} bytes {:04x}", bytes.len(), hasher.finish() as u16)
}

fn bytes(scope: Scope, step: &Step) -> Vec<u8> {
    vec![scope.message() as u8; step.amount as usize]
}

/// Leaves out an error's words, which may differ.
fn show_io(result: Result<impl std::fmt::Debug>) -> Outcome {
    show(result.map_err(|error| error.kind()))
}

async fn read(source: &mut (impl AsyncRead + Unpin), step: &Step) -> Outcome {
    let mut buffer = vec![0; step.amount as usize];
    let count = source.read(&mut buffer).await;
    show_io(count.map(|count| digest(&buffer[..count])))
}

pub async fn duplex(op: Duplex, scope: Scope, step: &'static Step) -> Outcome {
    let Ends { tx, rx } = &scope.object(step).streams.duplex;
    let mut buffer = vec![0; step.amount as usize];
    match op {
        Duplex::Write => show_io(tx.borrow()?.write(&bytes(scope, step)).await),
        Duplex::WriteAll => show_io(tx.borrow()?.write_all(&bytes(scope, step)).await),
        Duplex::Read => read(&mut *rx.borrow()?, step).await,
        Duplex::ReadExact => {
            show_io((rx.borrow()?.read_exact(&mut buffer).await).map(|_| digest(&buffer)))
        }
        Duplex::ReadToEnd => {
            show_io((rx.borrow()?.read_to_end(&mut buffer).await).map(|_| digest(&buffer)))
        }
        Duplex::Buffered => {
            let mut tx = tx.borrow()?;
            let mut tx = io::BufWriter::with_capacity(4, &mut *tx);
            let first = tx.write_all(&bytes(scope, step)).await;
            let second = tx.write_all(&bytes(scope, step)).await;
            show_io(first.and(second).and(tx.flush().await))
        }
        Duplex::ReadUntil => {
            let mut rx = rx.borrow()?;
            let mut rx = io::BufReader::with_capacity(3, &mut *rx);
            let found = rx.read_until(step.amount as u8, &mut buffer).await;
            show_io(found.map(|_| digest(&buffer)))
        }
        Duplex::Copy | Duplex::CopyBuf => {
            let next = &scope.objects[(step.object + 1) % OBJECTS].streams.duplex;
            let (mut rx, mut tx) = (rx.borrow()?, next.tx.borrow()?);
            // Without the limit, two copies could pass the same bytes round for ever.
            let mut rx = (&mut *rx).take(500);
            show_io(match op {
                Duplex::Copy => io::copy(&mut rx, &mut *tx).await,
                _ => io::copy_buf(&mut io::BufReader::new(rx), &mut *tx).await,
            })
        }
        Duplex::Shutdown => show_io(tx.borrow()?.shutdown().await),
        Duplex::DropWriter => tx.take().and(done()),
        Duplex::DropReader => rx.take().and(done()),
    }
}

pub async fn pipe(op: Pipe, scope: Scope, step: &'static Step) -> Outcome {
    let new = || pipe::pipe().unwrap().into();
    let Ends { tx, rx } = scope.object(step).streams.pipe.get_or_init(new);
    match op {
        Pipe::Write => show_io(tx.borrow()?.write(&bytes(scope, step)).await),
        Pipe::Read => read(&mut *rx.borrow()?, step).await,
        Pipe::DropWriter => tx.take().and(done()),
        Pipe::DropReader => rx.take().and(done()),
    }
}

pub async fn file(op: File, scope: Scope, step: &'static Step) -> Outcome {
    let call = file_call(op, scope, step);
    match scope.run.setup.is_paused() {
        true => without_yielding(call),
        false => call.await,
    }
}

async fn file_call(op: File, scope: Scope, step: &'static Step) -> Outcome {
    let open = || {
        // The destructors of a shutdown have one lane, and would have one file.
        let lane = scope.lane.filter(|lane| *lane != SHUTDOWN);
        let name = format!("file {} of {}", step.object, lane.unwrap_or_default());
        Slot::new(scope.run.open(&name, lane.and(Some(SHUTDOWN))).into())
    };
    let mut file = scope.object(step).streams.file.get_or_init(open).borrow()?;
    match op {
        File::Write => show_io(file.write(&bytes(scope, step)).await),
        File::Read => read(&mut *file, step).await,
        File::Seek => show_io(file.seek(SeekFrom::Start(step.amount.into())).await),
        File::Flush => show_io(file.flush().await),
        File::SetLen => show_io(file.set_len(step.amount.into()).await),
        File::Scan => show_io(scan(scope, step).await),
        File::Relay => show_io(relay(scope, step).await),
        File::CancelCopy => show_io(cancel_copy(scope, step).await),
        File::Pipeline => show_io(pipeline(step).await),
        File::Metadata => {
            // On tokio alone, `metadata` can overtake a write.
            let position = file.flush().await.and(file.stream_position().await);
            show((position.ok(), file.metadata().await.ok().map(|it| it.len())))
        }
    }
}

/// A new file of bytes that differ, at its start.
fn noise(scope: Scope, length: u32) -> Result<fs::File> {
    let (mut file, mut bytes) = (scope.run.open("", None), vec![0; length as usize]);
    fastrand::Rng::with_seed(length.into()).fill(&mut bytes);
    std::io::Write::write_all(&mut file, &bytes)?;
    std::io::Seek::rewind(&mut file)?;
    Ok(file.into())
}

/// Reads a cached file through, and tells what each read gave.
async fn scan(scope: Scope, step: &Step) -> Result<Vec<Outcome>> {
    let (mut file, mut reads) = (noise(scope, step.amount * 13 / 2)?, Vec::new());
    for _ in 0..8 {
        reads.push(read(&mut file, step).await);
    }
    Ok(reads)
}

/// Copies a file through a socket, into a writer that counts on the size of tokio's writes.
async fn relay(scope: Scope, step: &Step) -> Result<String> {
    let (mut file, mut frames) = (noise(scope, step.amount)?, Frames(Vec::new()));
    let (mut near, mut far) = UnixStream::pair()?;
    let send = async {
        io::copy(&mut file, &mut near).await?;
        near.shutdown().await
    };
    futures::try_join!(send, io::copy(&mut far, &mut frames))?;
    Ok(digest(&frames.0))
}

/// Drops the copy of a file after some polls, and tells whether that has lost more than tokio's
/// buffer holds. Only the budget refuses a write.
async fn cancel_copy(scope: Scope, step: &Step) -> Result<bool> {
    const LENGTH: u32 = 600_000;
    let (mut file, mut frames) = (noise(scope, LENGTH)?, Frames(Vec::new()));
    let (mut copy, mut polls) = (Box::pin(io::copy(&mut file, &mut frames)), 0..step.amount);
    let poll = |cx: &mut Context| match polls.next() {
        Some(_) => copy.as_mut().poll(cx).map_ok(drop),
        None => Poll::Ready(Ok(())),
    };
    std::future::poll_fn(poll).await?;
    drop(copy);
    file.read_to_end(&mut frames.0).await?;
    Ok(LENGTH as usize - frames.0.len() > 8192)
}

/// Writes rounds of small frames to a TCP socket. After one the poll blocks until they have
/// arrived, and after the last it closes the socket.
async fn pipeline(step: &Step) -> Result<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let near = std::net::TcpStream::connect(listener.local_addr()?)?;
    near.set_nonblocking(true)?;
    near.set_nodelay(true)?;
    let (mut near, mut far) = (TcpStream::from_std(near)?, listener.accept()?.0);
    let (mut heard, mut round_of_frames) = (Vec::new(), vec![0; 4 * step.amount as usize]);
    let blocks_in = step.id % 16;
    for round in 0..8 {
        super::api::task::yield_now().await;
        for frame in 0..step.amount {
            near.write_u32(round << 16 | frame).await?;
        }
        if round == blocks_in {
            std::io::Read::read_exact(&mut far, &mut round_of_frames)?;
            heard.extend(&round_of_frames);
        }
    }
    drop(near);
    std::io::Read::read_to_end(&mut far, &mut heard)?;
    Ok(digest(&heard))
}

struct Frames(Vec<u8>);

impl AsyncWrite for Frames {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, frame: &[u8]) -> Poll<Result<usize>> {
        // As a stack of wrappers may.
        for _ in 0..8 {
            ready!(super::api::task::coop::poll_proceed(cx)).made_progress();
        }
        if frame.len() > 8192 {
            return Poll::Ready(Err(std::io::ErrorKind::InvalidInput.into()));
        }
        self.0.extend(frame);
        Poll::Ready(Ok(frame.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<()>> {
        self.poll_flush(cx)
    }
}
