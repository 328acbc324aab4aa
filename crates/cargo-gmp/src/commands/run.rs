//! `cargo gmp run`.

use super::{Subcommand, become_cargo};

pub(super) const SUBCOMMAND: Subcommand = Subcommand {
    name: "run",
    summary: "Runs the program on gmp",
    help: "\
Usage: cargo gmp run [--gmp PATH|GIT-URL] [OPTIONS OF cargo run] [-- PROGRAM ARGUMENTS]

--gmp names the gmp to use, if not the one that cargo-gmp was built from.",
    run: |arguments| become_cargo("run", arguments),
};
