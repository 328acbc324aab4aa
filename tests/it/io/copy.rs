use futures::future::{Either, select, try_join3};
use gmp::io::{self, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter, DuplexStream};

use super::awkward::Awkward;
use super::{noise, run, seeded};
use crate::support::on_each_runtime;

#[test]
fn a_copy_moves_and_flushes_everything() {
    seeded(async |rng| {
        let bytes = noise(rng, 500);
        let (mut from, mut to) = (Awkward::new(&*bytes, rng), Awkward::new([], rng));
        let copied = match rng.bool() {
            true => io::copy(&mut from, &mut to).await?,
            false => io::copy_buf(&mut BufReader::with_capacity(7, from), &mut to).await?,
        };
        assert_eq!((copied as usize, to.flushed), (bytes.len(), bytes.len()));
        assert_eq!(to.bytes.into_inner(), bytes);
        Ok(())
    });
}

#[test]
fn a_copy_flushes_before_it_waits_for_more() {
    run(async || {
        let ((mut source, mut from), (to, mut sink)) = (io::duplex(8), io::duplex(8));
        let mut to = BufWriter::new(to);
        source.write_u8(7).await?;
        let copy = Box::pin(io::copy(&mut from, &mut to));
        match select(copy, Box::pin(sink.read_u8())).await {
            Either::Right((byte, _)) => assert_eq!(byte?, 7),
            Either::Left(_) => panic!("the source is still open"),
        }
        Ok(())
    });
}

#[test]
fn a_proxy_passes_on_each_direction_and_its_end() {
    async fn talk(stream: DuplexStream, says: &[u8]) -> io::Result<Vec<u8>> {
        let (mut reader, mut writer) = io::split(stream);
        let mut heard = Vec::new();
        let say = async { writer.write_all(says).await.and(writer.shutdown().await) };
        futures::try_join!(say, reader.read_to_end(&mut heard))?;
        Ok(heard)
    }
    seeded(async |rng| {
        let (up, down) = (noise(rng, 300), noise(rng, 300));
        let [a, b, c, d] = [(); 4].map(|()| rng.usize(1..40));
        let ((client, mut near), (mut far, server)) = (io::duplex(a), io::duplex(b));
        let proxy = io::copy_bidirectional_with_sizes(&mut near, &mut far, c, d);
        let ended = try_join3(proxy, talk(client, &up), talk(server, &down)).await?;
        assert_eq!(ended, ((up.len() as u64, down.len() as u64), down, up));
        Ok(())
    });
}

#[test]
fn an_endless_copy_lets_the_rest_of_its_task_run() {
    on_each_runtime(async || {
        let (mut from, mut to) = (io::repeat(0), io::sink());
        gmp::select! {
            biased;
            _ = io::copy(&mut from, &mut to) => panic!("`repeat` has no end"),
            () = gmp::task::yield_now() => Ok(()),
        }
    });
}

#[test]
fn a_copy_reads_ahead_while_its_writer_is_full() {
    on_each_runtime(async || {
        for both_ways in [false, true] {
            let ((mut source, mut from), (mut to, _unread)) = (io::duplex(4), io::duplex(4));
            let copy = async {
                match both_ways {
                    true => io::copy_bidirectional(&mut from, &mut to).await.map(drop),
                    false => io::copy(&mut from, &mut to).await.map(drop),
                }
            };
            gmp::select! {
                _ = copy => panic!("the source is still open"),
                written = source.write_all(&[7; 100]) => written?,
            }
        }
        Ok(())
    });
}
