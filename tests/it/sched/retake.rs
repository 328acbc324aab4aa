//! Polls that block or compute without saying so.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures::channel::oneshot;
use gmp::runtime::{Runtime, worker_index};
use gmp::task::JoinHandle;
use gmp::time::sleep;

use super::tools::*;

fn stall_with(runtime: &Runtime, gate: &Gate, stall: fn(&Gate)) -> JoinHandle<()> {
    let gate = gate.clone();
    runtime.spawn(async move { stall(&gate) })
}

#[test]
fn a_blocked_task_does_not_stall_the_global_queue() {
    on(procs(1), |runtime| {
        let gate = Gate::default();
        gate.hold_a_p(runtime.handle());
        run(runtime, gate.opener());
        assert!(runtime.metrics().worker_retake_count(0) > 0);
    });
}

#[test]
fn a_blocked_task_does_not_stall_its_run_next_or_its_ring() {
    on(procs(1), |runtime| {
        for neighbours in [1, 200] {
            run(runtime, async move {
                let log = Log::new();
                let (done, all_done) = std::sync::mpsc::channel::<()>();
                for n in 0..neighbours {
                    let (entry, done) = (log.later(n), done.clone());
                    gmp::spawn(async { (entry.await, drop(done)) });
                }
                drop(done);
                all_done.recv().unwrap_err();
                assert_eq!(log.get().len(), neighbours);
            });
        }
    });
}

#[test]
fn a_receiver_that_waits_for_anothers_blocked_clone_loses_its_p() {
    struct BlocksInClone(Gate);
    impl Clone for BlocksInClone {
        fn clone(&self) -> Self {
            self.0.block();
            Self(self.0.clone())
        }
    }
    on(procs(1), |runtime| {
        let (gate, log) = (Gate::default(), Log::new());
        let (sender, mut first) = gmp::sync::broadcast::channel(1);
        let mut second = sender.subscribe();
        assert!(sender.send(BlocksInClone(gate.clone())).is_ok());
        runtime.spawn(async move { first.try_recv().is_ok() });
        gate.wait_for(1);
        let begun = log.later(());
        let waiter = runtime.spawn(async move { (begun.await, second.try_recv().is_ok()).1 });
        log.wait_for(1);
        run(runtime, gate.opener());
        assert!(runtime.block_on(waiter).unwrap());
    });
}

#[test]
fn a_blocked_task_does_not_stall_a_timer() {
    on(procs(1), |runtime| {
        let gate = Gate::default();
        gate.hold_a_p(runtime.handle());
        runtime.block_on(async { sleep(Duration::from_millis(1)).await });
        gate.open();
    });
}

#[test]
fn a_blocked_task_does_not_stall_a_socket() {
    on(procs(1), |runtime| {
        let (bell, rung) = runtime.block_on(async { Bell::new() });
        let (reader, gate) = (runtime.block_on(spawn_and_start(rung)), Gate::default());
        gate.hold_a_p(runtime.handle());
        bell.ring();
        join(runtime, reader);
        gate.open();
    });
}

#[test]
fn a_waker_that_blocks_does_not_stall_the_tasks() {
    struct Blocks(Gate);
    impl Wake for Blocks {
        fn wake(self: Arc<Self>) {
            self.0.block();
        }
    }
    on(procs(1), |runtime| {
        let (_entered, gate) = (runtime.enter(), Gate::default());
        let waker = Waker::from(Arc::new(Blocks(gate.clone())));
        let (bell, rung) = Bell::new();
        let mut rung = pin!(rung);
        assert!(
            rung.as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        // So that it is the M in the netpoller that finds the event.
        settle(&runtime.metrics());
        bell.ring();
        gate.wait_for(1);
        run(runtime, gate.opener());
    });
}

#[test]
fn a_loop_with_no_await_does_not_stall_its_neighbours() {
    on(procs(1), |runtime| {
        let gate = Gate::default();
        let task = stall_with(runtime, &gate, Gate::compute);
        gate.wait_for(1);
        run(runtime, gate.opener());
        join(runtime, task);
    });
}

#[test]
fn with_retaking_off_a_stalled_task_keeps_its_p() {
    on(no_retake(1), |runtime| {
        for stall in [Gate::block, Gate::compute] {
            let gate = Gate::default();
            stall_with(runtime, &gate, stall);
            gate.wait_for(1);
            let neighbour = runtime.spawn(async {});
            linger();
            assert!(!neighbour.is_finished());
            gate.open();
            join(runtime, neighbour);
        }
        assert_eq!(runtime.metrics().worker_retake_count(0), 0);
    });
}

#[test]
fn what_a_retaken_poll_spawns_and_wakes_runs_while_it_still_blocks() {
    on(procs(1), |runtime| {
        run(runtime, async {
            let [retaken, spawned, woken] = [(); 3].map(|()| Gate::default());
            let ((wake, wait), open) = (oneshot::channel(), woken.opener());
            spawn_and_start(async {
                wait.await.unwrap();
                open.await;
            })
            .await;
            gmp::spawn(retaken.opener());
            retaken.block();
            gmp::spawn(spawned.opener());
            spawned.block();
            wake.send(()).unwrap();
            woken.block();
            assert_eq!(worker_index(), Some(0));
        });
    });
}

#[test]
fn sysmon_wakes_up_when_an_idle_runtime_gets_work() {
    on(procs(1), |runtime| {
        for by_timer in [false, true] {
            settle(&runtime.metrics());
            linger();
            run(runtime, async move {
                if by_timer {
                    sleep(Duration::from_millis(40)).await;
                }
                let gate = Gate::default();
                gmp::spawn(gate.opener());
                gate.block();
            });
        }
    });
}

#[test]
fn a_retake_waits_for_a_thread_and_no_task_is_lost() {
    let (builder, ban) = ThreadBan::over(procs(1));
    on(builder, move |runtime| {
        ban.set(true);
        for lifted in [false, true] {
            let gate = Gate::default();
            gate.hold_a_p(runtime.handle());
            let neighbour = runtime.spawn(async {});
            linger();
            assert!(!neighbour.is_finished());
            if lifted {
                ban.set(false);
            } else {
                gate.open();
            }
            join(runtime, neighbour);
            gate.open();
        }
    });
}
