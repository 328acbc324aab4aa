//! The suites. Each makes its cases for the rig, and takes a sample when it is run with `--here`.

#[cfg(target_os = "linux")]
mod cost;
mod micro;
mod overload;
mod package;
mod programs;
mod shapes;

use crate::options::Options;
use crate::report::Mean;
use crate::rig::Case;

#[derive(Clone, Copy, PartialEq)]
pub enum Suite {
    Micro,
    Shapes,
    Overload,
    Api,
    Libraries,
    Cost,
}

impl Suite {
    pub fn of_flag(flag: &str) -> Option<Suite> {
        match flag {
            "--shapes" => Some(Suite::Shapes),
            "--overload" => Some(Suite::Overload),
            "--api" => Some(Suite::Api),
            "--libraries" => Some(Suite::Libraries),
            "--cost" => Some(Suite::Cost),
            _ => None,
        }
    }

    pub fn default_runs(self) -> usize {
        match self {
            Suite::Micro | Suite::Overload | Suite::Api | Suite::Libraries => 5,
            Suite::Shapes => 15,
            Suite::Cost => 200,
        }
    }

    /// Of the options that only some suites have.
    pub fn takes(self, flag: &str) -> bool {
        use Suite::*;
        match flag {
            "--crowd" => self == Micro,
            "--work" => self == Shapes,
            "--steps" => matches!(self, Shapes | Overload),
            "--aside" => matches!(self, Shapes | Api | Libraries),
            "--here" => matches!(self, Micro | Shapes | Overload),
            "--built" => matches!(self, Api | Libraries | Cost),
            "--procs" | "--scale" => self != Cost,
            _ => true,
        }
    }

    pub fn mean(self) -> Mean {
        let (cap, target) = match self {
            Suite::Shapes => (3.0, Some(1.2)),
            Suite::Api => (f64::INFINITY, Some(2.5)),
            Suite::Libraries => (f64::INFINITY, Some(1.75)),
            Suite::Micro | Suite::Overload | Suite::Cost => (f64::INFINITY, None),
        };
        Mean { cap, target }
    }

    pub fn cases(self, options: &Options) -> Result<Vec<Case>, String> {
        match self {
            Suite::Micro => micro::cases(options),
            Suite::Shapes => shapes::cases(options),
            Suite::Overload => overload::cases(options),
            Suite::Api => programs::cases("api", &[], options),
            Suite::Libraries => programs::cases("libraries", &["--all-features"], options),
            #[cfg(target_os = "linux")]
            Suite::Cost => cost::cases(options),
            #[cfg(not(target_os = "linux"))]
            Suite::Cost => Err("--cost needs Linux".into()),
        }
    }

    /// Takes one sample in this process.
    pub fn sample_here(self, options: &Options) -> Result<Vec<f64>, String> {
        let sample = match self {
            Suite::Micro => micro::sample_here(options),
            Suite::Shapes => shapes::sample_here(options),
            Suite::Overload => overload::sample_here(options),
            Suite::Api | Suite::Libraries | Suite::Cost => None,
        };
        let usage =
            "--here takes --only with one Rust runtime, one full name, and one --work for a shape";
        sample.ok_or_else(|| usage.into())
    }
}
