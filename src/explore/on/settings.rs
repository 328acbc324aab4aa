//! What `cargo gmp` asks of one run, and what the run tells it.
//!
//! `GMP_EXPLORE` holds keys with commas between them:
//!
//! | Key | Meaning |
//! |---|---|
//! | `seed=N` | The schedule, and the choices of `select!`. Without it nothing is explored. |
//! | `limit=MS` | The time limit. |
//! | `one-thread` | The runtime of a test attribute keeps its flavour. |
//! | `script` | Make the switches in the file `script` and no others. |
//! | `explain` | Put each switch into words, and dump the tasks of a hang. |
//! | `parent=PID` | Only for that process's child, since the test's own inherit the variable. |
//!
//! The files are in the folder `GMP_EXPLORE_DIR`. The run appends lines to `record` as it goes,
//! since a test can end at any point: `runtime`, `widened`, `switch AT TO`, `story NUMBER TEXT`,
//! `hang` and `limit`. With no folder, a hang is reported on stderr.

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sys::variable;

/// The actor that goes on, for each moment at which it is not the usual one.
pub(super) type Script = HashMap<u64, u64>;

#[derive(Default)]
pub(super) struct Settings {
    pub(super) seed: u64,
    pub(super) limit: Option<Duration>,
    pub(super) one_thread: bool,
    pub(super) script: Option<Script>,
    pub(super) explains: bool,
    pub(super) folder: Option<PathBuf>,
    record: Option<File>,
}

impl Settings {
    /// `None` if this process is not to be explored.
    pub(super) fn from_environment() -> Option<Settings> {
        let keys = variable("GMP_EXPLORE")?.to_string_lossy().into_owned();
        let folder = variable("GMP_EXPLORE_DIR").map(PathBuf::from);
        Settings::read(&keys, folder).unwrap_or_else(|why| {
            panic!(
                "GMP_EXPLORE={keys:?} cannot be followed: {why}. Set it to `seed=N`, or install \
                 the cargo-gmp of this gmp"
            )
        })
    }

    fn read(keys: &str, folder: Option<PathBuf>) -> Result<Option<Settings>, String> {
        let mut settings = Settings::default();
        let mut seed = None;
        for item in keys.split(',').filter(|it| !it.is_empty()) {
            let (key, value) = item.split_once('=').unwrap_or((item, ""));
            let number = || (value.parse()).map_err(|_| format!("`{key}` needs a whole number"));
            match (key, &folder) {
                ("seed", _) => seed = Some(number()?),
                ("limit", _) => settings.limit = Some(Duration::from_millis(number()?)),
                ("one-thread", _) => settings.one_thread = true,
                ("script", Some(folder)) => settings.script = Some(read_script(folder)?),
                ("explain", _) => settings.explains = true,
                #[cfg(unix)]
                ("parent", _) if number()? != u64::from(std::os::unix::process::parent_id()) => {
                    return Ok(None);
                }
                ("parent", _) => {}
                _ => return Err(format!("`{key}` is no key")),
            }
        }
        if let Some(folder) = &folder {
            let path = folder.join("record");
            let opened = File::options().append(true).create(true).open(&path);
            settings.record = Some(opened.map_err(|error| format!("{path:?}: {error}"))?);
        }
        settings.record(format_args!("runtime"));
        settings.folder = folder;
        Ok(seed.map(|seed| Settings { seed, ..settings }))
    }

    pub(super) fn record(&self, line: fmt::Arguments<'_>) {
        if let Some(mut file) = self.record.as_ref() {
            // A record with a gap only makes for a schedule that the tool cannot shrink.
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }
}

fn read_script(folder: &Path) -> Result<Script, String> {
    let text = fs::read_to_string(folder.join("script")).map_err(|error| error.to_string())?;
    let switch = |line: &str| {
        let (at, to) = line.split_once(' ')?;
        Some((at.parse().ok()?, to.parse().ok()?))
    };
    let script: Option<Script> = text.lines().map(switch).collect();
    script.ok_or_else(|| "the script is not pairs of numbers".to_owned())
}
