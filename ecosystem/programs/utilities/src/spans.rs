//! tracing keeps the current span in a thread-local, while gmp moves workers between threads.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use support::at_once;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::{task, time};
use tracing::{Id, Instrument, Span, info_span};

pub async fn a_span_follows_its_task() -> Result<()> {
    at_once(16, |number| {
        let span: Span = info_span!("task", number);
        let id: Id = span.id().expect("there is a subscriber");
        wander(id).instrument(span)
    })
    .await
}

async fn wander(id: Id) -> Result<()> {
    let assert_in_span = || assert_eq!(Span::current().id().as_ref(), Some(&id));
    let assert_in_none = || assert_eq!(Span::current().id(), None);
    for _ in 0..5 {
        task::yield_now().await;
        assert_in_span();
        time::sleep(Duration::from_millis(1)).await;
        assert_in_span();
        // Long enough for the worker to be retaken.
        thread::sleep(Duration::from_millis(2));
        assert_in_span();
        if Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
            task::block_in_place(assert_in_span);
        }
        // These may well run on this thread, and must not find the span there.
        task::spawn_blocking(assert_in_none).await?;
        task::spawn(async move { assert_in_none() }).await?;
        assert_in_span();
    }
    Ok(())
}
