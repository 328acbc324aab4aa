//! Standard input, read by a thread that belongs to no runtime. In a blocking closure, a read that
//! never ends would keep its runtime from shutting down.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use super::reader::Reader;
use crate::io::offload::{Guest, Incoming, MAX_BUFFER};
use crate::io::{AsyncRead, ReadBuf, impl_futures_io};
use crate::task::spawn_own_blocking;
use crate::{sched, torn};

/// The process's standard input. [`stdin`] returns it.
///
/// Reading is cancel safe, and a read that waits keeps neither the runtime from shutting down nor
/// the process from exiting.
///
/// On Linux 5.9 and later, input that comes after a read was given up is left for whoever reads
/// next, be it [`std::io::stdin`] or a child process. Input that was there already may have been
/// taken, and is then kept for the next read of any `Stdin`. On other systems so is the next input.
///
/// ```no_run
/// use gmp::io::{AsyncBufReadExt, BufReader};
///
/// # gmp::block_on(async {
/// let mut lines = BufReader::new(gmp::io::stdin()).lines();
/// while let Some(line) = lines.next_line().await? {
///     println!("{}", line.to_uppercase());
/// }
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub struct Stdin {
    std: io::Stdin,
    reader: &'static Reader,
    input: Guest<'static, Incoming>,
}

/// A handle to the process's standard input.
pub fn stdin() -> Stdin {
    let reader = Reader::get();
    Stdin {
        std: io::stdin(),
        reader,
        input: reader.input.guest(),
    }
}

impl AsyncRead for Stdin {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        static CALLS: torn::Stream = torn::Stream::new();
        CALLS.note_use(torn::Direction::Read);
        let holder = ClockHolder::around(cx.waker());
        let cx = &mut Context::from_waker(holder.as_ref().unwrap_or(cx.waker()));
        let mut has_ordered = false;
        while buf.remaining() > 0 {
            let Poll::Ready(mut incoming) = self.input.poll_take(cx) else {
                if !has_ordered {
                    self.reader.look_again();
                }
                return Poll::Pending;
            };
            if let Some(result) = incoming.deliver(buf) {
                return Poll::Ready(result);
            }
            (self.reader).order(incoming, buf.remaining().min(MAX_BUFFER))?;
            has_ordered = true;
        }
        Poll::Ready(Ok(()))
    }
}

impl_os_handle!(Stdin);
impl_futures_io!(Stdin: read);

/// A waker that keeps a paused clock still until it is dropped. A blocking closure does that, and
/// on tokio a read of standard input is one: a timeout around it does not fire at once.
struct ClockHolder {
    waker: Waker,
    _ends_the_closure: mpsc::Sender<()>,
}

impl ClockHolder {
    /// `None` unless the clock is paused.
    // Inline, so that this kind of task is compiled only into the programs that use it.
    #[inline]
    fn around(waker: &Waker) -> Option<Waker> {
        let is_paused = sched::with_current(|now| now.is_ok_and(|sched| sched.clock.is_paused()));
        is_paused.then(|| {
            let (sender, receiver) = mpsc::channel();
            drop(spawn_own_blocking(move || receiver.recv()));
            Waker::from(Arc::new(ClockHolder {
                waker: waker.clone(),
                _ends_the_closure: sender,
            }))
        })
    }
}

impl Wake for ClockHolder {
    fn wake(self: Arc<Self>) {
        self.waker.wake_by_ref();
    }
}
