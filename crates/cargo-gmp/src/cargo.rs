//! Calling Cargo.

use std::env;
use std::ffi::OsString;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The Cargo that started us, so that `cargo +nightly gmp` means what it says.
///
/// It always runs in the user's folder, where it finds their `.cargo/config.toml`.
pub fn command(subcommand: &str) -> Command {
    let program: OsString = env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let mut command: Command = Command::new(program);
    command.arg(subcommand);
    command
}

/// What `command` prints. If it fails, the error is Cargo's own message.
pub fn ask(command: &mut Command) -> Result<String> {
    let output: Output = command.output().context("cannot start cargo")?;
    ensure!(
        output.status.success(),
        "cargo says:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn ask_json(command: &mut Command) -> Result<Value> {
    serde_json::from_str(&ask(command)?).context("cargo did not answer in JSON")
}

/// A string in one of Cargo's answers, or "" if there is none.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list in one of Cargo's answers, or an empty one if there is none.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
