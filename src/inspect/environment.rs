//! `GMP_DEBUG` and `GMP_TRACE`. A mistake in one costs one warning, and nothing else.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::sys::variable;

/// Prints a warning, but only the first time that this line of code has one.
macro_rules! warn_once {
    ($($text:tt)*) => {{
        static WARNED: std::sync::Once = std::sync::Once::new();
        let warning = format!("gmp: warning: {}", format_args!($($text)*));
        WARNED.call_once(|| crate::observe::print_line(&warning));
    }};
}
pub(super) use warn_once;

/// Go's time slice.
pub(super) const DEFAULT_STALL_THRESHOLD: Duration = Duration::from_millis(10);

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct DebugKeys {
    /// The threshold for printing stalls.
    pub(super) stalls: Option<Duration>,
    /// The time between two lines.
    pub(super) schedtrace: Option<Duration>,
    pub(super) torn: bool,
}

pub(super) fn debug_keys() -> DebugKeys {
    let text = variable("GMP_DEBUG").unwrap_or_default();
    let (keys, mistakes) = parse(&text.to_string_lossy());
    if !mistakes.is_empty() {
        warn_once!(
            "ignoring {} in GMP_DEBUG. The valid keys are stalls, stalls=MS, \
                 schedtrace=MS and torn, with commas between them. MS is a number of milliseconds, at least 1.",
            mistakes.join(", ")
        );
    }
    keys
}

/// Returns what is valid, and the rest in quotes.
fn parse(text: &str) -> (DebugKeys, Vec<String>) {
    let (mut keys, mut mistakes) = (DebugKeys::default(), Vec::new());
    for item in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let setting = item.split_once('=').and_then(|(key, value)| {
            let millis: u64 = value.trim().parse().ok().filter(|&millis| millis > 0)?;
            Some((key.trim(), Duration::from_millis(millis)))
        });
        match setting {
            None if item == "stalls" => keys.stalls = Some(DEFAULT_STALL_THRESHOLD),
            None if item == "torn" => keys.torn = true,
            Some(("stalls", threshold)) => keys.stalls = Some(threshold),
            Some(("schedtrace", period)) => keys.schedtrace = Some(period),
            _ => mistakes.push(format!("{item:?}")),
        }
    }
    (keys, mistakes)
}

/// Has `start` begin a new runtime's timeline, if `GMP_TRACE` asks for one.
///
/// The process's first runtime gets the path itself, and later ones a number before the
/// extension. A file that another process is writing, such as this one's parent, is passed over.
pub(super) fn trace(start: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    static TAKEN: AtomicU64 = AtomicU64::new(0);
    let path: PathBuf = variable("GMP_TRACE").unwrap_or_default().into();
    if path.as_os_str().is_empty() {
        return Ok(());
    }
    loop {
        let started = match TAKEN.fetch_add(1, Relaxed) + 1 {
            1 => start(&path),
            // A device or a pipe has no siblings.
            _ if path.metadata().is_ok_and(|found| !found.is_file()) => return Ok(()),
            number => start(&numbered(&path, number)),
        };
        if !(started.as_ref()).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy) {
            return started;
        }
    }
}

fn numbered(path: &Path, number: u64) -> PathBuf {
    let mut extension: OsString = number.to_string().into();
    if let Some(own) = path.extension() {
        extension.push(".");
        extension.push(own);
    }
    path.with_extension(extension)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn valid_keys_count_whatever_stands_beside_them() {
        for (text, stalls, schedtrace, mistakes) in [
            ("", None, None, 0),
            ("stalls", Some(10), None, 0),
            (" stalls = 50 ,, schedtrace=1000,", Some(50), Some(1000), 0),
            ("stall,schedtrace=5", None, Some(5), 1),
            ("stalls,schedtrace", Some(10), None, 1),
            ("stalls=0,stalls=-1,stalls=,stalls=1s,=1", None, None, 5),
            ("schedtrace=99999999999999999999", None, None, 1),
        ] {
            let expected = DebugKeys {
                stalls: stalls.map(Duration::from_millis),
                schedtrace: schedtrace.map(Duration::from_millis),
                torn: false,
            };
            let (keys, wrong) = parse(text);
            assert_eq!((keys, wrong.len()), (expected, mistakes), "{text}");
        }
    }

    #[test]
    fn the_number_goes_before_the_extension() {
        assert_eq!(
            numbered(Path::new("a.b/out.json"), 2),
            Path::new("a.b/out.2.json")
        );
        assert_eq!(numbered(Path::new("a.b/out"), 3), Path::new("a.b/out.3"));
    }
}
