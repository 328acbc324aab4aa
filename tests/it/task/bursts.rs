//! The memory of a burst of tasks, waiters or sockets goes back, also while a few of them stay.

use std::collections::BTreeSet;

use gmp::sync::oneshot;
use gmp::task::{JoinSet, LocalSet, unconstrained, yield_now};

use super::allocations::bytes_held;
use crate::sched::tools::*;

const BURST: usize = 40_000;

/// Runs a burst whose stragglers are spread all over it. Returns the bytes that it has left.
async fn burst(spawn: impl Fn(&mut JoinSet<usize>, usize, oneshot::Receiver<()>)) -> isize {
    let (before, mut set) = (bytes_held(), JoinSet::new());
    let stays = |n: usize| n % 4000 == 3999;
    let mut stragglers = Vec::new();
    let mut others = Vec::new();
    for n in 0..BURST {
        let (end, ended) = oneshot::channel();
        spawn(&mut set, n, ended);
        if stays(n) {
            &mut stragglers
        } else {
            &mut others
        }
        .push((n, end));
    }
    // Tasks start in order, so after this one all are waiting.
    let (_, ended) = oneshot::channel();
    spawn(&mut set, BURST, ended);
    assert_eq!(set.join_next().await.unwrap().unwrap(), BURST);
    drop(others);
    for n in (0..BURST).filter(|&n| !stays(n)) {
        assert_eq!(set.join_next().await.unwrap().unwrap(), n);
    }
    yield_now().await;
    let kept = bytes_held() - before;
    for (n, end) in stragglers.into_iter().rev() {
        drop(end);
        assert_eq!(set.join_next().await.unwrap().unwrap(), n);
    }
    kept
}

#[test]
fn a_burst_leaves_little_in_the_runtime_a_local_set_or_a_join_set() {
    on(one_thread(), |runtime| {
        let task = |n, ended: oneshot::Receiver<()>| async move { (ended.await, n).1 };
        let plain = runtime.block_on(burst(|set, n, ended| _ = set.spawn(task(n, ended))));
        let local = burst(|set, n, ended| _ = set.spawn_local(task(n, ended)));
        let local = LocalSet::new().block_on(runtime, local);
        assert!(plain.max(local) < 200_000, "{plain} {local}");
    });
}

#[test]
fn no_task_is_lost_when_the_lists_shrink_while_others_end() {
    on(procs(2), |runtime| {
        let drops = Log::new();
        let log = drops.clone();
        run(runtime, async move {
            let (open, opened) = gmp::sync::watch::channel(());
            let mut set = JoinSet::new();
            for n in 0..BURST {
                let mut opened = opened.clone();
                set.spawn(async move { (opened.changed().await, n).1 });
                if n % 4000 == 0 {
                    let log = log.clone();
                    let witness = OnDrop(move || log.push(n));
                    gmp::spawn(async move { (std::future::pending::<()>().await, witness).0 });
                }
            }
            drop(open);
            assert_eq!(BTreeSet::from_iter(set.join_all().await).len(), BURST);
        });
        assert_eq!(runtime.metrics().num_alive_tasks(), BURST / 4000);
        assert!(drops.get().is_empty());
    });
}

#[test]
fn spending_the_budget_under_a_combinator_starts_no_thread() {
    on(one_thread(), |runtime| {
        let work = || async {
            let spend = |_| gmp::task::coop::consume_budget();
            futures::future::join_all((0..500).map(spend)).await;
            futures::executor::block_on(futures::future::join_all((0..500).map(spend)));
        };
        runtime.block_on(work());
        run(runtime, work());
        LocalSet::new().block_on(runtime, work());
        assert_eq!(runtime.metrics().num_threads(), 0);
    });
}

#[test]
fn a_crowd_that_has_waited_for_one_socket_or_signal_leaves_little() {
    async fn kept_by<F: Future>(wait: impl Fn() -> F) -> isize {
        let mut stays = Box::pin(wait());
        assert!(futures::poll!(&mut stays).is_pending());
        let before = bytes_held();
        let mut crowd = Vec::from_iter((0..5000).map(|_| Box::pin(unconstrained(wait()))));
        for waiter in &mut crowd {
            assert!(futures::poll!(waiter).is_pending());
        }
        drop(crowd);
        bytes_held() - before
    }
    on(one_thread(), |runtime| {
        runtime.block_on(async {
            let socket = gmp::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
            assert!(kept_by(|| socket.readable()).await < 4096);
            #[cfg(unix)]
            {
                use gmp::signal::unix::{SignalKind, signal};
                let listen = || async { signal(SignalKind::window_change()).unwrap().recv().await };
                assert!(kept_by(listen).await < 4096);
            }
        });
    });
}

#[test]
fn a_burst_of_sockets_leaves_little() {
    on(one_thread(), |runtime| {
        let _inside = runtime.enter();
        let open = |_| {
            let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
            socket.set_nonblocking(true).unwrap();
            gmp::net::UdpSocket::from_std(socket).unwrap()
        };
        let before = bytes_held();
        let stays = Vec::from_iter((0..400).map(open)).pop().unwrap();
        let kept = bytes_held() - before;
        assert!(kept < 4096, "{kept}");
        runtime.block_on(async {
            let address = stays.local_addr().unwrap();
            stays.send_to(b"x", address).await.unwrap();
            assert_eq!(stays.recv(&mut [0; 2]).await.unwrap(), 1);
        });
    });
}
