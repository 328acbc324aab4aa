//! `cargo gmp view`.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Subcommand;
use crate::arguments::Arguments;
use crate::view::{self, Trace};

pub(super) const SUBCOMMAND: Subcommand = Subcommand {
    name: "view",
    summary: "Turns a trace into a page for the browser",
    help: "\
Usage: cargo gmp view TRACE [--output PAGE]

TRACE is a file from GMP_TRACE or Handle::start_trace, of at most 1 GiB. That is about three
million polls. PAGE needs no other file and no network. It is TRACE with the extension .html,
unless --output names another.",
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    let output: Option<String> = arguments.take("--output")?;
    let input: &Path = match (&arguments.head[..], &arguments.tail[..]) {
        ([path], []) if !path.starts_with('-') => path.as_ref(),
        ([], [path]) => path.as_ref(),
        _ => bail!("view takes one trace file. See `cargo gmp view --help`"),
    };
    let output: PathBuf = output.map_or_else(|| input.with_extension("html"), PathBuf::from);
    let identity = |path: &Path| {
        fs::metadata(path)
            .ok()
            .map(|it: Metadata| (it.dev(), it.ino()))
    };
    ensure!(
        identity(input).is_none() || identity(input) != identity(&output),
        "the page would overwrite the trace {input:?}. Name another file with --output"
    );
    let trace: Trace = view::read(input).with_context(|| format!("cannot view {input:?}"))?;
    for note in trace.notes() {
        eprintln!("cargo gmp: {note}");
    }
    let title: &str = &input.file_name().unwrap_or_default().to_string_lossy();
    fs::write(&output, view::page(trace, title))
        .with_context(|| format!("cannot write {output:?}"))?;
    println!("{}", output.display());
    Ok(())
}
