//! tokio-util, tokio-stream, tower and tracing, on the real clock and on a paused one.

mod spans;
mod streams;
mod timing;

use anyhow::Result;
use support::check;
use timing::Clock;
use tokio::runtime::{Builder, Runtime};

fn main() -> Result<()> {
    tracing::subscriber::set_global_default(tracing_subscriber::registry())?;
    let paused: Runtime = Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build()?;
    for (runtime, clock) in [(Runtime::new()?, Clock::Real), (paused, Clock::Paused)] {
        println!("on the {clock:?} clock");
        runtime.block_on(check_all(clock))?;
    }
    Ok(())
}

async fn check_all(clock: Clock) -> Result<()> {
    check![
        streams::frames_cross_a_socket(),
        streams::a_file_becomes_a_stream_and_a_blocking_reader(),
        streams::channels_merge(),
        streams::a_token_stops_tracked_and_pinned_tasks(),
        timing::a_delay_queue_expires_in_order(clock),
        timing::a_stream_is_throttled_and_batched(clock),
        timing::tower_limits_the_rate(clock),
        timing::tower_times_out_and_limits_concurrency(clock),
        spans::a_span_follows_its_task(),
    ];
    Ok(())
}
