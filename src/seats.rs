//! Gives back the memory of a crowd of waiters, each of which holds its key to a slab.

use slab::Slab;

/// A slab with room for no more than this keeps it.
const KEPT_CAPACITY: usize = 64;

/// Frees what lies beyond the highest key in use. It is for after each removal, and walks the slab
/// only when the count has halved.
#[inline]
pub(crate) fn shrink_if_sparse<T>(seats: &mut Slab<T>) {
    let (taken, capacity) = (seats.len(), seats.capacity());
    if capacity > KEPT_CAPACITY && taken < capacity / 16 && taken.count_ones() <= 1 {
        seats.shrink_to_fit();
    }
}
