//! A guard that runs a closure when its scope ends, also by a panic.

/// Most uses put a thread-local back as it was.
#[must_use = "the closure runs when this is dropped"]
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline(always)]
    fn drop(&mut self) {
        (self.0)();
    }
}
