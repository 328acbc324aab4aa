//! `cargo xtask service`: the axum service in `benches/service` under load, on tokio and on gmp.
//!
//! Each run starts the server afresh. The two sides take turns, and take turns at going first.

mod client;
pub mod cost;
mod load;
mod os;
mod server;

use std::path::PathBuf;
use std::time::Duration;

use self::load::{Load, Outcome};
use self::server::{SIDES, Server};
use crate::Result;

/// A figure's title, whether more is better, and how to get it.
type Figure = (&'static str, bool, fn(&Run) -> f64);

struct Run {
    outcome: Outcome,
    cpu: Duration,
}

const RATE: Figure = ("requests a second", true, |run| run.outcome.rate());
const RATE_FOR_CPU: Figure = ("requests for each CPU second", true, |run| {
    run.outcome.requests as f64 / run.cpu.as_secs_f64()
});
const P99: Figure = ("p99, µs", false, |run| run.outcome.p99_micros);
const OTHERS_P99: Figure = ("p99 of the others, µs", false, P99.2);
const CORE_SHARE: Figure = ("% of a core", false, |run| {
    100.0 * run.cpu.div_duration_f64(run.outcome.elapsed)
});

const SCENARIOS: [(&str, Load, &[Figure]); 4] = [
    ("json", Load::Flood("/json"), &[RATE, RATE_FOR_CPU, P99]),
    ("file", Load::Flood("/file"), &[RATE, P99]),
    ("block", Load::SomeBlock, &[RATE, OTHERS_P99]),
    ("steady", Load::Steady, &[CORE_SHARE, P99]),
];

struct Options<'a> {
    scenarios: Vec<&'a str>,
    connections: Vec<u32>,
    runs: u32,
    seconds: u32,
}

pub fn run(arguments: &[&str]) -> Result {
    let options: Options<'_> = parse(arguments)?;
    load::check_wrk()?;
    let programs: [PathBuf; 2] = server::build()?;
    println!(
        "Medians of {} interleaved runs of {} s, and half their range. Above 1, gmp wins.\n",
        options.runs, options.seconds
    );
    print_line(["", "connections", "", SIDES[0], SIDES[1], "ratio"]);
    for (name, load, figures) in SCENARIOS {
        if !options.scenarios.is_empty() && !options.scenarios.contains(&name) {
            continue;
        }
        for &connections in &options.connections {
            let mut runs: [Vec<Run>; 2] = Default::default();
            for round in 0..options.runs as usize {
                for side in [round % 2, 1 - round % 2] {
                    let server: Server = Server::start(&programs[side].join("service"))?;
                    load.apply(server.address, connections, 1)?;
                    let before: Duration = server.cpu_time()?;
                    let outcome: Outcome =
                        load.apply(server.address, connections, options.seconds)?;
                    let cpu: Duration = server.cpu_time()? - before;
                    runs[side].push(Run { outcome, cpu });
                }
            }
            for figure in figures {
                print_figure(name, connections, figure, &runs);
            }
        }
    }
    Ok(())
}

fn parse<'a>(mut arguments: &[&'a str]) -> Result<Options<'a>> {
    let mut options: Options<'a> = Options {
        scenarios: Vec::new(),
        connections: vec![64, 1000],
        runs: 3,
        seconds: 4,
    };
    while let [argument, rest @ ..] = arguments {
        arguments = rest;
        let mut number = |most| number(argument, &mut arguments, most);
        match *argument {
            "--runs" => options.runs = number(100)?,
            "--seconds" => options.seconds = number(600)?,
            "--connections" => options.connections = vec![number(10_000)?],
            name if SCENARIOS.iter().any(|scenario| scenario.0 == name) => {
                options.scenarios.push(name);
            }
            other => return Err(format!("`service` knows no {other:?}; see --help").into()),
        }
    }
    Ok(options)
}

/// Takes the value of `option` off the front of `arguments`.
fn number(option: &str, arguments: &mut &[&str], most: u32) -> Result<u32> {
    let (text, rest) = arguments.split_first().unwrap_or((&"", &[]));
    *arguments = rest;
    (text.parse().ok())
        .filter(|number| (1..=most).contains(number))
        .ok_or_else(|| format!("{option} takes a number from 1 to {most}, not {text:?}").into())
}

fn print_figure(name: &str, connections: u32, figure: &Figure, runs: &[Vec<Run>; 2]) {
    let &(title, more_is_better, read) = figure;
    let [tokio, gmp]: [(f64, String); 2] = runs.each_ref().map(|runs| {
        let mut values: Vec<f64> = runs.iter().map(read).collect();
        values.sort_by(f64::total_cmp);
        let last: usize = values.len() - 1;
        let median: f64 = (values[last / 2] + values[last.div_ceil(2)]) / 2.0;
        let spread: f64 = 50.0 * (values[last] - values[0]) / median;
        let decimals: usize = usize::from(median < 100.0);
        (median, format!("{median:.decimals$} ±{spread:>2.0}%"))
    });
    let ratio: f64 = match more_is_better {
        true => gmp.0 / tokio.0,
        false => tokio.0 / gmp.0,
    };
    let (connections, ratio): (String, String) = (connections.to_string(), format!("{ratio:.2}"));
    print_line([name, &connections, title, &tokio.1, &gmp.1, &ratio]);
}

fn print_line([name, connections, title, tokio, gmp, ratio]: [&str; 6]) {
    println!("{name:<7}{connections:>11}  {title:<29}{tokio:>13}{gmp:>13}{ratio:>8}");
}
