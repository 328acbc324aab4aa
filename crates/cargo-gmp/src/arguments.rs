//! Command lines that mix our options with Cargo's.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::{Arg, Args, Command};

/// The id of the argument that collects what is Cargo's.
const FOR_CARGO: &str = "for_cargo";

/// The options of a Cargo command. Those that bear on every call of Cargo have a field.
#[derive(Args)]
#[command(next_help_heading = "Cargo's options, besides all its others")]
pub struct CargoLine {
    /// The project's Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// The folder for builds. Ours go in its `gmp`
    #[arg(long, value_name = "FOLDER")]
    pub target_dir: Option<PathBuf>,
    /// A setting of Cargo's, or a file of them
    #[arg(long, value_name = "KEY=VALUE|PATH")]
    pub config: Vec<String>,
    /// Use no network
    #[arg(long)]
    pub offline: bool,
    #[arg(id = FOR_CARGO, hide = true)]
    words: Vec<OsString>,
}

impl CargoLine {
    /// The other options, up to the first `--`.
    pub fn options(&self) -> Result<Vec<String>> {
        let words = self.words.iter().take_while(|word| *word != "--");
        (words.map(|word| word.clone().into_string()))
            .collect::<Result<_, _>>()
            .map_err(|word| anyhow!("the argument {word:?} is not UTF-8"))
    }

    /// What follows the first `--`.
    pub fn program_arguments(&self) -> &[OsString] {
        let mut parts = self.words.splitn(2, |word| word == "--");
        parts.nth(1).unwrap_or_default()
    }

    /// Whether one of `flags` is among the other options.
    pub fn has(&self, flags: &[&str]) -> bool {
        let mut words = self.words.iter().take_while(|word| *word != "--");
        words.any(|word| flags.iter().any(|flag| word == flag))
    }

    /// The options that every call of Cargo needs, and not only the build.
    pub fn shared_options(&self) -> Vec<String> {
        let offline = self.offline || self.has(&["--frozen"]);
        (self.config.iter().map(|it| format!("--config={it}")))
            .chain(offline.then(|| "--offline".into()))
            .collect()
    }
}

/// Puts the options that `command` declares first, and all other words behind a `--`.
///
/// clap cannot skip an option that it does not know, and Cargo's may stand between ours. A command
/// with no [`CargoLine`] gets its words as they are.
pub fn ours_first(command: &Command, words: Vec<OsString>) -> Vec<OsString> {
    if command.get_arguments().all(|it| it.get_id() != FOR_CARGO) {
        return words;
    }
    let (mut ours, mut cargos) = (Vec::new(), vec!["--".into()]);
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let name = text.split('=').next().and_then(|it| it.strip_prefix("--"));
        let declared = (command.get_arguments()).find(|it| name.is_some() && it.get_long() == name);
        if text == "--" {
            cargos.push(word);
            cargos.extend(words.by_ref());
        } else if declared.is_some() || text == "--help" || text == "-h" {
            ours.push(word);
            if declared.is_some_and(takes_next_word) && !text.contains('=') {
                ours.extend(words.next());
            }
        } else {
            cargos.push(word);
        }
    }
    [ours, cargos].concat()
}

/// An option whose value is optional must have `require_equals`, or it would take a word of Cargo's.
fn takes_next_word(option: &Arg) -> bool {
    option.get_action().takes_values() && !option.is_require_equals_set()
}
