//! What the programs share.

#[cfg(feature = "tls")]
pub mod tls;

use std::any::type_name;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use anyhow::Result;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Any free port on loopback.
pub const LOOPBACK: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));

/// Awaits each check in turn. It names each one first, so that the output shows where a hang is.
#[macro_export]
macro_rules! check {
    ($($check:expr),+ $(,)?) => {
        $crate::assert_on_gmp();
        $(
            println!("{}", stringify!($check));
            $check.await?;
        )+
    };
}

pub fn assert_on_gmp() {
    let runtime: &str = type_name::<tokio::runtime::Runtime>();
    assert!(runtime.starts_with("gmp::"), "the runtime is {runtime}");
}

pub async fn listen() -> Result<(TcpListener, SocketAddr)> {
    let listener: TcpListener = TcpListener::bind(LOOPBACK).await?;
    let address: SocketAddr = listener.local_addr()?;
    Ok((listener, address))
}

/// Bytes that show when a piece is lost, repeated, moved, or taken from another seed's.
pub fn pattern(seed: u32, length: usize) -> Vec<u8> {
    (0..length as u32)
        .map(|index| ((index ^ seed.rotate_left(20)).wrapping_mul(0x9e37_79b1) >> 24) as u8)
        .collect()
}

/// Runs `count` tasks at once, and fails if any of them does.
pub async fn at_once<F>(count: u32, task: impl FnMut(u32) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut tasks: JoinSet<Result<()>> = (0..count).map(task).collect();
    while let Some(outcome) = tasks.join_next().await {
        outcome??;
    }
    Ok(())
}
