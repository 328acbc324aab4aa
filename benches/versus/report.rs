//! From samples to medians, ratios and means, and the table that shows them.

use crate::rig::Figure;
use crate::sides::Side;
use crate::workload::{Kind, Unit};

/// A row whose upper quartile is under this loses beyond the noise.
const LEAST_UPPER_QUARTILE: f64 = 0.95;

/// How a suite's ratios are averaged.
#[derive(Clone, Copy)]
pub struct Mean {
    /// No ratio counts for more than this, so that one great win cannot hide the rest.
    pub cap: f64,
    pub target: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Quartiles {
    lower: f64,
    pub median: f64,
    upper: f64,
}

impl Quartiles {
    /// Leaves out what was not measured.
    fn of(values: impl Iterator<Item = f64>) -> Option<Quartiles> {
        let mut values: Vec<f64> = values.filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        let at = |fraction: f64| {
            let rank = last as f64 * fraction;
            let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        };
        Some(Quartiles {
            lower: at(0.25),
            median: at(0.5),
            upper: at(0.75),
        })
    }

    fn text(self) -> String {
        let [lower, median, upper] = [self.lower, self.median, self.upper].map(three_digits);
        format!("{median} ({lower}-{upper})")
    }
}

pub struct Row {
    pub name: String,
    pub figure: Figure,
    /// The medians of tokio or the baseline, and of gmp, with their unit.
    pub medians: [String; 2],
    /// Of the two samples of each round. Above 1, gmp wins.
    pub ratio: Option<Quartiles>,
    cpu_ratio: Option<Quartiles>,
    /// The medians of any further sides.
    beside: String,
}

impl Row {
    pub fn new(name: &str, figure: Figure, other: Side, samples: &[(Side, Vec<f64>)]) -> Row {
        let values = |wanted: Side, index: usize| {
            let of_side = samples.iter().filter(move |(side, _)| *side == wanted);
            of_side.filter_map(move |(_, figures)| figures.get(index).copied())
        };
        let median = |side| {
            Some(amount(
                Quartiles::of(values(side, figure.index))?.median,
                figure.unit,
            ))
        };
        let ratio = |index: usize, unit: Unit| {
            let pairs = values(other, index).zip(values(Side::Gmp, index));
            let ratios = pairs.map(|(other, gmp)| match unit {
                Unit::Rate => gmp / other,
                _ => other / gmp,
            });
            Quartiles::of(ratios.filter(|ratio| ratio.is_normal()))
        };
        let further = [Side::Smol, Side::Go, Side::Floor].into_iter();
        Row {
            name: name.into(),
            figure,
            medians: [other, Side::Gmp].map(|side| median(side).unwrap_or("-".into())),
            ratio: ratio(figure.index, figure.unit),
            cpu_ratio: (figure.cpu).and_then(|index| ratio(index, Unit::Nanoseconds)),
            beside: further
                .filter_map(|side| Some(format!("; {} {}", side.name(), median(side)?)))
                .collect(),
        }
    }
}

fn amount(value: f64, unit: Unit) -> String {
    match (unit, value) {
        (Unit::Nanoseconds, 0.0) => "-".into(),
        (Unit::Nanoseconds, ..1e3) => format!("{} ns", three_digits(value)),
        (Unit::Nanoseconds, ..1e6) => format!("{} µs", three_digits(value / 1e3)),
        (Unit::Nanoseconds, _) => format!("{} ms", three_digits(value / 1e6)),
        (Unit::Bytes, ..1e6) => format!("{value:.0} B"),
        (Unit::Bytes, _) => format!("{:.0} MiB", value / f64::from(1 << 20)),
        (Unit::PerSecond | Unit::Rate, _) => format!("{value:.1}/s"),
        (Unit::Count, _) => three_digits(value),
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals: usize = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

pub fn print_heading(other: Side) {
    println!("Figures are medians, and times are for each item. Above 1, gmp wins: a ratio is the");
    println!(
        "median of those of each round, with their quartiles. A row with a * counts for the mean.\n"
    );
    print_line("", [other.name(), "gmp", "ratio", "CPU ratio"], "");
}

pub fn print_row(row: &Row) {
    let [ratio, cpu] = [row.ratio, row.cpu_ratio].map(|it| it.map_or("-".into(), Quartiles::text));
    let mark = if row.figure.kind == Kind::Cost {
        ""
    } else {
        " *"
    };
    let aside = if row.figure.aside { ", kept aside" } else { "" };
    print_line(
        &format!("{}{mark}", row.name),
        [&row.medians[0], &row.medians[1], &ratio, &cpu],
        &format!("{}{aside}{}", row.figure.title, row.beside),
    );
}

fn print_line(name: &str, [other, gmp, ratio, cpu]: [&str; 4], note: &str) {
    let line = format!("{name:<40}{other:>9}{gmp:>10}  {ratio:<18}{cpu:<18}{note}");
    println!("{}", line.trim_end());
}

/// The geometric means, each with its title and its number of rows.
pub fn means(rows: &[Row], cap: f64) -> Vec<(&'static str, usize, f64)> {
    let mean = |title, ratio: fn(&Row) -> Option<Quartiles>| {
        let counted = rows.iter().filter(|row| row.figure.kind != Kind::Cost);
        let logs: Vec<f64> = (counted.filter_map(ratio))
            .map(|ratio| ratio.median.min(cap).ln())
            .collect();
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        (title, logs.len(), mean)
    };
    let all = mean("Geometric mean", |row| row.ratio);
    let parts = [
        mean("The same without the blocking rows", |row| {
            row.ratio.filter(|_| row.figure.kind != Kind::Blocking)
        }),
        mean("The same of those kept aside", |row| {
            row.ratio.filter(|_| row.figure.aside)
        }),
    ];
    let parts = parts.into_iter().filter(|part| part.1 < all.1);
    let cpu = mean("The same of the CPU times", |row| row.cpu_ratio);
    let means = [all].into_iter().chain(parts).chain([cpu]);
    means.filter(|mean| mean.1 > 0).collect()
}

pub fn print_summary(rows: &[Row], mean: Mean) {
    let verdict = |value: f64, least: f64| match value >= least {
        true => format!("at least {least}: holds"),
        false => format!("at least {least}: FAILS"),
    };
    let compared = || rows.iter().filter_map(|row| Some((row, row.ratio?)));

    let losses = compared().filter(|(_, ratio)| ratio.upper < LEAST_UPPER_QUARTILE);
    print_list(
        &format!("Rows whose upper quartile is under {LEAST_UPPER_QUARTILE}"),
        losses.map(|(row, ratio)| (row, ratio, row.figure.title.into())),
    );
    let targets = compared()
        .filter_map(|(row, ratio)| Some((row, ratio, verdict(ratio.median, row.figure.target?))));
    print_list("Rows with a target for their median", targets);
    println!();
    if mean.cap.is_finite() {
        println!("Each ratio counts for at most {}.", mean.cap);
    }
    let mut target = mean.target;
    for (title, count, value) in means(rows, mean.cap) {
        let verdict = target.take().map(|least| verdict(value, least));
        let line = format!("{title}, {count} rows: {}", three_digits(value));
        println!(
            "{line}{}",
            verdict.map_or(String::new(), |it| format!(", {it}"))
        );
    }
}

/// Prints nothing if there are no rows.
fn print_list<'a>(heading: &str, rows: impl Iterator<Item = (&'a Row, Quartiles, String)>) {
    for (index, (row, ratio, note)) in rows.enumerate() {
        if index == 0 {
            println!("\n{heading}:");
        }
        println!("  {:<40}{:<18}{note}", row.name, ratio.text());
    }
}
