//! Runs a service on the runtime that `api` names.

mod sources;
mod stages;
mod task;

use std::sync::atomic::AtomicU64;

use super::{api, builder};
use crate::figures::Figures;
use crate::ledger::Ledger;
use crate::outside::{self, Client};
use crate::service::{MAX_PARTS, Service};
use api::runtime::{Handle, Runtime};
use api::sync::{Mutex, Semaphore};
use stages::Mailbox;

/// What the tasks of a run share. It is leaked, since the process ends with the run.
struct World {
    service: &'static Service,
    ledger: &'static Ledger,
    handle: Handle,
    mutex: Mutex<()>,
    std_mutex: std::sync::Mutex<()>,
    semaphore: Semaphore,
    pool: Semaphore,
    backend: Client,
    mailboxes: Vec<Mailbox>,
    table: std::sync::Mutex<Vec<Vec<u8>>>,
    /// For each part, how many messages have begun their stages, and how many have ended them.
    begun: [AtomicU64; MAX_PARTS],
    answered: [AtomicU64; MAX_PARTS],
}

/// Returns at the end of the service's schedule, and leaves everything running.
pub fn run(service: &'static Service) -> Figures {
    let runtime = builder(service.workers).enable_all().build();
    let runtime: &Runtime = Box::leak(Box::new(runtime.expect("cannot build a runtime")));
    let ledger: &Ledger = Box::leak(Box::new(Ledger::new(service.schedule())));
    let (mailboxes, inboxes): (_, Vec<_>) = service.actors.iter().map(Mailbox::new).unzip();
    let world: &World = Box::leak(Box::new(World {
        service,
        ledger,
        handle: runtime.handle().clone(),
        mutex: Mutex::new(()),
        std_mutex: Default::default(),
        semaphore: Semaphore::new(service.permits),
        pool: Semaphore::new(service.permits),
        backend: Client::start_backend(service, ledger),
        mailboxes,
        table: Default::default(),
        begun: Default::default(),
        answered: Default::default(),
    }));
    let _entered = runtime.enter();
    for (actor, inbox) in inboxes.into_iter().enumerate() {
        inbox.serve(world, actor);
    }
    for part in 0..service.sources.len() {
        sources::start(world, part);
    }
    outside::sleep_until(ledger, ledger.schedule.end);
    ledger.close()
}
