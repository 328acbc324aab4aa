//! Runs a service on both sides, each in a process of its own.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, panic, process};

use crate::bounds::{BOUNDS, Claim};
use crate::figures::{Figure, Figures};
use crate::machine::{self, Cores};
use crate::service::{Service, us};
use crate::{generate, named, on_gmp, on_tokio, shrink};

/// The first argument of a child process. The side and the case's name follow.
pub const CHILD: &str = "--child";

/// A run that outlasts its schedule by this much has hung.
const GRACE: Duration = Duration::from_secs(30);

/// Figures mean little once other processes have taken this share of the cores.
const DISTURBED: f64 = 0.08;

/// A service, under a name from which another process can make it again.
#[derive(Clone)]
pub struct Case {
    /// A seed or a fixed service's name, and then the number of each edit that has shrunk it,
    /// joined by dots.
    pub name: String,
    pub service: Service,
    claims: Vec<Claim>,
}

impl Case {
    pub fn from_name(name: &str) -> Result<Self, String> {
        if let Some((larger, edit)) = name.rsplit_once('.') {
            let mut edits = Self::from_name(larger)?.edits().into_iter();
            let case = edit.parse().ok().and_then(|edit| edits.nth(edit));
            return case.ok_or_else(|| format!("{larger} has no edit `{edit}`"));
        }
        let (service, claims) = match name.parse() {
            Ok(seed) => (generate::service(seed), Vec::new()),
            Err(_) => {
                let names: Vec<_> = named::all().iter().map(|it| it.name).collect();
                let found = named::all().into_iter().find(|it| it.name == name);
                let unknown = || format!("`{name}` is no seed, nor one of {}", names.join(", "));
                found
                    .map(|it| (it.service, it.claims))
                    .ok_or_else(unknown)?
            }
        };
        Ok(Self {
            name: name.into(),
            service,
            claims: [&BOUNDS[..], &claims].concat(),
        })
    }

    /// The cases that are one edit smaller.
    pub fn edits(&self) -> Vec<Self> {
        let edits = shrink::edits(&self.service).into_iter().enumerate();
        let case = |(index, service)| Self {
            name: format!("{}.{index}", self.name),
            service,
            claims: BOUNDS.into(),
        };
        edits.map(case).collect()
    }
}

/// The whole of a child process.
pub fn child(side: &str, name: &str) -> Result<(), String> {
    let service: &Service = Box::leak(Box::new(Case::from_name(name)?.service));
    machine::die_after(service.schedule().end + GRACE);
    // A runtime would catch a task's panic, and the figures would only look odd.
    panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        process::abort();
    }));
    let figures = match side {
        "gmp" => on_gmp::run(service),
        _ => on_tokio::run(service),
    };
    let text = figures.to_string();
    let written = std::io::stdout().write_all(text.as_bytes());
    written.map_err(|error| error.to_string())?;
    machine::exit()
}

/// One run on tokio, and one on the side that is judged.
pub struct Trial {
    case: Case,
    side: &'static str,
    tokio: Figures,
    ours: Figures,
    /// The larger share of the cores that other processes took during either run.
    pub others: f64,
}

impl Trial {
    /// Fails if a run crashes or hangs.
    pub fn run(case: &Case, side: &'static str, cores: &Cores) -> Result<Self, String> {
        let (tokio, before) = cores.share_of_others(|| run_child("tokio", case));
        let (ours, after) = cores.share_of_others(|| run_child(side, case));
        Ok(Self {
            case: case.clone(),
            side,
            tokio: tokio?,
            ours: ours?,
            others: before.max(after),
        })
    }

    pub fn was_disturbed(&self) -> bool {
        self.others > DISTURBED
    }

    /// Each claim that is broken, and how.
    pub fn breaches(&self) -> Vec<(Claim, String)> {
        let breach = |claim: &Claim| {
            let how = claim.broken(&self.case.service, &self.tokio, &self.ours)?;
            Some((*claim, how))
        };
        self.case.claims.iter().filter_map(breach).collect()
    }

    pub fn both_served_messages(&self) -> bool {
        self.tokio.sum(Figure::Done) > 0 && self.ours.sum(Figure::Done) > 0
    }
}

fn run_child(side: &str, case: &Case) -> Result<Figures, String> {
    let failed = |why: String| format!("{} on {side}: {why}\n{}", case.name, case.service);
    let output = env::current_exe().and_then(|program| {
        Command::new(program)
            .args([CHILD, side, &case.name])
            .env("GMP_MAXPROCS", case.service.workers.to_string())
            .stderr(Stdio::inherit())
            .output()
    });
    let output = output.map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(format!("it hung or crashed, {}", output.status)));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    text.parse().map_err(failed)
}

/// The figures of both sides, as a table.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Figure::*;
        let count: fn(u64) -> String = |count| count.to_string();
        let time: fn(u64) -> String = |time| format!("{:.1?}", us(time));
        let of_each_part = [
            ("longest wait", Wait, Some(JudgedWait), time),
            ("messages done", Done, Some(JudgedDone), count),
            ("work", Work, Some(JudgedWork), time),
            ("most half done", UnderWay, None, count),
            ("calls, judged", Calls, None, count),
            ("timeouts, judged", Timeouts, None, count),
        ];
        let of_all = [
            ("most tasks", Tasks, Some(JudgedTasks), count),
            ("threads that polled", Threads, None, count),
            ("peak KiB", Memory, None, count),
        ];
        let service = &self.case.service;
        let rows = (0..service.parts().count())
            .flat_map(|part| of_each_part.map(|row| (service.part_name(part), part, row)))
            .chain(of_all.map(|row| ("all".into(), 0, row)));
        let heading = "(judged time in brackets)";
        writeln!(f, "    {heading:<30}{:>22}{:>22}", "tokio", self.side)?;
        for (name, part, (label, figure, judged, show)) in rows {
            let sides = [&self.tokio, &self.ours];
            if sides.iter().all(|side| side.of_part(figure, part) == 0) {
                continue;
            }
            write!(f, "    {name:<10}{label:<20}")?;
            for side in sides {
                let mut cell = show(side.of_part(figure, part));
                if let Some(judged) = judged {
                    write!(cell, " ({})", show(side.of_part(judged, part)))?;
                }
                write!(f, "{cell:>22}")?;
            }
            writeln!(f)?;
        }
        let percent = 100.0 * self.others;
        writeln!(f, "    other processes took {percent:.0}% of the cores")
    }
}
