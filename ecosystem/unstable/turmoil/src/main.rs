//! turmoil: a seed has to repeat a whole simulation, and a panic in a host's task has to fail it.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use turmoil::net::{TcpListener, TcpStream};
use turmoil::{Builder, Sim};

fn main() -> turmoil::Result {
    support::assert_on_gmp();
    let first = history(1)?;
    assert_eq!(first.len(), 3 * 20);
    assert_eq!(first, history(1)?);
    let choices = |history: Vec<Entry>| Vec::from_iter(history.into_iter().map(|it| it.2));
    assert_ne!(choices(first), choices(history(2)?));
    a_partition_is_felt()?;
    assert!(fails_after(|| drop(tokio::spawn(async {
        panic!("meant")
    }))));
    assert!(fails_after(|| drop(tokio::task::spawn_local(async {
        panic!("meant")
    }))));
    assert!(!fails_after(|| ()));
    Ok(())
}

fn with_echo_server(seed: u64) -> Sim<'static> {
    let mut sim = Builder::new().rng_seed(seed).enable_random_order().build();
    sim.host("server", || async {
        let listener = TcpListener::bind("0.0.0.0:7").await?;
        loop {
            let (mut reader, mut writer) = listener.accept().await?.0.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
        }
    });
    sim
}

/// When which client got back the byte that its `select!` had picked.
type Entry = (Duration, &'static str, u8);

fn history(seed: u64) -> turmoil::Result<Vec<Entry>> {
    let (mut sim, log) = (with_echo_server(seed), Rc::new(RefCell::new(Vec::new())));
    for name in ["a", "b", "c"] {
        let log = log.clone();
        sim.client(name, async move {
            let mut stream = TcpStream::connect("server:7").await?;
            for _ in 0..20 {
                let byte = tokio::select! { () = async {} => 0, () = async {} => 1 };
                stream.write_u8(byte).await?;
                let echo = stream.read_u8().await?;
                log.borrow_mut().push((turmoil::elapsed(), name, echo));
            }
            Ok(())
        });
    }
    sim.run()?;
    Ok(log.take())
}

fn a_partition_is_felt() -> turmoil::Result {
    let mut sim = with_echo_server(0);
    sim.client("client", async {
        let mut stream = TcpStream::connect("server:7").await?;
        turmoil::hold("client", "server");
        stream.write_u8(9).await?;
        assert!(
            timeout(Duration::from_secs(2), stream.read_u8())
                .await
                .is_err()
        );
        turmoil::release("client", "server");
        assert_eq!(stream.read_u8().await?, 9);
        Ok(())
    });
    sim.run()
}

/// Does a simulation panic whose one client calls `start` and then sleeps?
fn fails_after(start: fn()) -> bool {
    let mut sim = Builder::new().build();
    sim.client("client", async move {
        start();
        sleep(Duration::from_secs(1)).await;
        Ok(())
    });
    panic::catch_unwind(AssertUnwindSafe(|| sim.run())).is_err()
}
