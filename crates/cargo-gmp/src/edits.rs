//! Changes to a project's files, planned in memory. A mirror shows them, and `adopt` writes them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;

/// The new text of each file that changes.
#[derive(Clone, Default)]
pub struct Edits(BTreeMap<PathBuf, String>);

impl Edits {
    pub fn set(&mut self, path: PathBuf, text: String) {
        self.0.insert(path, text);
    }

    /// Changes the file as the earlier edits have left it.
    pub fn change(&mut self, path: &Path, edit: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        let before = match self.0.get(path) {
            Some(text) => text.clone(),
            None => files::read(path)?.unwrap_or_default(),
        };
        let after = edit(&before).with_context(|| format!("cannot edit {}", path.display()))?;
        if after != before {
            self.set(path.to_owned(), after);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &str)> {
        (self.0.iter()).map(|(path, text)| (path.as_path(), text.as_str()))
    }
}
