use std::io::{Cursor, IoSlice, SeekFrom};

use gmp::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use gmp::io::{BufReader, BufStream, BufWriter};

use super::awkward::Awkward;
use super::{noise, run, seeded};

#[test]
fn a_buffered_reader_hides_how_far_it_has_read_ahead() {
    seeded(async |rng| {
        let bytes = noise(rng, 300);
        let mut reader = BufReader::with_capacity(rng.usize(1..20), Awkward::new(&*bytes, rng));
        let mut at = 0;
        for _ in 0..50 {
            let mut got = vec![0; rng.usize(..30).min(bytes.len() - at)];
            match rng.u8(..3) {
                0 => _ = reader.read_exact(&mut got).await?,
                1 => {
                    got = reader.fill_buf().await?.to_vec();
                    got.truncate(rng.usize(..5));
                    reader.consume(got.len());
                }
                _ => {
                    let target = rng.usize(..=bytes.len());
                    let step = SeekFrom::Current(target as i64 - at as i64);
                    assert_eq!(reader.seek(step).await?, target as u64);
                    at = target;
                    continue;
                }
            }
            assert_eq!(got, bytes[at..][..got.len()]);
            at += got.len();
        }
        Ok(())
    });
}

#[test]
fn a_buffered_writer_keeps_the_order_of_writes_and_seeks() {
    seeded(async |rng| {
        let mut writer = BufWriter::with_capacity(rng.usize(..20), Awkward::new([], rng));
        let mut model = Cursor::new(Vec::new());
        for _ in 0..50 {
            let (a, b) = (noise(rng, 25), noise(rng, 5));
            let written = match rng.u8(..5) {
                0 | 1 => writer.write(&a).await?,
                2 | 3 => {
                    let slices = [IoSlice::new(&a), IoSlice::new(&b)];
                    writer.write_vectored(&slices).await?
                }
                _ => {
                    let back = SeekFrom::Current(-(rng.u64(..=model.position().min(9)) as i64));
                    assert_eq!(writer.seek(back).await?, model.seek(back).await?);
                    0
                }
            };
            model.write_all(&[a, b].concat()[..written]).await?;
        }
        writer.shutdown().await?;
        let sink = writer.into_inner();
        assert_eq!((sink.flushed, sink.bytes), (model.get_ref().len(), model));
        Ok(())
    });
}

#[test]
fn a_buffered_stream_holds_writes_back_until_it_is_flushed() {
    run(async || {
        let mut stream = BufStream::new(gmp::io::join(&b"ping\nmore"[..], Vec::new()));
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        stream.write_all(line.as_bytes()).await?;
        assert!(stream.get_ref().reader().is_empty() && stream.get_ref().writer().is_empty());
        stream.flush().await?;
        assert_eq!(stream.get_ref().writer(), b"ping\n");
        assert_eq!(stream.fill_buf().await?, b"more");
        Ok(())
    });
}
