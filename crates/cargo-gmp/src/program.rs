//! Building the program on one side, and proving which runtime went into it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::cargo;
use crate::job::Job;
use crate::side::{Runtime, Side};

pub struct Program {
    pub runtime: Runtime,
    /// The runtime's line in the program's dependency tree.
    pub proof: String,
    pub optimised: bool,
    executable: PathBuf,
    environment: BTreeMap<String, OsString>,
}

impl Program {
    /// Builds what `cargo run` would run with these options.
    pub fn build(side: &Side<'_>, options: &[String]) -> Result<Program> {
        eprintln!("cargo gmp: building on {}", side.runtime.name());
        let built = Built::by(side.cargo_building("build").args(options))?;
        if !built.succeeded {
            return Err(why_it_fails(side));
        }
        let mut artifacts = built.artifacts;
        artifacts.retain(|artifact| artifact["executable"].is_string());
        let artifact: &Value = choose(side, &artifacts)?;
        let manifest: &Path = Path::new(cargo::text(&artifact["manifest_path"]));
        let mut environment: BTreeMap<String, OsString> = side.project.config.environment();
        environment.insert(
            "CARGO_MANIFEST_DIR".into(),
            manifest.parent().unwrap_or(manifest).into(),
        );
        Ok(Program {
            runtime: side.runtime,
            proof: prove(side, artifact)?,
            optimised: artifact["profile"]["opt_level"] != "0",
            executable: cargo::text(&artifact["executable"]).into(),
            environment,
        })
    }

    /// Sets variables for every run, over those of the shell and of Cargo's configuration.
    pub fn set_variables(&mut self, variables: Vec<(String, OsString)>) {
        self.environment.extend(variables);
    }

    /// Starts the program itself, so that no figure includes Cargo.
    pub fn command(&self) -> Command {
        let mut command: Command = Command::new(&self.executable);
        command.envs(&self.environment);
        command
    }
}

/// What came of a Cargo command that compiles. Its diagnostics have gone to the user.
pub struct Built {
    pub succeeded: bool,
    /// Cargo's record of each crate that it compiled, or found compiled.
    artifacts: Vec<Value>,
}

impl Built {
    pub fn by(cargo: &mut Command) -> Result<Built> {
        Built::until(cargo, |_| false)
    }

    /// The same, but it ends Cargo at the first sign of a real tokio.
    pub fn without_tokio_by(cargo: &mut Command) -> Result<Built> {
        Built::until(cargo, |artifact| real_tokio(artifact).is_some())
    }

    fn until(cargo: &mut Command, is_fatal: fn(&Value) -> bool) -> Result<Built> {
        cargo.arg("--message-format=json-render-diagnostics");
        let mut job = Job::start(cargo.stdout(Stdio::piped()))?;
        let output = job.take_stdout().context("cargo has no output")?;
        let messages = (BufReader::new(output).split(b'\n').map_while(Result::ok))
            .filter_map(|line| serde_json::from_slice::<Value>(&line).ok());
        let mut built = Built {
            succeeded: false,
            artifacts: Vec::new(),
        };
        for artifact in messages.filter(|message| message["reason"] == "compiler-artifact") {
            built.artifacts.push(artifact);
            if built.artifacts.last().is_some_and(is_fatal) {
                return Ok(built);
            }
        }
        built.succeeded = job.wait()?.status.success();
        Ok(built)
    }

    pub fn has_gmp(&self) -> bool {
        (self.artifacts.iter()).any(|artifact| artifact["target"]["name"] == "gmp")
    }

    /// The version of a real tokio 1 that was compiled.
    pub fn real_tokio(&self) -> Option<&str> {
        self.artifacts.iter().find_map(real_tokio)
    }
}

fn real_tokio(artifact: &Value) -> Option<&str> {
    let id = cargo::text(&artifact["package_id"]).strip_prefix("registry+")?;
    let (_, version) = id.split_once("#tokio@")?;
    version.starts_with("1.").then_some(version)
}

/// The error for a build that failed on `side`. For gmp's, it has succeeded on tokio's.
pub fn why_it_fails(side: &Side<'_>) -> Error {
    match side.runtime {
        Runtime::Tokio => anyhow!("the program does not build as it is. Fix the errors above"),
        Runtime::Gmp => anyhow!(
            "the program builds on tokio but not on gmp. The errors above name what it misses: \
             do without that, or report it as a bug in gmp"
        ),
    }
}

fn choose<'a>(side: &Side<'_>, artifacts: &'a [Value]) -> Result<&'a Value> {
    let name = |artifact: &'a Value| -> &'a str { cargo::text(&artifact["target"]["name"]) };
    let defaults: Vec<&Value> = (artifacts.iter())
        .filter(|artifact| {
            side.project
                .default_runs
                .iter()
                .any(|it| it == name(artifact))
        })
        .collect();
    match (artifacts, &defaults[..]) {
        ([only], _) | (_, &[only]) => Ok(only),
        ([], _) => bail!(
            "there is no program to run. Name one, as in `-- cargo run --release --example NAME`"
        ),
        _ => {
            let mut names: Vec<&str> = artifacts.iter().map(name).collect();
            names.sort_unstable();
            bail!(
                "there are several programs: {}. Name one, as in `-- cargo run --release --bin {}`",
                names.join(", "),
                names[0]
            )
        }
    }
}

/// Finds the side's runtime, and not the other, among the crates that are linked into `artifact`.
/// The lock file is not enough: it also covers other programs, other features and build scripts.
fn prove(side: &Side<'_>, artifact: &Value) -> Result<String> {
    let program: &str = cargo::text(&artifact["target"]["name"]);
    let features: Vec<&str> = cargo::list(&artifact["features"])
        .iter()
        .map(cargo::text)
        .collect();
    let edges: &str = match cargo::text(&artifact["target"]["kind"][0]) {
        "bin" => "normal,no-proc-macro",
        _ => "normal,dev,no-proc-macro",
    };
    let tree: String = cargo::ask(
        side.cargo("tree")
            .args(["--color=never", "--prefix=none", "--edges", edges])
            .args(["--package", cargo::text(&artifact["package_id"])])
            .args(["--no-default-features", "--features", &features.join(",")]),
    )
    .context("cannot tell which runtime the program has")?;
    let find = |start: &str| -> Option<&str> { tree.lines().find(|line| line.starts_with(start)) };

    let (tokio, gmp): (Option<&str>, Option<&str>) = (find("tokio v1."), find("gmp v"));
    ensure!(
        tokio.is_some(),
        "the program {program} does not use tokio, though something else in the workspace does. \
         Name another program, or turn on the feature that brings tokio in"
    );
    let proof: &str = match (side.runtime, tokio, gmp) {
        (Runtime::Tokio, Some(line), None) | (Runtime::Gmp, _, Some(line)) => line,
        (Runtime::Tokio, ..) => bail!(
            "the program {program} is on gmp already, so there is no tokio side to compare with. \
             Run `cargo gmp adopt --undo`, or remove the dependency that brings gmp in"
        ),
        (Runtime::Gmp, ..) => {
            bail!("the patch did not reach {program}. This is a bug in cargo-gmp")
        }
    };
    Ok(proof.to_owned())
}
