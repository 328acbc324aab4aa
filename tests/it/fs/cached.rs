//! Reads that the OS answers from its cache.

use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use gmp::fs::File;
use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::runtime::Builder;
use gmp::task::{coop, yield_now};

use super::in_temp_dir;
use crate::support::watchdog;

const LENGTH: usize = 8 << 20;

fn write_noise(path: &Path, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    std::fs::write(path, &bytes)?;
    Ok(bytes)
}

fn with_cached_file(test: impl AsyncFnOnce(File) -> io::Result<()> + Send + 'static) {
    with_cached_file_of(Builder::new_current_thread, 1000, test);
}

/// Runs `test` with a file that is open and cached. It is left out where the file system cannot
/// tell what is cached, as tmpfs and overlayfs cannot.
fn with_cached_file_of(
    builder: fn() -> Builder,
    length: usize,
    test: impl AsyncFnOnce(File) -> io::Result<()> + Send + 'static,
) {
    let path = tempfile::NamedTempFile::new().unwrap();
    write_noise(path.path(), length).unwrap();
    let mut byte = 0_u8;
    let slice = libc::iovec {
        iov_base: (&raw mut byte).cast(),
        iov_len: 1,
    };
    // SAFETY: the slice is one writable byte.
    if unsafe { libc::preadv2(path.as_raw_fd(), &slice, 1, 0, libc::RWF_NOWAIT) } != 1 {
        return eprintln!("skipped: {}", io::Error::last_os_error());
    }
    watchdog(move || {
        let runtime = builder().build().unwrap();
        runtime.block_on(async move { test(File::open(&path).await?).await })
    })
    .unwrap();
}

#[test]
fn a_cached_read_needs_no_other_thread() {
    with_cached_file(async |mut file| {
        yield_now().await;
        let read = file.read(&mut [0; 2000]).now_or_never();
        assert_eq!(read.transpose()?, Some(1000));
        Ok(())
    });
}

#[test]
fn a_loop_of_reads_lets_the_root_and_other_tasks_run() {
    for under_a_combinator in [false, true] {
        with_cached_file(async move |mut file| {
            let reads = Arc::new(AtomicUsize::new(0));
            let counted = reads.clone();
            let read_all = async move {
                while file.read_u8().await.is_ok() {
                    counted.fetch_add(1, Relaxed);
                }
            };
            let reader = match under_a_combinator {
                true => gmp::spawn(FuturesUnordered::from_iter([read_all]).collect()),
                false => gmp::spawn(read_all),
            };
            while !reader.is_finished() {
                let before = reads.load(Relaxed);
                yield_now().await;
                assert!(reads.load(Relaxed) - before <= 2);
            }
            assert_eq!(reads.load(Relaxed), 1000);
            Ok(())
        });
    }
}

#[test]
fn a_run_of_reads_is_short_where_tasks_can_move_too() {
    with_cached_file_of(Builder::new_multi_thread, 1000, async |mut file| {
        yield_now().await;
        let ready = std::iter::from_fn(|| file.read_u8().now_or_never());
        assert_eq!(ready.take(1000).count(), 8);
        Ok(())
    });
}

#[test]
fn time_makes_no_cached_read_yield() {
    with_cached_file_of(Builder::new_multi_thread, 1000, async |mut file| {
        yield_now().await;
        for _ in 0..3 {
            assert!(file.read_u8().now_or_never().is_some());
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    });
}

#[test]
fn a_large_read_is_followed_by_a_yield() {
    with_cached_file_of(Builder::new_multi_thread, 1 << 20, async |mut file| {
        let mut piece = vec![0; 1 << 19];
        yield_now().await;
        file.read_exact(&mut piece).await?;
        assert!(file.read(&mut piece).now_or_never().is_none());
        file.read_exact(&mut piece).await.map(drop)
    });
}

#[test]
fn what_follows_a_read_finds_budget_left() {
    with_cached_file(async |mut file| {
        for spent in (0..200).rev() {
            for _ in 0..spent {
                coop::consume_budget().await;
            }
            file.read_u8().await?;
            for _ in 0..100 {
                assert!(coop::consume_budget().now_or_never().is_some());
            }
        }
        Ok(())
    });
}

#[test]
fn a_busy_neighbour_in_the_same_task_does_not_put_a_read_off() {
    with_cached_file(async |mut file| {
        let busy = async {
            loop {
                for _ in 0..50 {
                    coop::consume_budget().await;
                }
                yield_now().await;
            }
        };
        gmp::select! {
            biased;
            () = busy => unreachable!(),
            read = file.read_u8() => read.map(drop),
        }
    });
}

#[test]
fn a_read_is_not_short_where_the_cache_ends() {
    in_temp_dir(async |dir| {
        let path = dir.join("half cached");
        let bytes = write_noise(&path, LENGTH)?;
        let mut file = File::open(&path).await?;
        file.sync_all().await?;
        let half = (LENGTH / 2) as libc::off_t;
        // SAFETY: the call takes no pointer.
        unsafe { libc::posix_fadvise(file.as_raw_fd(), half, 0, libc::POSIX_FADV_DONTNEED) };
        let mut piece = vec![0; 1_500_000];
        for expected in bytes.chunks(piece.len()) {
            assert_eq!(file.read(&mut piece).await?, expected.len());
            assert!(piece[..expected.len()] == *expected);
        }
        assert_eq!(file.read(&mut piece).await?, 0);
        Ok(())
    });
}

#[test]
fn what_is_appended_after_the_end_was_seen_is_read() {
    in_temp_dir(async |dir| {
        let mut log = File::create(dir.join("log")).await?;
        let (mut reader, mut room) = (File::open(dir.join("log")).await?, [0; 100]);
        for _ in 0..20 {
            assert_eq!(reader.read(&mut room).await?, 0);
            log.write_all(b"entry").await?;
            log.flush().await?;
            assert_eq!(reader.read(&mut room).await?, 5);
        }
        Ok(())
    });
}
