//! From runs to medians, ratios and means, and the table that shows them.

use crate::workload::{Kind, Unit};

/// The runs of one figure on one side.
#[derive(Clone, Copy)]
pub struct Summary {
    pub median: f64,
    /// Half the distance from the best run to the worst.
    half_range: f64,
}

impl Summary {
    pub fn of(runs: impl Iterator<Item = f64>) -> Option<Summary> {
        let mut runs: Vec<f64> = runs.collect();
        runs.sort_by(f64::total_cmp);
        let half_range: f64 = (runs.last()? - runs.first()?) / 2.0;
        let median: f64 = (runs[(runs.len() - 1) / 2] + runs[runs.len() / 2]) / 2.0;
        Some(Summary { median, half_range })
    }
}

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub kind: Kind,
    pub unit: Unit,
    pub tokio: Option<Summary>,
    pub gmp: Option<Summary>,
    pub smol: Option<Summary>,
    pub go: Option<Summary>,
}

impl Row {
    /// tokio's median over gmp's, unless one of them is missing or zero.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.tokio?.median / self.gmp?.median).filter(|ratio| ratio.is_normal())
    }

    /// One side's median, with its unit.
    pub fn figure(&self, side: Option<Summary>) -> String {
        let Some(Summary { median, .. }) = side else {
            return "-".into();
        };
        match self.unit {
            Unit::Nanoseconds => duration(median),
            Unit::Bytes => format!("{median:.0} B"),
            Unit::PerSecond => format!("{median:.1}/s"),
        }
    }
}

/// The geometric means of the throughput ratios, with their titles.
pub fn means(rows: &[Row]) -> Vec<(&'static str, f64)> {
    let mean = |title: &'static str, kinds: &[Kind]| -> Option<(&'static str, f64)> {
        let counted = rows.iter().filter(|row| kinds.contains(&row.kind));
        let logs: Vec<f64> = counted.filter_map(Row::ratio).map(f64::ln).collect();
        let mean: f64 = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        (!logs.is_empty()).then_some((title, mean))
    };
    [
        mean(
            "Geometric mean of the times",
            &[Kind::Throughput, Kind::Blocking],
        ),
        mean("The same without the blocking rows", &[Kind::Throughput]),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn duration(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{} ns", three_digits(nanos)),
        ..1e6 => format!("{} µs", three_digits(nanos / 1e3)),
        _ => format!("{} ms", three_digits(nanos / 1e6)),
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals: usize = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

pub fn print_heading(heading: &str) {
    println!();
    print_line(
        "",
        heading,
        [
            "tokio",
            "spread",
            "gmp",
            "spread",
            "tokio/gmp",
            "smol",
            "Go",
        ],
    );
}

pub fn print_row(row: &Row) {
    let spread = |side: Option<Summary>| -> String {
        side.filter(|runs| runs.median > 0.0)
            .map(|runs| format!("±{:.0}%", 100.0 * runs.half_range / runs.median))
            .unwrap_or_default()
    };
    let cells: [&str; 7] = [
        &row.figure(row.tokio),
        &spread(row.tokio),
        &row.figure(row.gmp),
        &spread(row.gmp),
        &row.ratio().map_or("-".into(), three_digits),
        &row.figure(row.smol),
        &row.figure(row.go),
    ];
    print_line(row.name, row.title, cells);
}

pub fn print_means(rows: &[Row]) {
    println!();
    for (title, mean) in means(rows) {
        print_line("", title, ["", "", "", "", &three_digits(mean), "", ""]);
    }
    println!("Above 1, gmp wins. Spread is half the range of the runs, over their median.");
}

fn print_line(name: &str, title: &str, [a, b, c, d, ratio, smol, go]: [&str; 7]) {
    let line: String =
        format!("{name:<16}{title:<46}{a:>9}{b:>7}{c:>10}{d:>7}{ratio:>11}{smol:>10}{go:>10}");
    println!("{}", line.trim_end());
}
