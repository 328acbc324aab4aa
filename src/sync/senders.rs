//! Counts a channel's senders, strong and weak.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::primitive::AtomicUsize;

/// Each handle also holds an `Arc`, which aborts long before these counts could overflow.
pub(super) struct Senders {
    strong: AtomicUsize,
    weak: AtomicUsize,
}

impl Senders {
    pub(super) fn one() -> Self {
        Self {
            strong: AtomicUsize::new(1),
            weak: AtomicUsize::new(0),
        }
    }

    /// Whoever reads zero also sees all that was sent. Pairs with [`Self::remove_strong`].
    #[inline]
    pub(super) fn strong(&self) -> usize {
        crate::explore::point_at(self);
        self.strong.load(Acquire)
    }

    pub(super) fn weak(&self) -> usize {
        self.weak.load(Relaxed)
    }

    #[inline]
    pub(super) fn add_strong(&self) {
        self.strong.fetch_add(1, Relaxed);
    }

    /// Tells whether that was the last one, which then sees all that the others sent.
    #[inline]
    pub(super) fn remove_strong(&self) -> bool {
        crate::explore::point_at(self);
        self.strong.fetch_sub(1, AcqRel) == 1
    }

    pub(super) fn add_weak(&self) {
        self.weak.fetch_add(1, Relaxed);
    }

    pub(super) fn remove_weak(&self) {
        self.weak.fetch_sub(1, Relaxed);
    }

    /// Adds a strong sender, unless the last one has gone.
    pub(super) fn upgrade(&self) -> bool {
        crate::explore::point_at(self);
        self.strong
            .fetch_update(Relaxed, Relaxed, |count| (count > 0).then_some(count + 1))
            .is_ok()
    }
}

/// Gives `$sender<T>`, a newtype of an `Arc` around something with a field `senders: Senders` and
/// a method `last_sender_left`, its counting and its weak form.
macro_rules! counted_sender {
    ($sender:ident, $weak:ident, $shared:ident) => {
        #[doc = concat!("A [`", stringify!($sender), "`] that does not keep the channel open.")]
        pub struct $weak<T>(Arc<$shared<T>>);

        impl<T> $sender<T> {
            /// Makes a handle that does not keep the channel open.
            #[must_use = "the strong sender is left as it is"]
            pub fn downgrade(&self) -> $weak<T> {
                self.0.senders.add_weak();
                $weak(self.0.clone())
            }

            /// Tells whether both belong to one channel.
            pub fn same_channel(&self, other: &Self) -> bool {
                Arc::ptr_eq(&self.0, &other.0)
            }
        }

        impl<T> $weak<T> {
            /// Makes a sender, unless the last one has been dropped.
            #[must_use]
            pub fn upgrade(&self) -> Option<$sender<T>> {
                self.0.senders.upgrade().then(|| $sender(self.0.clone()))
            }
        }

        impl<T> Clone for $sender<T> {
            fn clone(&self) -> Self {
                self.0.senders.add_strong();
                Self(self.0.clone())
            }
        }

        impl<T> Clone for $weak<T> {
            fn clone(&self) -> Self {
                self.0.senders.add_weak();
                Self(self.0.clone())
            }
        }

        impl<T> Drop for $sender<T> {
            fn drop(&mut self) {
                if self.0.senders.remove_strong() {
                    self.0.last_sender_left();
                }
            }
        }

        impl<T> Drop for $weak<T> {
            fn drop(&mut self) {
                self.0.senders.remove_weak();
            }
        }

        counted_sender!(@either $sender);
        counted_sender!(@either $weak);
    };
    (@either $handle:ident) => {
        impl<T> $handle<T> {
            /// How many senders keep the channel open.
            pub fn strong_count(&self) -> usize {
                self.0.senders.strong()
            }

            /// How many weak senders there are.
            pub fn weak_count(&self) -> usize {
                self.0.senders.weak()
            }
        }

        impl<T> std::fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($handle)).finish_non_exhaustive()
            }
        }
    };
}
pub(super) use counted_sender;
