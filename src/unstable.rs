//! State that exists only under `--cfg tokio_unstable`.
//!
//! Code that keeps its state in an [`Unstable`] needs no `cfg`. It is type-checked in every build,
//! and without the flag it has no size and compiles to nothing.

// Only the API under the flag needs all of this.
#![cfg_attr(not(tokio_unstable), allow(dead_code))]

/// Is the flag set?
pub(crate) const UNSTABLE: bool = cfg!(tokio_unstable);

/// A `T` with the flag, and nothing without it.
#[derive(Clone, Debug)]
pub(crate) struct Unstable<T>([T; UNSTABLE as usize]);

impl<T> Unstable<T> {
    #[inline(always)]
    pub(crate) fn new(mut make: impl FnMut() -> T) -> Self {
        Self(std::array::from_fn(|_| make()))
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        self.0.first()
    }

    /// Visits the value, if there is one.
    #[inline(always)]
    pub(crate) fn with(&self, visit: impl FnOnce(&T)) {
        if let Some(value) = self.get() {
            visit(value);
        }
    }
}

impl<T: Default> Default for Unstable<T> {
    #[inline(always)]
    fn default() -> Self {
        Self::new(T::default)
    }
}

#[cfg(tokio_unstable)]
impl<T> std::ops::Deref for Unstable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0[0]
    }
}

#[cfg(tokio_unstable)]
impl<T> std::ops::DerefMut for Unstable<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0[0]
    }
}
