//! The microbenchmarks in `workloads/`, and their twins in `go/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::options::Options;
use crate::rig::{Case, Figure};
use crate::sides::{self, Side};
use crate::workload::{Setup, Workload};
use crate::{on_gmp, on_smol, on_tokio};

pub fn cases(options: &Options) -> Result<Vec<Case>, String> {
    let chosen = options.choose(on_gmp::workloads::ALL, |it| it.name)?;
    let mut sides = options.sides.clone();
    if sides.is_empty() && options.baseline.is_none() {
        sides = vec![Side::Tokio, Side::Gmp, Side::Smol];
        sides.extend(has_go().then_some(Side::Go));
    } else {
        sides = options.pair();
    }
    sides.retain(|side| *side != Side::Go || options.setup.crowd == 1);
    if sides.contains(&Side::Go) {
        build_go()?;
    }
    Ok((chosen.into_iter().map(|it| case(it, &sides, options))).collect())
}

fn case(workload: &'static Workload, sides: &[Side], options: &Options) -> Case {
    let figure = |(index, title)| Figure {
        kind: workload.kind,
        ..Figure::new(title, index, workload.unit)
    };
    let (setup, crowd) = (options.setup, format!("--crowd={}", options.setup.crowd));
    let mut in_rust = sides::in_this_program(options, vec![workload.name.into(), crowd]);
    Case {
        name: workload.name.into(),
        sides: (sides.iter().copied())
            .filter(|side| fits(*side, workload.name))
            .collect(),
        figures: (workload.titles.iter().copied().enumerate().map(figure)).collect(),
        sample: Box::new(move |side| match side {
            Side::Go => in_go(workload.name, setup),
            _ => in_rust(side),
        }),
    }
}

/// Can this runtime do what the workload of that name asks?
fn fits(side: Side, workload: &str) -> bool {
    match side {
        // Its lock, like Go's, lets a newcomer pass those who wait.
        Side::Smol => workload != "mutex",
        // Go has no root future, no plain threads, and nothing to announce a call with.
        Side::Go => !["spawn-root", "spawn-thread", "blocking-empty", "mutex"].contains(&workload),
        _ => true,
    }
}

pub fn sample_here(options: &Options) -> Option<Vec<f64>> {
    let all = match options.sides[..] {
        [Side::Tokio] => on_tokio::workloads::ALL,
        [Side::Gmp] => on_gmp::workloads::ALL,
        [Side::Smol] => on_smol::workloads::ALL,
        _ => return None,
    };
    let workload = all.iter().find(|it| options.filters == [it.name])?;
    Some((workload.run)(options.setup))
}

fn go_program() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("versus-go")
}

fn has_go() -> bool {
    cfg!(target_os = "linux") && Command::new("go").arg("version").output().is_ok()
}

fn build_go() -> Result<(), String> {
    let mut go = Command::new("go");
    go.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/versus/go"));
    go.args(["build", "-buildvcs=false", "-o"])
        .arg(go_program());
    (sides::output(&mut go).map(drop)).map_err(|cause| {
        format!("the Go workloads do not build: {cause}. Leave them out with --only tokio,gmp,smol")
    })
}

fn in_go(workload: &str, setup: Setup) -> Result<Vec<f64>, String> {
    let mut run = Command::new(go_program());
    run.args([workload, &setup.scale.to_string()]);
    sides::figures(run.env("GOMAXPROCS", setup.procs.to_string()))
}
