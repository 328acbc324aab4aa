//! Bytes that a write has accepted, and that fail or are never flushed.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc;

use gmp::fs::{self, File};
use gmp::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use gmp::runtime::Builder;

use super::in_temp_dir;
use crate::support::watchdog;

#[test]
fn no_flush_or_sync_succeeds_after_a_write_that_keeps_failing() {
    in_temp_dir(async |dir| {
        fs::write(dir.join("file"), "text").await?;
        for (between, first) in (0..3).flat_map(|between| (0..4).map(move |it| (between, it))) {
            let mut read_only = File::open(dir.join("file")).await?;
            read_only.write_all(b"lost").await?;
            match between {
                0 => assert_eq!(read_only.read_u8().await?, b't'),
                1 => assert_eq!(read_only.rewind().await?, 0),
                _ => {}
            }
            let told = match first {
                0 => read_only.write_all(b"more").await,
                1 => read_only.flush().await,
                2 => read_only.sync_all().await,
                _ => read_only.sync_data().await,
            };
            assert!(told.unwrap_err().raw_os_error().is_some());
            assert!(read_only.flush().await.is_err());
            assert!(read_only.sync_all().await.is_err());
            assert!(read_only.sync_data().await.is_err());
            assert!(read_only.shutdown().await.is_err());
        }
        Ok(())
    });
}

async fn write_and_drop(path: PathBuf) -> io::Result<()> {
    for round in 0..50u8 {
        let mut file = File::create(&path).await?;
        file.write_all(b"round ").await?;
        file.write_u8(round).await?;
        drop(file);
        assert_eq!(std::fs::read(&path)?, [b"round ", &[round][..]].concat());
    }
    Ok(())
}

#[test]
fn a_dropped_file_has_its_last_write_in_the_root_and_in_a_task() {
    in_temp_dir(async |dir| {
        write_and_drop(dir.join("root")).await?;
        gmp::spawn(write_and_drop(dir.join("task"))).await?
    });
}

#[test]
fn a_drop_outside_the_runtime_does_the_write_that_has_no_thread_and_does_it_once() {
    watchdog(|| {
        let target = tempfile::NamedTempFile::new().unwrap();
        let mut builder = Builder::new_current_thread();
        let runtime = builder.max_blocking_threads(1).build().unwrap();
        let (release, released) = mpsc::channel::<()>();
        runtime.spawn_blocking(move || released.recv());
        let mut file = File::from_std(target.reopen().unwrap());
        runtime.block_on(file.write_all(b"once")).unwrap();
        drop(file);
        let after_the_drop = std::fs::read(target.path()).unwrap();
        drop((release, runtime));
        assert_eq!(after_the_drop, b"once");
        assert_eq!(std::fs::read(target.path()).unwrap(), b"once");
    });
}

#[cfg(unix)]
mod unix {
    use std::io::{ErrorKind, Read, SeekFrom};
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::own_process::in_own_process;
    use crate::support::on_each_runtime;

    #[test]
    fn a_drop_does_not_wait_for_a_device_that_is_full() {
        on_each_runtime(async || {
            let (ours, mut peer) = UnixStream::pair()?;
            let mut device = File::from(OwnedFd::from(ours));
            device.write_all(&vec![0; 2 << 20]).await?;
            drop(device);
            assert_eq!(peer.read_to_end(&mut Vec::new())?, 2 << 20);
            Ok(())
        });
    }

    /// Makes writes fail beyond this offset, as on a full disk.
    fn limit_files_to(bytes: libc::rlim_t) {
        // SAFETY: zeroes are a valid `rlimit`, and the calls touch no other memory.
        unsafe {
            let mut limit = std::mem::zeroed();
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
            limit.rlim_cur = bytes;
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
        }
    }

    /// A file that holds `0123`, and whose owner has been told that `4567` did not fit.
    async fn cut_short(path: &std::path::Path) -> io::Result<File> {
        limit_files_to(4);
        let mut file = File::create(path).await?;
        file.write_all(b"01234567").await?;
        let told = file.flush().await.unwrap_err();
        assert_eq!(told.kind(), ErrorKind::FileTooLarge);
        Ok(file)
    }

    #[test]
    fn refused_bytes_are_written_once_and_in_order_when_there_is_room() {
        in_own_process(|| {
            in_temp_dir(async |dir| {
                let path = dir.join("file");
                for (next, expected) in ["01234567", "01234567", "012345678"].iter().enumerate() {
                    let mut file = cut_short(&path).await?;
                    limit_files_to(6);
                    assert!(file.write_all(b"never accepted").await.is_err());
                    limit_files_to(100);
                    match next {
                        0 => file.flush().await?,
                        1 => file.sync_all().await?,
                        _ => file.write_all(b"8").await.and(file.flush().await)?,
                    }
                    assert_eq!(fs::read_to_string(&path).await?, *expected);
                }
                Ok(())
            });
        });
    }

    #[test]
    fn a_caller_that_repairs_the_file_gets_no_refused_bytes_in_it() {
        in_own_process(|| {
            in_temp_dir(async |dir| {
                let path = dir.join("file");
                let file = cut_short(&path).await?;
                file.set_len(2).await?;
                file.sync_all().await?;
                assert_eq!(fs::read_to_string(&path).await?, "01");

                let mut file = cut_short(&path).await?;
                file.seek(SeekFrom::Start(1)).await?;
                assert!(file.flush().await.is_err());
                file.write_all(b"x").await?;
                file.flush().await?;
                assert_eq!(fs::read_to_string(&path).await?, "0x23");
                Ok(())
            });
        });
    }
}
