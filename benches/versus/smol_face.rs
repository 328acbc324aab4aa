//! smol behind the few of tokio's names that the workloads use. It adds no work of its own.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use smol::{Executor, Task};
pub use smol::{fs, io, net};

static EXECUTOR: Executor<'static> = Executor::new();

pub struct JoinHandle<T>(Option<Task<T>>);

impl<T> JoinHandle<T> {
    pub fn is_finished(&self) -> bool {
        self.0.as_ref().is_some_and(Task::is_finished)
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let task: &mut Task<T> = self.0.as_mut().expect("taken only on drop");
        Pin::new(task).poll(cx).map(Ok)
    }
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Task::detach);
    }
}

pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    JoinHandle(Some(EXECUTOR.spawn(future)))
}

pub mod task {
    pub use smol::future::yield_now;

    pub use super::JoinHandle;

    pub fn spawn_blocking<T: Send + 'static>(
        call: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        JoinHandle(Some(smol::unblock(call)))
    }
}

pub mod runtime {
    use std::{future, io, thread};

    use super::{EXECUTOR, JoinHandle};

    pub struct Builder(usize);
    /// Each run is a process, so its one executor need not end.
    pub struct Runtime;
    pub type Handle = Runtime;

    impl Builder {
        pub fn new_multi_thread() -> Self {
            Self(1)
        }

        pub fn worker_threads(self, count: usize) -> Self {
            Self(count)
        }

        pub fn enable_all(self) -> Self {
            self
        }

        pub fn build(self) -> io::Result<Runtime> {
            for _ in 0..self.0 {
                thread::Builder::new()
                    .spawn(|| smol::block_on(EXECUTOR.run(future::pending::<()>())))?;
            }
            Ok(Runtime)
        }
    }

    impl Runtime {
        pub fn current() -> Handle {
            Runtime
        }

        pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
            smol::block_on(future)
        }

        pub fn spawn<T: Send + 'static>(
            &self,
            future: impl Future<Output = T> + Send + 'static,
        ) -> JoinHandle<T> {
            super::spawn(future)
        }
    }
}

pub mod time {
    use std::time::{Duration, Instant};

    use smol::Timer;

    pub async fn sleep(length: Duration) {
        Timer::after(length).await;
    }

    pub async fn sleep_until(due: Instant) {
        Timer::at(due).await;
    }

    pub async fn timeout<T>(length: Duration, future: impl Future<Output = T>) -> Option<T> {
        let expiry = async {
            sleep(length).await;
            None
        };
        smol::future::or(async { Some(future.await) }, expiry).await
    }
}

pub mod sync {
    use smol::channel::{Receiver, Sender, bounded};
    pub use smol::lock::Mutex;

    pub struct Notify(Sender<()>, Receiver<()>);

    impl Notify {
        pub fn new() -> Self {
            let (sender, receiver): (Sender<()>, Receiver<()>) = bounded(1);
            Self(sender, receiver)
        }

        pub fn notify_one(&self) {
            let _already_notified = self.0.try_send(());
        }

        pub async fn notified(&self) {
            self.1.recv().await.expect("it has its own sender");
        }
    }

    pub mod mpsc {
        pub use smol::channel::Sender;

        pub struct Receiver<T>(smol::channel::Receiver<T>);

        impl<T> Receiver<T> {
            pub async fn recv(&mut self) -> Option<T> {
                self.0.recv().await.ok()
            }
        }

        pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
            let (sender, receiver) = smol::channel::bounded(capacity);
            (sender, Receiver(receiver))
        }
    }

    pub use futures::channel::oneshot;
}
