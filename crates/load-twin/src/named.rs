//! Fixed services, one for each kind of harm that a rescue can do.

use std::time::Duration;

use crate::bounds::Claim;
use crate::service::Stage::{Ask, Block, Call, Compute, Hold, Only, Rebuild, Sleep, Tell, Yield};
use crate::service::{
    Actor, Backend, Entrance, Feed, Handling, Resource, Service, Source, Stage, When, Wrapper, ms,
    us,
};

pub struct Named {
    pub name: &'static str,
    pub service: Service,
    /// What it asks for besides the four bounds. Beside a batch, for one, some task waits on tokio
    /// for the whole run, and the bound on waits then says nothing.
    pub claims: Vec<Claim>,
}

pub fn all() -> Vec<Named> {
    let flood = |entrance, handling, work| {
        let feed = Feed::Burst(entrance, handling);
        service([source(feed, 60_000, [Compute(work)])])
    };
    let batch = |stages: &[Stage]| source(Feed::Batch, 3000, stages);
    let with_actor = |service, stages: &[Stage]| Service {
        actors: vec![Actor {
            capacity: None,
            stages: stages.into(),
        }],
        ..service
    };
    let closures = || {
        let call = Stage::Sync(Wrapper::Closure, vec![Block(ms(8))]);
        source(Feed::Loops, 48, [call])
    };
    let callers = source(Feed::Closed(Entrance::Accept, Handling::Task), 96, [Call]);
    let mut after_outage = with_change(ms(1000), service([callers.clone()]));
    after_outage.backend.outage = true;
    let permit = |work| [Hold(Resource::Semaphore, vec![Compute(work)])];
    let pooled = |feed, amount, permits, work| Service {
        permits,
        ..service([source(
            feed,
            amount,
            [Hold(Resource::Pool(ms(100)), vec![work])],
        )])
    };
    let (burst, clients) = (
        Feed::Burst(Entrance::Accept, Handling::Task),
        Feed::Closed(Entrance::Accept, Handling::Task),
    );
    let stream = Feed::Burst(Entrance::Stream, Handling::Task);
    let locking = source(
        stream,
        50_000,
        [Hold(Resource::Mutex, vec![Compute(ms(5))])],
    );
    let requests = Feed::Closed(Entrance::Channel, Handling::Inline);

    let named = |name, service, claims: &[Claim]| Named {
        name,
        service,
        claims: claims.into(),
    };
    vec![
        named(
            "reader-of-slow-tasks",
            flood(Entrance::Stream, Handling::Task, ms(6)),
            &[],
        ),
        named(
            "reader-of-short-tasks",
            service([source(
                Feed::Open(Entrance::Stream, Handling::Task),
                5000,
                [Compute(us(900))],
            )]),
            &[],
        ),
        named(
            "reader-through-a-child",
            flood(Entrance::Channel, Handling::Child, ms(6)),
            &[],
        ),
        named(
            "writer-behind-a-batch",
            with_actor(
                service([batch(&[Compute(ms(12)), Tell(0)])]),
                &[Compute(ms(4))],
            ),
            &[Claim::KeepsUp {
                part: 1,
                percent: 66,
            }],
        ),
        named(
            "request-beside-permits",
            with_change(
                ms(3000),
                service([
                    source(requests, 1, [Compute(ms(24))]),
                    source(Feed::Loops, 5, permit(ms(5))),
                    source(Feed::Loops, 5, permit(ms(7))),
                ]),
            ),
            &[Claim::KeepsUp {
                part: 0,
                percent: 15,
            }],
        ),
        named(
            "heartbeat-beside-a-batch",
            service([
                source(
                    Feed::Ticks(ms(40)),
                    1,
                    [Only(When::First(2), vec![Compute(ms(25))])],
                ),
                source(
                    Feed::Burst(Entrance::Spawn, Handling::Task),
                    3000,
                    [Compute(ms(6))],
                ),
            ]),
            &[Claim::GetsTurns(0)],
        ),
        named("calls-with-a-timeout", service([callers]), &[]),
        named("calls-after-an-outage", after_outage, &[]),
        named(
            "burst-on-an-async-pool",
            pooled(burst, 6000, 4, Block(ms(1))),
            &[Claim::PoolKeepsUp],
        ),
        named(
            "clients-on-an-async-pool",
            pooled(clients, 400, 7, Block(ms(10))),
            &[Claim::PoolKeepsUp],
        ),
        named(
            "clients-on-a-small-pool",
            pooled(clients, 400, 3, Block(ms(10))),
            &[],
        ),
        named(
            "sleepers-beside-a-quick-lock",
            service([source(
                clients,
                64,
                [Hold(Resource::Mutex, vec![Compute(us(50))]), Block(ms(20))],
            )]),
            &[Claim::KeepsUp {
                part: 0,
                percent: 800,
            }],
        ),
        named(
            "sleepers-behind-a-limit",
            Service {
                permits: 32,
                ..service([source(
                    clients,
                    96,
                    [Hold(Resource::Semaphore, vec![Sleep(ms(1)), Block(ms(20))])],
                )])
            },
            &[Claim::KeepsUp {
                part: 0,
                percent: 400,
            }],
        ),
        named(
            "handlers-of-two-steps",
            with_actor(
                service([batch(&[Compute(ms(6)), Ask(0), Compute(ms(6))])]),
                &[],
            ),
            &[Claim::FinishesWhatItBegins(0)],
        ),
        named(
            "queue-at-an-actor",
            with_actor(service([batch(&[Ask(0), Compute(ms(20))])]), &[]),
            &[],
        ),
        named("queue-at-a-lock", service([locking.clone()]), &[]),
        named(
            "queue-at-a-lock-beside-a-batch",
            service([locking, batch(&[Compute(ms(20))])]),
            &[],
        ),
        named(
            "thread-local-caches",
            service([closures()]),
            &[Claim::FewThreadsPoll],
        ),
        named(
            "malloc-arenas",
            service([
                closures(),
                source(Feed::Loops, 1, [Rebuild(32), Sleep(ms(4)), Yield]),
            ]),
            &[Claim::PeakMemory],
        ),
    ]
}

fn source(feed: Feed, amount: u32, stages: impl Into<Vec<Stage>>) -> Source {
    Source {
        feed,
        amounts: vec![amount],
        stages: stages.into(),
    }
}

fn service(sources: impl Into<Vec<Source>>) -> Service {
    Service {
        workers: 2,
        changes: Vec::new(),
        sources: sources.into(),
        actors: Vec::new(),
        permits: 3,
        backend: Backend {
            servers: 1,
            service_time: ms(5),
            timeout: ms(30),
            outage: false,
        },
    }
}

/// Adds a first phase with the same load, which ends at `change`.
fn with_change(change: Duration, mut service: Service) -> Service {
    service.changes.push(change);
    for source in &mut service.sources {
        source.amounts.push(source.amounts[0]);
    }
    service
}
