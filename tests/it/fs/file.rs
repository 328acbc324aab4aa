use std::io::{Cursor, IoSlice, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use gmp::fs::{self, File};
use gmp::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use gmp::runtime::{Builder, Runtime};

use crate::support::{on_each_runtime, panic_message, watchdog};

fn scratch() -> File {
    File::from_std(tempfile::tempfile().unwrap())
}

#[test]
fn any_mix_of_operations_and_cancelled_reads_acts_like_a_file_in_memory() {
    on_each_runtime(async || {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut file, mut model) = (scratch(), Cursor::new(Vec::new()));
            file.set_max_buf_size(rng.usize(1..100));
            for _ in 0..100 {
                let mut bytes: Vec<u8> = (0..rng.usize(1..60)).map(|_| rng.u8(..)).collect();
                match rng.u8(..7) {
                    0 | 1 => {
                        file.write_all(&bytes).await?;
                        Write::write_all(&mut model, &bytes)?;
                    }
                    2 | 3 => {
                        let read = match rng.bool() {
                            true => file.read(&mut bytes).now_or_never(),
                            false => Some(file.read(&mut bytes).await),
                        };
                        if let Some(read) = read.transpose()? {
                            let mut expected = vec![0; read.max(1)];
                            assert_eq!(Read::read(&mut model, &mut expected)?, read, "{seed}");
                            assert_eq!(bytes[..read], expected[..read], "{seed}");
                        }
                    }
                    4 => {
                        let target = match rng.u8(..3) {
                            0 => SeekFrom::Start(rng.u64(..200)),
                            1 => SeekFrom::Current(rng.i64(-40..40)),
                            _ => SeekFrom::End(rng.i64(-40..10)),
                        };
                        let reached = file.seek(target).await.ok();
                        assert_eq!(reached, Seek::seek(&mut model, target).ok(), "{seed}");
                    }
                    5 => {
                        let len = rng.usize(..300);
                        file.set_len(len as u64).await?;
                        model.get_mut().resize(len, 0);
                    }
                    _ => {
                        let len = file.metadata().await?.len();
                        assert_eq!(len, model.get_ref().len() as u64, "{seed}");
                    }
                }
            }
            let mut std = file.into_std().await;
            assert_eq!(std.stream_position()?, model.position(), "{seed}");
            let mut contents = Vec::new();
            std.rewind()?;
            std.read_to_end(&mut contents)?;
            assert_eq!(&contents, model.get_ref(), "{seed}");
        }
        Ok(())
    });
}

#[test]
fn one_call_moves_no_more_than_the_limit() {
    on_each_runtime(async || {
        let mut file = scratch();
        file.set_max_buf_size(5);
        let slices = [&b"abc"[..], b"", b"defg"].map(IoSlice::new);
        assert_eq!(file.write_vectored(&slices).await?, 5);
        file.write_all(b"fg").await?;
        let mut clone = file.try_clone().await?;
        clone.rewind().await?;
        let mut bytes = [0; 9];
        assert_eq!(clone.read(&mut bytes).await?, 5);
        assert_eq!(file.read(&mut bytes[5..]).await?, 2);
        assert_eq!(&bytes[..7], b"abcdefg");
        assert!(panic_message(|| file.set_max_buf_size(0)).contains("greater than 0"));
        Ok(())
    });
}

#[test]
fn a_write_that_waits_for_a_thread_survives_its_runtime() {
    watchdog(|| {
        let target = tempfile::NamedTempFile::new().unwrap();
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.max_blocking_threads(1).build().unwrap();
        let (release, released) = mpsc::channel::<()>();
        runtime.spawn_blocking(move || released.recv());
        // Shutdown drops this task, which is what ends the closure.
        runtime.spawn(async move {
            let _release = release;
            std::future::pending::<()>().await
        });
        let mut file = File::from_std(target.reopen().unwrap());
        runtime.block_on(file.write_all(b"kept")).unwrap();
        let _not_completed_by_a_drop = file.try_into_std().unwrap_err();
        drop(runtime);
        assert_eq!(std::fs::read(target.path()).unwrap(), b"kept");
    });
}

#[test]
fn a_file_fails_on_a_runtime_that_is_gone_and_works_on_the_next() {
    watchdog(|| {
        let gone = Runtime::new().unwrap().handle().clone();
        let mut file = scratch();
        gone.block_on(async {
            assert!(file.read_u8().await.is_err());
            assert!(file.rewind().await.is_err());
            assert!(file.set_len(1).await.is_err());
            assert!(file.write_u8(1).await.is_err());
            assert!(file.flush().await.is_ok(), "no byte was accepted");
        });
        Runtime::new().unwrap().block_on(async {
            file.write_u8(2).await.unwrap();
            file.rewind().await.unwrap();
            assert_eq!(file.read_u8().await.unwrap(), 2);
        });
    });
}

#[test]
fn timestamps_are_set_after_the_writes_before_them() {
    on_each_runtime(async || {
        let then = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30);
        let mut file = scratch();
        file.write_all(&vec![0; 1 << 20]).await?;
        file.set_modified(then).await?;
        file.set_times(fs::FileTimes::new().set_accessed(then))
            .await?;
        file.flush().await?;
        let metadata = file.metadata().await?;
        assert_eq!((metadata.modified()?, metadata.accessed()?), (then, then));
        Ok(())
    });
}

#[test]
fn many_tasks_can_wait_for_one_write() {
    on_each_runtime(async || {
        let mut file = scratch();
        file.write_all(&vec![0; 1 << 20]).await?;
        let file = Arc::new(file);
        let ask = |file: Arc<File>| gmp::spawn(async move { file.metadata().await });
        for task in Vec::from_iter((0..20).map(|_| ask(file.clone()))) {
            assert_eq!(task.await??.len(), 1 << 20);
        }
        Ok(())
    });
}

#[test]
fn into_std_waits_for_a_call_that_was_given_up() {
    on_each_runtime(async || {
        let file = scratch();
        let _ = file.sync_all().now_or_never();
        assert_eq!(file.into_std().await.metadata()?.len(), 0);
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn a_device_that_cannot_seek_keeps_what_a_cancelled_read_got() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    on_each_runtime(async || {
        let (ours, mut peer) = UnixStream::pair()?;
        let mut device = File::from(OwnedFd::from(ours));
        assert!(device.read(&mut [0; 8]).now_or_never().is_none());
        device.metadata().await?;
        peer.write_all(b"?")?;
        device.write_u8(b'!').await?;
        device.flush().await?;
        assert_eq!(device.read_u8().await?, b'?');
        assert_eq!(peer.read(&mut [0; 8])?, 1);
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn operations_that_are_given_up_on_a_silent_device_do_not_pile_up_wakers() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use crate::support::wakers_kept;

    on_each_runtime(async || {
        let (ours, _peer) = UnixStream::pair()?;
        let mut device = File::from(OwnedFd::from(ours));
        let by_reads =
            wakers_kept(|cx| assert!(Box::pin(device.read_u8()).poll_unpin(cx).is_pending()));
        let by_syncs =
            wakers_kept(|cx| assert!(Box::pin(device.sync_all()).poll_unpin(cx).is_pending()));
        assert_eq!((by_reads, by_syncs), (1, 0));
        Ok(())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_error_of_a_read_on_a_device_outlasts_a_write() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    on_each_runtime(async || {
        let (mut ours, peer) = UnixStream::pair()?;
        // A peer that leaves with input unread resets the connection, which one read is told.
        ours.write_all(b"unread")?;
        let mut device = File::from(OwnedFd::from(ours));
        assert!(device.read_u8().now_or_never().is_none());
        drop(peer);
        device.write_u8(1).await?;
        let read = device.read(&mut [0; 8]).await;
        assert_eq!(
            read.unwrap_err().kind(),
            std::io::ErrorKind::ConnectionReset
        );
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn both_halves_of_a_split_file_are_woken_by_the_call_that_they_wait_for() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    on_each_runtime(async || {
        let (ours, mut peer) = UnixStream::pair()?;
        let (mut reader, mut writer) = gmp::io::split(File::from(OwnedFd::from(ours)));
        assert!(reader.read_u8().now_or_never().is_none());
        let reading = gmp::spawn(async move { reader.read_u8().await });
        let writing = gmp::spawn(async move { writer.write_u8(1).await });
        gmp::task::yield_now().await;
        peer.write_all(&[2])?;
        writing.await??;
        assert_eq!(reading.await??, 2);
        // The write may still be on its way.
        assert_eq!(
            gmp::task::spawn_blocking(move || peer.read(&mut [0; 8])).await??,
            1
        );
        Ok(())
    });
}

#[test]
fn a_file_has_the_traits_of_the_futures_crate() {
    use futures::io::{AsyncReadExt as Read, AsyncSeekExt as Seek, AsyncWriteExt as Write};

    on_each_runtime(async || {
        let mut file = scratch();
        Write::write_all(&mut file, b"abcdef").await?;
        assert_eq!(Seek::seek(&mut file, SeekFrom::Current(-2)).await?, 4);
        assert_eq!(Seek::seek(&mut file, SeekFrom::Current(-2)).await?, 2);
        let mut rest = String::new();
        Read::read_to_string(&mut file, &mut rest).await?;
        assert_eq!(rest, "cdef");
        Write::close(&mut file).await
    });
}

#[test]
fn a_cancelled_seek_of_the_futures_crate_does_not_answer_for_the_next() {
    use futures::io::AsyncSeekExt as Seek;

    on_each_runtime(async || {
        let mut other = tempfile::tempfile()?;
        let mut file = File::from_std(other.try_clone()?);
        for len in [100, 10, 50] {
            let _ = Seek::seek(&mut file, SeekFrom::End(0)).now_or_never();
            file.flush().await?;
            other.set_len(len)?;
            assert_eq!(Seek::seek(&mut file, SeekFrom::End(0)).await?, len);

            // Behind a write it may have to wait. One that is given up then has moved nothing.
            file.write_u8(1).await?;
            let moved = Seek::seek(&mut file, SeekFrom::Current(5)).now_or_never();
            file.flush().await?;
            let expected = moved.unwrap_or(Ok(len + 1))?;
            assert_eq!(other.stream_position()?, expected);
        }
        Ok(())
    });
}

#[test]
fn the_error_of_a_cancelled_seek_ends_with_the_next_operation() {
    use gmp::io::AsyncSeek;

    on_each_runtime(async || {
        let mut file = scratch();
        for next in 0..4 {
            std::pin::Pin::new(&mut file).start_seek(SeekFrom::End(-100))?;
            match next {
                0 => file.set_len(3).await?,
                1 => file.flush().await?,
                2 => file.sync_data().await?,
                _ => _ = file.metadata().await?,
            }
            assert_eq!(file.seek(SeekFrom::End(0)).await?, 3);
        }
        Ok(())
    });
}

/// The units of budget that each of a row of operations spends, on the runtime `$rt`.
macro_rules! budget_spent {
    ($rt:ident) => {{
        use $rt::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
        async fn spent<T>(operation: impl Future<Output = std::io::Result<T>>) -> usize {
            $rt::task::yield_now().await;
            // Waiting would end the poll, and the next one has a new budget.
            let mut operation = std::pin::pin!(operation);
            while operation
                .as_mut()
                .now_or_never()
                .map(Result::unwrap)
                .is_none()
            {
                std::thread::yield_now();
            }
            let spend = || $rt::task::coop::consume_budget().now_or_never();
            128 - std::iter::from_fn(spend).count()
        }
        let runtime = $rt::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async {
            let permissions = tempfile::tempfile()
                .unwrap()
                .metadata()
                .unwrap()
                .permissions();
            let mut file = $rt::fs::File::from_std(tempfile::tempfile().unwrap());
            [
                spent(file.flush()).await,
                spent(file.write(b"first")).await,
                spent(file.write(b"second")).await,
                spent(file.flush()).await,
                spent(file.rewind()).await,
                spent(file.read(&mut [0; 4])).await,
                spent(file.metadata()).await,
                spent(file.set_permissions(permissions)).await,
                spent(file.sync_data()).await,
                spent(file.set_len(1)).await,
                spent(file.try_clone()).await,
            ]
        })
    }};
}

#[test]
fn operations_spend_the_budget_that_they_do_on_tokio() {
    watchdog(|| assert_eq!(budget_spent!(gmp), budget_spent!(tokio)));
}
