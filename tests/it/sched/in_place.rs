//! `block_in_place`, and the way back from it.

use std::thread;

use gmp::runtime::{Handle, worker_index};
use gmp::task::coop::consume_budget;
use gmp::task::{LocalSet, block_in_place, yield_now};

use super::tools::*;
use crate::support::panic_message;

/// Makes empty calls from one site until the M keeps its P for one, and runs `call` in that one.
async fn when_the_site_is_short(call: impl Fn()) {
    loop {
        // A new poll, so that it has a P.
        yield_now().await;
        let handoffs = || metrics().worker_handoff_count(0);
        let before = handoffs();
        if block_in_place(|| (handoffs() == before).then(&call)).is_some() {
            return;
        }
    }
}

#[test]
fn a_call_from_a_new_site_hands_off_the_p_and_stays_on_its_thread() {
    on(no_retake(1), |runtime| {
        run(runtime, async {
            let (gate, thread) = (Gate::default(), thread::current().id());
            gmp::spawn(gate.opener());
            block_in_place(|| {
                gate.block();
                assert_eq!(thread::current().id(), thread);
            });
        });
        assert_eq!(runtime.metrics().worker_handoff_count(0), 1);
        assert_eq!(runtime.metrics().worker_retake_count(0), 0);
    });
}

#[test]
fn a_call_from_a_short_site_keeps_the_p_until_the_guess_proves_wrong() {
    on_procs(1, |runtime| {
        let gate = Gate::default();
        let held = gate.clone();
        let guess = runtime.spawn(when_the_site_is_short(move || held.block()));
        gate.wait_for(1);
        run(runtime, gate.opener());
        join(runtime, guess);
        assert!(runtime.metrics().worker_retake_count(0) > 0);
    });
}

#[test]
fn an_m_that_finds_no_p_ends_its_poll_and_sends_its_work_to_the_global_queue() {
    on(no_retake(1), |runtime| {
        let (usurper, log) = (Gate::default(), Log::new());
        let (gate, seen) = (usurper.clone(), log.clone());
        runtime.spawn(async move {
            block_in_place(|| gate.hold_a_p(&Handle::current()));
            gmp::spawn(seen.later("spawned"));
            seen.push("came back");
            yield_now().await;
            seen.push("yielded");
        });
        wait_until(|| runtime.metrics().global_queue_depth() == 2);
        linger();
        assert_eq!(log.get(), ["came back"]);
        usurper.open();
        assert_eq!(log.wait_for(3).len(), 3);
    });
}

#[test]
fn inside_the_call_the_thread_is_no_worker_and_afterwards_it_is() {
    on_procs(1, |runtime| {
        run(runtime, async {
            let check = || {
                assert_eq!(worker_index(), None);
                for _ in 0..200 {
                    assert!(futures::FutureExt::now_or_never(consume_budget()).is_some());
                }
                let task = gmp::spawn(async { 7 });
                assert_eq!(
                    block_in_place(|| Handle::current().block_on(task)).unwrap(),
                    7
                );
            };
            block_in_place(check);
            when_the_site_is_short(check).await;
            assert_eq!(worker_index(), Some(0));
        });
    });
}

#[test]
fn a_panic_in_the_call_leaves_the_m_able_to_hand_off_again() {
    on_procs(1, |runtime| {
        run(runtime, async {
            assert_eq!(panic_message(|| block_in_place(|| panic!("oops"))), "oops");
            assert_eq!(worker_index(), Some(0));
            yield_now().await;
            let gate = Gate::default();
            gmp::spawn(gate.opener());
            block_in_place(|| gate.block());
        });
    });
}

#[test]
fn calls_over_the_cap_keep_their_p_until_there_is_room() {
    on(no_retake(1).max_blocking_threads(2), |runtime| {
        let (first, rest) = (Gate::default(), Gate::default());
        let call = |gate: &Gate| {
            let block = gate.blocker();
            runtime.spawn(async { block_in_place(block) })
        };
        let mut tasks = vec![call(&first)];
        first.wait_for(1);
        tasks.extend((0..5).map(|_| call(&rest)));
        rest.wait_for(2);
        linger();
        assert_eq!(rest.arrivals(), 2);
        first.open();
        rest.wait_for(3);
        rest.open();
        join_all(runtime, tasks);
    });
}

#[test]
fn calls_over_the_cap_are_retaken_like_those_that_were_not_announced() {
    on(procs(1).max_blocking_threads(1), |runtime| {
        let gate = Gate::default();
        let tasks = [(); 4].map(|()| {
            let block = gate.blocker();
            runtime.spawn(async { block_in_place(block) })
        });
        gate.wait_for(4);
        gate.open();
        join_all(runtime, tasks);
    });
}

#[test]
fn a_call_goes_ahead_when_no_thread_can_take_the_p() {
    let (builder, ban) = ThreadBan::over(no_retake(1));
    on(builder, move |runtime| {
        ban.set(true);
        let gate = Gate::default();
        let block = gate.blocker();
        let task = runtime.spawn(async { block_in_place(block) });
        gate.wait_for(1);
        ban.set(false);
        run(runtime, gate.opener());
        join(runtime, task);
    });
}

#[test]
fn it_is_a_plain_call_where_there_is_no_p_and_refused_where_tasks_cannot_move() {
    assert_eq!(block_in_place(|| 7), 7);
    on(procs(1), |runtime| {
        assert_eq!(runtime.block_on(async { block_in_place(|| 7) }), 7);
        let call = async { panic_message(|| block_in_place(|| {})) };
        assert!(
            LocalSet::new()
                .block_on(runtime, call)
                .contains("use `spawn_blocking`")
        );
    });
    on(one_thread(), |runtime| {
        let message = run(runtime, async { panic_message(|| block_in_place(|| {})) });
        assert!(message.contains("`current_thread`"), "{message}");
    });
}
