//! `traced` for a build without tokio-console's instrumentation.

use std::task::Waker;

use super::meta::{Meta, Site};
use super::raw::GRef;
use crate::observe::instrument::Label;

#[inline(always)]
pub(super) fn prepare<F>(future: F, site: Site, _: Label<'_>) -> (F, Meta) {
    (future, Meta::new(site))
}

#[inline(always)]
pub(super) fn waker(g: &GRef) -> impl std::ops::Deref<Target = Waker> {
    g.waker()
}
