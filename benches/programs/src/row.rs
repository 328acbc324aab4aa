//! What a row is, where it runs, and the command line by which `versus` takes a sample.

use std::pin::Pin;
use std::process::{self, ExitCode};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, thread};

use tokio::runtime::{Builder, Runtime};

use crate::laps::{Laps, P99, TIMES};

/// No sample comes near this, unless it hangs.
const PATIENCE: Duration = Duration::from_secs(60);

static WORKERS: OnceLock<usize> = OnceLock::new();

pub type Body = fn(Laps) -> Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// A task of a multi-thread runtime.
    Task,
    /// The root future of one.
    Main,
    /// The root future of a `current_thread` runtime.
    One,
    /// A plain thread, where the body awaits nothing and builds what runtime it needs.
    Thread,
}

/// One operation, with the places that it is timed in. Its body panics if a result is wrong.
pub struct Row {
    pub name: &'static str,
    pub places: &'static [Place],
    /// The least ratio in each place. Zero is none.
    pub targets: &'static [f64],
    pub body: Body,
}

/// `"name" in Task, One = 2.0 => |laps| future;`, where `= 2.0` is the target in that place.
#[macro_export]
macro_rules! rows {
    ($($name:literal in $($place:ident $(= $target:literal)?),+ => $body:expr;)*) => {
        pub const ROWS: &[$crate::row::Row] = &[$($crate::row::Row {
            name: $name,
            places: &[$($crate::row::Place::$place),+],
            targets: &[$([$($target,)? 0.0][0]),+],
            body: |laps| Box::pin($crate::row::apply($body, laps)),
        }),*];
    };
}

/// Gives a closure in [`rows!`] the type of its parameter.
pub fn apply<F>(body: impl FnOnce(Laps) -> F, laps: Laps) -> F {
    body(laps)
}

pub fn workers() -> usize {
    *WORKERS.get().expect("set by `main`")
}

pub fn multi_thread() -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(workers()).enable_all();
    builder.build().expect("the runtime starts")
}

pub fn current_thread() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_all().build().expect("the runtime starts")
}

impl Place {
    fn name(self) -> &'static str {
        match self {
            Place::Task => "task",
            Place::Main => "main",
            Place::One => "one",
            Place::Thread => "thread",
        }
    }

    fn run(self, mut body: Pin<Box<dyn Future<Output = ()> + Send>>) {
        match self {
            Place::Task => multi_thread().block_on(async { tokio::spawn(body).await.unwrap() }),
            Place::Main => multi_thread().block_on(body),
            Place::One => current_thread().block_on(body),
            Place::Thread => {
                let mut cx = std::task::Context::from_waker(std::task::Waker::noop());
                assert!(body.as_mut().poll(&mut cx).is_ready());
            }
        }
    }
}

/// With `--list`, prints each row's name, its target, and whether it is kept aside. With a name,
/// the workers and a scale, prints a sample's wall time, CPU time and p99, one a line.
///
/// Every third of the operations without a target is kept aside, so add new ones at the end.
pub fn main(tables: &[&[Row]], sample: Duration) -> ExitCode {
    let mut all = Vec::new();
    for table in tables {
        let mut plain = 0;
        for row in *table {
            let has_target = row.targets.iter().any(|target| *target > 0.0);
            plain += u32::from(!has_target);
            for (place, target) in row.places.iter().zip(row.targets) {
                let name = format!("{}@{}", row.name, place.name());
                all.push((name, target, !has_target && plain % 3 == 0, place, row.body));
            }
        }
    }
    let arguments: Vec<String> = env::args().skip(1).collect();
    if arguments == ["--list"] {
        for (name, target, aside, ..) in all {
            println!("{name} {target} {aside}");
        }
        return ExitCode::SUCCESS;
    }
    let chosen = <[String; 3]>::try_from(arguments)
        .ok()
        .and_then(|[name, workers, scale]| {
            let (.., place, body) = all.into_iter().find(|it| it.0 == name)?;
            Some((place, body, workers.parse().ok()?, scale.parse().ok()?))
        });
    let Some((place, body, workers, scale)) = chosen else {
        eprintln!("error: give --list, or a name from that list, the workers and a scale");
        return ExitCode::FAILURE;
    };
    WORKERS.get_or_init(|| workers);
    thread::spawn(move || {
        thread::sleep(PATIENCE + sample.mul_f64(scale) * 2);
        eprintln!("error: the sample hangs");
        process::exit(1);
    });
    place.run(body(Laps::new(sample.mul_f64(scale))));
    let (wall, cpu) = TIMES.get().expect("the row has run all its laps");
    println!("{wall}\n{cpu}\n{}", P99.get().unwrap_or(&0.0));
    ExitCode::SUCCESS
}
