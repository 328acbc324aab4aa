//! Listening for the events of a Windows console.
//!
//! Every listener hears every arrival, and several between two polls count as one. An event for
//! which no listener is left has its default effect, which is to end the process.
//!
//! After a close, a log-off or a shutdown, Windows ends the process in any case. A listener buys the
//! few seconds that Windows allows for cleaning up.
//!
//! ```no_run
//! # #[gmp::main] async fn main() -> std::io::Result<()> {
//! let mut presses = gmp::signal::windows::ctrl_break()?;
//! while presses.recv().await.is_some() {
//!     println!("still working");
//! }
//! # Ok(()) }
//! ```

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};

use windows_sys::Win32::System::Console;

use super::console::Listener;
use crate::coop::{self, RestoreOnPending};

macro_rules! events {
    ($($listen:ident, $name:ident, $event:ident, $when:literal;)*) => {$(
        #[doc = concat!("Starts to listen for `", stringify!($event), "`: ", $when, ".")]
        pub fn $listen() -> io::Result<$name> {
            Listener::new(Console::$event).map($name)
        }

        #[doc = concat!("The listener that [`", stringify!($listen), "`] returns.")]
        #[derive(Debug)]
        #[must_use = "a listener does nothing unless polled"]
        pub struct $name(Listener);

        impl $name {
            /// Waits for the next arrival. It never gives `None`. Cancelling loses nothing.
            pub async fn recv(&mut self) -> Option<()> {
                poll_fn(|cx| self.poll_recv(cx)).await
            }

            /// [`recv`](Self::recv) for a hand-written future. Only the latest waker is called.
            pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
                let unit: RestoreOnPending = ready!(coop::poll_proceed(cx));
                ready!(self.0.poll(cx.waker()));
                unit.made_progress();
                Poll::Ready(Some(()))
            }
        }
    )*};
}

events! {
    ctrl_c, CtrlC, CTRL_C_EVENT, "the user has pressed Ctrl-C";
    ctrl_break, CtrlBreak, CTRL_BREAK_EVENT, "the user has pressed Ctrl-Break";
    ctrl_close, CtrlClose, CTRL_CLOSE_EVENT, "the console's window is being closed";
    ctrl_logoff, CtrlLogoff, CTRL_LOGOFF_EVENT, "a user logs off, which only services are told";
    ctrl_shutdown, CtrlShutdown, CTRL_SHUTDOWN_EVENT, "the system shuts down, which only services are told";
}
