//! console-subscriber: a client of its gRPC service has to see the tasks and resources of a scene.
//!
//! With `--stay` it serves for five more minutes, for `tokio-console` to watch.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use console_api::field::{Name, Value};
use console_api::instrument::instrument_client::InstrumentClient;
use console_api::instrument::{InstrumentRequest, Update};
use console_api::{Field, async_ops, resources, tasks};
use console_subscriber::{ConsoleLayer, Server};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Barrier, Mutex, RwLock, Semaphore, oneshot};
use tokio::task;
use tonic::transport::server::TcpIncoming;
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::prelude::*;

fn main() -> Result<()> {
    support::assert_on_gmp();
    let (layer, server) = ConsoleLayer::builder()
        .publish_interval(Duration::from_millis(50))
        .build();
    let console = thread::spawn(|| {
        let _unobserved = tracing::subscriber::set_default(NoSubscriber::new());
        Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(serve_and_check(server))
    });
    tracing_subscriber::registry().with(layer).init();
    let runtime = Runtime::new()?;
    runtime.block_on(set_the_scene())?;
    console.join().expect("the checks panic with their reason")
}

fn spawn(name: &str, task: impl Future<Output: Send> + Send + 'static) -> Result<()> {
    Ok(task::Builder::new().name(name).spawn(task).map(drop)?)
}

/// Leaves one task waiting for each kind of resource.
async fn set_the_scene() -> Result<()> {
    let mutex = Arc::new(Mutex::new(()));
    std::mem::forget(mutex.lock().await);
    spawn("locker", mutex.lock_owned())?;

    let rwlock = Arc::new(RwLock::new(()));
    std::mem::forget((rwlock.write().await.downgrade(), rwlock.read().await));
    spawn("writer", rwlock.write_owned())?;

    let semaphore = Arc::new(Semaphore::new(5));
    semaphore.acquire_many(5).await?.forget();
    spawn("acquirer", semaphore.acquire_many_owned(2))?;

    let (sender, receiver) = oneshot::channel::<()>();
    std::mem::forget(sender);
    spawn("receiver", receiver)?;
    spawn("meeter", async { Barrier::new(2).wait().await })?;
    spawn("sleeper", tokio::time::sleep(Duration::from_secs(3600)))?;
    spawn("ticker", async {
        let mut interval = tokio::time::interval(Duration::from_millis(100));
        loop {
            interval.tick().await;
        }
    })?;
    spawn("forgotten", pending::<()>())?;
    Ok(task::Builder::new()
        .name("closure")
        .spawn_blocking(|| ())?
        .await?)
}

async fn serve_and_check(server: Server) -> Result<()> {
    let (listener, address) = support::listen().await?;
    let parts = server.into_parts();
    tokio::spawn(parts.aggregator.run());
    let service = tonic::transport::Server::builder().add_service(parts.instrument_server);
    tokio::spawn(service.serve_with_incoming(TcpIncoming::from(listener)));

    let mut client = InstrumentClient::connect(format!("http://{address}")).await?;
    let mut updates = client
        .watch_updates(InstrumentRequest {})
        .await?
        .into_inner();
    let mut seen = Seen::default();
    let mut lacking = Vec::new();
    // A minute's worth of updates.
    for _ in 0..1200 {
        seen.add(updates.message().await?.context("the updates have ended")?);
        lacking = seen.lacking();
        if lacking.is_empty() {
            break;
        }
    }
    anyhow::ensure!(lacking.is_empty(), "never seen: {lacking:?}");
    drop(updates);
    if std::env::args().any(|argument| argument == "--stay") {
        println!("run: tokio-console http://{address}");
        tokio::time::sleep(Duration::from_secs(300)).await;
    }
    Ok(())
}

/// All that the updates have told, by the ids of the spans.
#[derive(Default)]
struct Seen {
    tasks: Vec<tasks::Task>,
    task_stats: HashMap<u64, tasks::Stats>,
    resources: Vec<resources::Resource>,
    resource_stats: HashMap<u64, resources::Stats>,
    waits: Vec<async_ops::AsyncOp>,
    wait_stats: HashMap<u64, async_ops::Stats>,
}

impl Seen {
    fn add(&mut self, update: Update) {
        let tasks = update.task_update.unwrap_or_default();
        let resources = update.resource_update.unwrap_or_default();
        let waits = update.async_op_update.unwrap_or_default();
        self.tasks.extend(tasks.new_tasks);
        self.task_stats.extend(tasks.stats_update);
        self.resources.extend(resources.new_resources);
        self.resource_stats.extend(resources.stats_update);
        self.waits.extend(waits.new_async_ops);
        self.wait_stats.extend(waits.stats_update);
    }

    /// What is true of the scene, and has not been seen yet.
    fn lacking(&self) -> Vec<String> {
        let mut lacking = Vec::new();
        let mut expect = |what: String, seen: bool| lacking.extend((!seen).then_some(what));
        for (name, wakers) in [
            ("locker", 1),
            ("sleeper", 1),
            ("receiver", 1),
            ("forgotten", 0),
        ] {
            let seen = self.task(name).is_some_and(|(_, stats)| {
                let polls = stats.poll_stats.map(|it| it.polls);
                polls == Some(1) && stats.waker_clones - stats.waker_drops == wakers
            });
            expect(format!("{name}, polled once, with {wakers} wakers"), seen);
        }
        expect(
            "ticker's wakes".into(),
            self.task("ticker").is_some_and(|it| it.1.wakes > 1),
        );
        expect(
            "closure's end".into(),
            self.task("closure")
                .is_some_and(|it| it.1.dropped_at.is_some()),
        );
        for (kind, attribute) in [
            ("Mutex", "locked=true"),
            ("RwLock", "write_locked=false"),
            ("RwLock", "current_readers=2"),
            ("Semaphore", "permits=0"),
            ("Barrier", "arrived=1"),
            ("Sender|Receiver", "value_sent=false"),
            ("Sleep", "duration=3"),
        ] {
            let seen = self
                .attributes(kind)
                .iter()
                .any(|it| it.starts_with(attribute));
            expect(format!("{kind} with {attribute}"), seen);
        }
        for (name, source) in [
            ("locker", "Mutex::lock_owned"),
            ("writer", "RwLock::write_owned"),
            ("acquirer", "Semaphore::acquire_many_owned"),
            ("receiver", "Receiver::await"),
            ("meeter", "Barrier::wait"),
            ("ticker", "Interval::tick"),
        ] {
            let task = self.task(name).map(|(id, _)| id);
            let waiter = |wait: &async_ops::AsyncOp| self.wait_stats.get(&wait.id?.id)?.task_id;
            let seen = (self.waits.iter().filter(|wait| wait.source == source))
                .any(|wait| task.is_some() && waiter(wait).map(|it| it.id) == task);
            expect(format!("{name} in {source}"), seen);
        }
        lacking
    }

    fn task(&self, name: &str) -> Option<(u64, &tasks::Stats)> {
        let named = |field: &Field| text(field) == format!("task.name={name}");
        let id = self
            .tasks
            .iter()
            .find(|task| task.fields.iter().any(named))?
            .id?
            .id;
        Some((id, self.task_stats.get(&id)?))
    }

    /// Of the resources of that type that this file has made.
    fn attributes(&self, kind: &str) -> Vec<String> {
        let is_ours =
            |it: &resources::Resource| it.location.as_ref().is_some_and(|it| it.file() == file!());
        (self
            .resources
            .iter()
            .filter(|it| it.concrete_type == kind && is_ours(it)))
        .filter_map(|resource| self.resource_stats.get(&resource.id?.id))
        .flat_map(|stats| &stats.attributes)
        .filter_map(|attribute| attribute.field.as_ref().map(text))
        .collect()
    }
}

fn text(field: &Field) -> String {
    let Some(Name::StrName(name)) = &field.name else {
        return String::new();
    };
    let value = field.value.as_ref().map(Value::to_string);
    format!("{name}={}", value.unwrap_or_default())
}
