//! Sorting for cold paths.
//!
//! std compiles its sort anew for each type and closure, and every user of gmp waits for that. Here
//! all callers share one copy, which sorts places.

use std::cmp::Ordering;

/// Sorts as `slice::sort_by_cached_key` does: equal items keep their order.
pub(crate) fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let mut keys = Vec::new();
    for item in &*items {
        keys.push(key(item));
    }
    let compare = |a: usize, b: usize| keys[a].cmp(&keys[b]);
    arrange(keys.len(), &compare, &mut |a, b| items.swap(a, b));
}

/// `compare` is given places from before the first `swap`.
fn arrange(
    len: usize,
    compare: &dyn Fn(usize, usize) -> Ordering,
    swap: &mut dyn FnMut(usize, usize),
) {
    let mut sources = Vec::from_iter(0..len);
    sources.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    // Each cycle of the permutation is walked once. A place that is filled becomes its own source.
    for first in 0..len {
        let mut place = first;
        while sources[place] != first {
            let source = std::mem::replace(&mut sources[place], place);
            swap(place, source);
            place = source;
        }
        sources[place] = place;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_the_stable_sort_of_std() {
        let mut dice = fastrand::Rng::with_seed(1);
        for len in 0..200 {
            let mut items = Vec::from_iter((0..len).map(|place| (dice.u8(..16), place)));
            let mut expected = items.clone();
            expected.sort_by_key(|it| it.0);
            super::by_key(&mut items, |it| it.0);
            assert_eq!(items, expected);
        }
    }
}
