//! What stands in for the explored executor in a build without the feature `explore`: nothing.

#![allow(dead_code, reason = "which hooks are in use depends on the features")]

use std::future::Future;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use crate::sched::config::Config;
use crate::sched::g::G;
use crate::sched::shared::Sched;
use crate::sched::shared::closures::Refused;

/// No runtime is explored, so there is no such value.
pub(crate) enum Explored {}

#[inline(always)]
pub(crate) fn of(_: &Sched) -> Option<Arc<Explored>> {
    None
}

#[inline(always)]
pub(crate) fn with_workers(_: &Sched) -> Option<Arc<Explored>> {
    None
}

#[inline(always)]
pub(crate) fn start(
    config: Config,
    start: fn(Config) -> io::Result<Arc<Sched>>,
) -> io::Result<Arc<Sched>> {
    start(config)
}

#[inline(always)]
pub(crate) fn intercept(g: G, _after_own_poll: bool) -> Option<G> {
    Some(g)
}

#[inline(always)]
pub(crate) fn block_in_place<R>(call: impl FnOnce() -> R) -> R {
    call()
}

#[inline(always)]
pub(crate) fn worker_index() -> Option<usize> {
    None
}

impl Explored {
    pub(crate) fn multi_thread_workers(&self) -> Option<usize> {
        match *self {}
    }

    pub(crate) fn block_on<F: Future>(&self, _: Pin<&mut F>) -> F::Output {
        match *self {}
    }

    pub(crate) fn spawn(&self, _: G) {
        match *self {}
    }

    pub(crate) fn spawn_closure(&self, _: G) -> Result<(), Refused> {
        match *self {}
    }

    pub(crate) fn has_closures(&self) -> bool {
        match *self {}
    }

    pub(crate) fn shut_down(&self) -> bool {
        match *self {}
    }

    pub(crate) fn join_threads(&self, _: Option<Duration>) {
        match *self {}
    }
}
