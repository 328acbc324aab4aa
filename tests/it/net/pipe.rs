use std::io::ErrorKind;
use std::process::Command;

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::unix::pipe::{OpenOptions, Receiver, Sender, pipe};

use super::{is_pending, run};

#[test]
fn more_than_a_pipe_holds_gets_through_and_shutdown_ends_it() {
    run(async || {
        let (mut sender, mut receiver) = pipe()?;
        let reading = gmp::spawn(async move { receiver.read_to_end(&mut Vec::new()).await });
        sender.write_all(&vec![1; 1 << 20]).await?;
        sender.shutdown().await?;
        assert_eq!(reading.await??, 1 << 20);
        assert_eq!(
            sender.write(b"x").await.unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
        Ok(())
    });
}

#[test]
fn a_blocked_sender_hears_that_the_receiver_has_gone() {
    run(async || {
        let (mut sender, mut receiver) = pipe()?;
        let writing = gmp::spawn(async move { sender.write_all(&vec![1; 1 << 20]).await });
        receiver.read_u8().await?;
        drop(receiver);
        assert_eq!(writing.await?.unwrap_err().kind(), ErrorKind::BrokenPipe);
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_fifo_that_has_ended_waits_again_for_a_new_sender() {
    run(async || {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("fifo");
        assert!(Command::new("mkfifo").arg(&path).status()?.success());
        let mut receiver = OpenOptions::new().open_receiver(&path)?;
        drop(OpenOptions::new().open_sender(&path)?);
        assert_eq!(receiver.read(&mut [0]).await?, 0);

        let mut sender = OpenOptions::new().open_sender(&path)?;
        // It must sleep, and not spin on the end that it saw before.
        assert_eq!(
            receiver.try_read(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
        while !is_pending(receiver.readable()) {
            receiver.try_read(&mut [0]).unwrap_err();
        }
        sender.write_u8(3).await?;
        assert_eq!(receiver.read_u8().await?, 3);
        Ok(())
    });
}

#[test]
fn a_descriptor_that_is_not_the_right_end_of_a_pipe_is_refused() {
    run(async || {
        let (sender, receiver) = pipe()?;
        let refusals = [
            Receiver::from_owned_fd(sender.into_blocking_fd()?).unwrap_err(),
            Sender::from_owned_fd(receiver.into_nonblocking_fd()?).unwrap_err(),
            Receiver::from_file(tempfile::tempfile()?).unwrap_err(),
        ];
        assert_eq!(
            refusals.map(|error| error.kind()),
            [ErrorKind::InvalidInput; 3]
        );
        Ok(())
    });
}

#[test]
fn a_short_write_shows_that_the_pipe_is_full() {
    crate::support::watchdog(|| {
        let mut builder = gmp::runtime::Builder::new_current_thread();
        builder.enable_io().build().unwrap().block_on(async {
            let (mut sender, receiver) = pipe().unwrap();
            let mut receiver = std::fs::File::from(receiver.into_blocking_fd().unwrap());
            let mut bytes = vec![1; 1 << 22];
            let written = sender.write(&bytes).await.unwrap();
            std::io::Read::read_exact(&mut receiver, &mut bytes[..written]).unwrap();
            let refusal = sender.try_write(b"x").unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::WouldBlock);
            assert_eq!(sender.write(b"x").await.unwrap(), 1);
        });
    });
}
