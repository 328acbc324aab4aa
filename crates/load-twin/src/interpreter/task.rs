//! Spawning and awaiting, with each wait for a turn timed.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use super::{World, api};
use crate::ledger::Watch;

/// Repeats a call for each part. gmp judges tasks and closures by where they were spawned, so each
/// part needs a place of its own in the source.
macro_rules! at_site_of {
    ($part:expr, $($call:expr),+ $(,)?) => {{
        const { assert!([$(stringify!($call)),+].len() == crate::service::MAX_PARTS) };
        let mut parts = 0..;
        $(if parts.next() == Some($part) { $call } else)+ { unreachable!("too many parts") }
    }};
}

/// Which of a part's spawn sites a task comes from.
#[derive(Clone, Copy)]
pub enum Role {
    /// It lives for the whole run: a reader, an accept loop, an actor or a loop.
    Resident,
    /// It only spawns a handler.
    Parent,
    Handler,
}

/// What a task knows of itself.
pub struct Task {
    pub world: &'static World,
    pub(super) watch: Arc<Watch>,
}

impl Task {
    /// Spawns `body`, from a task or from any thread that has entered the runtime.
    pub fn spawn<F>(world: &'static World, part: usize, role: Role, body: impl FnOnce(Task) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let watch = world.ledger.new_task(part);
        let body = body(Task {
            world,
            watch: watch.clone(),
        });
        let future = async move {
            watch.running();
            body.await;
            watch.ended();
        };
        spawn_at_site(part, role, Box::pin(future));
    }

    pub fn part(&self) -> usize {
        self.watch.part
    }

    /// Awaits an operation that another task or thread completes.
    pub async fn wait<T>(&self, operation: impl Future<Output = T>) -> T {
        self.watched(operation, None).await
    }

    /// Awaits a lock, a pool or an actor.
    pub async fn queue_for<T>(&self, operation: impl Future<Output = T>) -> T {
        self.watch.joins_queue();
        let output = self.wait(operation).await;
        self.watch.leaves_queue();
        output
    }

    /// Awaits a message, of which `sent` reads the time. A socket wakes nobody until the runtime
    /// looks at it, so the wake alone would hide part of the wait.
    pub async fn receive<T>(&self, read: impl Future<Output = T>, sent: fn(&T) -> Duration) -> T {
        let (ledger, mut read, mut pending_since) = (self.world.ledger, pin!(read), None);
        let noting = poll_fn(|cx| {
            let poll = read.as_mut().poll(cx);
            if poll.is_pending() {
                pending_since = Some(ledger.now());
            }
            poll
        });
        let message = self.wait(noting).await;
        if let Some(since) = pending_since {
            ledger.waited(self.part(), since.max(sent(&message)));
        }
        message
    }

    pub async fn sleep_until(&self, time: Duration) {
        let sleep = api::time::sleep_until((self.world.ledger.start + time).into());
        self.watched(sleep, Some(time)).await;
    }

    pub async fn yield_now(&self) {
        let at_once = Some(Duration::ZERO);
        self.watched(api::task::yield_now(), at_once).await;
    }

    pub async fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static) {
        use api::task::spawn_blocking;
        // Each closure has a type of its own too.
        #[allow(clippy::redundant_closure)]
        let closure = at_site_of!(
            self.part(),
            spawn_blocking(|| work()),
            spawn_blocking(|| work()),
            spawn_blocking(|| work()),
            spawn_blocking(|| work()),
            spawn_blocking(|| work()),
            spawn_blocking(|| work()),
        );
        self.wait(closure).await.expect("a closure has failed");
    }

    /// `due` is when the operation will be ready, if that is known. The task's own waker then
    /// serves, as it does once the budget is spent: gmp treats a yield under another differently.
    async fn watched<T>(&self, operation: impl Future<Output = T>, due: Option<Duration>) -> T {
        let mut operation = pin!(operation);
        poll_fn(|cx| {
            let out_of_budget = !api::task::coop::has_budget_remaining();
            let due = out_of_budget.then_some(Duration::ZERO).or(due);
            self.watch.may_wait(cx.waker());
            let poll = match due {
                Some(_) => operation.as_mut().poll(cx),
                None => {
                    let waker = Waker::from(self.watch.clone());
                    operation.as_mut().poll(&mut Context::from_waker(&waker))
                }
            };
            if poll.is_ready() {
                self.watch.goes_on();
            } else if let Some(due) = due {
                self.watch.ready_at(due.max(self.world.ledger.now()));
            }
            poll
        })
        .await
    }
}

fn spawn_at_site(part: usize, role: Role, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
    use api::spawn;
    let _detached = match role {
        Role::Resident => at_site_of!(
            part,
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
        ),
        Role::Parent => at_site_of!(
            part,
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
        ),
        Role::Handler => at_site_of!(
            part,
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
            spawn(task),
        ),
    };
}
