//! Waiting for Unix's signals and Windows's console events.
//!
//! On Unix, the first listener for a signal installs a handler **for the rest of the process's
//! life**. From then on the signal no longer has its default effect, such as ending the process,
//! even when no listener is left. A handler that was there before is still called.
//!
//! A forked child that builds a runtime of its own hears its own signals there.

#[cfg(windows)]
mod console;
#[cfg(unix)]
pub mod unix;
#[cfg(windows)]
pub mod windows;

use std::io;

/// Waits for the user to press Ctrl-C. On Unix that is `SIGINT`.
///
/// It starts to listen when it is first polled. A loop that must not miss a second press keeps one
/// listener from `unix::signal` or `windows::ctrl_c` instead.
///
/// # Panics
///
/// On Unix, outside a runtime, or in one whose I/O is off.
///
/// ```no_run
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// gmp::signal::ctrl_c().await?;
/// println!("shutting down");
/// # Ok(()) }
/// ```
pub async fn ctrl_c() -> io::Result<()> {
    #[cfg(unix)]
    unix::signal(unix::SignalKind::interrupt())?.recv().await;
    #[cfg(windows)]
    windows::ctrl_c()?.recv().await;
    Ok(())
}
