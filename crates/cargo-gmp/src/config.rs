//! What the user's Cargo configuration says, where stable Cargo has no command to ask.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::{Table, Value};

use crate::entry::PATCH;

/// One source of settings.
struct Layer {
    /// What to call it in a message.
    name: String,
    /// What its relative paths start from.
    base: PathBuf,
    table: Table,
}

pub struct Config {
    /// The strongest first.
    layers: Vec<Layer>,
}

impl Config {
    /// `options` are the values of `--config`. What does not parse is Cargo's to report.
    pub fn read(options: &[String]) -> Config {
        let here: PathBuf = env::current_dir().unwrap_or_default();
        let from_option = |option: &String| -> Option<Layer> {
            Layer::from_file(&here.join(option)).or_else(|| {
                Some(Layer {
                    name: "--config".into(),
                    base: here.clone(),
                    table: option.parse().ok()?,
                })
            })
        };
        let from_folder = |folder: PathBuf| -> Option<Layer> {
            (["config", "config.toml"].iter()).find_map(|name| Layer::from_file(&folder.join(name)))
        };
        let folders = (here.ancestors().map(|folder| folder.join(".cargo")))
            .chain(env::var_os("CARGO_HOME").map(PathBuf::from));
        let layers =
            (options.iter().rev().filter_map(from_option)).chain(folders.filter_map(from_folder));
        Config {
            layers: layers.collect(),
        }
    }

    /// Where tokio is patched, if anywhere.
    pub fn tokio_patch(&self) -> Option<&str> {
        let patches_tokio = |layer: &&Layer| PATCH.find(&layer.table).is_some();
        self.layers
            .iter()
            .find(patches_tokio)
            .map(|layer| layer.name.as_str())
    }

    /// The variables that `cargo run` would set because of `[env]`.
    pub fn environment(&self) -> BTreeMap<String, OsString> {
        let mut variables: BTreeMap<String, OsString> = BTreeMap::new();
        for layer in self.layers.iter().rev() {
            let settings: Option<&Table> = layer.table.get("env").and_then(Value::as_table);
            for (name, setting) in settings.into_iter().flatten() {
                let flag = |key: &str| setting.get(key).and_then(Value::as_bool) == Some(true);
                let text: &str = setting
                    .get("value")
                    .unwrap_or(setting)
                    .as_str()
                    .unwrap_or_default();
                let value: OsString = match env::var_os(name) {
                    Some(inherited) if !flag("force") => inherited,
                    _ if flag("relative") => layer.base.join(text).into(),
                    _ => text.into(),
                };
                variables.insert(name.clone(), value);
            }
        }
        variables
    }
}

impl Layer {
    fn from_file(file: &Path) -> Option<Layer> {
        Some(Layer {
            table: fs::read_to_string(file).ok()?.parse().ok()?,
            name: file.display().to_string(),
            base: file.ancestors().nth(2).unwrap_or(file).to_owned(),
        })
    }
}
