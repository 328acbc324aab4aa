//! The two sides' figures, side by side.

use serde_json::{Value, json};

use crate::load_report::LoadReport;
use crate::measure::Run;

struct Figure {
    title: &'static str,
    /// Its name in JSON, with the unit.
    key: &'static str,
    /// A figure that some run lacks gets no line.
    read: Read,
    show: fn(f64) -> String,
    more_is_better: bool,
}

/// Where a figure comes from.
enum Read {
    /// What one load command printed.
    Load(fn(&LoadReport) -> Option<f64>),
    Run(fn(&Run) -> Option<f64>),
}

static FIGURES: [Figure; 12] = [
    Figure {
        title: "requests/s",
        key: "requests_per_second",
        read: Read::Load(|load| load.rate),
        show: whole,
        more_is_better: true,
    },
    Figure {
        title: "latency p50",
        key: "latency_p50_seconds",
        read: Read::Load(|load| load.p50),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "latency p90",
        key: "latency_p90_seconds",
        read: Read::Load(|load| load.p90),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "latency p99",
        key: "latency_p99_seconds",
        read: Read::Load(|load| load.p99),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "slowest request",
        key: "slowest_request_seconds",
        read: Read::Load(|load| load.slowest),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "errors",
        key: "errors",
        read: Read::Load(|load| load.errors),
        show: whole,
        more_is_better: false,
    },
    Figure {
        title: "CPU per request",
        key: "cpu_per_request_seconds",
        read: Read::Run(|run| {
            // Several loads have requests of different weights.
            let [load] = &run.loads[..] else { return None };
            let requests = load.report.rate.filter(|rate| *rate > 0.0)? * run.wall.as_secs_f64();
            Some(run.cpu?.as_secs_f64() / requests)
        }),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "wall time",
        key: "wall_seconds",
        read: Read::Run(|run| Some(run.wall.as_secs_f64())),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "CPU time",
        key: "cpu_seconds",
        read: Read::Run(|run| Some(run.cpu?.as_secs_f64())),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "peak memory",
        key: "peak_memory_bytes",
        read: Read::Run(|run| Some(run.exit.peak_bytes as f64)),
        show: |bytes| format!("{:.1} MiB", bytes / (1024.0 * 1024.0)),
        more_is_better: false,
    },
    Figure {
        title: "peak threads",
        key: "peak_threads",
        read: Read::Run(|run| Some(run.peak_threads? as f64)),
        show: whole,
        more_is_better: false,
    },
    Figure {
        title: "context switches",
        key: "context_switches",
        read: Read::Run(|run| Some(run.exit.context_switches as f64)),
        show: whole,
        more_is_better: false,
    },
];

/// One figure over the runs of one side.
#[derive(Debug, PartialEq)]
struct Spread {
    least: f64,
    median: f64,
    most: f64,
    runs: usize,
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Spread {
        values.sort_by(f64::total_cmp);
        let last: usize = values.len() - 1;
        Spread {
            least: values[0],
            median: (values[last / 2] + values[last.div_ceil(2)]) / 2.0,
            most: values[last],
            runs: values.len(),
        }
    }

    fn percent(&self) -> String {
        match (self.most - self.least) / 2.0 / self.median {
            share if share.is_finite() && self.runs > 1 => format!("±{:.0}%", 100.0 * share),
            _ => "-".into(),
        }
    }
}

/// A figure that every run of both sides has.
struct Row {
    figure: &'static Figure,
    /// tokio's runs in their order, then gmp's.
    values: [Vec<f64>; 2],
    tokio: Spread,
    gmp: Spread,
}

impl Row {
    /// Above 1 if gmp did better. `None` if there is nothing to divide by.
    fn ratio(&self) -> Option<f64> {
        match self.figure.more_is_better {
            true => ratio(&self.gmp, &self.tokio),
            false => ratio(&self.tokio, &self.gmp),
        }
    }
}

/// The figures of one load, or those of the program.
struct Section {
    rows: Vec<Row>,
    /// The titles of the figures that some run lacks.
    unread: Vec<&'static str>,
}

pub struct Table {
    /// Each with its command.
    loads: Vec<(String, Section)>,
    program: Section,
    runs: usize,
}

impl Section {
    /// Of the load with this index, or else of the program.
    fn new(sides: [&[Run]; 2], load: Option<usize>) -> Section {
        let (mut rows, mut unread) = (Vec::new(), Vec::new());
        for figure in &FIGURES {
            let read = |run: &Run| match (&figure.read, load) {
                (Read::Load(read), Some(index)) => Some(read(&run.loads[index].report)),
                (Read::Run(read), None) => Some(read(run)),
                _ => None,
            };
            match sides.map(|runs| runs.iter().filter_map(read).collect::<Option<Vec<f64>>>()) {
                // The figure belongs in another section.
                [Some(none), _] if none.is_empty() => {}
                [Some(on_tokio), Some(on_gmp)] => rows.push(Row {
                    figure,
                    tokio: Spread::of(on_tokio.clone()),
                    gmp: Spread::of(on_gmp.clone()),
                    values: [on_tokio, on_gmp],
                }),
                _ => unread.push(figure.title),
            }
        }
        Section { rows, unread }
    }

    fn print(&self) {
        for row @ Row {
            figure, tokio, gmp, ..
        } in &self.rows
        {
            let is_constant = tokio.least == gmp.most && tokio.most == gmp.least;
            print_line([
                figure.title,
                &(figure.show)(tokio.median),
                &tokio.percent(),
                &(figure.show)(gmp.median),
                &gmp.percent(),
                &row.ratio()
                    .map_or("-".into(), |ratio| format!("{ratio:.2}")),
                if overlap(tokio, gmp) && !is_constant {
                    "runs overlap"
                } else {
                    ""
                },
            ]);
        }
    }
}

impl Table {
    /// Each side needs at least one run, and each run a report for each of `commands`.
    pub fn new(tokio: &[Run], gmp: &[Run], commands: &[String]) -> Table {
        let load = |(index, command): (usize, &String)| {
            (command.clone(), Section::new([tokio, gmp], Some(index)))
        };
        Table {
            loads: commands.iter().enumerate().map(load).collect(),
            program: Section::new([tokio, gmp], None),
            runs: tokio.len(),
        }
    }

    pub fn print(&self) {
        print_line(["", "tokio", "spread", "gmp", "spread", "ratio", ""]);
        let is_mixed = self.loads.len() > 1;
        for ((command, section), number) in self.loads.iter().zip(1..) {
            if is_mixed {
                println!("\nLoad {number}: {command}");
            }
            section.print();
        }
        if is_mixed {
            println!("\nThe server, under all loads");
        }
        self.program.print();
        println!(
            "\nRuns on each side: {}. Figures are medians, and spread is half the range of the runs.\n\
             A ratio above 1 favours gmp.",
            self.runs
        );
    }

    /// What a reader of the figures has to know about them.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for ((_, Section { rows, unread }), number) in self.loads.iter().zip(1..) {
            let which = match self.loads.len() {
                1 => String::new(),
                _ => format!("Load {number}: "),
            };
            if !unread.is_empty() {
                warnings.push(format!(
                    "{which}Left out, since the load's output does not give them in every run: {}. \
                     compare reads the report of one `wrk --latency`, `oha --no-tui`, `hey` or `ab`.",
                    unread.join(", ")
                ));
            }
            let errors = rows.iter().find(|row| row.figure.key == "errors");
            if let Some(row) = errors.filter(|row| row.tokio.most + row.gmp.most > 0.0) {
                let [tokio, gmp] = row.values.each_ref().map(|runs| runs.iter().sum::<f64>());
                warnings.push(format!(
                    "{which}Requests failed: in all, {tokio} on tokio and {gmp} on gmp. \
                     The other figures may count them, or leave them out."
                ));
            }
        }
        warnings
    }

    /// An object with a key for each figure of the program, and for those of a sole load.
    pub fn figures_json(&self) -> Value {
        match &self.loads[..] {
            [(_, load)] => to_json(load.rows.iter().chain(&self.program.rows)),
            _ => to_json(&self.program.rows),
        }
    }

    pub fn loads_json(&self) -> Value {
        let load = |(command, section): &(String, Section)| json!({ "command": command, "figures": to_json(&section.rows) });
        self.loads.iter().map(load).collect()
    }
}

fn to_json<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Value {
    let figure = |row: &Row| {
        let value = json!({
            "tokio": { "median": row.tokio.median, "runs": row.values[0] },
            "gmp": { "median": row.gmp.median, "runs": row.values[1] },
            "ratio": row.ratio(),
            "runs_overlap": overlap(&row.tokio, &row.gmp),
        });
        (row.figure.key, value)
    };
    rows.into_iter().map(figure).collect()
}

fn ratio(above: &Spread, below: &Spread) -> Option<f64> {
    Some(above.median / below.median).filter(|ratio| ratio.is_finite())
}

fn overlap(a: &Spread, b: &Spread) -> bool {
    a.least <= b.most && b.least <= a.most
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.1} µs", seconds * 1e6),
        0.001..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

fn whole(count: f64) -> String {
    format!("{count:.0}")
}

fn print_line([title, a, b, c, d, ratio, remark]: [&str; 7]) {
    let line: String = format!("{title:<17}{a:>11}{b:>8}{c:>12}{d:>8}{ratio:>8}  {remark}");
    println!("{}", line.trim_end());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_medians_with_half_their_range() {
        let odd = Spread::of(vec![30.0, 8.0, 10.0]);
        let even = Spread::of(vec![4.0, 1.0, 7.0, 6.0]);
        assert_eq!((odd.median, odd.percent().as_str()), (10.0, "±110%"));
        assert_eq!((even.median, even.percent().as_str()), (5.0, "±60%"));
        assert_eq!(ratio(&odd, &even), Some(2.0));
        assert!(!overlap(&odd, &even) && !overlap(&even, &odd));
        assert!(overlap(&odd, &Spread::of(vec![9.0])));
    }

    #[test]
    fn zero_gives_no_ratio_and_one_run_no_spread() {
        let zero = Spread::of(vec![0.0, 0.0]);
        assert_eq!(ratio(&Spread::of(vec![1.0]), &zero), None);
        assert_eq!(zero.percent(), "-");
        assert_eq!(Spread::of(vec![1.0]).percent(), "-");
    }
}
