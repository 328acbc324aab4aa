//! Reads the events of a trace file, as far as they go.

use std::borrow::Cow;
use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};

use super::trace::{Ending, Trace};

/// A file is read into memory whole, and its page has to open in a browser.
pub const LARGEST: u64 = 1 << 30;

/// The first event has to end within this many bytes.
const HEAD: u64 = 4096;

const VERSION: u64 = 1;

/// One event of the Chrome trace format. Times are in microseconds.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event<'a> {
    pub ph: char,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub cat: Cow<'a, str>,
    pub pid: u64,
    pub tid: u64,
    pub ts: f64,
    pub dur: f64,
    pub bind_id: Option<u64>,
    pub args: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Details {
    pub version: u64,
    pub name: String,
    pub site: Option<String>,
    pub task: u64,
    pub p: Option<u32>,
    pub from: u64,
    pub tasks: u64,
    pub why: String,
    pub events: u64,
    pub unfinished: u8,
    pub stack: String,
    pub held: u64,
}

pub fn read(path: &Path) -> Result<Trace> {
    // Before it is opened, which for a pipe would wait.
    let found: Metadata = fs::metadata(path)?;
    ensure!(found.is_file(), "it is not a regular file");
    let mut file: File = File::open(path)?;
    let mut bytes: Vec<u8> = Vec::new();
    file.by_ref().take(HEAD).read_to_end(&mut bytes)?;
    check_head(&bytes)?;
    ensure!(
        found.len() <= LARGEST,
        "it has {} MiB, and the limit is {} MiB. Record a shorter trace, or view its start: \
         `head -c 1000000000 TRACE > start.json`",
        found.len().div_ceil(1 << 20),
        LARGEST >> 20
    );
    // The program may still be writing.
    bytes.reserve_exact(found.len() as usize);
    (file.take(found.len().saturating_sub(HEAD))).read_to_end(&mut bytes)?;

    let mut trace: Trace = Trace::default();
    let ending: Ending = match each_event(&bytes, |event| trace.add(event)) {
        Ok(()) => Ending::Complete,
        Err(error) if error.is_eof() => Ending::CutOff,
        Err(error) => Ending::Damaged { line: error.line() },
    };
    trace.finish(ending);
    Ok(trace)
}

fn check_head(head: &[u8]) -> Result<()> {
    ensure!(!head.is_empty(), "it is empty");
    let mut first: Option<(bool, u64)> = None;
    let _cut_short: serde_json::Result<()> = each_event(head, |event| {
        first.get_or_insert((event.name == "gmp_trace", event.args.version));
    });
    match first {
        Some((true, VERSION)) => Ok(()),
        Some((true, version)) => bail!(
            "it is in version {version} of the format, and this cargo-gmp reads version \
             {VERSION}. Install the cargo-gmp that goes with the program's gmp"
        ),
        _ => bail!(
            "it is not a trace from gmp, which is a JSON array that starts with a `gmp_trace` \
             event. To record one, run the program with GMP_TRACE=out.json"
        ),
    }
}

/// Passes on each event of the array that comes before the first error.
fn each_event<'a>(bytes: &'a [u8], visit: impl FnMut(Event<'a>)) -> serde_json::Result<()> {
    struct Each<F>(F);

    impl<'a, F: FnMut(Event<'a>)> Visitor<'a> for Each<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array of events")
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut events: A) -> Result<(), A::Error> {
            while let Some(event) = events.next_element()? {
                (self.0)(event);
            }
            Ok(())
        }
    }

    serde_json::Deserializer::from_slice(bytes).deserialize_seq(Each(visit))
}
