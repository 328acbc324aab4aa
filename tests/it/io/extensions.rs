use std::io::ErrorKind;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BufMut};
use futures::FutureExt;
use gmp::io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, ReadBuf};

use super::awkward::Awkward;
use super::{noise, run, seeded};
use crate::support::panic_message;

#[test]
fn whole_reads_and_writes_get_every_byte_however_it_trickles() {
    seeded(async |rng| {
        let (head, middle, tail) = (noise(rng, 99), noise(rng, 99), noise(rng, 999));
        let mut stream = Awkward::new([], rng);
        stream.write_all(&head).await?;
        stream
            .write_all_buf(&mut Buf::chain(&middle[..], &tail[..]))
            .await?;
        stream.bytes.set_position(0);

        let mut got = vec![0; head.len()];
        stream.read_exact(&mut got).await?;
        let mut limited = (&mut got).limit(middle.len());
        while stream.read_buf(&mut limited).await? > 0 {}
        assert_eq!(got.len(), head.len() + middle.len());
        assert_eq!(stream.read_to_end(&mut got).await?, tail.len());
        assert_eq!(got, [head, middle, tail].concat());
        Ok(())
    });
}

#[test]
fn numbers_have_the_byte_order_that_their_method_names() {
    seeded(async |rng| {
        let (a, b, c) = (rng.u16(..), rng.i128(..), rng.f64());
        let mut stream = Awkward::new([], rng);
        stream.write_u16(a).await?;
        stream.write_i128_le(b).await?;
        stream.write_f64(c).await?;
        let expected = [&a.to_be_bytes()[..], &b.to_le_bytes(), &c.to_be_bytes()].concat();
        assert_eq!(stream.bytes.get_ref(), &expected);
        stream.bytes.set_position(0);
        assert_eq!(stream.read_u16_le().await?, a.swap_bytes());
        assert_eq!(stream.read_i128_le().await?, b);
        assert_eq!(stream.read_f64().await?, c);
        Ok(())
    });
}

#[test]
fn a_stream_that_ends_early_is_an_error() {
    run(async || {
        let short = (&b"abc"[..]).read_u32().await.unwrap_err();
        assert_eq!(short.kind(), ErrorKind::UnexpectedEof);
        let short = (&b"abc"[..]).read_exact(&mut [0; 4]).await.unwrap_err();
        assert_eq!(short.kind(), ErrorKind::UnexpectedEof);
        let mut room = [0; 3];
        let full = std::io::Cursor::new(&mut room[..]).write_all(b"abcd").await;
        assert_eq!(full.unwrap_err().kind(), ErrorKind::WriteZero);
        Ok(())
    });
}

#[test]
fn bad_text_leaves_the_string_as_it_was() {
    run(async || {
        let mut text = String::from("kept");
        let whole = (&b"a\xff\n"[..]).read_to_string(&mut text).await;
        let line = (&b"a\xff\n"[..]).read_line(&mut text).await;
        for result in [whole, line] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidData);
        }
        assert_eq!(text, "kept");
        Ok(())
    });
}

#[test]
fn lines_and_segments_are_those_of_std_however_often_they_are_cancelled() {
    seeded(async |rng| {
        let pieces = ["a", "é", "字", "\n", "\r\n", "\r"];
        let text: String = (0..60).map(|_| rng.choice(pieces).unwrap()).collect();
        let mut reader = || BufReader::with_capacity(rng.usize(1..9), Awkward::new(&*text, rng));

        let (mut lines, mut got) = (reader().lines(), Vec::new());
        loop {
            match lines.next_line().now_or_never().transpose()? {
                Some(Some(line)) => got.push(line),
                Some(None) => break,
                None => {}
            }
        }
        assert_eq!(got, Vec::from_iter(text.lines()));

        let mut segments = reader().split(b'a');
        for expected in std::io::BufRead::split(text.as_bytes(), b'a') {
            assert_eq!(segments.next_segment().await?, Some(expected?));
        }
        assert_eq!(segments.next_segment().await?, None);
        Ok(())
    });
}

#[test]
fn take_and_chain_cut_and_join_at_the_exact_byte() {
    seeded(async |rng| {
        let (first, second, limit) = (noise(rng, 50), noise(rng, 50), rng.usize(..120));
        let all = [&first[..], &second].concat();
        let (within, beyond) = all.split_at(limit.min(all.len()));
        let joined = Awkward::new(first, rng).chain(Awkward::new(second, rng));
        let (mut cut, mut got) = (joined.take(limit as u64), Vec::new());
        cut.read_to_end(&mut got).await?;
        assert_eq!(
            (&got[..], cut.limit()),
            (within, (limit - got.len()) as u64)
        );
        got.clear();
        cut.into_inner().read_to_end(&mut got).await?;
        assert_eq!(got, beyond);
        Ok(())
    });
}

#[test]
fn a_reader_cannot_pass_off_other_memory_as_what_it_was_lent() {
    struct Swapper;
    impl AsyncRead for Swapper {
        fn poll_read(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            *buf = ReadBuf::new(&mut []);
            Poll::Ready(Ok(()))
        }
    }
    for message in [
        panic_message(|| Swapper.read_to_end(&mut Vec::new()).now_or_never()),
        panic_message(|| Swapper.read_buf(&mut Vec::new()).now_or_never()),
        panic_message(|| Swapper.take(9).read_u8().now_or_never()),
    ] {
        assert!(message.contains("replaced the `ReadBuf`"), "{message}");
    }
}
