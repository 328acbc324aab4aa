//! `cargo xtask attach`: the tests of attaching that need root, or measure memory.

use crate::{Result, cargo};

pub fn run() -> Result {
    let tests = ["test", "--workspace", "--all-features", "--test", "attach"];
    let mut command = cargo::command(cargo::root(), &tests);
    match command.args(["--", "--ignored"]).status()?.success() {
        true => Ok(()),
        false => Err("a check has failed. Those in `as_root` pass only for root".into()),
    }
}
