//! `cargo xtask ecosystem`: runs the programs in `ecosystem`, whose tokio is the shim.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::Result;
use crate::bounded::{self, Ended};
use crate::cargo::{self, Build};

/// Each program takes a few seconds at most, so only a hang gets here.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Where the programs are, and the flags that they are built with.
const FOLDERS: [(&str, &str); 2] = [("programs", ""), ("unstable", cargo::UNSTABLE)];

pub fn run(arguments: &[&str]) -> Result {
    let workspace: PathBuf = cargo::root().join("ecosystem");
    let (names, times): (Vec<String>, u32) = parse(arguments, &programs(&workspace)?)?;
    cargo::only_tokio(&workspace, false)?;
    println!("the only tokio in the graph is the shim");

    let target: PathBuf = cargo::scratch("ecosystem");
    let mut executables = BTreeMap::new();
    for (folder, flags) in FOLDERS {
        let is_here = |name: &&String| workspace.join(folder).join(name).is_dir();
        let names: Vec<&str> = names.iter().filter(is_here).map(String::as_str).collect();
        if names.is_empty() {
            continue;
        }
        println!("building {}", names.join(", "));
        let build: Build = cargo::build(
            cargo::command(&workspace, &["build", "--keep-going"])
                .args(names.iter().map(|name| format!("--package=with-{name}")))
                .env("RUSTFLAGS", cargo::rustflags_with(flags))
                .env("CARGO_TARGET_DIR", target.join(folder)),
        )?;
        if !build.succeeded {
            return Err(format!("the programs do not build:\n{}", build.report).into());
        }
        executables.extend(build.executables);
    }

    // The axum program turns it on a service.
    let tool = ["build", "--package=cargo-gmp"];
    let tool = cargo::build(&mut cargo::command(cargo::root(), &tool))?;
    let tool = Path::new(tool.executables.get("cargo-gmp").ok_or(&*tool.report)?);

    let mut failed: Vec<&str> = Vec::new();
    for name in &names {
        let start: Instant = Instant::now();
        match repeat(&executables[&format!("with-{name}")], tool, times, &target) {
            Ok(()) => println!(
                "{name:12} {times} of {times} runs pass, in {:.1?}",
                start.elapsed()
            ),
            Err(error) => {
                println!("{name:12} {error}");
                failed.push(name);
            }
        }
    }
    match failed[..] {
        [] => Ok(()),
        _ => Err(format!("these fail on gmp: {}", failed.join(", ")).into()),
    }
}

/// Each has a folder of its name, with a package `with-NAME`.
fn programs(workspace: &Path) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for (folder, _) in FOLDERS {
        for entry in fs::read_dir(workspace.join(folder))? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// The programs to run, and how often.
fn parse(arguments: &[&str], known: &[String]) -> Result<(Vec<String>, u32)> {
    let mut names: Vec<String> = Vec::new();
    let mut times: u32 = 1;
    let mut arguments = arguments.iter().map(|argument| argument.to_string());
    while let Some(argument) = arguments.next() {
        if argument == "--times" {
            times = (arguments.next().and_then(|text| text.parse().ok()))
                .filter(|times| *times > 0)
                .ok_or("`--times` takes a whole number above 0")?;
        } else if known.contains(&argument) {
            names.push(argument);
        } else if argument == "--suites" || argument == "--recipe" {
            return Err(format!("`{argument}` goes with no other argument").into());
        } else if argument == "--apps" {
            return Err("`--apps` goes first".into());
        } else {
            return Err(format!("`{argument}` is none of these: {}", known.join(", ")).into());
        }
    }
    Ok((
        if names.is_empty() {
            known.to_vec()
        } else {
            names
        },
        times,
    ))
}

fn repeat(program: &Path, tool: &Path, times: u32, folder: &Path) -> Result {
    for number in 1..=times {
        let Ended {
            status,
            stdout,
            stderr,
        } = bounded::run(
            Command::new(program).env("CARGO_GMP", tool),
            TIME_LIMIT,
            folder,
        )?;
        let how: String = match status {
            Some(status) if status.success() => continue,
            Some(status) => format!("ends with {status}"),
            None => "hangs".into(),
        };
        return Err(format!("run {number} {how}:\n{stdout}{stderr}").into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_pick_programs_and_mistakes_are_refused() {
        let known = programs(&cargo::root().join("ecosystem")).unwrap();
        assert_eq!(parse(&[], &known).unwrap(), (known.clone(), 1));
        assert_eq!(
            parse(&["--times", "3", "axum"], &known).unwrap(),
            (vec!["axum".into()], 3)
        );
        for bad in [
            &["axle"][..],
            &["--times"],
            &["--times", "0"],
            &["axum", "--suites"],
        ] {
            assert!(parse(bad, &known).is_err(), "{bad:?}");
        }
    }
}
