//! `cargo gmp view`.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::report_file;
use crate::view::{self, Trace};

/// Turns a trace into a page for the browser
///
/// The page needs no other file and no network.
#[derive(Args)]
pub struct View {
    /// A file from GMP_TRACE or Handle::start_trace, of at most 1 GiB: about three million polls
    trace: PathBuf,
    /// The file to write, if not TRACE with the extension .html
    #[arg(long, value_name = "PAGE")]
    output: Option<PathBuf>,
}

impl View {
    pub fn run(self) -> Result<()> {
        let input = &self.trace;
        let output = self.output.unwrap_or_else(|| input.with_extension("html"));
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
        report_file::write(&output, view::page(trace, title).as_ref())?;
        println!("{}", output.display());
        Ok(())
    }
}
