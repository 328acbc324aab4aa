//! A test's controls for the current runtime's clock.

use std::time::Duration;

use crate::runtime::{Handle, RuntimeFlavor, with_clock};
use crate::task::yield_now;
use crate::timers::{Clock, ClockError};

/// Stops the runtime's clock, so that a test need not wait for its timers.
///
/// [`Instant::now`](super::Instant::now) then stands still, and std's goes on. Whenever the runtime
/// has nothing to run and no `spawn_blocking` closure is under way, the clock jumps to the next
/// timer. Waiting for a socket or another thread counts as nothing to run.
///
/// Deadlines on a paused clock round up to a whole millisecond since the runtime was built. So
/// times come out round with `#[gmp::test(start_paused = true)]`, which pauses from the start.
///
/// # Panics
///
/// If the clock is paused already, or outside a `current_thread` runtime.
///
/// ```
/// use gmp::time::{self, Duration, Instant};
///
/// let runtime = gmp::runtime::Builder::new_current_thread().enable_time().build().unwrap();
/// runtime.block_on(async {
///     time::pause();
///     let start = Instant::now();
///     time::sleep(Duration::from_secs(3600)).await; // Takes no real time.
///     assert_eq!(start.elapsed().as_secs(), 3600);
/// });
/// ```
#[track_caller]
pub fn pause() {
    // An explored runtime with workers has a clock underneath that could be paused.
    let has_workers =
        Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    change_clock(|clock| match has_workers {
        true => Err(ClockError::NotPausable),
        false => clock.pause(),
    });
}

/// Lets a paused clock run on from the time that it shows.
///
/// # Panics
///
/// If the clock is not paused, or outside a runtime.
#[track_caller]
pub fn resume() {
    change_clock(Clock::resume);
}

/// Moves a paused clock forward by `duration` in one jump, and yields once.
///
/// The tasks whose timers it jumps over may not have run when it returns. To go through them in
/// order, each at its own time, [`sleep`](super::sleep()) instead.
///
/// # Panics
///
/// If the clock is not paused, outside a runtime, or if the clock would pass its end.
pub async fn advance(duration: Duration) {
    change_clock(|clock| clock.advance(duration));
    yield_now().await;
}

#[track_caller]
fn change_clock(change: impl FnOnce(&Clock) -> Result<(), ClockError>) {
    match with_clock(|clock| clock.map(change)) {
        Some(Ok(())) => {}
        Some(Err(error)) => panic!("{error}"),
        None => panic!(
            "time cannot be frozen from outside the Tokio runtime: \
             call this in a `#[gmp::test]` or inside `Runtime::block_on`"
        ),
    }
}
