//! Blocking calls that have no effect but their answer, such as the look-up of a name.
//!
//! Once nobody waits for one, it does not begin, and does not hold up the shutdown. A call cannot
//! be interrupted, so it is made on a thread that the runtime can leave behind. A blocking closure
//! gives it to that thread and waits. So the call counts against `max_blocking_threads`, keeps a
//! paused clock still, and inherits what `on_thread_start` has done to a closure's thread.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use super::Handle;
use crate::parker::Parker;
use crate::primitive::lock;
use crate::sched::{before_parking, spin_then_sleep};
use crate::task::{JoinError, spawn_own_blocking};

/// What a closure waits for. Each flag is set before an unpark, which orders it.
#[derive(Default)]
struct Wait {
    parker: Parker,
    has_ended: AtomicBool,
    is_abandoned: AtomicBool,
}

/// The waits whose callers have left, of all runtimes.
static ABANDONED: Mutex<Vec<Weak<Wait>>> = Mutex::new(Vec::new());

/// For a runtime that has just closed: lets its closures leave their abandoned calls behind.
pub(super) fn release_closures() {
    let waits = Vec::from_iter(lock(&ABANDONED).iter().filter_map(Weak::upgrade));
    waits.iter().for_each(|wait| wait.parker.unpark());
}

/// Sets a flag of a wait when it is dropped.
struct Raise(Arc<Wait>, fn(&Wait) -> &AtomicBool);

impl Drop for Raise {
    fn drop(&mut self) {
        self.1(&self.0).store(true, Relaxed);
        self.0.parker.unpark();
    }
}

/// Makes `call` as `spawn_blocking` would, for as long as the future lives.
pub(crate) async fn call_until_abandoned<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let caller = Raise(Arc::default(), |wait| &wait.is_abandoned);
    let (wait, runtime) = (caller.0.clone(), Handle::current());
    let answer = spawn_own_blocking(move || serve(&wait, &runtime, call)).await?;
    Ok(answer.expect("a call has an answer unless it was abandoned"))
}

fn serve<T: Send + 'static>(
    wait: &Arc<Wait>,
    runtime: &Handle,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if wait.is_abandoned.load(Relaxed) {
        return None;
    }
    let resolvers = &runtime.sched.resolvers;
    let Ok(resolver) = resolvers.take(runtime.sched.config.keep_alive) else {
        return Some(call());
    };
    let answer = Arc::new(Mutex::new(None));
    let (ended, slot) = (Raise(wait.clone(), |wait| &wait.has_ended), answer.clone());
    resolver.begin(move || {
        *lock(&slot) = Some(catch_unwind(AssertUnwindSafe(call)));
        drop(ended);
    });
    let sleep = || {
        if !wait.parker.has_token() {
            before_parking();
        }
        wait.parker.park();
    };
    let park_until = |is_over: &dyn Fn() -> bool| {
        while !wait.has_ended.load(Relaxed) && !is_over() {
            spin_then_sleep(|| wait.parker.has_token(), sleep);
        }
    };
    park_until(&|| wait.is_abandoned.load(Relaxed));
    if !wait.has_ended.load(Relaxed) {
        // Listed first and checked second: a shutdown closes first, and reads the list second.
        let entry = Arc::downgrade(wait);
        lock(&ABANDONED).push(entry.clone());
        park_until(&|| runtime.sched.is_closed());
        lock(&ABANDONED).retain(|other| !other.ptr_eq(&entry));
    }
    let answer = lock(&answer).take();
    match answer {
        Some(_) => resolvers.put_back(resolver),
        None => resolver.leave_behind(),
    }
    // Put back first and checked second, as above.
    if runtime.sched.is_closed() {
        let join = resolvers.dismiss();
        join(None);
    }
    answer.map(|answer| answer.unwrap_or_else(|panic| resume_unwind(panic)))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use super::*;
    use crate::runtime::Builder;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn an_abandoned_call_does_not_begin_and_holds_up_neither_the_shutdown_nor_a_closure() {
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let runtime = builder.max_blocking_threads(2).build().unwrap();
            let (began, has_begun) = mpsc::channel();
            let (release, released) = mpsc::channel::<()>();
            let released = Arc::new(Mutex::new(released));
            let calls = runtime.block_on(async {
                let mut calls = Vec::new();
                for _ in 0..6 {
                    let (began, released) = (began.clone(), released.clone());
                    let call = move || (began.send(()), lock(&released).recv());
                    calls.push(Box::pin(call_until_abandoned(call)));
                    assert!(futures::poll!(calls.last_mut().unwrap()).is_pending());
                }
                calls
            });
            (0..2).for_each(|_| has_begun.recv_timeout(PATIENCE).unwrap());
            let behind_them = runtime.spawn_blocking(|| ());
            drop((calls, began));

            let (dropped, is_dropped) = mpsc::channel();
            thread::spawn(move || {
                drop(runtime);
                dropped.send(())
            });
            is_dropped.recv_timeout(PATIENCE).unwrap();
            futures::executor::block_on(behind_them).unwrap();
            drop(release);
            assert_eq!(has_begun.iter().count(), 0);
        }
    }

    #[test]
    fn calls_in_a_row_share_a_thread_which_ends_with_the_runtime_or_when_it_is_not_needed() {
        thread_local!(static HELD: std::cell::Cell<Option<mpsc::Sender<()>>> = Default::default());
        let hold_until_exit = |runtime: &crate::runtime::Runtime| {
            let (held, exited) = mpsc::channel();
            let call = call_until_abandoned(move || HELD.set(Some(held)));
            runtime.block_on(call).unwrap();
            exited
        };
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let runtime = builder.thread_keep_alive(Duration::MAX).build().unwrap();
            let thread_of_call = || runtime.block_on(call_until_abandoned(thread::current));
            let first = thread_of_call().unwrap().id();
            let panicked = runtime.block_on(call_until_abandoned(|| panic!("in a call")));
            assert!(panicked.is_err_and(|error: JoinError| error.is_panic()));
            (0..100).for_each(|_| assert_eq!(thread_of_call().unwrap().id(), first));
            let exited = hold_until_exit(&runtime);
            drop(runtime);
            assert_eq!(exited.try_recv(), Err(mpsc::TryRecvError::Disconnected));
            for _ in 0..20 {
                let runtime = builder.build().unwrap();
                let exited = hold_until_exit(&runtime);
                thread::current().unpark();
                runtime.shutdown_timeout(PATIENCE);
                assert_eq!(exited.try_recv(), Err(mpsc::TryRecvError::Disconnected));
                let began = std::time::Instant::now();
                thread::park_timeout(PATIENCE);
                assert!(began.elapsed() < PATIENCE, "the thread's token has gone");
            }

            let runtime = builder.thread_keep_alive(Duration::ZERO).build().unwrap();
            for _ in 0..100 {
                let exit = hold_until_exit(&runtime).recv_timeout(PATIENCE);
                assert_eq!(exit, Err(mpsc::RecvTimeoutError::Disconnected));
            }
        }
    }

    #[test]
    fn a_call_that_is_still_awaited_answers_during_the_shutdown() {
        let runtime = Builder::new_current_thread().build().unwrap();
        let (release, released) = mpsc::channel();
        let released = Mutex::new(released);
        let mut call = Box::pin(call_until_abandoned(move || lock(&released).recv()));
        runtime.block_on(async { assert!(futures::poll!(&mut call).is_pending()) });
        runtime.shutdown_background();
        release.send(7).unwrap();
        assert_eq!(futures::executor::block_on(call).unwrap(), Ok(7));
    }
}
