//! The log of a run. Each line belongs to a lane, and only the order within a lane counts.

use std::collections::BTreeMap;
use std::fmt::Write;

/// The lane of work that ran although nobody waited for it. Its order does not count. gmp may have
/// more lines here: tokio drops a closure if the shutdown reaches an idle thread before it does.
pub const LEFT_BEHIND: &str = "left behind";

/// The lane of what a shutdown drops. Its order does not count, since on tokio that follows the
/// tasks' ids, which every thread of the process draws from one counter.
pub const SHUTDOWN: &str = "shutdown";

/// The lane that says how the process ended.
pub const PROCESS: &str = "process";

/// So many lines are shown on each side of the first that differs.
const CONTEXT: usize = 5;

pub fn line(lane: &str, text: &str) -> String {
    format!("{lane}\t{text}\n")
}

pub struct Log(BTreeMap<String, Vec<String>>);

impl Log {
    pub fn parse(text: &str) -> Log {
        let mut lanes: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (lane, text) in text.lines().filter_map(|line| line.split_once('\t')) {
            lanes.entry(lane.into()).or_default().push(text.into());
        }
        for lane in [LEFT_BEHIND, SHUTDOWN] {
            lanes.entry(lane.into()).or_default().sort();
        }
        Log(lanes)
    }

    pub fn lane(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Describes the first place where `gmp` does not do what this log, tokio's, does.
    pub fn difference(&self, gmp: &Log) -> Option<String> {
        let names = self.0.keys().chain(gmp.0.keys()).map(String::as_str);
        [PROCESS].into_iter().chain(names).find_map(|name| {
            let (expected, mut got) = (self.lane(name), gmp.lane(name).to_vec());
            if name == LEFT_BEHIND {
                got = only_those_in(expected, got);
            }
            (expected != got).then(|| describe(name, expected, &got))
        })
    }
}

/// Keeps each of `lines` as often as `wanted` has it. Both are sorted.
fn only_those_in(wanted: &[String], mut lines: Vec<String>) -> Vec<String> {
    let mut wanted = wanted.iter().peekable();
    lines.retain(|line| {
        while wanted.next_if(|next| *next < line).is_some() {}
        wanted.next_if_eq(&line).is_some()
    });
    lines
}

fn describe(lane: &str, tokio: &[String], gmp: &[String]) -> String {
    let same = tokio.iter().zip(gmp).take_while(|(a, b)| a == b).count();
    let mut text = format!("In the lane `{lane}`, after {same} equal lines:\n");
    let before = &tokio[same.saturating_sub(CONTEXT)..same];
    for (side, lines) in [
        ("both", before),
        ("tokio", &tokio[same..]),
        ("gmp", &gmp[same..]),
    ] {
        for line in lines.iter().take(CONTEXT) {
            let _ = writeln!(text, "    {side:<6} {line}");
        }
        if lines.is_empty() && side != "both" {
            let _ = writeln!(text, "    {side:<6} (no more)");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(tokio: &[(&str, &str)], gmp: &[(&str, &str)]) -> bool {
        let [tokio, gmp] = [tokio, gmp].map(|lines| {
            let text: String = lines.iter().map(|(lane, text)| line(lane, text)).collect();
            Log::parse(&text)
        });
        tokio.difference(&gmp).is_none()
    }

    #[test]
    fn order_counts_within_a_lane_and_not_between_lanes() {
        assert!(agree(&[("a", "1"), ("b", "2")], &[("b", "2"), ("a", "1")]));
        assert!(!agree(&[("a", "1"), ("a", "2")], &[("a", "2"), ("a", "1")]));
        assert!(!agree(&[], &[("a", "1")]));
        assert!(!agree(&[("a", "1")], &[]));
    }

    #[test]
    fn a_shutdown_may_drop_in_any_order_but_only_once() {
        let (x, y) = ((SHUTDOWN, "x"), (SHUTDOWN, "y"));
        assert!(agree(&[x, y], &[y, x]));
        assert!(!agree(&[x, y], &[y, x, x]));
    }

    #[test]
    fn gmp_may_finish_more_work_than_tokio_but_not_less() {
        let (x, y) = ((LEFT_BEHIND, "x"), (LEFT_BEHIND, "y"));
        assert!(agree(&[y], &[y, x, y]));
        assert!(!agree(&[x, x, y], &[x, y, y]));
    }
}
