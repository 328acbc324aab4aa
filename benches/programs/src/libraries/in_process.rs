//! Libraries that need no socket: actors, a pool, SQLite and middleware.

use std::convert::Infallible;
use std::time::Duration;

use deadpool_sqlite::{Config, Runtime};
use kameo::prelude::*;
use tokio::task::yield_now;
use tower::{Service, ServiceBuilder, ServiceExt};

use crate::laps::Laps;
use crate::load;

struct Doubler;

impl Actor for Doubler {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(actor: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(actor)
    }
}

impl Message<u64> for Doubler {
    type Reply = u64;

    async fn handle(&mut self, number: u64, _: &mut Context<Self, u64>) -> u64 {
        2 * number
    }
}

/// 32 clients ask 8 actors.
pub async fn actors(laps: Laps) {
    let actors: Vec<_> = (0..8).map(|_| Doubler::spawn(Doubler)).collect();
    let clients = actors.into_iter().cycle().take(32).collect();
    load(laps, clients, |actor| async move {
        assert_eq!(actor.ask(21).await.unwrap(), 42);
        actor
    })
    .await;
}

struct Counters;

impl bb8::ManageConnection for Counters {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

/// 32 clients share 8 connections, and hold one across an `await`.
pub async fn pool(laps: Laps) {
    let pool = bb8::Pool::builder().max_size(8).build(Counters).await;
    load(laps, vec![pool.unwrap(); 32], |pool| async move {
        let mut connection = pool.get().await.unwrap();
        yield_now().await;
        *connection += 1;
        drop(connection);
        pool
    })
    .await;
}

/// 16 clients look rows up by their key, through 4 connections.
pub async fn sqlite(laps: Laps) {
    let folder = tempfile::tempdir().unwrap();
    let builder = Config::new(folder.path().join("db")).builder(Runtime::Tokio1);
    let pool = builder.unwrap().max_size(4).build().unwrap();
    let fill = "pragma journal_mode = wal; pragma synchronous = off;
        create table squares (number integer primary key, square integer);
        with recursive up(n) as (select 0 union all select n + 1 from up where n < 999)
        insert into squares select n, n * n from up;";
    let connection = pool.get().await.unwrap();
    let filled = connection.interact(|it| it.execute_batch(fill)).await;
    filled.unwrap().unwrap();
    drop(connection);
    load(laps, vec![(pool, 0_i64); 16], |(pool, number)| async move {
        let connection = pool.get().await.unwrap();
        let square = connection.interact(move |it| {
            let mut query = it.prepare_cached("select square from squares where number = ?")?;
            query.query_row([number], |row| row.get::<_, i64>(0))
        });
        assert_eq!(square.await.unwrap().unwrap(), number * number);
        (pool, (number + 37) % 1000)
    })
    .await;
}

/// 32 clients call one service, behind a buffer, a limit and a timeout.
pub async fn middleware(laps: Laps) {
    let service = (ServiceBuilder::new().buffer(64).concurrency_limit(16))
        .timeout(Duration::from_secs(30))
        .service_fn(|number: u64| async move {
            yield_now().await;
            Ok::<_, Infallible>(2 * number)
        });
    load(laps, vec![service; 32], |mut service| async move {
        let answer = service.ready().await.unwrap().call(21).await;
        assert_eq!(answer.unwrap(), 42);
        service
    })
    .await;
}
