//! Stall reports, dumps, metrics by state and timelines.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod deadlocks;
mod dump;
#[cfg(unix)]
mod environment;
#[cfg(unix)]
mod shim;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod stacks;
mod stalls;
mod timeline;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod waits;

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use serde_json::Value;

/// Text that would break a log line, a JSON string or a page that did not escape it.
const AWKWARD: &str = "\"a\\\"\n</script><b>\u{1b}\0é";

/// A call that blocks until the sender is dropped.
fn gate() -> (mpsc::Sender<()>, impl FnOnce() + Send + 'static) {
    let (open, opened) = mpsc::channel();
    (open, move || assert!(opened.recv().is_err()))
}

/// The events of a complete trace.
fn events(path: &Path) -> Vec<Value> {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The events in the whole lines of a trace that has no end yet.
fn events_so_far(path: &Path) -> Vec<Value> {
    let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    text.rsplit_once(",\n").map_or(Vec::new(), |(whole, _)| {
        serde_json::from_str(&format!("{whole}]")).unwrap()
    })
}
