use std::io::ErrorKind;
use std::pin::pin;
use std::task::Context;

use gmp::io::{self, AsyncReadExt, AsyncWriteExt, SimplexStream};

use super::run;
use crate::support::{WakeCount, panic_message};

#[test]
fn a_full_pipe_wakes_its_writer_when_there_is_room() {
    run(async || {
        let (mut near, mut far) = io::duplex(2);
        assert_eq!(near.write(b"abc").await?, 2);
        let (wakes, waker) = WakeCount::new();
        let mut write = pin!(near.write(b"cd"));
        let mut cx = Context::from_waker(&waker);
        assert!(write.as_mut().poll(&mut cx).is_pending());
        assert_eq!((far.read_u8().await?, wakes.get()), (b'a', 1));
        assert_eq!(write.await?, 1);
        assert_eq!(far.read_u16().await?.to_be_bytes(), *b"bc");
        Ok(())
    });
}

#[test]
fn dropping_one_end_wakes_and_ends_both_directions() {
    run(async || {
        let (near, far) = io::duplex(1);
        let (mut reader, mut writer) = io::split(near);
        let (wakes, waker) = WakeCount::new();
        let mut cx = Context::from_waker(&waker);
        let mut byte = [0];
        let (mut read, mut write) = (pin!(reader.read(&mut byte)), pin!(writer.write_all(b"ab")));
        assert!(read.as_mut().poll(&mut cx).is_pending());
        assert!(write.as_mut().poll(&mut cx).is_pending());
        drop(far);
        assert_eq!((wakes.get(), read.await?), (2, 0));
        assert_eq!(write.await.unwrap_err().kind(), ErrorKind::BrokenPipe);
        Ok(())
    });
}

#[test]
fn what_was_written_before_a_shutdown_can_still_be_read() {
    run(async || {
        let (mut pipe, mut text) = (SimplexStream::new_unsplit(8), String::new());
        pipe.write_all(b"last").await?;
        pipe.shutdown().await?;
        assert!(pipe.write_u8(0).await.is_err());
        pipe.read_to_string(&mut text).await?;
        assert_eq!(text, "last");
        Ok(())
    });
}

#[test]
fn only_the_halves_of_one_stream_go_back_together() {
    let split = |byte| io::split(io::join(io::empty(), vec![byte]));
    let ((read_1, write_1), (read_2, _), (_, write_3)) = (split(1), split(2), split(3));
    assert!(read_1.is_pair_of(&write_1) && !write_1.is_pair_of(&read_2));
    assert_eq!(read_1.unsplit(write_1).writer(), &[1]);
    assert!(panic_message(|| read_2.unsplit(write_3)).contains("another stream"));
}

#[test]
fn a_pipe_with_no_room_is_refused() {
    assert!(panic_message(|| io::duplex(0)).contains("greater than 0"));
}
