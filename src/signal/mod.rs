//! Waiting for signals, on Unix.
//!
//! The first listener for a signal installs a handler **for the rest of the process's life**. From
//! then on the signal no longer has its default effect, such as ending the process, even when no
//! listener is left. A handler that was there before is still called.

pub mod unix;

use std::io;

/// Waits for the user to press Ctrl-C, which is to say for `SIGINT`.
///
/// It starts to listen when it is first polled. A loop that must not miss a second press keeps one
/// [`unix::Signal`] instead.
///
/// # Panics
///
/// Outside a runtime, or in one whose I/O is off.
///
/// ```no_run
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// gmp::signal::ctrl_c().await?;
/// println!("shutting down");
/// # Ok(()) }
/// ```
pub async fn ctrl_c() -> io::Result<()> {
    unix::signal(unix::SignalKind::interrupt())?.recv().await;
    Ok(())
}
