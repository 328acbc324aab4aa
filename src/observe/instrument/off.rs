//! The instrumentation of a build that has none. `on.rs` documents each item.

use std::future::Future;
use std::marker::PhantomData;
use std::num::NonZero;
use std::panic::Location;
use std::task::Poll;

use super::{Change, Kind, TaskKind};

#[derive(Clone, Debug)]
pub(crate) struct Resource;

impl Resource {
    #[inline(always)]
    pub(crate) const fn none() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn new(_: Kind) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> impl Sized {
        Resource
    }

    #[inline(always)]
    pub(crate) fn note(&self, _: Change) {}

    #[inline(always)]
    pub(crate) fn wait(&self, _: &'static str) -> Wait {
        Wait
    }
}

pub(crate) struct Wait;

impl Wait {
    #[inline(always)]
    pub(crate) fn on<F: Future>(self, future: F) -> F {
        future
    }

    #[inline(always)]
    pub(crate) fn watch<F: Future, U>(self, future: F, _: impl FnMut(&Poll<F::Output>) -> U) -> F {
        future
    }
}

pub(crate) struct Operation;

impl Operation {
    #[inline(always)]
    pub(crate) fn of_sleep(_: &Resource) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn of_oneshot(_: &Resource) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn enter(&self, _: &Resource) -> impl Sized {
        Operation
    }

    #[inline(always)]
    pub(crate) fn polled<T>(_: &'static str, poll: Poll<T>) -> Poll<T> {
        poll
    }

    #[inline(always)]
    pub(crate) fn note_duration(&self, _: impl FnOnce() -> u64) {}

    #[inline(always)]
    pub(crate) fn restart(&mut self) {}
}

pub(crate) type TaskSpan = Resource;

#[derive(Clone, Copy)]
pub(crate) struct Label<'a>(PhantomData<&'a str>);

impl<'a> Label<'a> {
    #[allow(clippy::extra_unused_type_parameters)]
    #[inline(always)]
    pub(crate) fn of<F>(_: TaskKind, _: Option<&'a str>, _largest: usize) -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub(crate) fn open(self, _: impl Fn() -> NonZero<u64>, _: &Location<'_>) -> TaskSpan {
        Resource
    }
}
