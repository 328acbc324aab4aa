//! Windows' named pipes.

use std::fs::OpenOptions;
use std::io::{ErrorKind, IoSliceMut, Write};
use std::pin::pin;

use futures::poll;
use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::windows::named_pipe::{
    ClientOptions, NamedPipeClient, NamedPipeServer, PipeEnd, PipeMode, ServerOptions,
};
use gmp::runtime::Builder;
use windows_sys::Win32::Foundation::{ERROR_PIPE_BUSY, ERROR_PIPE_NOT_CONNECTED};

use crate::support::watchdog;

/// A name that no other test has.
fn new_name() -> String {
    format!(r"\\.\pipe\gmp-{:x}", fastrand::u128(..))
}

fn run(test: impl AsyncFn(String) + Send + 'static) {
    super::run(async move || {
        test(new_name()).await;
        Ok(())
    });
}

async fn pair(name: &str, mode: PipeMode) -> (NamedPipeServer, NamedPipeClient) {
    let server = ServerOptions::new().pipe_mode(mode).create(name).unwrap();
    let client = ClientOptions::new().pipe_mode(mode).open(name).unwrap();
    server.connect().await.unwrap();
    (server, client)
}

#[test]
fn more_than_the_pipe_holds_goes_both_ways_at_once() {
    run(async |name| {
        let (server, client) = pair(&name, PipeMode::Byte).await;
        gmp::spawn(async move {
            let (mut from, mut to) = gmp::io::split(server);
            gmp::io::copy(&mut from, &mut to).await
        });
        let sent: Vec<u8> = (0..1_000_000_u32)
            .map(|index| (index % 251) as u8)
            .collect();
        let mut received = vec![0; sent.len()];
        let (mut from, mut to) = gmp::io::split(client);
        let send = async {
            for chunk in sent.chunks(30_000) {
                to.write_all(chunk).await?;
            }
            Ok(())
        };
        gmp::try_join!(send, from.read_exact(&mut received)).unwrap();
        assert!(sent == received);
    });
}

#[test]
fn a_write_outlives_its_end_and_is_followed_by_the_end_of_the_stream() {
    run(async |name| {
        let (mut server, mut client) = pair(&name, PipeMode::Byte).await;
        client.write_all(&[7; 300_000]).await.unwrap();
        assert_eq!(
            client.try_write(&[8]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
        drop(client);
        let mut received = Vec::new();
        server.read_to_end(&mut received).await.unwrap();
        assert!(received == [7; 300_000]);
        assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(
            server.write(&[0]).await.unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
    });
}

#[test]
fn no_read_has_bytes_of_two_messages_and_a_long_one_loses_none() {
    run(async |name| {
        let (mut server, mut client) = pair(&name, PipeMode::Message).await;
        for message in [&b"one"[..], &[2; 10_000], b"three"] {
            server.write_all(message).await.unwrap();
        }
        let mut room = [0; 20_000];
        assert_eq!(client.read(&mut room).await.unwrap(), 3);
        let mut long = 0;
        while long < 10_000 {
            long += client.read(&mut room[long..]).await.unwrap();
        }
        assert!(room[..long] == [2; 10_000]);
        let (mut head, mut tail) = ([0; 2], [0; 9]);
        let count = loop {
            client.readable().await.unwrap();
            let mut slices = [IoSliceMut::new(&mut head), IoSliceMut::new(&mut tail)];
            match client.try_read_vectored(&mut slices) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => break outcome.unwrap(),
            }
        };
        assert_eq!((count, &head, &tail[..3]), (5, b"th", &b"ree"[..]));
        assert_eq!(
            client.try_read(&mut room).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
    });
}

#[test]
fn an_instance_serves_one_client_after_another_and_passes_nothing_on() {
    run(async |name| {
        let mut server = ServerOptions::new().create(&name).unwrap();
        for number in 0..20 {
            // A wait that is given up has to leave the next one its client.
            assert!(poll!(pin!(server.connect())).is_pending());
            let mut client = ClientOptions::new().open(&name).unwrap();
            server.connect().await.unwrap();
            client.write_all(&[number, 255]).await.unwrap();
            assert_eq!(server.read_u8().await.unwrap(), number);
            server.disconnect().unwrap();
            let error = client.write(&[0]).await.unwrap_err();
            assert_eq!(error.raw_os_error(), Some(ERROR_PIPE_NOT_CONNECTED as i32));
        }
    });
}

#[test]
fn a_client_that_has_come_and_gone_is_still_heard() {
    run(async |name| {
        let mut server = ServerOptions::new().create(&name).unwrap();
        let client = OpenOptions::new().write(true).open(&name);
        client.unwrap().write_all(b"left").unwrap();
        server.connect().await.unwrap();
        let mut text = String::new();
        server.read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "left");
    });
}

#[test]
fn options_reach_windows_and_its_refusals_reach_the_caller() {
    run(async |name| {
        let mut client = ClientOptions::new();
        assert_eq!(client.open(&name).unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(
            client.open("a\0b").unwrap_err().kind(),
            ErrorKind::InvalidInput
        );

        let mut options = ServerOptions::new();
        options.pipe_mode(PipeMode::Message).max_instances(2);
        let server = options
            .in_buffer_size(512)
            .out_buffer_size(1024)
            .create(&name)
            .unwrap();
        let info = server.info().unwrap();
        assert_eq!((info.mode, info.end), (PipeMode::Message, PipeEnd::Server));
        assert_eq!(
            (
                info.max_instances,
                info.in_buffer_size,
                info.out_buffer_size
            ),
            (2, 512, 1024)
        );

        let reader = client.open(&name).unwrap();
        assert_eq!(reader.info().unwrap().end, PipeEnd::Client);
        let busy = client.open(&name).unwrap_err();
        assert_eq!(busy.raw_os_error(), Some(ERROR_PIPE_BUSY as i32));
        let _second = options.create(&name).unwrap();
        options.create(&name).unwrap_err();

        let name = new_name();
        let _one_way = options.access_inbound(false).create(&name).unwrap();
        assert_eq!(
            client.open(&name).unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
        client.write(false).open(&name).unwrap();
    });
}

#[test]
fn a_shutdown_ends_a_wait_on_a_pipe() {
    watchdog(|| {
        let runtime = Builder::new_current_thread().enable_io().build().unwrap();
        let name = new_name();
        let (mut server, _client) = runtime.block_on(pair(&name, PipeMode::Byte));
        futures::executor::block_on(async {
            let mut read = pin!(server.read_u8());
            assert!(poll!(&mut read).is_pending());
            drop(runtime);
            assert!(read.await.unwrap_err().to_string().contains("shutdown"));
        });
    });
}
