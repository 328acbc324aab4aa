//! What `GMP_DEBUG=stalls` prints: the first stall with each stack at once, and then summaries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{Stage, Stall, StallKind};
use crate::observe::Site;

/// A group gets one report in this time, and all together get [`MOST_REPORTS`].
const PERIOD: Duration = Duration::from_secs(2);

const MOST_REPORTS: usize = 20;

/// Beyond this many groups, stalls with a new stack are grouped by their site alone.
const MOST_GROUPS: usize = 1024;

/// The stalls that have one site and one stack.
#[derive(Default)]
struct Group {
    stalls: u64,
    printed_at: Option<Instant>,
    /// The longest since the last report.
    unprinted: Option<Stall>,
}

#[derive(Default)]
struct Log {
    groups: BTreeMap<(Site, String), Group>,
    advised: BTreeSet<String>,
}

/// Gives `write` each report, which may have several lines, until no more stalls can come.
pub(super) fn print(stalls: &Receiver<Stall>, mut write: impl FnMut(&str)) {
    let mut log = Log::default();
    loop {
        let waits = log.groups.values().any(|it| it.unprinted.is_some());
        match stalls.recv_timeout(if waits { PERIOD / 8 } else { Duration::MAX }) {
            Ok(stall) => {
                log.new_advice(&stall).inspect(|advice| write(advice));
                log.note(stall);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        (log.due(Instant::now(), MOST_REPORTS).iter()).for_each(|report| write(report));
    }
    (log.groups.values_mut().filter_map(Group::take_report)).for_each(|report| write(&report));
}

impl Log {
    /// Why this stall's stack is missing or poor, unless that has been said.
    fn new_advice(&mut self, stall: &Stall) -> Option<String> {
        let advice = match &stall.stack {
            Ok(stack) => format!("gmp: note: {}.", stack.advice()?),
            Err(why) => format!("gmp: note: Stacks are missing, because {}.", (*why)?),
        };
        self.advised.insert(advice.clone()).then_some(advice)
    }

    fn note(&mut self, stall: Stall) {
        let stack = stall.stack().map(|stack| {
            let key = stack.key(stall.kind == StallKind::Computing);
            // One line can both take a lock and then block.
            format!("{key}{:?} {}", stall.kind, stack.std_lock().is_some())
        });
        let mut key = (stall.span.site, stack.unwrap_or_default());
        if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
            key.1.clear();
        }
        let group = self.groups.entry(key).or_default();
        group.stalls += u64::from(stall.stage == Stage::First);
        if (group.unprinted.as_ref()).is_none_or(|other| other.held_for <= stall.held_for) {
            group.unprinted = Some(stall);
        }
    }

    /// The reports that may be printed now. The groups that have waited longest come first.
    fn due(&mut self, now: Instant, most_reports: usize) -> Vec<String> {
        let (recent, mut others): (Vec<&mut Group>, Vec<&mut Group>) = (self.groups.values_mut())
            .partition(|group| group.printed_at.is_some_and(|at| now - at < PERIOD));
        others.sort_by_key(|group| group.printed_at);
        let print = |group: &mut Group| {
            let report = group.take_report()?;
            group.printed_at = Some(now);
            Some(report)
        };
        let room: usize = most_reports.saturating_sub(recent.len());
        others.into_iter().filter_map(print).take(room).collect()
    }
}

impl Group {
    fn take_report(&mut self) -> Option<String> {
        let mut report = format!("gmp: stall: {:#}", self.unprinted.take()?);
        if self.stalls > 1 {
            let count = format!(" ({} stalls from there so far)", self.stalls);
            report.insert_str(report.find('\n').unwrap_or(report.len()), &count);
        }
        Some(report)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::inspect::Stack;
    use crate::observe::{Span, Work};

    fn stall(site: Site, millis: u64) -> Stall {
        Stall {
            span: Span {
                work: Work::Poll,
                task: 7.try_into().ok(),
                site,
            },
            name: None,
            seen: (0, Instant::now()),
            held_for: Duration::from_millis(millis),
            kind: StallKind::Sleeping,
            stage: Stage::First,
            stack: Err(None),
            waiters: 1,
        }
    }

    #[test]
    fn a_site_gets_one_line_in_a_period_with_its_count_and_its_longest() {
        let (mut log, start, site) = (Log::default(), Instant::now(), Location::caller());
        log.note(stall(site, 10));
        let first =
            format!("gmp: stall: task 7 spawned at {site} has held its thread for 10 ms, sleeping");
        assert_eq!(log.due(start, MOST_REPORTS), [first.as_str()]);
        for millis in [20, 90, 30] {
            log.note(stall(site, millis));
            assert!(log.due(start + PERIOD / 2, MOST_REPORTS).is_empty());
        }
        log.note(stall(Location::caller(), 10));
        assert_eq!(log.due(start + PERIOD / 2, MOST_REPORTS).len(), 1);
        let summary = first.replace("10 ms", "90 ms") + " (4 stalls from there so far)";
        assert_eq!(log.due(start + PERIOD, MOST_REPORTS), [summary]);
        assert!(log.due(start + 9 * PERIOD, MOST_REPORTS).is_empty());
    }

    #[test]
    fn a_long_stall_hides_none_with_another_stack_from_the_same_site() {
        let (mut log, site) = (Log::default(), Location::caller());
        let at = |line, millis| Stall {
            stack: Ok(Stack::made_up(&[("get", "app.rs", line)])),
            ..stall(site, millis)
        };
        for stall in [at(1, 900), at(2, 10), at(1, 800)] {
            log.note(stall);
        }
        let reports = log.due(Instant::now(), MOST_REPORTS);
        let ends = [
            "900 ms, sleeping (2 stalls from there so far)\n    get at app.rs:1",
            "10 ms, sleeping\n    get at app.rs:2",
        ];
        assert_eq!(reports.len(), 2);
        assert!(
            reports.iter().zip(ends).all(|(it, end)| it.ends_with(end)),
            "{reports:?}"
        );
        (0..2 * MOST_GROUPS).for_each(|line| log.note(at(line as u32, 10)));
        assert_eq!(log.groups.len(), MOST_GROUPS + 1);
    }

    #[test]
    fn many_sites_share_a_limit_and_none_is_starved() {
        let (mut log, start) = (Log::default(), Instant::now());
        let sites = [Location::caller(), Location::caller(), Location::caller()];
        let mut round = |at| {
            sites.iter().for_each(|site| log.note(stall(site, 10)));
            let lines = log.due(at, 2);
            sites.map(|site| lines.iter().any(|line| line.contains(&format!("{site} "))))
        };
        assert_eq!(round(start), [true, true, false]);
        assert_eq!(round(start + PERIOD / 2), [false; 3]);
        assert_eq!(round(start + PERIOD), [true, false, true]);
    }
}
