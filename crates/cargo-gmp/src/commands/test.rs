//! `cargo gmp test`.

use super::{Subcommand, become_cargo};

pub(super) const SUBCOMMAND: Subcommand = Subcommand {
    name: "test",
    summary: "Runs the tests on gmp",
    help: "\
Usage: cargo gmp test [--gmp PATH|GIT-URL] [OPTIONS OF cargo test] [-- TEST ARGUMENTS]

--gmp names the gmp to use, if not the one that cargo-gmp was built from.",
    run: |arguments| become_cargo("test", arguments),
};
