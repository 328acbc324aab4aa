//! A stand-in for the project's folder, made of links, with a `Cargo.lock` of its own.
//!
//! Patching tokio changes the lock file, and stable Cargo cannot be told to keep that elsewhere.
//! Editing the user's and putting it back would not survive a SIGKILL. But Cargo does not resolve
//! links in paths, so it takes a folder of links for a workspace, and writes the lock file there.
//!
//! The edited files are real, and so are the folders from `/` down to them and to each member of the
//! workspace. Every other entry is a link. A build script or a test that starts Cargo does so in its
//! member's folder, and through a link it would find the user's manifest and lock file.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::edits::Edits;
use crate::files;
use crate::project::Project;

pub struct Mirror<'a> {
    project: &'a Project,
    /// What stands for `/`.
    base: PathBuf,
    pub edits: Edits,
}

impl<'a> Mirror<'a> {
    pub fn new(project: &'a Project, name: &str, edits: Edits) -> Mirror<'a> {
        // Cargo's search for an enclosing workspace stops at a folder `target/package`. gmp's
        // stack traces know this path too, and show the user's in its place.
        let base = project.scratch().join("target/package").join(name);
        Mirror {
            project,
            base,
            edits,
        }
    }

    /// What stands for `original`.
    pub fn image(&self, original: &Path) -> PathBuf {
        self.base
            .join(original.strip_prefix("/").unwrap_or(original))
    }

    pub fn lock_file(&self) -> PathBuf {
        self.image(&self.project.lock_file())
    }

    /// Brings the mirror up to date, with links in `top` and in the real folders below it.
    pub fn link_up_to(&self, top: &Path) -> Result<()> {
        let lock_file = self.project.lock_file();
        let real_files = (self.edits.iter().map(|(path, _)| path))
            .chain(self.project.members.iter().map(PathBuf::as_path))
            .chain([lock_file.as_path()]);
        // Parents sort first, so no link from an earlier run is left on the way to a folder.
        let folders: BTreeSet<&Path> = real_files.flat_map(|it| it.ancestors().skip(1)).collect();
        for folder in &folders {
            let image = self.image(folder);
            if image.is_symlink() {
                files::remove(&image)?;
            }
            files::create_folder(&image)?;
            if folder.starts_with(top) && folder.exists() {
                self.link_entries(folder, &folders)
                    .with_context(|| format!("cannot mirror {}", folder.display()))?;
            }
        }
        (self.edits.iter()).try_for_each(|(path, text)| files::write(&self.image(path), text))
    }

    fn link_entries(&self, folder: &Path, real_folders: &BTreeSet<&Path>) -> Result<()> {
        for entry in fs::read_dir(self.image(folder))? {
            let image = entry?.path();
            if image.is_symlink() && !image.exists() {
                files::remove(&image)?;
            }
        }
        for entry in fs::read_dir(folder)? {
            let original = entry?.path();
            let image = self.image(&original);
            // A link to the target folder would be a loop, and git would take links for changes.
            let left_out = real_folders.contains(original.as_path())
                || self.edits.has(&original)
                || image == self.lock_file()
                || original == self.project.target
                || original.ends_with(".git");
            if !left_out && fs::read_link(&image).ok().as_ref() != Some(&original) {
                files::remove(&image)?;
                symlink(&original, &image)?;
            }
        }
        Ok(())
    }
}
