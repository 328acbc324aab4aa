//! The books on announced calls: which closures wait, and which call sites are quick.

pub(crate) mod mark;
pub(crate) mod queue;
pub(crate) mod site_table;
pub(crate) mod sites;
