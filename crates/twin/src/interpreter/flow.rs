//! Steps that combine other steps, spend the budget, or use the clock.

use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::slice;
use std::task::Poll;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::api::task::{coop, yield_now};
use super::api::time::{self, Instant, MissedTickBehavior};
use super::waking::no_late_wakes;
use super::world::{Scope, Slot};
use super::{Outcome, STUCK, api, done, millis, sequence, show};
use crate::program::{Flow, Step, Time};

/// Polls the step's body once, in a destructor.
pub struct Deferred(pub Scope, pub &'static Step);

impl Drop for Deferred {
    fn drop(&mut self) {
        let (scope, step) = (self.0.for_destructor(), self.1);
        let body = AssertUnwindSafe(|| sequence(scope, &step.body).now_or_never());
        scope.log(step, &format!("{:?}", catch_unwind(body).ok()));
    }
}

pub async fn flow(op: Flow, scope: Scope, step: &'static Step) -> Outcome {
    let body = || sequence(scope, &step.body);
    let branch = |at: usize| sequence(scope, step.body.get(at).map_or(&[], slice::from_ref));
    match op {
        Flow::Sequence => body().await,
        Flow::Repeat => {
            for _ in 0..step.amount {
                body().await;
            }
        }
        Flow::Select => {
            return show(api::select! {
                biased;
                () = branch(0), if !step.body.is_empty() => Some(0),
                () = branch(1), if step.body.len() > 1 => Some(1),
                () = branch(2), if step.body.len() > 2 => Some(2),
                else => None,
            });
        }
        Flow::Join if step.amount == 0 => _ = api::join!(branch(0), branch(1), branch(2)),
        Flow::Join => _ = api::join!(biased; branch(0), branch(1), branch(2)),
        Flow::TryJoin => {
            let fails = |at| {
                if at == step.amount as usize {
                    Err(at)
                } else {
                    Ok(())
                }
            };
            let branch = |at| branch(at).map(move |()| fails(at));
            return show(api::try_join!(branch(0), branch(1), branch(2)));
        }
        Flow::Unordered => {
            let branches = (0..step.body.len()).map(|at| branch(at).map(move |()| at));
            return show(
                FuturesUnordered::from_iter(branches)
                    .collect::<Vec<_>>()
                    .await,
            );
        }
        Flow::NowOrNever => return show(body().now_or_never()),
        Flow::Unconstrained => coop::unconstrained(body()).await,
        Flow::Yield => yield_now().await,
        Flow::SelfWake => {
            let mut woken = false;
            poll_fn(|cx| match std::mem::replace(&mut woken, true) {
                true => Poll::Ready(()),
                false => {
                    cx.waker().wake_by_ref();
                    Poll::Pending
                }
            })
            .await;
        }
        Flow::Pending => pending().await,
        Flow::Spend => {
            for _ in 0..step.amount {
                coop::consume_budget().await;
            }
        }
        Flow::CountBudget => {
            let mut units = 0_u8;
            while units < u8::MAX && coop::has_budget_remaining() {
                coop::consume_budget().await;
                units += 1;
            }
            return show(units);
        }
        Flow::Defer => unreachable!("the sequence keeps it"),
        Flow::Panic => panic!("on purpose"),
        Flow::Compute => {
            let start = std::time::Instant::now();
            while start.elapsed() < millis(step.amount) {}
        }
        Flow::Block => std::thread::sleep(millis(step.amount)),
    }
    done()
}

pub async fn time(op: Time, scope: Scope, step: &'static Step) -> Outcome {
    let (body, length) = (sequence(scope, &step.body), millis(step.amount));
    match op {
        Time::Sleep => time::sleep(length).await,
        Time::Reset => {
            let mut sleep = pin!(time::sleep(millis(2)));
            // A listed difference: tokio moves a timer that is put off at a multiple of 64 ms too.
            let unfired = scope.run.unfired_millis();
            if unfired.start / 64 == (unfired.end + 2) / 64 {
                _ = futures::poll!(&mut sleep);
            }
            body.await;
            scope.log(step, &format!("elapsed: {}", sleep.is_elapsed()));
            sleep.as_mut().reset(Instant::now() + length);
            sleep.await;
        }
        Time::Timeout => return show(time::timeout(length, body).await),
        Time::Expired => return show(time::timeout_at(scope.run.long_ago, body).await),
        Time::Distant => return show(time::timeout(STUCK * 24, body).await),
        Time::Advance => {
            let unfired = scope.run.unfired_millis();
            *scope.run.leap.lock().unwrap() = unfired.start..unfired.end + length.as_millis();
            time::advance(length).await;
        }
        Time::Tick => {
            let new = || Slot::new(time::interval(millis(3)));
            let mut interval = scope.object(step).interval.get_or_init(new).borrow()?;
            interval.set_missed_tick_behavior(match step.amount {
                0 => MissedTickBehavior::Burst,
                1 => MissedTickBehavior::Delay,
                _ => MissedTickBehavior::Skip,
            });
            return show(no_late_wakes(interval.tick()).await - scope.run.start);
        }
    }
    done()
}
