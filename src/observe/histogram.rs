//! Counts of durations, in buckets that together cover every `u64` of nanoseconds.
//!
//! Whatever its [`Scale`], a histogram is the sorted list of the edges between its buckets.

// Only the API under the flag can ask for a histogram.
#![cfg_attr(not(tokio_unstable), allow(dead_code))]

use std::iter::successors;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Where the edges lie. All lengths are in nanoseconds, and above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    /// At each multiple of `width`.
    Linear { width: u64, buckets: usize },
    /// At each power of two, from the first that is at least `width`.
    Doubling { width: u64, buckets: usize },
    /// Each span from one power of two to the next is cut into `2^precision` equal buckets. Those
    /// that lie wholly below `least` are merged, and so are those from `most` on.
    Log {
        precision: u32,
        least: u64,
        most: u64,
    },
}

impl Default for Scale {
    fn default() -> Self {
        Scale::Linear {
            width: 100_000,
            buckets: 10,
        }
    }
}

impl Scale {
    /// In rising order. An edge that a `u64` cannot hold is `u64::MAX`.
    pub(crate) fn edges(self) -> Vec<u64> {
        let series = |first: u64, buckets: usize, next: &dyn Fn(u64) -> u64| {
            let edges = successors(Some(first), |&edge| Some(next(edge)));
            edges.take(buckets - 1).collect()
        };
        match self {
            Scale::Linear { width, buckets } => {
                series(width, buckets, &|edge| edge.saturating_add(width))
            }
            Scale::Doubling { width, buckets } => {
                let first = width.checked_next_power_of_two().unwrap_or(u64::MAX);
                series(first, buckets, &|edge| edge.saturating_mul(2))
            }
            Scale::Log {
                precision,
                least,
                most,
            } => {
                let width_at = |nanos: u64| 1_u64 << nanos.ilog2().saturating_sub(precision);
                let first = least - least % width_at(least);
                // As in tokio, some bucket has two edges, however low `most` is.
                let most = most.max(first.saturating_add(1));
                let next = |&edge: &u64| (edge < most).then(|| edge.saturating_add(width_at(edge)));
                successors(Some(first), next).collect()
            }
        }
    }
}

/// The buckets that all of a runtime's histograms of one kind share, as a scale's edges.
pub(crate) struct Buckets(pub(crate) Vec<u64>);

impl Buckets {
    pub(crate) fn len(&self) -> usize {
        self.0.len() + 1
    }

    /// `None` if there is no such bucket.
    pub(crate) fn range(&self, bucket: usize) -> Option<Range<u64>> {
        let start = match bucket.checked_sub(1) {
            Some(below) => *self.0.get(below)?,
            None => 0,
        };
        Some(start..self.0.get(bucket).copied().unwrap_or(u64::MAX))
    }
}

/// Any thread may record in it. It takes no memory until one has.
#[derive(Default)]
pub(crate) struct Histogram(OnceLock<Box<[AtomicU64]>>);

impl Histogram {
    /// `buckets` is the same in each call.
    pub(crate) fn record(&self, buckets: &Buckets, nanos: u64) {
        let zeros = || (0..buckets.len()).map(|_| AtomicU64::new(0)).collect();
        let bucket = buckets.0.partition_point(|&edge| edge <= nanos);
        self.0.get_or_init(zeros)[bucket].fetch_add(1, Relaxed);
    }

    pub(crate) fn count(&self, bucket: usize) -> u64 {
        (self.0.get()).map_or(0, |counts| counts[bucket].load(Relaxed))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn each_scale_has_its_edges() {
        let log = |precision, least, most| Scale::Log {
            precision,
            least,
            most,
        };
        let linear = |width, buckets| Scale::Linear { width, buckets };
        let doubling = |width, buckets| Scale::Doubling { width, buckets };
        const MAX: u64 = u64::MAX;
        for (scale, edges) in [
            (linear(7, 1), &[][..]),
            (linear(7, 4), &[7, 14, 21]),
            (linear(MAX - 1, 3), &[MAX - 1, MAX]),
            (doubling(5, 4), &[8, 16, 32]),
            (doubling(MAX - 1, 2), &[MAX]),
            (log(0, 5, 33), &[4, 8, 16, 32, 64]),
            (log(1, 1, 12), &[1, 2, 3, 4, 6, 8, 12]),
            (log(2, 45, 70), &[40, 48, 56, 64, 80]),
            (log(2, 45, 3), &[40, 48]),
            (log(0, 64, 64), &[64, 128]),
            (log(0, 1 << 62, MAX), &[1 << 62, 1 << 63, MAX]),
        ] {
            assert_eq!(scale.edges(), edges, "{scale:?}");
        }
    }

    #[test]
    fn a_duration_is_counted_in_the_bucket_whose_range_has_it() {
        let buckets = Buckets(vec![20, 22, 300, 5_000]);
        let histogram = Histogram::default();
        (0..6_000).for_each(|nanos| histogram.record(&buckets, nanos));
        for bucket in 0..buckets.len() {
            let range = buckets.range(bucket).unwrap();
            assert_eq!(histogram.count(bucket), range.end.min(6_000) - range.start);
        }
        assert_eq!(buckets.range(buckets.len()), None);
    }
}
