//! What stands in for the explorer in a build without the feature `explore`: nothing.

#![allow(dead_code, reason = "which hooks are in use depends on the features")]

use std::ops::Deref;
use std::task::Waker;
use std::time::Instant;

#[inline(always)]
pub(crate) fn point() {}

#[inline(always)]
pub(crate) fn point_at<T>(_object: *const T) {}

#[inline(always)]
pub(crate) fn after_lock() {}

#[inline(always)]
pub(crate) fn after_unlock<T>(_object: *const T) {}

#[inline(always)]
pub(crate) fn give_way() {}

#[inline(always)]
pub(crate) fn wait_until(_deadline: Option<Instant>, _is_over: impl Fn() -> bool + Sync) -> bool {
    false
}

#[inline(always)]
pub(crate) fn now() -> Option<Instant> {
    None
}

#[inline(always)]
pub(crate) unsafe fn task_poll(waker: &Waker) -> impl Deref<Target = Waker> {
    waker
}

#[inline(always)]
pub(crate) unsafe fn root_poll(waker: &Waker) -> impl Deref<Target = Waker> {
    waker
}
