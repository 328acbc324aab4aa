//! Steps on channels.

use super::api::sync::{broadcast, mpsc, oneshot, watch};
use super::waking::no_late_wakes;
use super::world::{Ends, Scope, Slot};
use super::{Outcome, done, sequence, show};
use crate::program::{Broadcast, Mpsc, Oneshot, Step, Unbounded, Watch};

pub struct Channels {
    bounded: Ends<mpsc::Sender<u32>, mpsc::Receiver<u32>>,
    unbounded: Ends<mpsc::UnboundedSender<u32>, mpsc::UnboundedReceiver<u32>>,
    oneshot: Ends<oneshot::Sender<u32>, oneshot::Receiver<u32>>,
    /// It has one receiver, since tokio wakes several in a random order.
    watch: Ends<watch::Sender<u32>, watch::Receiver<u32>>,
    broadcaster: Slot<broadcast::Sender<u32>>,
    /// A step's amount says which it uses.
    subscribers: [Slot<broadcast::Receiver<u32>>; 3],
}

impl Channels {
    pub fn new(capacity: usize) -> Channels {
        let broadcaster = broadcast::Sender::new(capacity);
        Channels {
            bounded: mpsc::channel(capacity).into(),
            unbounded: mpsc::unbounded_channel().into(),
            oneshot: oneshot::channel().into(),
            watch: watch::channel(0).into(),
            subscribers: std::array::from_fn(|_| Slot::new(broadcaster.subscribe())),
            broadcaster: Slot::new(broadcaster),
        }
    }
}

async fn receive<F: Future>(closed: bool, call: F) -> F::Output {
    match closed {
        true => no_late_wakes(call).await,
        false => call.await,
    }
}

/// The steps that both kinds of `mpsc` channel have, followed by the arms for one kind.
macro_rules! mpsc_steps {
    ($op:ident: $kind:ident, $tx:ident, $rx:ident, $step:ident, $($arms:tt)*) => {
        match $op {
            $kind::Recv => {
                let mut rx = $rx.borrow()?;
                show(receive(rx.is_closed(), rx.recv()).await)
            }
            $kind::TryRecv => show($rx.borrow()?.try_recv()),
            $kind::RecvMany => {
                let (mut rx, mut got, limit) = ($rx.borrow()?, Vec::new(), $step.amount as usize);
                let count = receive(rx.is_closed(), rx.recv_many(&mut got, limit)).await;
                show((count, got))
            }
            $kind::Close => show($rx.borrow()?.close()),
            $kind::Closed => show($tx.cloned()?.closed().await),
            $kind::DropSender => $tx.take().and(done()),
            $kind::DropReceiver => $rx.take().and(done()),
            $($arms)*
        }
    };
}

pub async fn bounded(op: Mpsc, scope: Scope, step: &'static Step) -> Outcome {
    let Ends { tx, rx } = &scope.object(step).channels.bounded;
    mpsc_steps! { op: Mpsc, tx, rx, step,
        Mpsc::Send => show(tx.cloned()?.send(scope.message()).await),
        Mpsc::TrySend => show(tx.cloned()?.try_send(scope.message())),
        Mpsc::Reserve => {
            let tx = tx.cloned()?;
            let permit = tx.reserve().await;
            sequence(scope, &step.body).await;
            show(permit.map(|permit| (step.amount > 0).then(|| permit.send(scope.message()))))
        }
        Mpsc::ReserveMany => {
            let tx = tx.cloned()?;
            let permits = tx.reserve_many(step.amount as usize).await;
            sequence(scope, &step.body).await;
            show(permits.map(|mut all| all.next().map(|first| first.send(scope.message()))))
        }
        Mpsc::Inspect => show((
            tx.cloned().map(|tx| (tx.capacity(), tx.is_closed(), tx.strong_count())),
            rx.borrow().map(|rx| (rx.len(), rx.is_empty(), rx.is_closed(), rx.capacity())),
        )),
    }
}

pub async fn unbounded(op: Unbounded, scope: Scope, step: &'static Step) -> Outcome {
    let Ends { tx, rx } = &scope.object(step).channels.unbounded;
    mpsc_steps! { op: Unbounded, tx, rx, step,
        Unbounded::Send => {
            let tx = tx.cloned()?;
            show((0..=step.amount).try_for_each(|_| tx.send(scope.message())))
        }
        Unbounded::Inspect => show((
            tx.cloned().map(|tx| (tx.is_closed(), tx.strong_count())),
            rx.borrow().map(|rx| (rx.len(), rx.is_empty(), rx.is_closed())),
        )),
    }
}

pub async fn oneshot(op: Oneshot, scope: Scope, step: &'static Step) -> Outcome {
    let Ends { tx, rx } = &scope.object(step).channels.oneshot;
    match op {
        Oneshot::Send => show(tx.take()?.send(scope.message())),
        Oneshot::Recv => {
            let mut rx = rx.borrow().filter(|rx| !rx.is_terminated())?;
            show((&mut *rx).await)
        }
        Oneshot::TryRecv => show(rx.borrow()?.try_recv()),
        Oneshot::Close => rx.borrow().map(|mut rx| rx.close()).and(done()),
        Oneshot::Closed => {
            tx.borrow()?.closed().await;
            done()
        }
        Oneshot::DropSender => tx.take().and(done()),
        Oneshot::DropReceiver => rx.take().and(done()),
        Oneshot::Inspect => show((
            tx.borrow().map(|tx| tx.is_closed()),
            rx.borrow().map(|rx| (rx.is_empty(), rx.is_terminated())),
        )),
    }
}

pub async fn broadcast(op: Broadcast, scope: Scope, step: &'static Step) -> Outcome {
    let channels = &scope.object(step).channels;
    let tx = &channels.broadcaster;
    let rx = &channels.subscribers[step.amount as usize];
    match op {
        Broadcast::Send => show(tx.cloned()?.send(scope.message())),
        Broadcast::Recv => show(rx.borrow()?.recv().await),
        Broadcast::TryRecv => show(rx.borrow()?.try_recv()),
        Broadcast::Subscribe => {
            rx.put(tx.cloned()?.subscribe());
            done()
        }
        Broadcast::Closed => {
            tx.cloned()?.closed().await;
            done()
        }
        Broadcast::DropSender => tx.take().and(done()),
        Broadcast::DropReceiver => rx.take().and(done()),
        Broadcast::Inspect => show((
            tx.cloned()
                .map(|tx| (tx.len(), tx.is_empty(), tx.receiver_count())),
            rx.borrow()
                .map(|rx| (rx.len(), rx.is_empty(), rx.is_closed())),
        )),
    }
}

pub async fn watch(op: Watch, scope: Scope, step: &'static Step) -> Outcome {
    let Ends { tx, rx } = &scope.object(step).channels.watch;
    match op {
        Watch::Send => show(tx.cloned()?.send(scope.message())),
        Watch::Replace => show(tx.cloned()?.send_replace(scope.message())),
        Watch::Changed => {
            let mut rx = rx.borrow()?;
            show((rx.changed().await, *rx.borrow()))
        }
        Watch::WaitFor => {
            let mut rx = rx.borrow()?;
            let found = rx.wait_for(|value| *value >= step.amount).await;
            show(found.map(|value| (*value, value.has_changed())))
        }
        Watch::Subscribe => {
            let tx = tx.cloned().filter(|tx| tx.receiver_count() == 0)?;
            rx.put(tx.subscribe());
            done()
        }
        Watch::Closed => {
            tx.cloned()?.closed().await;
            done()
        }
        Watch::DropSender => tx.take().and(done()),
        Watch::DropReceiver => rx.take().and(done()),
        Watch::Inspect => show((
            tx.cloned().map(|tx| (tx.is_closed(), *tx.borrow())),
            rx.borrow().map(|rx| rx.has_changed()),
        )),
    }
}
