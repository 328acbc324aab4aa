//! What the soak's tasks do.
//!
//! An act panics at what may never happen. It returns an error for what only a shutdown explains,
//! such as a child that was cancelled.

use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::{Arc, mpsc as std_mpsc};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{hint, io, panic, thread};

use fastrand::Rng;
use gmp::runtime::Handle;
use gmp::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use gmp::task::{JoinError, JoinHandle, LocalSet, block_in_place, spawn_local, yield_now};
use gmp::time::{sleep, timeout};

use crate::ledger::{self, Ticket, spawn, spawn_blocking};
use crate::traffic;

/// Polls that may block on another task at once. It is well below gmp's cap on retaken threads.
const MOST_BLOCKED: usize = 64;

/// Long enough for sysmon to find a poll long.
const LONG_POLL: Duration = Duration::from_millis(4);

/// How deep acts nest.
const DEPTH: u32 = 2;

pub type Acting = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;
pub type Errand = Box<dyn FnOnce() + Send>;

/// What an act needs of its runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    ManyThreads,
    Retake,
}

pub struct Kind {
    pub name: &'static str,
    pub needs: Needs,
    act: fn(Actor) -> Acting,
}

macro_rules! kinds {
    ($($needs:ident: $($name:ident),+;)+) => {
        pub const KINDS: &[Kind] = &[$($(Kind {
            name: stringify!($name),
            needs: Needs::$needs,
            act: |actor| Box::pin(actor.$name()),
        },)+)+];
    };
}

kinds! {
    Nothing: yields, forks, bursts, aborts, detaches, panics, sleeps, times_out, spins, blocks,
        stays_slow, offloads, goes_local, sends, locks, meets_a_thread, uses_tcp, uses_a_pair, uses_a_file;
    ManyThreads: blocks_in_place, resizes;
    Retake: blocks_on_a_child;
}

/// What the actors of one wave share.
pub struct Stage {
    kinds: Vec<&'static Kind>,
    /// To a thread that is not the runtime's.
    errands: std_mpsc::Sender<Errand>,
    blocked: Arc<Semaphore>,
}

impl Stage {
    pub fn new(kinds: Vec<&'static Kind>, errands: std_mpsc::Sender<Errand>) -> Arc<Stage> {
        Arc::new(Stage {
            kinds,
            errands,
            blocked: Arc::new(Semaphore::new(MOST_BLOCKED)),
        })
    }

    pub fn act(self: &Arc<Self>, rng: &mut Rng) -> Acting {
        let mut director: Actor = Actor {
            stage: self.clone(),
            rng: rng.fork(),
            depth: 0,
        };
        director.child()
    }
}

struct Actor {
    stage: Arc<Stage>,
    rng: Rng,
    depth: u32,
}

/// Panics when it is dropped.
struct Bomb(#[expect(dead_code, reason = "it is there to be dropped")] Ticket);

impl Drop for Bomb {
    fn drop(&mut self) {
        if !thread::panicking() {
            planned_panic();
        }
    }
}

fn planned_panic() -> ! {
    panic::resume_unwind(Box::new(Ticket::issue()))
}

fn cut_off<E>(_: E) -> io::Error {
    io::Error::other("the other end of a channel is gone")
}

impl Actor {
    /// Any act of this wave.
    fn child(&mut self) -> Acting {
        let child: Actor = Actor {
            stage: self.stage.clone(),
            rng: self.rng.fork(),
            depth: self.depth + 1,
        };
        match self.rng.choice(&self.stage.kinds) {
            Some(kind) if self.depth < DEPTH => (kind.act)(child),
            _ => Box::pin(child.yields()),
        }
    }

    /// Up to 2 ms, with every order of magnitude alike.
    fn span(&mut self) -> Duration {
        let most: u64 = 1 << self.rng.u32(..12);
        Duration::from_micros(self.rng.u64(..most))
    }

    async fn yields(mut self) -> io::Result<()> {
        for _ in 0..self.rng.u32(..8) {
            yield_now().await;
        }
        Ok(())
    }

    async fn forks(mut self) -> io::Result<()> {
        let children: Vec<JoinHandle<io::Result<()>>> = (0..self.rng.u32(1..5))
            .map(|_| spawn(self.child()))
            .collect();
        for child in children {
            child.await??;
        }
        Ok(())
    }

    /// Sometimes more than a ring holds.
    async fn bursts(mut self) -> io::Result<()> {
        let count: usize = 1 << self.rng.u32(..10);
        let children: Vec<JoinHandle<usize>> =
            (0..count).map(|n| spawn(async move { n })).collect();
        for (n, child) in children.into_iter().enumerate() {
            assert_eq!(child.await?, n, "the output of another task");
        }
        Ok(())
    }

    async fn aborts(mut self) -> io::Result<()> {
        let act: Acting = self.child();
        let child: JoinHandle<io::Result<()>> = spawn(async {
            act.await?;
            pending().await
        });
        match self.rng.u32(..3) {
            0 => {}
            1 => yield_now().await,
            _ => sleep(self.span()).await,
        }
        let abort: gmp::task::AbortHandle = child.abort_handle();
        match self.rng.bool() {
            true => abort.abort(),
            false => self.send_out(move || abort.abort())?,
        }
        match child.await {
            Err(error) if error.is_cancelled() => Ok(()),
            other => other?,
        }
    }

    async fn detaches(mut self) -> io::Result<()> {
        let (act, (tell, told)) = (self.child(), oneshot::channel());
        drop(spawn(async {
            let _: Result<(), io::Result<()>> = tell.send(act.await);
            Bomb(Ticket::issue())
        }));
        told.await.map_err(cut_off)?
    }

    async fn panics(mut self) -> io::Result<()> {
        let bomb: Bomb = Bomb(Ticket::issue());
        let child: JoinHandle<()> = match self.rng.u32(..3) {
            0 => spawn(async move {
                let _bomb: Bomb = bomb;
                yield_now().await;
            }),
            1 => gmp::spawn(poll_fn(move |_| {
                let _dropped_with_the_future: &Bomb = &bomb;
                Poll::Ready(())
            })),
            _ => spawn_blocking(|| drop(bomb)),
        };
        let error: JoinError = child.await.expect_err("a panic was lost");
        assert!(error.try_into_panic()?.is::<Ticket>(), "the wrong panic");
        Ok(())
    }

    async fn sleeps(mut self) -> io::Result<()> {
        for _ in 0..self.rng.u32(1..4) {
            let (span, start): (Duration, Instant) = (self.span(), Instant::now());
            sleep(span).await;
            assert!(start.elapsed() >= span, "a timer was early");
        }
        Ok(())
    }

    async fn times_out(mut self) -> io::Result<()> {
        timeout(self.span(), self.child()).await.unwrap_or(Ok(()))
    }

    /// Now and then for longer than a time slice.
    async fn spins(mut self) -> io::Result<()> {
        let span: Duration = match self.rng.u32(..100) {
            0 => Duration::from_millis(15),
            _ => self.span() / 8,
        };
        let (start, polite): (Instant, bool) = (Instant::now(), self.rng.bool());
        while start.elapsed() < span {
            match polite {
                true => gmp::task::coop::consume_budget().await,
                false => hint::spin_loop(),
            }
        }
        self.child().await
    }

    /// The child starts on a thread that may have lost its P.
    async fn blocks(mut self) -> io::Result<()> {
        thread::sleep(self.span());
        self.forks().await
    }

    /// Long polls in a row, which earn it the slow queue, with other acts between them.
    async fn stays_slow(mut self) -> io::Result<()> {
        let (is_slow, computes) = (self.rng.u32(..8) == 0, self.rng.bool());
        for _ in 0..u32::from(is_slow) * self.rng.u32(3..8) {
            let (start, length) = (Instant::now(), LONG_POLL + self.span());
            match computes {
                true => while start.elapsed() < length {},
                false => thread::sleep(length),
            }
            match self.rng.bool() {
                true => yield_now().await,
                false => self.child().await?,
            }
        }
        Ok(())
    }

    /// Mostly quick, so that the call site earns trust and then abuses it.
    fn call(&mut self) -> impl FnOnce() + Send + use<> {
        let pause: Option<Duration> = (self.rng.u32(..12) == 0).then(|| self.span());
        move || pause.into_iter().for_each(thread::sleep)
    }

    async fn offloads(mut self) -> io::Result<()> {
        for _ in 0..self.rng.u32(..8) {
            spawn_blocking(self.call()).await?;
        }
        let act: Acting = self.child();
        spawn_blocking(|| spawn(act)).await?.await?
    }

    async fn goes_local(mut self) -> io::Result<()> {
        let spans: [Duration; 2] = [self.span(), self.span()];
        let work = async move {
            let [kept, dropped]: [JoinHandle<()>; 2] =
                spans.map(|span| spawn_local(ledger::entered(sleep(span))));
            drop(dropped);
            kept.await
        };
        let call = || Handle::current().block_on(LocalSet::new().run_until(work));
        Ok(spawn_blocking(call).await??)
    }

    async fn sends(mut self) -> io::Result<()> {
        let (sender, mut receiver) = mpsc::channel::<(usize, u32)>(self.rng.usize(1..8));
        let mut next: Vec<u32> = vec![0; self.rng.usize(1..4)];
        let count: u32 = self.rng.u32(..200);
        for from in 0..next.len() {
            let sender: mpsc::Sender<(usize, u32)> = sender.clone();
            spawn(async move {
                for number in 0..count {
                    sender.send((from, number)).await.ok()?;
                }
                Some(())
            });
        }
        drop(sender);
        while let Some((from, number)) = receiver.recv().await {
            assert_eq!(number, next[from], "a message is lost or out of order");
            next[from] += 1;
        }
        let whole: bool = next.iter().all(|&got| got == count);
        whole.then_some(()).ok_or(()).map_err(cut_off)
    }

    async fn locks(mut self) -> io::Result<()> {
        let total: Arc<Mutex<usize>> = Arc::default();
        let add = |total: Arc<Mutex<usize>>| async move {
            let mut total: gmp::sync::MutexGuard<'_, usize> = total.lock().await;
            let before: usize = *total;
            yield_now().await;
            *total = before + 1;
        };
        let count: usize = self.rng.usize(1..12);
        let adders: Vec<JoinHandle<()>> = (0..count).map(|_| spawn(add(total.clone()))).collect();
        for adder in adders {
            adder.await?;
        }
        assert_eq!(*total.lock().await, count, "a lock had two holders");
        Ok(())
    }

    fn send_out(&self, errand: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.stage.errands.send(Box::new(errand)).map_err(cut_off)
    }

    /// A thread with no P spawns a child, and wakes this task.
    async fn meets_a_thread(mut self) -> io::Result<()> {
        let (act, handle): (Acting, Handle) = (self.child(), Handle::current());
        let (tell, told) = oneshot::channel();
        self.send_out(move || drop(tell.send(handle.spawn(ledger::entered(act)))))?;
        told.await.map_err(cut_off)?.await?
    }

    async fn uses_tcp(self) -> io::Result<()> {
        traffic::over_tcp(self.rng).await
    }

    async fn uses_a_pair(self) -> io::Result<()> {
        traffic::over_a_pair(self.rng).await
    }

    async fn uses_a_file(self) -> io::Result<()> {
        traffic::through_a_file(self.rng).await
    }

    async fn blocks_in_place(mut self) -> io::Result<()> {
        for _ in 0..self.rng.u32(1..8) {
            block_in_place(self.call());
        }
        self.forks().await
    }

    async fn resizes(mut self) -> io::Result<()> {
        Handle::current().set_max_procs(1 << self.rng.u32(..5))?;
        self.child().await
    }

    /// The child is behind this poll in `run_next`, and with one P nothing but a retake frees it.
    async fn blocks_on_a_child(mut self) -> io::Result<()> {
        let permit: Option<OwnedSemaphorePermit> =
            self.stage.blocked.clone().try_acquire_owned().ok();
        let child: JoinHandle<io::Result<()>> = spawn(self.child());
        match (permit, self.rng.bool()) {
            (None, _) => child.await?,
            (Some(_permit), true) => block_in_place(|| Handle::current().block_on(child))?,
            (Some(_permit), false) => {
                let (tell, told) = std_mpsc::channel();
                spawn(async move { tell.send(child.await).ok() });
                told.recv().map_err(cut_off)??
            }
        }
    }
}
