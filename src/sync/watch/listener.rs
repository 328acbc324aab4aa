//! How a receiver waits: like any waiter at first, and in a standing place once waits get cancelled.

use std::mem;

use super::{NONE_SEEN, Shared};
use crate::primitive::Arc;
use crate::sync::queue::{Host, StandingPlace, WaitQueue};

struct Owner<T>(Arc<Shared<T>>);

// SAFETY: the `Arc` is never replaced.
unsafe impl<T> Host for Owner<T> {
    type State = ();

    fn queue(&self) -> &WaitQueue {
        &self.0.changes
    }
}

pub(super) struct Listener<T> {
    /// The word that it last waited on. A second wait on it shows that the first was cancelled.
    waited_on: usize,
    /// Made for the first such second wait.
    place: Option<StandingPlace<Owner<T>>>,
}

impl<T> Listener<T> {
    pub(super) fn new() -> Self {
        Self {
            waited_on: NONE_SEEN,
            place: None,
        }
    }

    /// As [`WaitQueue::wait_until`].
    pub(super) async fn until<R>(
        &mut self,
        shared: &Arc<Shared<T>>,
        mut check: impl FnMut() -> Option<R>,
    ) -> R {
        loop {
            let word = shared.changes.word();
            if let Some(answer) = check() {
                return answer;
            }
            if mem::replace(&mut self.waited_on, word) == word {
                let new = || StandingPlace::new(Owner(shared.clone()));
                self.place.get_or_insert_with(new).wait(word).await;
            } else {
                shared.changes.wait(word).await;
            }
        }
    }
}
