//! The books on blocking calls: which closures wait, which call sites are quick, and how many Ms
//! are inside a poll without their P.

pub(crate) mod caps;
pub(crate) mod queue;
pub(crate) mod sites;
