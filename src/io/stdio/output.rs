//! Standard output and standard error, written through std's handles in blocking closures.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::io::offload::{Baton, Held, MAX_BUFFER, Outgoing, Report};
use crate::io::{AsyncWrite, impl_futures_io};
use crate::netpoll::shutdown_error;

#[derive(Default)]
struct Writer(Baton<Backlog>);

#[derive(Default)]
struct Backlog {
    outgoing: Outgoing,
    /// std may still buffer some of what was written. Only a flush that succeeds ends that.
    unflushed: bool,
}

impl Backlog {
    fn send(&mut self, sink: impl Write) {
        self.unflushed = true;
        self.outgoing.send(sink);
    }

    fn flush(&mut self, mut sink: impl Write) {
        let flushed: io::Result<()> = sink.flush();
        self.unflushed = flushed.is_err();
        self.outgoing.report = Report::Made(flushed);
    }
}

impl Writer {
    #[track_caller]
    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
        sink: impl Write + Send + 'static,
    ) -> Poll<io::Result<usize>> {
        let mut backlog: Held<Backlog> = ready!(self.0.poll_take(cx));
        backlog.outgoing.check()?;
        let accepted: usize = backlog.outgoing.accept(slices, MAX_BUFFER);
        if accepted > 0 && !backlog.pass_to_mandatory(|backlog| backlog.send(sink)) {
            return Poll::Ready(Err(shutdown_error()));
        }
        Poll::Ready(Ok(accepted))
    }

    #[track_caller]
    fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        sink: impl Write + Send + 'static,
    ) -> Poll<io::Result<()>> {
        let mut backlog: Held<Backlog> = ready!(self.0.poll_take(cx));
        backlog.outgoing.check()?;
        if !backlog.unflushed {
            return Poll::Ready(backlog.outgoing.check_all_written());
        }
        backlog.outgoing.report = Report::Due;
        backlog.pass_to_mandatory(|backlog| backlog.flush(sink));
        Poll::Ready(ready!(self.0.poll_take(cx)).outgoing.check_all_written())
    }
}

/// To the scheduler each use of this macro is one call site.
macro_rules! output_stream {
    ($stream:ident, $open:ident, $name:literal) => {
        #[doc = concat!("The process's ", $name, ". [`", stringify!($open), "`] returns it.")]
        ///
        /// A write returns once its bytes are copied, and an error comes with the next write or
        /// flush. After a write has failed, every flush fails until another write succeeds.
        ///
        /// Writes through one handle keep their order. Flush before printing in any other way,
        /// and before the process exits. Each write of up to 2 MiB stays in one piece among those
        /// of other handles and of `print!`.
        ///
        /// ```
        /// use gmp::io::AsyncWriteExt;
        ///
        /// # gmp::block_on(async {
        #[doc = concat!("let mut stream = gmp::io::", stringify!($open), "();")]
        /// stream.write_all(b"ready\n").await?;
        /// stream.flush().await?;
        /// # std::io::Result::Ok(()) }).unwrap();
        /// ```
        pub struct $stream {
            std: io::$stream,
            writer: Writer,
        }

        #[doc = concat!("A new handle to the process's ", $name, ".")]
        pub fn $open() -> $stream {
            $stream {
                std: io::$open(),
                writer: Writer::default(),
            }
        }

        // Inline, so that their kinds of task are compiled only into the programs that use them.
        impl AsyncWrite for $stream {
            #[inline]
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.poll_write_vectored(cx, &[IoSlice::new(buf)])
            }

            #[inline]
            fn poll_write_vectored(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.writer.poll_write(cx, bufs, io::$open())
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            #[inline]
            fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.writer.poll_flush(cx, io::$open())
            }

            #[inline]
            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.poll_flush(cx)
            }
        }

        impl_os_handle!($stream);
        impl_futures_io!($stream: write);
    };
}

output_stream!(Stdout, stdout, "standard output");
output_stream!(Stderr, stderr, "standard error");
