//! The ratios as an SVG bar chart.
//!
//! Bars start at 1 on a logarithmic axis, so a loss is as long as a win by the same factor.
//! All text comes from this benchmark and holds no markup, so none is escaped.

use crate::options::Options;
use crate::report::{self, Row};
use crate::suites::Suite;
use crate::workload::Kind;

const WIDTH: f64 = 900.0;
const LINE: f64 = 22.0;
const MARGIN: f64 = 20.0;
const TOKIO_COLUMN: f64 = 400.0;
const GMP_COLUMN: f64 = 470.0;
/// The axis leaves room at both ends for the label of the longest bar.
const AXIS_LEFT: f64 = 530.0;
const AXIS_RIGHT: f64 = 835.0;

const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#1f2328}\
    .bold{font-weight:600}.title{font-size:17px;font-weight:600}.faint{fill:#59636e}\
    .win{fill:#0a7ea4}.loss{fill:#d1530b}";

struct Bar {
    title: String,
    tokio: String,
    gmp: String,
    ratio: Option<f64>,
    class: &'static str,
}

struct Chart {
    elements: Vec<String>,
    /// The baseline of the line being drawn.
    y: f64,
}

pub fn draw(rows: &[Row], options: &Options) -> String {
    let caption = options.caption();
    let mut chart: Chart = Chart {
        elements: Vec::new(),
        y: 32.0,
    };
    let title: &str = "gmp against tokio 1.55: tokio's figure over gmp's";
    chart.text(MARGIN, "start", "title", title);
    chart.y += LINE;
    let legend: String = format!("Above 1×, gmp wins. Logarithmic axes. {caption}");
    chart.text(MARGIN, "start", "faint", &legend);

    let (counted, others): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.figure.kind != Kind::Cost);
    let bar = |row: &Row| Bar {
        title: match options.suite {
            Suite::Micro => row.figure.title.into(),
            _ => format!("{}: {}", row.name, row.figure.title),
        },
        tokio: row.medians[0].clone(),
        gmp: row.medians[1].clone(),
        ratio: row.ratio.map(|ratio| ratio.median),
        class: "plain",
    };
    let means = report::means(rows, options.suite.mean().cap).into_iter();
    let means = means.map(|(title, _, mean)| Bar {
        title: title.into(),
        tokio: String::new(),
        gmp: String::new(),
        ratio: Some(mean),
        class: "bold",
    });
    let sections: [(&str, Vec<Bar>); 2] = [
        (
            "Time for each operation",
            counted.into_iter().map(bar).chain(means).collect(),
        ),
        ("Outside the mean", others.into_iter().map(bar).collect()),
    ];
    for (heading, bars) in sections.iter().filter(|(_, bars)| !bars.is_empty()) {
        chart.section(heading, bars);
    }

    let height: f64 = chart.y + MARGIN;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         viewBox='0 0 {WIDTH} {height}' role='img'>\n<title>{title}</title>\n\
         <style>{STYLE}</style>\n<rect width='100%' height='100%' rx='6' fill='#fff'/>\n\
         {}\n</svg>\n",
        chart.elements.join("\n")
    )
}

impl Chart {
    /// Draws a group of bars on an axis of their own.
    fn section(&mut self, heading: &str, bars: &[Bar]) {
        let ratios = || bars.iter().filter_map(|bar| bar.ratio);
        let least: f64 = ratios().fold(1.0, f64::min);
        let most: f64 = ratios().fold(2.0, f64::max);
        let place = |ratio: f64| -> f64 {
            AXIS_LEFT + (AXIS_RIGHT - AXIS_LEFT) * (ratio / least).ln() / (most / least).ln()
        };

        self.y += 2.0 * LINE;
        self.text(MARGIN, "start", "bold", heading);
        self.text(TOKIO_COLUMN, "end", "bold", "tokio");
        self.text(GMP_COLUMN, "end", "bold", "gmp");
        let steps: &[f64] = if most / least > 200.0 {
            &[1.0]
        } else {
            &[1.0, 3.0]
        };
        let ticks = (-3..6).flat_map(|power| steps.iter().map(move |it| it * 10f64.powi(power)));
        for tick in ticks.filter(|tick| (least..=most).contains(tick)) {
            let (x, top, length): (f64, f64, f64) =
                (place(tick), self.y + 6.0, LINE * bars.len() as f64);
            let colour: &str = if tick == 1.0 { "#59636e" } else { "#e4e8ec" };
            self.elements.push(format!(
                "<path d='M{x:.1} {top}v{length}' stroke='{colour}'/>"
            ));
            self.text(x, "middle", "faint", &format!("{}×", tick as f32));
        }

        for bar in bars {
            self.y += LINE;
            self.text(MARGIN, "start", bar.class, &bar.title);
            self.text(TOKIO_COLUMN, "end", "faint", &bar.tokio);
            self.text(GMP_COLUMN, "end", "faint", &bar.gmp);
            if let Some(ratio) = bar.ratio {
                self.bar(place(1.0), place(ratio), ratio, bar.class);
            }
        }
    }

    fn bar(&mut self, origin: f64, end: f64, ratio: f64, class: &str) {
        let (outcome, anchor, gap): (&str, &str, f64) = if ratio >= 1.0 {
            ("win", "start", 6.0)
        } else {
            ("loss", "end", -6.0)
        };
        self.elements.push(format!(
            "<rect class='{outcome}' x='{:.1}' y='{}' width='{:.1}' height='14'/>",
            origin.min(end),
            self.y - 12.0,
            (end - origin).abs()
        ));
        let label: String = format!("{}×", report::three_digits(ratio));
        self.text(end + gap, anchor, class, &label);
    }

    fn text(&mut self, x: f64, anchor: &str, class: &str, text: &str) {
        let y: f64 = self.y;
        self.elements.push(format!(
            "<text x='{x:.1}' y='{y}' text-anchor='{anchor}' class='{class}'>{text}</text>"
        ));
    }
}
