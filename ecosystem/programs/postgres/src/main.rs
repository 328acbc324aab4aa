//! tokio-postgres on a real PostgreSQL.

mod server;

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt, future};
use server::Server;
use support::check;
use tokio::time::{self, Interval};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, NoTls, Row, Statement, Transaction};

#[tokio::main]
async fn main() -> Result<()> {
    let server: Server = Server::start().await?;
    let mut client: Client = server.connect().await?;
    client
        .batch_execute("CREATE TABLE numbers (value INT)")
        .await?;
    check![
        pipelined_queries_get_their_own_answers(&client),
        a_table_is_copied_in_and_out(&client),
        a_dropped_transaction_rolls_back(&mut client),
        a_notification_arrives(&server, &client),
        a_query_can_be_cancelled(&server),
        server.stop(),
    ];
    assert!(client.simple_query("SELECT 1").await.is_err());
    Ok(())
}

async fn pipelined_queries_get_their_own_answers(client: &Client) -> Result<()> {
    let square: Statement = client.prepare("SELECT $1::INT * $1::INT").await?;
    let ask = async |value: i32| client.query_one(&square, &[&value]).await;
    let rows: Vec<Row> = future::try_join_all((0..200).map(ask)).await?;
    assert!(
        rows.iter()
            .map(|row| row.get::<_, i32>(0))
            .eq((0..200).map(|value| value * value))
    );
    Ok(())
}

async fn a_table_is_copied_in_and_out(client: &Client) -> Result<()> {
    let text: String = (0..50_000).map(|value| format!("{value}\n")).collect();
    let mut sink = pin!(
        client
            .copy_in::<_, Bytes>("COPY numbers FROM STDIN")
            .await?
    );
    for piece in text.as_bytes().chunks(5000) {
        sink.send(Bytes::copy_from_slice(piece)).await?;
    }
    assert_eq!(sink.finish().await?, 50_000);
    let sorted: &str = "COPY (SELECT * FROM numbers ORDER BY value) TO STDOUT";
    let pieces: Vec<Bytes> = client.copy_out(sorted).await?.try_collect().await?;
    assert!(pieces.concat() == text.as_bytes());
    Ok(())
}

async fn a_dropped_transaction_rolls_back(client: &mut Client) -> Result<()> {
    let transaction: Transaction<'_> = client.transaction().await?;
    assert_eq!(
        transaction.execute("DELETE FROM numbers", &[]).await?,
        50_000
    );
    drop(transaction);
    let count: Row = client
        .query_one("SELECT count(*) FROM numbers", &[])
        .await?;
    assert_eq!(count.get::<_, i64>(0), 50_000);
    Ok(())
}

async fn a_notification_arrives(server: &Server, client: &Client) -> Result<()> {
    let (listener, mut connection): (Client, _) = server.config.connect(NoTls).await?;
    let first = tokio::spawn(future::poll_fn(move |context| {
        connection.poll_message(context)
    }));
    listener.batch_execute("LISTEN news").await?;
    client.batch_execute("NOTIFY news, 'hello'").await?;
    let message: AsyncMessage = first.await?.context("the connection closed")??;
    assert!(matches!(message, AsyncMessage::Notification(news) if news.payload() == "hello"));
    Ok(())
}

/// A cancellation that overtakes its query does nothing, so it is sent until one counts.
async fn a_query_can_be_cancelled(server: &Server) -> Result<()> {
    let client: Client = server.connect().await?;
    let mut query = pin!(client.batch_execute("SELECT pg_sleep(600)"));
    let mut again: Interval = time::interval(Duration::from_millis(20));
    loop {
        tokio::select! {
            biased;
            outcome = &mut query => {
                assert_eq!(outcome.expect_err("it sleeps").code(), Some(&SqlState::QUERY_CANCELED));
                return Ok(());
            }
            _ = again.tick() => client.cancel_token().cancel_query(NoTls).await?,
        }
    }
}
