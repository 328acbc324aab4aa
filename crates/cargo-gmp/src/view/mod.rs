//! From a trace file to a page: `read` parses it, `trace` collects it, and `page` packs it.

mod page;
mod read;
mod trace;

pub use page::page;
pub use read::{LARGEST, read};
pub use trace::Trace;
