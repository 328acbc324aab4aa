//! Under a CPU quota, slow Gs that compute get only what the quick ones leave of it.
//!
//! They run beside the Ps, so together they can use more cores than the quota pays for. The kernel
//! would then stop the whole process for the rest of each period, quick Gs and all. So after such a
//! poll its M rests, until the process's use is back within the quota.

use std::time::Duration;

use crate::primitive::Mutex;
use crate::sched::tuning::{CORE_CHECK_PERIOD, Nanos, STUCK};
use crate::sys::room;

/// The quota in cores, if there is one, and when it is to be read again.
#[derive(Default)]
pub(crate) struct Quota(Mutex<(Option<f64>, Nanos)>);

/// The readings at the start of a poll.
pub(crate) struct Spending {
    cores: f64,
    began: Nanos,
    cpu: Duration,
}

impl Quota {
    /// `None` without a quota.
    pub(crate) fn begin_poll(&self, now: Nanos) -> Option<Spending> {
        let mut known = self.0.lock();
        if now >= known.1 {
            *known = (room::cpu_quota(), now + CORE_CHECK_PERIOD);
        }
        Some(Spending {
            cores: known.0?,
            began: now,
            cpu: room::cpu_time()?,
        })
    }
}

impl Spending {
    /// How long to rest after the poll.
    pub(crate) fn end_poll(self, now: Nanos) -> Duration {
        let used = room::cpu_time()
            .unwrap_or_default()
            .saturating_sub(self.cpu);
        rest(
            Duration::from_nanos(now.saturating_sub(self.began)),
            used,
            self.cores,
        )
    }
}

/// Never longer than the poll, or threads that take the whole quota would starve the slow Gs. Nor
/// so long that the queue would count as stuck.
fn rest(length: Duration, used: Duration, cores: f64) -> Duration {
    let most = length.min(Duration::from_nanos(STUCK / 2));
    used.div_f64(cores).saturating_sub(length).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_m_rests_for_as_long_as_the_quota_takes_to_pay_for_the_excess() {
        // The poll's length, the process's CPU time, the quota, and the rest.
        for (length, used, cores, expected) in [
            (20, 20, 1.0, 0),
            (20, 25, 1.0, 5),
            (20, 25, 2.0, 0),
            (20, 15, 0.5, 10),
            (20, 900, 2.0, 20),
            (900, 1800, 1.0, 50),
        ] {
            let [length, used, expected] = [length, used, expected].map(Duration::from_millis);
            assert_eq!(rest(length, used, cores), expected);
        }
    }
}
