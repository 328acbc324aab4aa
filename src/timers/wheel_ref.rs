//! A timer's hold on its wheel.
//!
//! A thread mostly makes a timer soon after it has dropped one of the same wheel. So it keeps the
//! last counted reference for the next timer, which spares both of them a read-modify-write. The
//! price is that a thread may keep one wheel's memory, 17 KiB, after that wheel's runtime is gone.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;

use super::wheel::Wheel;

thread_local! {
    static SPARE: Cell<Option<Arc<Wheel>>> = const { Cell::new(None) };
}

/// `None` only while it is dropped.
pub(crate) struct WheelRef(Option<Arc<Wheel>>);

impl WheelRef {
    #[inline]
    pub(crate) fn new(wheel: &Arc<Wheel>) -> WheelRef {
        let spare: Option<Arc<Wheel>> = SPARE.try_with(Cell::take).ok().flatten();
        match spare {
            Some(spare) if Arc::ptr_eq(&spare, wheel) => WheelRef(Some(spare)),
            _ => WheelRef(Some(wheel.clone())),
        }
    }
}

impl Deref for WheelRef {
    type Target = Wheel;

    #[inline]
    fn deref(&self) -> &Wheel {
        self.0.as_deref().expect("taken only on drop")
    }
}

impl Drop for WheelRef {
    #[inline]
    fn drop(&mut self) {
        // A thread that is exiting keeps no spare.
        let _ = SPARE.try_with(|spare| spare.set(self.0.take()));
    }
}
