//! The project's chores. Each command has a file; `cargo` and `bounded` start their processes.

mod attach;
mod bounded;
mod cargo;
mod conformance;
mod cross;
mod drift;
mod ecosystem;
mod ecosystem_apps;
mod ecosystem_files;
mod ecosystem_recipe;
mod ecosystem_suites;
mod features;
mod files;
mod floors;
mod gauge;
mod loom;
mod mutate;
mod sanitize;
mod soak;
mod tool;
mod toolchain;
mod twin;

use std::env;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask COMMAND

conformance [PREFIX]...   Run tokio's own tests on gmp: all, or the files that start so.
    --min-percent N       Fail if fewer pass.
    --timeout SECONDS     The time for one file, 45 by default.
    --tokio               Run them on the real tokio.
    --stable, --unstable  Only those without, or those with, `--cfg tokio_unstable`.
drift                     List the features, items and tests of the newest tokio that gmp lacks.
    --since VERSION       List the tests that are new since this release instead.
ecosystem [NAME]...       Run the programs in ecosystem/ on gmp: all, or those named.
    --times N             Run each so many times.
ecosystem --recipe        Run the README's recipe for new code.
ecosystem --suites        Run the tests of tokio-util and tokio-stream on gmp.
ecosystem --apps [NAME]...  Adopt gmp in published applications, and run their tests: all, or those named.
loom [WORD]...            Run the loom models: all, or those with a word in their path.
soak                      Run a seeded mix of work on a chaotic scheduler, and check for hangs, losses and leaks.
    --seconds N           For so long, 60 by default.
    --seed S              Count up from this seed, instead of from a random one.
    --repeat              Stay on the first seed.
    --scale               Instead: 9,000 connections for that time, ten million tasks, 1,000 runtimes.
twin                      Run seeded random programs on gmp and on tokio, and compare what they log.
    --seconds N           For so long, 60 by default. With 0, one program.
    --seed S              Count up from this seed, instead of from a random one.
    --only CLOCK          Only the programs whose clock is `paused`, or `real`.
    --explore N           Only those on the real clock, with gmp under N of the explorer's schedules.
    --keep-going          Go on after a difference.
    --gmp FOLDER          Test this checkout of gmp instead.
twin --load               On Linux, run seeded services under load on both, and check gmp's bounds.
    --seconds N, --seed S, --keep-going, --gmp FOLDER  As above.
    --shrink SECONDS      Shrink a service that breaks a bound for so long, 120 by default.
    --named               Instead: run the fixed services, and print their figures.
    --show CASE           Instead: the same for one seed, shrunken seed or fixed service.
    --list N              Instead: print the services of so many seeds.
    --smoke               Instead: see that every kind of part runs, and judge no time.
    --tokio               Hold tokio against itself, to see what chance alone breaks.
count [OPERATION[@WORKERS]]...  Count instructions under callgrind, and hold them to the record.
    --profile             Show gmp's instructions by function instead.
    --record              Make these counts the record.
lines [WORKLOAD]...       Find the cache lines that all Ps write, though their tasks share nothing.
ramp [--simulated]        Time how soon a burst has 64 or 192 idle workers at work, beside tokio.
quota                     As root, time quick requests beside computing under a CPU quota of one core.
                          These four need Linux on x86-64, and take `--gmp FOLDER`.
sanitize [NAME]...        Run the tests and the soak under sanitizers: address, thread, or both.
mutate [WORD]...          Break the code, and see a model or a test catch it: all ways, or those with a word.
    --check               Only check that each mutation still applies.
cross [TARGET]...         Check that gmp compiles with no warning: for these targets, or for the usual six.
cross --test TARGET [FILTER]...  Run the tests on musl, on aarch64 under QEMU, under Wine, or in Node.
attach                    As root on Linux, check who may attach, and what that leaves behind.
floors                    Check that gmp builds with the oldest version of each dependency that it allows.
features                  Check that each feature of gmp and of the shim builds alone, with no warning.";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome: Result = match arguments[..] {
        [] | ["help"] | [.., "-h" | "--help"] => {
            println!("{USAGE}");
            Ok(())
        }
        ["conformance", ref rest @ ..] => conformance::run(rest),
        ["drift"] => drift::run(None),
        ["drift", "--since", version] => drift::run(Some(version)),
        ["ecosystem", "--recipe"] => ecosystem_recipe::run(),
        ["ecosystem", "--suites"] => ecosystem_suites::run(),
        ["ecosystem", "--apps", ref names @ ..] => ecosystem_apps::run(names),
        ["ecosystem", ref rest @ ..] => ecosystem::run(rest),
        ["loom", ref words @ ..] => loom::run(words),
        ["soak", ref rest @ ..] => soak::run(rest),
        ["twin", ref rest @ ..] => twin::run(rest),
        ["count", ref rest @ ..] => gauge::count::run(rest),
        ["lines", ref rest @ ..] => gauge::lines::run(rest),
        ["ramp", ref rest @ ..] => gauge::ramp::run(rest),
        ["quota", ref rest @ ..] => gauge::quota::run(rest),
        ["sanitize", ref names @ ..] => sanitize::run(names),
        ["mutate", ref rest @ ..] => mutate::run(rest),
        ["cross", ref rest @ ..] => cross::run(rest),
        ["attach"] => attach::run(),
        ["floors"] => floors::run(),
        ["features"] => features::run(),
        _ => Err(format!("`{}` is no command\n\n{USAGE}", arguments.join(" ")).into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
