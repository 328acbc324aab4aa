//! `GMP_DEBUG=torn`: calls that were cancelled part-way, on streams that are used again.

use std::{env, io, thread};

use futures::FutureExt;
use gmp::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, duplex};
use gmp::net::UnixStream;

use crate::support::{this_program, watchdog};

/// What `body` reports in a copy of this program, which gets `None`. It runs here too, unwatched,
/// so its own assertions show that watching changes no result.
fn reports(body: impl AsyncFnOnce() -> io::Result<()> + Send + 'static) -> Option<Vec<String>> {
    let test = thread::current().name().unwrap().to_owned();
    watchdog(|| gmp::runtime::Runtime::new()?.block_on(body())).unwrap();
    if env::var_os("GMP_TEST_IS_WATCHED").is_some() {
        return None;
    }
    let output = (this_program().args(["--exact", &test]))
        .envs([("GMP_DEBUG", "torn"), ("GMP_TEST_IS_WATCHED", "1")])
        .output()
        .unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{text}");
    Some(text.lines().map(String::from).collect())
}

/// Polls a call once, and drops it.
fn cancel(call: impl Future) {
    assert!(call.now_or_never().is_none());
}

/// Checks that each report names the next line that ends with `mark`, and has that text.
fn check(reports: Option<Vec<String>>, mark: &str, texts: &[&str]) {
    let Some(reports) = reports else { return };
    let lines = include_str!("torn.rs").lines().zip(1..);
    let marked = Vec::from_iter(lines.filter(|it| it.0.ends_with(mark)).map(|it| it.1));
    assert_eq!(
        [reports.len(), marked.len()],
        [texts.len(); 2],
        "{reports:#?}"
    );
    for ((report, line), text) in reports.iter().zip(marked).zip(texts) {
        let named = format!("` at {}:{line}:", file!());
        assert!(report.contains(&named) && report.contains(text), "{report}");
    }
}

#[test]
fn lost_bytes_are_reported_at_the_next_use() {
    let reports = reports(async || {
        let (mut near, mut far) = UnixStream::pair()?;
        far.write_all(b"ab").await?;
        near.readable().await?;
        cancel(near.read_u32()); // lost
        far.write_all(b"cd").await?;
        assert_eq!(near.read(&mut [0; 4]).await?, 2);

        let (near, mut far) = duplex(4);
        let mut near = BufReader::new(near);
        far.write_all(b"abc").await?;
        cancel(near.read_line(&mut String::new())); // lost
        cancel(near.read_u8());

        cancel(near.write_all(b"too long")); // lost
        cancel(near.write(b"more"));
        Ok(())
    });
    let texts = ["after 2 bytes", "use `lines`", "use `write_all_buf`"];
    check(reports, "// lost", &texts);
}

#[test]
fn a_call_that_a_loop_cancels_is_reported_once_before_it_loses_anything() {
    let reports = reports(async || {
        let (mut near, mut far) = duplex(64);
        for _ in 0..3 {
            cancel(near.read_exact(&mut [0; 5])); // looped
        }
        for _ in 0..2 {
            far.write_u8(9).await?;
            let mut body = vec![0; near.read_u8().await?.into()];
            cancel(near.read_exact(&mut body)); // looped
        }
        Ok(())
    });
    check(reports, "// looped", &["can be lost"; 2]);
}

#[test]
fn safe_cancellations_are_not_reported() {
    let reports = reports(async || {
        let (mut near, mut far) = duplex(4);
        for _ in 0..2 {
            cancel(near.read_u8());
            cancel(near.read_exact(&mut [0]));
            cancel(near.read(&mut [0; 4]));
        }
        // A check that nothing has come.
        cancel(near.read_u32());
        far.write_u16(1).await?;
        {
            let mut kept = std::pin::pin!(near.read_u32());
            cancel(kept.as_mut());
            cancel(kept.as_mut());
            far.write_u16(2).await?;
            assert_eq!(kept.await?, 0x1_0002);
        }
        // A stream that is given up: the other direction and the shutdown lose nothing.
        cancel(near.write_all(b"too long"));
        cancel(near.read_u8());
        near.shutdown().await?;
        Ok(())
    });
    check(reports, "// none", &[]);
}

#[test]
fn a_call_borrows_its_stream_no_longer_than_it_is_used() {
    let (mut stream, mut buffer) = (&b"ab"[..], [0; 2]);
    let _never_polled = stream.read_exact(&mut buffer);
    assert_eq!((stream.len(), buffer), (2, [0; 2]));
}
