//! What `GMP_DEBUG=stalls` prints: a site's first stall at once, and then summaries.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Stall;
use crate::trace::{Finding, Site, Stage, print_line};

/// A site gets one line in this time, and all together get [`MOST_LINES`].
const PERIOD: Duration = Duration::from_secs(2);

const MOST_LINES: usize = 20;

#[derive(Default)]
struct Group {
    stalls: u64,
    printed_at: Option<Instant>,
    /// The longest since the last line.
    unprinted: Option<Finding>,
}

#[derive(Default)]
struct Log {
    groups: BTreeMap<Site, Group>,
}

pub(super) fn print(findings: &Receiver<Finding>) {
    let mut log: Log = Log::default();
    loop {
        let waits: bool = log.groups.values().any(|it| it.unprinted.is_some());
        match findings.recv_timeout(if waits { PERIOD / 8 } else { Duration::MAX }) {
            Ok(finding) => log.note(finding),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        (log.due(Instant::now(), MOST_LINES).iter()).for_each(|line| print_line(line));
    }
    (log.groups.values_mut().filter_map(Group::take_line)).for_each(|line| print_line(&line));
}

impl Log {
    fn note(&mut self, finding: Finding) {
        let group: &mut Group = self.groups.entry(finding.site).or_default();
        group.stalls += u64::from(finding.stage == Stage::First);
        if (group.unprinted.as_ref()).is_none_or(|other| other.held_for <= finding.held_for) {
            group.unprinted = Some(finding);
        }
    }

    /// The lines that may be printed now. The sites that have waited longest come first.
    fn due(&mut self, now: Instant, most_lines: usize) -> Vec<String> {
        let (recent, mut others): (Vec<&mut Group>, Vec<&mut Group>) = (self.groups.values_mut())
            .partition(|group| group.printed_at.is_some_and(|at| now - at < PERIOD));
        others.sort_by_key(|group| group.printed_at);
        let print = |group: &mut Group| {
            let line: String = group.take_line()?;
            group.printed_at = Some(now);
            Some(line)
        };
        let room: usize = most_lines.saturating_sub(recent.len());
        others.into_iter().filter_map(print).take(room).collect()
    }
}

impl Group {
    fn take_line(&mut self) -> Option<String> {
        let stall: Stall = Stall(self.unprinted.take()?);
        Some(match self.stalls {
            ..=1 => format!("gmp: stall: {stall}"),
            stalls => format!("gmp: stall: {stall} ({stalls} stalls from there so far)"),
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::trace::StallKind;

    fn finding(site: Site, millis: u64) -> Finding {
        Finding {
            task: 7.try_into().ok(),
            name: None,
            site,
            held_for: Duration::from_millis(millis),
            kind: StallKind::Sleeping,
            stage: Stage::First,
        }
    }

    #[test]
    fn a_site_gets_one_line_in_a_period_with_its_count_and_its_longest() {
        let (mut log, start, site) = (Log::default(), Instant::now(), Location::caller());
        log.note(finding(site, 10));
        let first =
            format!("gmp: stall: task 7 spawned at {site} has held its thread for 10 ms, sleeping");
        assert_eq!(log.due(start, MOST_LINES), [first.as_str()]);
        for millis in [20, 90, 30] {
            log.note(finding(site, millis));
            assert!(log.due(start + PERIOD / 2, MOST_LINES).is_empty());
        }
        log.note(finding(Location::caller(), 10));
        assert_eq!(log.due(start + PERIOD / 2, MOST_LINES).len(), 1);
        let summary = first.replace("10 ms", "90 ms") + " (4 stalls from there so far)";
        assert_eq!(log.due(start + PERIOD, MOST_LINES), [summary]);
        assert!(log.due(start + 9 * PERIOD, MOST_LINES).is_empty());
    }

    #[test]
    fn many_sites_share_a_limit_and_none_is_starved() {
        let (mut log, start) = (Log::default(), Instant::now());
        let sites = [Location::caller(), Location::caller(), Location::caller()];
        let mut round = |at| {
            sites.iter().for_each(|site| log.note(finding(site, 10)));
            let lines = log.due(at, 2);
            sites.map(|site| lines.iter().any(|line| line.contains(&format!("{site} "))))
        };
        assert_eq!(round(start), [true, true, false]);
        assert_eq!(round(start + PERIOD / 2), [false; 3]);
        assert_eq!(round(start + PERIOD), [true, false, true]);
    }
}
