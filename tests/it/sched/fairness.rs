//! Loads that never let up, beside which everything else still gets its turn.

use std::sync::Arc;
use std::time::Duration;

use gmp::runtime::worker_index;
use gmp::sync::{Notify, oneshot};
use gmp::task::block_in_place;

use super::tools::*;

const LINKS: usize = 40;

fn place_of(name: &str, log: &[&str]) -> usize {
    log.iter().position(|entry| *entry == name).unwrap()
}

/// Each link of a chain spawns the next and then blocks, beside a task in each queue.
fn chain_of_polls_that(block: fn(&Gate)) {
    fn link(left: usize, log: Log<&'static str>, gate: Gate, block: fn(&Gate)) {
        log.push("link");
        if left > 1 {
            let gate = gate.clone();
            gmp::spawn(async move { link(left - 1, log, gate, block) });
        }
        block(&gate);
    }
    on(procs(1), move |runtime| {
        let (log, gate) = (Log::new(), Gate::default());
        let (inner, held) = (log.clone(), gate.clone());
        runtime.spawn(async move {
            spawn_from_outside_and_keep_the_p(vec![inner.later("global")]);
            gmp::spawn(inner.later("ring"));
            link(LINKS, inner, held, block);
        });
        let log = log.wait_for(LINKS + 2);
        gate.open();
        assert!(place_of("ring", &log) < LINKS / 2, "{log:?}");
        assert!(place_of("global", &log) < LINKS / 2, "{log:?}");
    });
}

#[test]
fn polls_that_all_block_starve_neither_queue() {
    chain_of_polls_that(Gate::block);
}

#[test]
fn polls_that_all_hand_off_starve_neither_queue() {
    chain_of_polls_that(|gate| block_in_place(|| gate.block()));
}

#[test]
fn polls_that_all_block_and_are_woken_in_the_global_queues_turn_cannot_starve_the_ring() {
    fn wake_from_the_global_queue(next: Option<oneshot::Sender<()>>) {
        let wake = async move { _ = next.map(|next| next.send(())) };
        spawn_from_outside_and_keep_the_p(vec![wake]);
    }
    on(procs(1), move |runtime| {
        let (_entered, log, gate) = (runtime.enter(), Log::new(), Gate::default());
        let first = (0..LINKS).fold(None, |next, _| {
            let ((wake, woken), log, gate) = (oneshot::channel(), log.clone(), gate.clone());
            runtime.block_on(spawn_and_start(async move {
                woken.await.unwrap();
                log.push("link");
                wake_from_the_global_queue(next);
                gate.block();
            }));
            Some(wake)
        });
        let (older, held) = (log.later("older"), gate.clone());
        runtime.spawn(async move {
            gmp::spawn(async move {
                gmp::spawn(older);
                wake_from_the_global_queue(first);
                held.block();
            });
        });
        let log = log.wait_for(LINKS + 1);
        gate.open();
        assert!(place_of("older", &log) < LINKS / 2, "{log:?}");
    });
}

#[test]
fn sockets_whose_polls_all_block_cannot_starve_the_ring() {
    on(procs(1), move |runtime| {
        let (_entered, log, gate) = (runtime.enter(), Log::new(), Gate::default());
        // Each link makes the next one's socket ready, and blocks.
        let first: Option<Bell> = (0..LINKS).fold(None, |next: Option<Bell>, _| {
            let ((bell, rung), log, gate) = (Bell::new(), log.clone(), gate.clone());
            runtime.block_on(spawn_and_start(async move {
                rung.await;
                log.push("link");
                next.iter().for_each(Bell::ring);
                gate.block();
            }));
            Some(bell)
        });
        let (older, block) = (log.later("older"), gate.blocker());
        runtime.spawn(async move {
            gmp::spawn(older);
            first.iter().for_each(Bell::ring);
            block();
        });
        let log = log.wait_for(LINKS + 1);
        gate.open();
        assert!(place_of("older", &log) < LINKS / 2, "{log:?}");
    });
}

#[test]
fn a_pair_and_a_busy_global_queue_do_not_starve_the_ring() {
    let mut builder = no_retake(1);
    builder.global_queue_interval(4);
    on(builder, |runtime| {
        let log = Log::new();
        let inner = log.clone();
        run(runtime, async move {
            let (ping, pong) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
            let (pinged, ponging) = (ping.clone(), pong.clone());
            spawn_and_start(async move {
                loop {
                    pinged.notified().await;
                    ponging.notify_one();
                }
            })
            .await;
            (0..LINKS).for_each(|_| _ = spawn_from_outside(inner.later("global")));
            gmp::spawn(inner.later("ring"));
            while inner.get().len() <= LINKS {
                ping.notify_one();
                pong.notified().await;
            }
        });
        assert!(place_of("ring", &log.get()) <= 8, "{:?}", log.get());
    });
}

#[test]
fn a_p_above_the_limit_retires_although_its_polls_all_block() {
    fn link(left: usize, log: Log<usize>, gate: Gate) {
        log.push(worker_index().unwrap());
        if left > 1 {
            let gate = gate.clone();
            gmp::spawn(async move { link(left - 1, log, gate) });
        }
        gate.block();
    }
    on(procs(2), |runtime| {
        let (log, gate, start) = (Log::new(), Gate::default(), Gate::default());
        for _ in 0..2 {
            let (log, gate, start) = (log.clone(), gate.clone(), start.clone());
            runtime.spawn(async move {
                start.compute();
                link(LINKS, log, gate);
            });
        }
        start.wait_for(2);
        runtime.handle().set_max_procs(1).unwrap();
        start.open();
        let log = log.wait_for(2 * LINKS);
        gate.open();
        assert!(
            log.iter().filter(|&&p| p == 1).count() < LINKS / 4,
            "{log:?}"
        );
    });
}

#[test]
fn tasks_that_spawn_and_yield_do_not_starve_the_ring() {
    fn link(left: usize, log: Log<&'static str>) {
        gmp::spawn(async move {
            log.push("link");
            (left > 1).then(|| link(left - 1, log));
            gmp::task::yield_now().await;
        });
    }
    on(no_retake(1), |runtime| {
        let log = Log::new();
        let inner = log.clone();
        runtime.spawn(async move {
            gmp::spawn(inner.later("ring"));
            link(LINKS, inner);
        });
        assert!(place_of("ring", &log.wait_for(LINKS + 1)) <= 8);
    });
}

/// Without the yielders the overflow returns in batches. With them the ring has no room for one.
#[test]
fn a_task_that_overflows_the_ring_in_each_poll_starves_no_other() {
    for yielders in [0, 200] {
        on(no_retake(1), move |runtime| {
            let gate = Gate::default();
            let keep_yielding = |gate: Gate, spawns: usize| async move {
                for _ in 0..3000 {
                    if gate.is_open() {
                        return true;
                    }
                    (0..spawns).for_each(|_| drop(gmp::spawn(async {})));
                    gmp::task::yield_now().await;
                }
                false
            };
            let was_stopped = run(runtime, async move {
                (0..yielders).for_each(|_| drop(gmp::spawn(keep_yielding(gate.clone(), 0))));
                let handle = gmp::runtime::Handle::current();
                (0..300).for_each(|_| drop(gmp::spawn(async {})));
                let opener = gate.opener();
                std::thread::spawn(move || drop(handle.spawn(opener)))
                    .join()
                    .unwrap();
                keep_yielding(gate, 300).await
            });
            assert!(was_stopped);
        });
    }
}

/// Otherwise Gs that had reached the head of the global queue would go to its back again.
#[test]
fn a_hand_off_takes_no_more_from_the_global_queue_than_the_ring_has_room_for() {
    on(no_retake(1), |runtime| {
        run(runtime, async {
            // After short polls a P takes a large share.
            for _ in 0..1000 {
                wake_self().await;
            }
            let (log, overflows) = (Log::new(), || metrics().worker_overflow_count(0));
            // These leave one slot of the ring free.
            for log in vec![log.clone(); 255 + 2 * 128] {
                gmp::spawn(async move { log.push(overflows()) });
            }
            let before = overflows();
            assert_eq!(block_in_place(|| log.wait_for(1))[0], before);
        });
    });
}

/// Each hand-off adds one G to a loaded ring, which overflows again and again.
#[test]
fn chains_of_hand_offs_that_overflow_the_ring_all_go_on() {
    const CHAINS: usize = 300;
    const STEPS: usize = 8;
    fn link(step: usize, log: Log<usize>) {
        gmp::spawn(async move {
            log.push(step);
            if step + 1 < STEPS {
                link(step + 1, log);
            }
            block_in_place(|| std::thread::sleep(Duration::from_micros(100)));
        });
    }
    on(no_retake(1), |runtime| {
        let log = Log::new();
        let inner = log.clone();
        runtime.spawn(async move { (0..CHAINS).for_each(|_| link(0, inner.clone())) });
        let log = log.wait_for(CHAINS * STEPS);
        let last_start = log.iter().rposition(|&step| step == 0).unwrap();
        assert!(last_start < 3 * CHAINS, "{last_start}");
    });
}
