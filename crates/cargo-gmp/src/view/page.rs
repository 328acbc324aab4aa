//! Packs a trace into the page, beside the script that draws it.
//!
//! The slices go in as base64 of LEB128 numbers, some 15 bytes each, which `unpack.js` reads.
//! All else is JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use serde::Serialize;

use super::trace::{Label, Sighting, Slice, Trace};

/// Slices that nest deeper than this are left out.
const MOST_ROWS: usize = 8;

/// The columns of the table of delays in `page.html`.
const PER_MILLE: [usize; 5] = [500, 900, 990, 999, 1000];

const STYLE: &str = include_str!("page/style.css");

const SCRIPT: &str = concat!(
    include_str!("page/unpack.js"),
    include_str!("page/draw.js"),
    include_str!("page/controls.js"),
    include_str!("page/table.js"),
);

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    notes: Vec<String>,
    end: u64,
    drops: &'a [u64],
    labels: Vec<&'a Label>,
    lanes: Vec<LaneSizes>,
    sites: Vec<SiteTimes>,
    delays: Option<Delays>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LaneSizes {
    name: String,
    is_p: bool,
    marks: usize,
    rows: Vec<usize>,
}

/// How long the polls of one function, or else of one site, have held threads, without the slices that were nested in its own.
#[derive(Default, Serialize)]
struct SiteTimes {
    count: u64,
    total: u64,
    longest: u64,
    /// Of the longest slice.
    label: usize,
    lane: usize,
    start: u64,
    end: u64,
}

/// The times from a task's wake to its poll.
#[derive(Serialize)]
struct Delays {
    count: usize,
    /// At each of [`PER_MILLE`].
    percentiles: [u64; 5],
}

impl Delays {
    fn of(mut all: Vec<u64>) -> Option<Delays> {
        all.sort_unstable();
        let count = Some(all.len()).filter(|&count| count > 0)?;
        let percentiles = PER_MILLE.map(|part| all[(count * part).div_ceil(1000) - 1]);
        Some(Delays { count, percentiles })
    }
}

pub fn page(mut trace: Trace, title: &str) -> String {
    let notes: Vec<String> = trace.notes();
    let labels: &mut IndexSet<Label> = &mut trace.labels;
    let lane_of: HashMap<u64, usize> = trace.lanes.keys().map(|key| key.1).zip(0..).collect();

    let mut packed: Vec<u8> = Vec::new();
    let mut lanes: Vec<LaneSizes> = Vec::new();
    let mut by_label: BTreeMap<usize, SiteTimes> = BTreeMap::new();
    let mut delays: Vec<u64> = Vec::new();
    for (index, ((is_m, _), mut lane)) in trace.lanes.into_iter().enumerate() {
        lane.marks.sort_by_key(|mark| mark.start);
        pack(&mut packed, &lane.marks, &lane_of);
        let mut rows: Vec<Vec<(Slice, u64)>> = stack(lane.slices);
        add_stacks(&mut rows, lane.sightings, labels);
        for row in &rows {
            pack(&mut packed, row.iter().map(|(slice, _)| slice), &lane_of);
        }
        for (slice, own_time) in rows.iter().flatten().filter(|_| is_m) {
            (by_label.entry(slice.label).or_default()).add(index, slice, *own_time);
            let wake = slice
                .wake
                .filter(|_| labels[slice.label].kind != "blocking");
            delays.extend(wake.and_then(|wake| slice.start.checked_sub(wake.0)));
        }
        lanes.push(LaneSizes {
            name: lane.name,
            is_p: !is_m,
            marks: lane.marks.len(),
            rows: rows.iter().map(Vec::len).collect(),
        });
    }
    let mut sites: HashMap<(&str, &str, &str), SiteTimes> = HashMap::new();
    for (label, times) in by_label {
        let (label, function) = (&labels[label], &*labels[label].caught.function);
        let site = if function.is_empty() {
            &*label.site
        } else {
            ""
        };
        let row = sites.entry((function, site, &label.kind));
        row.or_default().merge(times);
    }
    let mut sites: Vec<SiteTimes> = sites.into_values().collect();
    sites.sort_by_key(|site| (Reverse(site.longest), site.label));

    let data: Data<'_> = Data {
        title,
        notes,
        end: trace.end,
        drops: &trace.drops,
        labels: labels.iter().collect(),
        lanes,
        sites,
        delays: Delays::of(delays),
    };
    let data: String = serde_json::to_string(&data).expect("it is only numbers and text");
    format!(
        include_str!("page/page.html"),
        style = STYLE,
        script = SCRIPT,
        // Without this character, no text can end the element that it is in.
        data = data.replace('<', "\\u003c"),
        slices = BASE64_STANDARD.encode(packed),
    )
}

impl SiteTimes {
    fn add(&mut self, lane: usize, slice: &Slice, own_time: u64) {
        self.merge(SiteTimes {
            count: 1,
            total: own_time,
            longest: own_time,
            label: slice.label,
            lane,
            start: slice.start,
            end: slice.end,
        });
    }

    fn merge(&mut self, other: SiteTimes) {
        let (count, total) = (
            self.count + other.count,
            self.total.saturating_add(other.total),
        );
        if self.count == 0 || other.longest > self.longest {
            *self = other;
        }
        (self.count, self.total) = (count, total);
    }
}

/// Gives each long poll a label with the stack at which it stayed longest.
fn add_stacks(
    rows: &mut [Vec<(Slice, u64)>],
    mut all: Vec<Sighting>,
    labels: &mut IndexSet<Label>,
) {
    all.sort_by_key(|&(_, held, _)| Reverse(held));
    let mut done = HashSet::new();
    for (at, _, caught) in all {
        let innermost = rows.iter().enumerate().rev().find_map(|(depth, row)| {
            let index = row.partition_point(|it| it.0.end < at);
            (row.get(index)?.0.start <= at).then_some((depth, index))
        });
        if let Some((depth, index)) = innermost.filter(|&place| done.insert(place)) {
            let slice = &mut rows[depth][index].0;
            let plain = labels[slice.label].clone();
            slice.label = labels.insert_full(Label { caught, ..plain }).0;
        }
    }
}

/// Sorts slices into rows in which none overlap, each below the one that it is nested in. Each
/// comes with the time that is its own.
fn stack(mut slices: Vec<Slice>) -> Vec<Vec<(Slice, u64)>> {
    slices.sort_by_key(|slice| (slice.start, Reverse(slice.end)));
    let mut rows: Vec<Vec<(Slice, u64)>> = vec![Vec::new()];
    for slice in slices {
        let is_free = |row: &Vec<(Slice, u64)>| row.last().is_none_or(|it| it.0.end <= slice.start);
        let depth: usize = rows.iter().position(is_free).unwrap_or(rows.len());
        if depth == MOST_ROWS {
            continue;
        }
        rows.resize_with(rows.len().max(depth + 1), Vec::new);
        let length: u64 = slice.end - slice.start;
        if let Some((_, own_time)) = rows[..depth].last_mut().and_then(|row| row.last_mut()) {
            *own_time = own_time.saturating_sub(length);
        }
        rows[depth].push((slice, length));
    }
    rows
}

fn pack<'a>(
    packed: &mut Vec<u8>,
    row: impl IntoIterator<Item = &'a Slice>,
    lane_of: &HashMap<u64, usize>,
) {
    let mut previous: u64 = 0;
    for slice in row {
        let (woken_on, waited): (u64, u64) = (slice.wake)
            .and_then(|(at, tid)| Some((*lane_of.get(&tid)?, slice.start.checked_sub(at)?)))
            .map_or((0, 0), |(lane, waited)| (lane as u64 + 1, waited));
        let p: u64 = slice.p.map_or(0, |p| u64::from(p) + 1);
        for mut number in [
            slice.start - std::mem::replace(&mut previous, slice.start),
            slice.end - slice.start,
            slice.label as u64,
            slice.task,
            2 * p + u64::from(slice.unfinished),
            woken_on,
            waited,
        ] {
            while number >= 0x80 {
                packed.push(number as u8 | 0x80);
                number >>= 7;
            }
            packed.push(number as u8);
        }
    }
}
