//! From pairs of samples to ratios, and how they stand against the targets for the shapes.

use crate::report::{duration, three_digits};
use crate::shape::{Figure, Sample, Shape};

/// A point whose upper quartile is under this loses beyond the noise.
const LEAST_UPPER_QUARTILE: f64 = 0.95;
const LEAST_MEAN: f64 = 1.2;
/// No ratio counts for more than this in the mean, so that one great win cannot hide the rest.
const CAP: f64 = 3.0;

/// One shape with one amount of work.
pub struct Point {
    pub shape: &'static Shape,
    pub micros: u32,
    /// The other side's sample and gmp's, taken one right after the other.
    pub pairs: Vec<(Sample, Sample)>,
}

#[derive(Clone, Copy)]
struct Quartiles {
    lower: f64,
    median: f64,
    upper: f64,
}

impl Quartiles {
    /// Leaves out what the OS could not measure.
    fn of(values: impl Iterator<Item = f64>) -> Option<Quartiles> {
        let mut values: Vec<f64> = values.filter(|value| value.is_normal()).collect();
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

impl Point {
    fn ratios(&self, figure: Figure) -> Option<Quartiles> {
        Quartiles::of((self.pairs.iter()).map(|(other, gmp)| other.get(figure) / gmp.get(figure)))
    }

    fn is_in_mean(&self) -> bool {
        self.micros == self.shape.point
    }

    /// Each side's median, and the ratios.
    fn cells(&self, figure: Figure) -> [String; 3] {
        let other = Quartiles::of(self.pairs.iter().map(|pair| pair.0.get(figure)));
        let gmp = Quartiles::of(self.pairs.iter().map(|pair| pair.1.get(figure)));
        let [other, gmp] = [other, gmp].map(|it| it.map_or("-".into(), |it| duration(it.median)));
        [
            other,
            gmp,
            self.ratios(figure).map_or("-".into(), Quartiles::text),
        ]
    }

    fn label(&self) -> String {
        let mark = if self.is_in_mean() { '*' } else { ' ' };
        let (name, judged) = (self.shape.name, self.shape.judged.name());
        format!("{name:<20}{:>5}{mark} {judged:<5}", self.micros)
    }
}

pub fn print_heading(other: &str) {
    println!("Ratios are {other}'s figure over gmp's in each pair: the median, and the quartiles.");
    println!("Times are for each item. The point with a * counts for the mean.\n");
    print_line(
        &format!("{:<20}{:>5}  {:<5}", "", "µs", "by"),
        [other, "gmp", "wall or p99"].map(String::from),
        [other, "gmp", "CPU"].map(String::from),
    );
}

pub fn print_point(point: &Point) {
    let first = match point.shape.judged {
        Figure::Wall | Figure::Cpu => Figure::Wall,
        Figure::P99 => Figure::P99,
    };
    print_line(&point.label(), point.cells(first), point.cells(Figure::Cpu));
}

fn print_line(label: &str, [a, b, ratio]: [String; 3], [c, d, cpu_ratio]: [String; 3]) {
    println!("{label}{a:>9}{b:>9}  {ratio:<18}{c:>9}{d:>9}  {cpu_ratio}");
}

/// `shapes` is how many there are, chosen or not.
pub fn print_summary(points: &[Point], shapes: usize) {
    let judged: Vec<(&Point, Quartiles)> = (points.iter())
        .filter_map(|point| Some((point, point.ratios(point.shape.judged)?)))
        .collect();
    let verdict = |value: f64, least: f64| match value >= least {
        true => format!("at least {least}: holds"),
        false => format!("at least {least}: FAILS"),
    };

    let losses: Vec<_> = (judged.iter())
        .filter(|(_, ratios)| ratios.upper < LEAST_UPPER_QUARTILE)
        .collect();
    println!(
        "\nPoints whose upper quartile is under {LEAST_UPPER_QUARTILE}: {} of {}",
        losses.len(),
        judged.len()
    );
    for (point, ratios) in losses {
        println!("  {} {}", point.label(), ratios.text());
    }

    let with_floors: Vec<_> = (judged.iter())
        .filter_map(|(point, ratios)| Some((point, ratios, point.shape.floor?)))
        .collect();
    if !with_floors.is_empty() {
        println!("\nPoints with a target for their median");
    }
    for (point, ratios, floor) in with_floors {
        let verdict = verdict(ratios.median, floor);
        println!("  {} {:<18} {verdict}", point.label(), ratios.text());
    }

    let logs: Vec<f64> = (judged.iter())
        .filter(|(point, _)| point.is_in_mean())
        .map(|(_, ratios)| ratios.median.min(CAP).ln())
        .collect();
    if !logs.is_empty() {
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        println!(
            "\nGeometric mean of {} of the {shapes} shapes, each capped at {CAP}: {}, {}",
            logs.len(),
            three_digits(mean),
            verdict(mean, LEAST_MEAN)
        );
    }
}
