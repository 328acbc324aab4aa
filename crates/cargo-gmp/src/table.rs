//! The two sides' figures, side by side.

use crate::measure::Run;

struct Figure {
    title: &'static str,
    /// A figure that some run lacks gets no line.
    read: fn(&Run) -> Option<f64>,
    show: fn(f64) -> String,
    more_is_better: bool,
}

const FIGURES: [Figure; 6] = [
    Figure {
        title: "requests/s",
        read: Run::request_rate,
        show: whole,
        more_is_better: true,
    },
    Figure {
        title: "CPU per request",
        read: |run| {
            let requests: f64 =
                run.request_rate().filter(|rate| *rate > 0.0)? * run.wall.as_secs_f64();
            Some(run.exit.cpu.as_secs_f64() / requests)
        },
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "wall time",
        read: |run| Some(run.wall.as_secs_f64()),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "CPU time",
        read: |run| Some(run.exit.cpu.as_secs_f64()),
        show: seconds,
        more_is_better: false,
    },
    Figure {
        title: "peak memory",
        read: |run| Some(run.exit.peak_bytes as f64),
        show: |bytes| format!("{:.1} MiB", bytes / (1024.0 * 1024.0)),
        more_is_better: false,
    },
    Figure {
        title: "context switches",
        read: |run| Some(run.exit.context_switches as f64),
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

/// Each side needs at least one run.
pub fn print(tokio: &[Run], gmp: &[Run]) {
    print_line(["", "tokio", "spread", "gmp", "spread", "ratio", ""]);
    for Figure {
        title,
        read,
        show,
        more_is_better,
    } in FIGURES
    {
        let spread = |runs: &[Run]| runs.iter().map(read).collect::<Option<_>>().map(Spread::of);
        let (Some(on_tokio), Some(on_gmp)) = (spread(tokio), spread(gmp)) else {
            continue;
        };
        let gain: String = if more_is_better {
            ratio(&on_gmp, &on_tokio)
        } else {
            ratio(&on_tokio, &on_gmp)
        };
        print_line([
            title,
            &show(on_tokio.median),
            &on_tokio.percent(),
            &show(on_gmp.median),
            &on_gmp.percent(),
            &gain,
            if overlap(&on_tokio, &on_gmp) {
                "runs overlap"
            } else {
                ""
            },
        ]);
    }
    println!(
        "\nRuns on each side: {}. Figures are medians, and spread is half the range of the runs.\n\
         A ratio above 1 favours gmp.",
        tokio.len()
    );
}

fn ratio(above: &Spread, below: &Spread) -> String {
    match above.median / below.median {
        ratio if ratio.is_finite() => format!("{ratio:.2}"),
        _ => "-".into(),
    }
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
        assert_eq!(ratio(&odd, &even), "2.00");
        assert!(!overlap(&odd, &even) && !overlap(&even, &odd));
        assert!(overlap(&odd, &Spread::of(vec![9.0])));
    }

    #[test]
    fn zero_gives_no_ratio_and_one_run_no_spread() {
        let zero = Spread::of(vec![0.0, 0.0]);
        assert_eq!(ratio(&Spread::of(vec![1.0]), &zero), "-");
        assert_eq!(zero.percent(), "-");
        assert_eq!(Spread::of(vec![1.0]).percent(), "-");
    }
}
