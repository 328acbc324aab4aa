//! A thread that works beside a runtime, and can be told to finish.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::stack;
use crate::on_drop::OnDrop;
use crate::primitive::lock;
use crate::sys::{self, PerProcess};

/// How long the process's exit may be put off for the sake of what is still to be written.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(5);

/// The same while a stack is being named, which ends by itself. To stop would lose every report.
const PATIENCE_FOR_NAMES: Duration = Duration::from_secs(50);

static AT_EXIT: PerProcess<Mutex<Vec<Background>>> = PerProcess::new();

#[derive(Default)]
struct State {
    nudged: bool,
    stopped: bool,
    ended: bool,
}

/// The thread and its owner each have one of these.
#[derive(Clone, Default)]
pub(crate) struct Background(Arc<(Mutex<State>, Condvar)>);

impl Wake for Background {
    fn wake(self: Arc<Self>) {
        self.change(|state| state.nudged = true);
    }
}

impl Background {
    pub(crate) fn spawn(
        name: &str,
        main: impl FnOnce(&Background) + Send + 'static,
    ) -> io::Result<Background> {
        let thread = Background::default();
        thread.start(name, main).map(|()| thread)
    }

    /// [`spawn`](Self::spawn), for a thread whose handle was needed beforehand.
    pub(crate) fn start(
        &self,
        name: &str,
        main: impl FnOnce(&Background) + Send + 'static,
    ) -> io::Result<()> {
        let own = self.clone();
        sys::thread::spawn_quiet(name, move || {
            let _ending = OnDrop(|| own.change(|state| state.ended = true));
            main(&own);
            stack::release_debug_information();
        })
        .map(drop)
    }

    fn change(&self, edit: impl FnOnce(&mut State)) {
        edit(&mut lock(&self.0.0));
        self.0.1.notify_all();
    }

    fn wait_until(&self, limit: Duration, done: fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = (self.0.1).wait_timeout_while(lock(&self.0.0), limit, |state| !done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// For the thread itself. False if it is to finish.
    pub(crate) fn pause(&self, length: Duration) -> bool {
        let mut state = self.wait_until(length, |state| state.nudged || state.stopped);
        state.nudged = false;
        !state.stopped
    }

    /// It cuts the thread's pause short.
    pub(crate) fn waker(&self) -> Waker {
        Waker::from(Arc::new(self.clone()))
    }

    pub(crate) fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        lock(&self.0.0).stopped
    }

    /// Waits for the thread to finish, but no longer than `limit`. True if it has.
    pub(crate) fn wait(&self, limit: Duration) -> bool {
        self.wait_until(limit, |state| state.ended).ended
    }

    /// Has the thread finish its work even if the process exits without dropping its runtime.
    pub(crate) fn finish_at_exit(&self) {
        static REGISTERED: Once = Once::new();
        REGISTERED.call_once(|| sys::at_exit(finish_all));
        let mut all = lock(AT_EXIT.get());
        all.retain(|other| !other.wait(Duration::ZERO));
        all.push(self.clone());
    }
}

extern "C" fn finish_all() {
    let all: Vec<Background> = std::mem::take(&mut lock(AT_EXIT.get()));
    let began = Instant::now();
    all.iter().for_each(Background::stop);
    let mut limit = PATIENCE_AT_EXIT;
    for background in &all {
        while began.elapsed() < limit && !background.wait(PATIENCE_AT_EXIT / 50) {
            if stack::is_being_named() {
                limit = (began.elapsed() + PATIENCE_AT_EXIT).min(PATIENCE_FOR_NAMES);
            }
        }
    }
}
