//! Starts the threads of new Ms from sysmon's, whose settings no user code has changed.
//!
//! A thread inherits its creator's priority, CPUs, signal mask, namespaces and seccomp filters. An
//! M is needed wherever a call blocks, and may go on to poll any task. So the thread that needs it
//! does not create it, but asks sysmon, which is born in `build` and runs no hook.

use std::io;
use std::sync::{Arc, OnceLock};

use crate::parker::Parker;
use crate::primitive::Mutex;
use crate::sys::thread::SignalMask;

/// Creates one thread.
type Start = Box<dyn FnOnce() -> io::Result<()> + Send>;

type Request = (Start, Arc<Reply>);

#[derive(Default)]
struct Reply {
    outcome: Mutex<Option<io::Result<()>>>,
    sent: Parker,
}

pub(crate) struct Template {
    /// `None` while there is no sysmon to ask. No task is polled on a thread that starts then.
    requests: Mutex<Option<Vec<Request>>>,
    builders_mask: SignalMask,
    mask_after_hook: OnceLock<SignalMask>,
}

impl Template {
    /// Called in `build`.
    pub(crate) fn new(has_sysmon: bool) -> Self {
        Self {
            requests: Mutex::new(has_sysmon.then(Vec::new)),
            builders_mask: SignalMask::current(),
            mask_after_hook: OnceLock::new(),
        }
    }

    /// Has sysmon call `start`, and waits for the outcome.
    pub(crate) fn request(&self, start: Start, wake_sysmon: impl FnOnce()) -> io::Result<()> {
        let reply = Arc::new(Reply::default());
        let mut requests = self.requests.lock();
        let Some(queue) = requests.as_mut() else {
            drop(requests);
            return start();
        };
        queue.push((start, reply.clone()));
        drop(requests);
        wake_sysmon();
        reply.sent.park();
        reply.outcome.lock().take().expect("set before the wake")
    }

    pub(crate) fn has_requests(&self) -> bool {
        (self.requests.lock().as_ref()).is_some_and(|queue| !queue.is_empty())
    }

    /// For sysmon: starts the threads that have been asked for.
    pub(crate) fn serve(&self) {
        let queue = self.requests.lock().as_mut().map(std::mem::take);
        answer(queue);
    }

    /// For a sysmon that ends, or could not start. Later callers start their threads themselves,
    /// or they would wait for ever.
    pub(crate) fn close(&self) {
        let queue = self.requests.lock().take();
        answer(queue);
    }

    /// Runs a new M's start hook, under the mask that the program expects its threads to have.
    ///
    /// Later Ms begin with the mask that the hook has left on the first. With the builder's, a
    /// signal that is pending for `sigwait` would reach them before their own hook blocks it.
    pub(crate) fn run_start_hook(&self, hook: impl FnOnce()) {
        let mask = self.mask_after_hook.get().unwrap_or(&self.builders_mask);
        mask.apply();
        hook();
        self.mask_after_hook.get_or_init(SignalMask::current);
    }
}

fn answer(queue: Option<Vec<Request>>) {
    for (start, reply) in queue.into_iter().flatten() {
        let outcome = start();
        *reply.outcome.lock() = Some(outcome);
        reply.sent.unpark();
    }
}
