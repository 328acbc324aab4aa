//! How a G has ended.

use std::any::Any;

use super::current;
use super::meta::GId;
use crate::first_panic::contain;

/// Why a G has no output.
pub(crate) enum Failure {
    Cancelled,
    Panicked(Box<dyn Any + Send>),
}

/// How a G ended, until its joiner takes that.
pub(crate) struct Ended<T> {
    pub(crate) id: GId,
    pub(crate) result: Option<Result<T, Failure>>,
}

impl<T> Ended<T> {
    #[inline]
    pub(crate) fn into_result(mut self) -> Result<T, Failure> {
        self.result.take().expect("set before the G ends")
    }
}

impl<T> Drop for Ended<T> {
    #[inline]
    fn drop(&mut self) {
        let trivial = match &self.result {
            None | Some(Err(Failure::Cancelled)) => true,
            Some(Ok(_)) => !std::mem::needs_drop::<T>(),
            Some(Err(Failure::Panicked(_))) => false,
        };
        if !trivial {
            let _current = current::enter_destructor(self.id);
            contain(|| self.result = None);
        }
    }
}
