//! A thread-local slot that lends out a value on the thread's own stack.

use std::cell::Cell;
use std::ptr;
use std::thread::LocalKey;

use crate::on_drop::OnDrop;

/// It has no destructor, so it costs one load to read and still works while the thread exits.
pub(super) struct Scoped<T>(Cell<*const T>);

impl<T> Scoped<T> {
    pub(super) const fn new() -> Self {
        Self(Cell::new(ptr::null()))
    }

    /// Runs `body` with `value` in the slot, or with the slot empty, and then puts back what was there.
    #[inline(always)]
    pub(super) fn lend<R>(
        local: &'static LocalKey<Self>,
        value: Option<&T>,
        body: impl FnOnce() -> R,
    ) -> R {
        let value = value.map_or(ptr::null(), ptr::from_ref);
        let outer = local.with(|slot| slot.0.replace(value));
        let _restore = OnDrop(move || local.with(|slot| slot.0.set(outer)));
        body()
    }

    /// Visits what is in a thread-local slot. `visit` runs outside `LocalKey::with`, which the
    /// compiler would not inline around it.
    #[inline(always)]
    pub(super) fn with<R>(
        local: &'static LocalKey<Self>,
        visit: impl FnOnce(Option<&T>) -> R,
    ) -> R {
        let lent = local.with(|slot| slot.0.get());
        // SAFETY: a pointer that is not null was put here by a `lend` further up this thread's
        // stack, which borrows the value until after `visit` has returned.
        visit(unsafe { lent.as_ref() })
    }
}
