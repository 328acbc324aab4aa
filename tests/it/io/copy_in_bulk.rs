//! The growing buffer of a copy: who gets large writes, and when the buffer goes back.

use std::future::poll_fn;
use std::io::{self, Seek, Write};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use gmp::fs::File;
use gmp::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use gmp::net::UnixStream;
use gmp::task::coop;

use crate::support::on_each_runtime;

const SMALL: usize = 8 * 1024;

fn noise() -> Vec<u8> {
    let mut bytes = vec![0; 1_000_000];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn file_of(bytes: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(File::from_std(file))
}

/// A socket, and all that its peer reads.
fn drained_socket() -> io::Result<(UnixStream, impl Future<Output = Vec<u8>>)> {
    let (near, mut far) = UnixStream::pair()?;
    let reading = gmp::spawn(async move {
        let mut bytes = Vec::new();
        far.read_to_end(&mut bytes).await.unwrap();
        bytes
    });
    Ok((near, async { reading.await.unwrap() }))
}

/// Notes the largest buffer that passes through it.
struct Gauge<S> {
    stream: S,
    largest: usize,
    reads: usize,
    /// Written before each piece, as by a protocol with frames.
    header: &'static [u8],
    header_is_sent: bool,
}

fn gauge<S>(stream: S, header: &'static [u8]) -> Gauge<S> {
    Gauge {
        stream,
        largest: 0,
        reads: 0,
        header,
        header_is_sent: false,
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Gauge<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.largest = self.largest.max(buf.remaining());
        let read = Pin::new(&mut self.stream).poll_read(cx, buf);
        self.reads += usize::from(read.is_ready());
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Gauge<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        this.largest = this.largest.max(buf.len());
        if !this.header.is_empty() && !this.header_is_sent {
            ready!(Pin::new(&mut this.stream).poll_write(cx, this.header))?;
            this.header_is_sent = true;
        }
        let written = ready!(Pin::new(&mut this.stream).poll_write(cx, buf));
        this.header_is_sent = false;
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[test]
fn a_socket_gets_large_writes_even_behind_a_wrapper() {
    on_each_runtime(async || {
        let (socket, received) = drained_socket()?;
        let mut writer = gauge(socket, b"");
        gmp::io::copy(&mut file_of(&noise())?, &mut writer).await?;
        writer.shutdown().await?;
        assert!(received.await == noise());
        assert!(writer.largest > SMALL);
        Ok(())
    });
}

#[test]
fn a_writer_that_keeps_the_bytes_gets_no_more_than_8_kib_of_a_large_read() {
    on_each_runtime(async || {
        let (mut reader, mut writer) = (gauge(file_of(&noise())?, b""), gauge(Vec::new(), b""));
        gmp::io::copy(&mut reader, &mut writer).await?;
        assert!(writer.stream == noise());
        assert_eq!((reader.largest, writer.largest), (256 * 1024, SMALL));
        Ok(())
    });
}

#[test]
fn a_writer_that_puts_a_header_before_the_bytes_gets_no_more_than_8_kib() {
    on_each_runtime(async || {
        // A socket that is full at every other write, or hardly ever.
        for slow in [true, false] {
            let (socket, _received) = drained_socket()?;
            if slow {
                socket2::SockRef::from(&socket).set_send_buffer_size(1)?;
            }
            let mut writer = gauge(socket, b"#");
            gmp::io::copy(&mut file_of(&noise())?, &mut writer).await?;
            assert_eq!(writer.largest, SMALL);
        }
        Ok(())
    });
}

#[test]
fn a_copy_in_memory_keeps_its_small_buffer() {
    on_each_runtime(async || {
        let bytes = noise();
        let mut reader = gauge(&bytes[..], b"");
        gmp::io::copy(&mut reader, &mut Vec::new()).await?;
        assert_eq!(reader.largest, SMALL);
        Ok(())
    });
}

#[test]
fn read_to_end_takes_a_short_stream_in_few_calls_and_little_memory() {
    on_each_runtime(async || {
        for length in [0, 32, 100, 5000] {
            let (mut near, far) = UnixStream::pair()?;
            near.write_all(&noise()[..length]).await?;
            drop(near);
            let (mut reader, mut bytes) = (gauge(far, b""), Vec::new());
            assert_eq!(reader.read_to_end(&mut bytes).await?, length);
            assert_eq!(bytes, noise()[..length]);
            assert!(reader.reads <= 3 && bytes.capacity() <= 2 * length.max(32));
        }
        Ok(())
    });
}

#[test]
fn sizes_that_the_caller_chose_hold() {
    on_each_runtime(async || {
        let (socket, received) = drained_socket()?;
        let mut file = gauge(gmp::io::join(file_of(&noise())?, gmp::io::sink()), b"");
        let mut socket = gmp::io::join(gmp::io::empty(), socket);
        gmp::io::copy_bidirectional_with_sizes(&mut file, &mut socket, SMALL, SMALL).await?;
        assert!(received.await == noise());
        assert_eq!(file.largest, SMALL);
        Ok(())
    });
}

#[test]
fn bursts_of_any_size_pass_through_a_relay_unchanged() {
    on_each_runtime(async || {
        let ((mut client, mut front), (mut back, received)) =
            (UnixStream::pair()?, drained_socket()?);
        gmp::spawn(async move { gmp::io::copy_bidirectional(&mut front, &mut back).await });
        let (bytes, mut rng) = (noise().repeat(4), fastrand::Rng::with_seed(2));
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let most = 1 << rng.u32(8..20);
            let (burst, later) = rest.split_at(rng.usize(..most).min(rest.len()));
            client.write_all(burst).await?;
            gmp::task::yield_now().await;
            rest = later;
        }
        client.shutdown().await?;
        assert!(received.await == bytes);
        Ok(())
    });
}

/// A writer that is always ready, but for the budget, of which each write takes so many units.
struct Costly(usize, Vec<u8>);

impl AsyncWrite for Costly {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        for _ in 0..self.0 {
            ready!(coop::poll_proceed(cx)).made_progress();
        }
        Pin::new(&mut self.1).poll_write(cx, buf)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Drops `copy` when it has been pending so many times.
async fn cancel_after(mut polls: usize, copy: impl Future<Output = io::Result<u64>>) {
    let mut copy = pin!(copy);
    poll_fn(|cx| {
        polls -= 1;
        match copy.as_mut().poll(cx) {
            Poll::Pending if polls > 0 => Poll::Pending,
            _ => Poll::Ready(()),
        }
    })
    .await;
}

/// On tokio each read of a file yields, so the write that follows it has a whole budget.
#[test]
fn a_cancelled_copy_of_a_file_into_a_writer_that_is_always_ready_loses_nothing() {
    on_each_runtime(async || {
        let bytes = noise();
        for (units, polls) in [0, 1, 5, 100]
            .into_iter()
            .flat_map(|it| [(it, 3), (it, 5), (it, 6)])
        {
            let (mut file, mut writer) = (file_of(&bytes)?, Costly(units, Vec::new()));
            cancel_after(polls, gmp::io::copy(&mut file, &mut writer)).await;
            file.read_to_end(&mut writer.1).await?;
            assert!(writer.1 == bytes, "{units} units, {polls} polls");
        }
        Ok(())
    });
}
