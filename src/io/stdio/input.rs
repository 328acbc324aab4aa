//! Standard input, read by a thread that belongs to no runtime.
//!
//! A read of a terminal can last for ever and cannot be cancelled. In a blocking closure it would
//! keep its runtime from shutting down.

use std::io;
use std::pin::Pin;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::thread;
use std::time::Duration;

use crate::io::offload::{Baton, Guest, Held, Incoming, MAX_BUFFER};
use crate::io::{AsyncRead, ReadBuf, impl_futures_io};

/// How long the thread waits for another read before it exits.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// One for the process, so that input outlives the handle and the runtime that asked for it.
static INPUT: LazyLock<Baton<Incoming>> = LazyLock::new(Baton::default);

static DESK: Mutex<Desk> = Mutex::new(Desk {
    order: None,
    has_thread: false,
});
static ORDERED: Condvar = Condvar::new();

struct Desk {
    /// A read that the thread has yet to begin, and its length.
    order: Option<(Held<Incoming>, usize)>,
    has_thread: bool,
}

/// The process's standard input. [`stdin`] returns it.
///
/// Reading is cancel safe. A read that was given up goes on in the background, and what it gets is
/// kept for the next read of any `Stdin`, though not for [`std::io::stdin`] or a child process. It
/// does not keep the runtime from shutting down, nor the process from exiting.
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
    input: Guest<'static, Incoming>,
}

/// A handle to the process's standard input.
pub fn stdin() -> Stdin {
    Stdin {
        std: io::stdin(),
        input: INPUT.guest(),
    }
}

impl AsyncRead for Stdin {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while buf.remaining() > 0 {
            let mut incoming: Held<Incoming> = ready!(self.input.poll_take(cx));
            match incoming.deliver(buf) {
                Some(result) => return Poll::Ready(result),
                None => order_read(incoming, buf.remaining().min(MAX_BUFFER))?,
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl_os_handle!(Stdin);
impl_futures_io!(Stdin: read);

fn desk() -> MutexGuard<'static, Desk> {
    DESK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails if the OS refuses the thread.
fn order_read(incoming: Held<Incoming>, len: usize) -> io::Result<()> {
    let mut desk: MutexGuard<'_, Desk> = desk();
    if !desk.has_thread {
        thread::Builder::new()
            .name("gmp-stdin".into())
            .spawn(serve)?;
        desk.has_thread = true;
    }
    desk.order = Some((incoming, len));
    drop(desk);
    ORDERED.notify_one();
    Ok(())
}

fn serve() {
    while let Some((mut incoming, len)) = next_order() {
        incoming.fetch(io::stdin(), len);
    }
}

fn next_order() -> Option<(Held<Incoming>, usize)> {
    let mut desk: MutexGuard<'_, Desk> = ORDERED
        .wait_timeout_while(desk(), KEEP_ALIVE, |desk| desk.order.is_none())
        .unwrap_or_else(PoisonError::into_inner)
        .0;
    desk.has_thread = desk.order.is_some();
    desk.order.take()
}
