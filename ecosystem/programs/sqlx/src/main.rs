//! sqlx on SQLite: a pool, whose connections each have a thread that wakes tasks from outside.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Sqlite, SqlitePool, Transaction};
use support::{at_once, check};
use tempfile::TempDir;

const CONNECTIONS: u32 = 4;

#[tokio::main]
async fn main() -> Result<()> {
    let folder: TempDir = TempDir::new()?;
    let options: SqliteConnectOptions = SqliteConnectOptions::new()
        .filename(folder.path().join("numbers.db"))
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Off)
        .busy_timeout(Duration::from_secs(60));
    let pool: SqlitePool = SqlitePoolOptions::new()
        .max_connections(CONNECTIONS)
        .connect_with(options)
        .await?;
    sqlx::query("CREATE TABLE numbers (value INTEGER PRIMARY KEY)")
        .execute(&pool)
        .await?;
    check![
        at_once(16, |writer| insert_ten(pool.clone(), writer * 10)),
        a_dropped_transaction_rolls_back(&pool),
        rows_stream_in_order(&pool),
        a_waiter_that_gives_up_costs_no_connection(&pool),
    ];
    pool.close().await;
    assert_eq!(pool.size(), 0);
    Ok(())
}

async fn insert_ten(pool: SqlitePool, first: u32) -> Result<()> {
    let mut transaction: Transaction<'_, Sqlite> = pool.begin().await?;
    for value in first..first + 10 {
        let insert = sqlx::query("INSERT INTO numbers VALUES (?)").bind(value);
        insert.execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}

async fn a_dropped_transaction_rolls_back(pool: &SqlitePool) -> Result<()> {
    let mut transaction: Transaction<'_, Sqlite> = pool.begin().await?;
    sqlx::query("DELETE FROM numbers")
        .execute(&mut *transaction)
        .await?;
    drop(transaction);
    // A write has to wait for the rollback, where a read would not.
    let touch = sqlx::query("UPDATE numbers SET value = value");
    assert_eq!(touch.execute(pool).await?.rows_affected(), 160);
    Ok(())
}

async fn rows_stream_in_order(pool: &SqlitePool) -> Result<()> {
    let rows = sqlx::query_scalar::<_, u32>("SELECT value FROM numbers ORDER BY value").fetch(pool);
    assert_eq!(
        rows.try_collect::<Vec<u32>>().await?,
        Vec::from_iter(0..160)
    );
    Ok(())
}

async fn a_waiter_that_gives_up_costs_no_connection(pool: &SqlitePool) -> Result<()> {
    for _ in 0..2 {
        let _all =
            futures_util::future::try_join_all((0..CONNECTIONS).map(|_| pool.acquire())).await?;
        assert!(
            tokio::time::timeout(Duration::from_millis(10), pool.acquire())
                .await
                .is_err()
        );
    }
    Ok(())
}
