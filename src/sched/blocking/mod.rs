//! The books on announced calls: which closures wait, which call sites are quick, and how many Ms
//! are in `block_in_place` without their P.

pub(crate) mod mark;
pub(crate) mod queue;
pub(crate) mod site_table;
pub(crate) mod sites;
pub(crate) mod tally;
