//! Chooses which histograms a runtime keeps, and their buckets.

use std::fmt;
use std::time::Duration;

use crate::observe::histogram::Scale;
use crate::runtime::Builder;
use crate::timers::saturating_nanos;

/// The finest precision: buckets that are a 1,024th of their start wide.
const MOST_PRECISION: u32 = 10;

/// The buckets of a histogram. The first starts at zero, and the last has no end.
///
/// ```
/// use gmp::runtime::{Builder, HistogramConfiguration, LogHistogram};
///
/// let buckets = HistogramConfiguration::log(LogHistogram::builder().max_error(0.1));
/// let runtime = Builder::new_multi_thread()
///     .enable_metrics_poll_time_histogram()
///     .metrics_poll_time_histogram_configuration(buckets)
///     .build()?;
/// assert!(runtime.metrics().poll_time_histogram_num_buckets() > 100);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HistogramConfiguration(Scale);

impl HistogramConfiguration {
    /// Buckets of one width.
    ///
    /// # Panics
    /// If either argument is zero.
    #[track_caller]
    pub fn linear(bucket_width: Duration, num_buckets: usize) -> Self {
        Self(Scale::Linear {
            width: checked_width(bucket_width),
            buckets: checked_count(num_buckets),
        })
    }

    /// Buckets that widen with the durations in them.
    pub fn log(configuration: impl Into<LogHistogram>) -> Self {
        Self(configuration.into().scale)
    }
}

#[track_caller]
fn checked_width(width: Duration) -> u64 {
    assert!(
        !width.is_zero(),
        "a histogram's buckets must be wider than zero"
    );
    saturating_nanos(width)
}

#[track_caller]
fn checked_count(buckets: usize) -> usize {
    assert!(buckets > 0, "a histogram must have at least one bucket");
    buckets
}

/// For [`Builder::metrics_poll_count_histogram_scale`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HistogramScale {
    /// All buckets are equally wide.
    Linear,
    /// Each bucket ends twice as late as the one before.
    Log,
}

/// Buckets whose width is at most a fixed share of their start: an H2 histogram.
///
/// The default has 119 buckets, from 100 ns to a minute, that are up to 25% wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogHistogram {
    /// Its bounds are edges, so that equal buckets make equal values.
    scale: Scale,
    last_edge: u64,
}

impl LogHistogram {
    /// Starts from the default.
    pub fn builder() -> LogHistogramBuilder {
        LogHistogramBuilder::default()
    }

    /// Where the last bucket starts, in nanoseconds.
    pub fn max_value(&self) -> u64 {
        self.last_edge
    }
}

impl Default for LogHistogram {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl From<LogHistogramBuilder> for LogHistogram {
    fn from(builder: LogHistogramBuilder) -> Self {
        builder.build()
    }
}

/// Sets the range and the precision of a [`LogHistogram`].
#[derive(Clone, Copy, Debug)]
pub struct LogHistogramBuilder {
    precision: u32,
    least: Duration,
    most: Duration,
}

impl Default for LogHistogramBuilder {
    fn default() -> Self {
        Self {
            precision: 2,
            least: Duration::from_nanos(100),
            most: Duration::from_secs(60),
        }
    }
}

impl LogHistogramBuilder {
    /// Picks the lowest precision, from 2 to 10, at which no bucket is wider than this share of
    /// its start.
    ///
    /// # Panics
    /// Unless `max_error` lies strictly between 0 and 1.
    #[track_caller]
    pub fn max_error(self, max_error: f64) -> Self {
        assert!(
            0.0 < max_error && max_error < 1.0,
            "max_error must be greater than 0 and less than 1, but it is {max_error}"
        );
        let is_enough = |precision: &u32| max_error * f64::from(1_u32 << precision) >= 1.0;
        self.precision_exact(
            (2..MOST_PRECISION)
                .find(is_enough)
                .unwrap_or(MOST_PRECISION),
        )
    }

    /// Gives each doubling of the duration `2^p` buckets.
    ///
    /// # Panics
    /// If `p` is over 10.
    #[track_caller]
    pub fn precision_exact(self, p: u32) -> Self {
        assert!(
            p <= MOST_PRECISION,
            "precision must be <= {MOST_PRECISION}, but it is {p}"
        );
        Self {
            precision: p,
            ..self
        }
    }

    /// The first bucket ends here, or a little earlier.
    pub fn min_value(self, duration: Duration) -> Self {
        Self {
            least: duration,
            ..self
        }
    }

    /// The last bucket starts here, or a little later.
    ///
    /// # Panics
    /// If `duration` is zero.
    #[track_caller]
    pub fn max_value(self, duration: Duration) -> Self {
        assert!(!duration.is_zero(), "max value must be greater than 0");
        Self {
            most: duration,
            ..self
        }
    }

    /// Like [`build`](Self::build), with a limit on the buckets.
    ///
    /// # Errors
    /// If the range and the precision need more.
    pub fn max_buckets(
        &mut self,
        max_buckets: usize,
    ) -> Result<LogHistogram, InvalidHistogramConfiguration> {
        let histogram = self.build();
        match histogram.scale.edges().len() + 1 {
            needed if needed <= max_buckets => Ok(histogram),
            required_bucket_count => Err(InvalidHistogramConfiguration::TooManyBuckets {
                required_bucket_count,
            }),
        }
    }

    /// The histogram, however many buckets it needs.
    pub fn build(&self) -> LogHistogram {
        let between = |least, most| Scale::Log {
            precision: self.precision,
            least,
            most,
        };
        let edges = between(
            saturating_nanos(self.least).max(1),
            saturating_nanos(self.most),
        )
        .edges();
        let last_edge = edges[edges.len() - 1];
        LogHistogram {
            scale: between(edges[0], last_edge),
            last_edge,
        }
    }
}

/// Why [`LogHistogramBuilder::max_buckets`] has failed.
#[derive(Debug)]
pub enum InvalidHistogramConfiguration {
    /// The limit is too low.
    TooManyBuckets {
        /// The lowest limit that would do.
        required_bucket_count: usize,
    },
}

impl fmt::Display for InvalidHistogramConfiguration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::TooManyBuckets {
            required_bucket_count: needed,
        } = self;
        write!(
            f,
            "this histogram needs {needed} buckets: allow more, narrow its range or lower its precision"
        )
    }
}

impl std::error::Error for InvalidHistogramConfiguration {}

/// Histograms, which need `--cfg tokio_unstable`. Each worker has its own. Unless they are
/// configured, they have ten buckets of 100 µs.
impl Builder {
    /// Counts the polls of tasks by how long they take. That reads the clock twice for each poll.
    pub fn enable_metrics_poll_time_histogram(&mut self) -> &mut Self {
        self.set_option(|options| options.poll_times.enabled = true)
    }

    /// Sets the buckets for poll times. It does not enable the histogram.
    pub fn metrics_poll_time_histogram_configuration(
        &mut self,
        configuration: HistogramConfiguration,
    ) -> &mut Self {
        self.set_option(|options| options.poll_times.scale = configuration.0)
    }

    /// Times how long each task is ready before it is polled, for
    /// [`TaskMeta::schedule_latency`](super::TaskMeta::schedule_latency). That reads the clock at
    /// each spawn and wake.
    #[cfg(feature = "schedule-latency")]
    pub fn track_task_schedule_latency(&mut self) -> &mut Self {
        self.set_option(|options| options.tracks_latency = true)
    }

    /// Tracks that time too, and counts the polls by it.
    #[cfg(feature = "schedule-latency")]
    pub fn enable_metrics_schedule_latency_histogram(&mut self) -> &mut Self {
        (self.track_task_schedule_latency()).set_option(|options| options.latencies.enabled = true)
    }

    /// Sets the buckets for schedule latencies. It does not enable the histogram.
    #[cfg(feature = "schedule-latency")]
    pub fn metrics_schedule_latency_histogram_configuration(
        &mut self,
        configuration: HistogramConfiguration,
    ) -> &mut Self {
        self.set_option(|options| options.latencies.scale = configuration.0)
    }

    #[doc(hidden)]
    #[deprecated = "use `enable_metrics_poll_time_histogram`"]
    pub fn enable_metrics_poll_count_histogram(&mut self) -> &mut Self {
        self.enable_metrics_poll_time_histogram()
    }

    /// Sets how the buckets for poll times grow.
    #[deprecated = "use `metrics_poll_time_histogram_configuration`"]
    pub fn metrics_poll_count_histogram_scale(&mut self, scale: HistogramScale) -> &mut Self {
        self.change_poll_time_buckets(|(_, width, buckets)| (scale, width, buckets))
    }

    /// Sets the width of the first bucket for poll times. A log scale rounds it up to a power of
    /// two nanoseconds.
    ///
    /// # Panics
    /// If it is zero.
    #[deprecated = "use `metrics_poll_time_histogram_configuration`"]
    #[track_caller]
    pub fn metrics_poll_count_histogram_resolution(&mut self, resolution: Duration) -> &mut Self {
        let width = checked_width(resolution);
        self.change_poll_time_buckets(|(scale, _, buckets)| (scale, width, buckets))
    }

    /// Sets the number of buckets for poll times.
    ///
    /// # Panics
    /// If it is zero.
    #[deprecated = "use `metrics_poll_time_histogram_configuration`"]
    #[track_caller]
    pub fn metrics_poll_count_histogram_buckets(&mut self, buckets: usize) -> &mut Self {
        let buckets = checked_count(buckets);
        self.change_poll_time_buckets(|(scale, width, _)| (scale, width, buckets))
    }

    fn change_poll_time_buckets(&mut self, change: impl FnOnce(Parts) -> Parts) -> &mut Self {
        self.set_option(|options| {
            options.poll_times.scale = match change(parts_of(options.poll_times.scale)) {
                (HistogramScale::Linear, width, buckets) => Scale::Linear { width, buckets },
                (HistogramScale::Log, width, buckets) => Scale::Doubling { width, buckets },
            };
        })
    }
}

/// What the deprecated methods set one at a time: the scale, the first width, and the buckets.
type Parts = (HistogramScale, u64, usize);

fn parts_of(scale: Scale) -> Parts {
    match scale {
        Scale::Linear { width, buckets } => (HistogramScale::Linear, width, buckets),
        Scale::Doubling { width, buckets } => (HistogramScale::Log, width, buckets),
        Scale::Log { .. } => parts_of(Scale::default()),
    }
}
