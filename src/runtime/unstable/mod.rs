//! What `--cfg tokio_unstable` adds to the builder and to the metrics.

mod histogram;
mod hooks;
mod metrics;
mod options;

pub use histogram::{
    HistogramConfiguration, HistogramScale, InvalidHistogramConfiguration, LogHistogram,
    LogHistogramBuilder,
};
pub use hooks::TaskMeta;
pub use options::{RngSeed, UnhandledPanic};

use super::Builder;
use crate::sched::Options;

impl Builder {
    pub(super) fn set_option(&mut self, change: impl FnOnce(&mut Options)) -> &mut Self {
        change(&mut self.config.unstable);
        self
    }
}
