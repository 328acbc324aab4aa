//! `cargo xtask twin`: builds the program in `crates/twin`, or with `--load` the one in
//! `crates/load-twin`, and runs it.

use std::process::Command;

use crate::Result;
use crate::tool::{self, Tool};

pub fn run(options: &[&str]) -> Result {
    let mut options = options.to_vec();
    let checkout = tool::take_checkout(&mut options)?;
    let tool = match options.contains(&"--load") {
        true => Tool::optimised("load-twin"),
        false if options.contains(&"--explore") => Tool::unoptimised("twin").with("gmp/explore"),
        false => Tool::unoptimised("twin"),
    };
    options.retain(|option| *option != "--load");
    let program = tool.build(checkout)?;
    match Command::new(program).args(options).status()?.success() {
        true => Ok(()),
        false => Err("the twin check has failed".into()),
    }
}
