//! What each stage does, and the actors that stages talk to.

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::task::{Role, Task};
use super::{World, api};
use crate::machine;
use crate::service::{Actor, Resource, Stage, Wrapper, ms};
use api::sync::{mpsc, oneshot};

impl Task {
    /// Takes one message through the stages of the task's part.
    pub async fn handle_message(&self) {
        let (world, part) = (self.world, self.part());
        let stages = world.service.parts().nth(part).expect("the part exists");
        let message = world.begun[part].fetch_add(1, Relaxed);
        world.ledger.message_begun(part);
        self.run_all(stages, message).await;
        world.ledger.message_done(part);
        world.answered[part].fetch_add(1, Relaxed);
    }

    fn run_all(
        &self,
        stages: &'static [Stage],
        message: u64,
    ) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async move {
            for stage in stages {
                self.run(stage, message).await;
            }
        })
    }

    async fn run(&self, stage: &'static Stage, message: u64) {
        let (world, part) = (self.world, self.part());
        match stage {
            Stage::Sleep(time) => self.sleep_until(world.ledger.now() + *time).await,
            Stage::Yield => self.yield_now().await,
            Stage::Tell(actor) => self.queue_for(world.mailboxes[*actor].send(None)).await,
            Stage::Ask(actor) => {
                let (reply, answer) = oneshot::channel();
                self.queue_for(world.mailboxes[*actor].send(Some(reply)))
                    .await;
                self.queue_for(answer)
                    .await
                    .expect("an actor always answers");
            }
            Stage::Sync(Wrapper::Closure, body) => {
                self.spawn_blocking(move || run_sync(world, part, body))
                    .await;
            }
            Stage::Hold(Resource::Mutex, body) => {
                let _held = self.queue_for(world.mutex.lock()).await;
                self.run_all(body, message).await;
            }
            Stage::Hold(Resource::Semaphore, body) => {
                let _held = self.queue_for(world.semaphore.acquire()).await;
                self.run_all(body, message).await;
            }
            Stage::Hold(Resource::Pool(patience), body) => {
                let due = self.watch.last_ready_at() + *patience;
                let request = api::time::timeout(*patience, world.pool.acquire());
                let held = self.queue_for(request).await;
                world
                    .ledger
                    .called(part, held.is_err(), world.ledger.now() > due);
                if held.is_ok() {
                    self.run_all(body, message).await;
                }
            }
            Stage::Only(when, body) if when.includes(message) => self.run_all(body, message).await,
            Stage::Only(..) => {}
            _ => run_sync(world, part, std::slice::from_ref(stage)),
        }
    }
}

fn run_sync(world: &World, part: usize, stages: &[Stage]) {
    let ledger = world.ledger;
    for stage in stages {
        match stage {
            Stage::Compute(time) => {
                // In slices, so that a poll which straddles an end of the judged time counts in part.
                let mut left = *time;
                while !left.is_zero() {
                    let slice = left.min(ms(1));
                    machine::burn(slice);
                    ledger.worked(part, ledger.now().saturating_sub(slice), slice);
                    left -= slice;
                }
            }
            Stage::Block(time) => {
                ledger.worked(part, ledger.now(), *time);
                thread::sleep(*time);
            }
            Stage::Call => {
                let answered = world.backend.call(ledger);
                ledger.called(part, !answered, false);
                if answered {
                    let time = world.service.backend.service_time;
                    ledger.worked(part, ledger.now().saturating_sub(time), time);
                }
            }
            Stage::Rebuild(mib) => {
                let table = (0..mib << 12).map(|_| vec![1; 256]).collect();
                let old = std::mem::replace(&mut *world.table.lock().unwrap(), table);
                // A small allocation that stays keeps malloc from giving the rest back.
                std::hint::black_box(vec![1_u8; 1024].leak());
                drop(old);
            }
            Stage::Sync(Wrapper::StdMutex, body) => {
                let _held = world.std_mutex.lock().unwrap();
                run_sync(world, part, body);
            }
            _ => unreachable!("{stage:?} awaits"),
        }
    }
}

/// Where the answer goes, if one is wanted.
type Letter = Option<oneshot::Sender<()>>;

pub enum Mailbox {
    Bounded(mpsc::Sender<Letter>),
    Unbounded(mpsc::UnboundedSender<Letter>),
}

pub enum Inbox {
    Bounded(mpsc::Receiver<Letter>),
    Unbounded(mpsc::UnboundedReceiver<Letter>),
}

impl Mailbox {
    pub fn new(actor: &Actor) -> (Self, Inbox) {
        match actor.capacity {
            Some(capacity) => {
                let (sender, receiver) = mpsc::channel(capacity);
                (Self::Bounded(sender), Inbox::Bounded(receiver))
            }
            None => {
                let (sender, receiver) = mpsc::unbounded_channel();
                (Self::Unbounded(sender), Inbox::Unbounded(receiver))
            }
        }
    }

    async fn send(&self, letter: Letter) {
        let sent = match self {
            Self::Bounded(sender) => sender.send(letter).await,
            Self::Unbounded(sender) => sender.send(letter),
        };
        sent.expect("an actor never ends");
    }
}

impl Inbox {
    /// Spawns the task of this `actor`.
    pub fn serve(mut self, world: &'static World, actor: usize) {
        let part = world.service.sources.len() + actor;
        Task::spawn(world, part, Role::Resident, |task| async move {
            while let Some(letter) = task.wait(self.recv()).await {
                task.handle_message().await;
                if let Some(reply) = letter {
                    let _ = reply.send(());
                }
            }
        });
    }

    async fn recv(&mut self) -> Option<Letter> {
        match self {
            Self::Bounded(receiver) => receiver.recv().await,
            Self::Unbounded(receiver) => receiver.recv().await,
        }
    }
}
