//! A stand-in for the project's folder, made of links, with a `Cargo.lock` of its own.
//!
//! Patching tokio changes the lock file, and stable Cargo cannot be told to keep that elsewhere.
//! Editing the user's and putting it back would not survive a SIGKILL. But Cargo does not resolve
//! links in paths, so it takes a folder of links for a workspace, and writes the lock file there.
//!
//! The folders from `/` down to the workspace root are real. Every other entry is a link.

use std::fs::{self, DirEntry};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;
use crate::project::Project;

pub struct Mirror<'a> {
    project: &'a Project,
    /// What stands for `/`.
    base: PathBuf,
}

impl<'a> Mirror<'a> {
    pub fn new(project: &'a Project, name: &str) -> Mirror<'a> {
        // Cargo's search for an enclosing workspace stops at a folder `target/package`.
        let base: PathBuf = project.scratch().join("target/package").join(name);
        Mirror { project, base }
    }

    /// What stands for `original`.
    pub fn image(&self, original: &Path) -> PathBuf {
        self.base
            .join(original.strip_prefix("/").unwrap_or(original))
    }

    pub fn lock_file(&self) -> PathBuf {
        self.image(&self.project.root).join("Cargo.lock")
    }

    /// Brings the links up to date in the workspace root, and in each folder above it up to `top`.
    pub fn link_up_to(&self, top: &Path) -> Result<()> {
        let root: &Path = &self.project.root;
        files::create_folder(&self.image(root))?;
        for folder in root
            .ancestors()
            .take_while(|folder| folder.starts_with(top))
        {
            self.link_entries(folder)
                .with_context(|| format!("cannot mirror {}", folder.display()))?;
        }
        Ok(())
    }

    fn link_entries(&self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(self.image(folder))? {
            let image: PathBuf = entry?.path();
            if image.is_symlink() && !image.exists() {
                files::remove(&image)?;
            }
        }
        for entry in fs::read_dir(folder)? {
            let entry: DirEntry = entry?;
            let original: PathBuf = entry.path();
            let image: PathBuf = self.image(&original);
            // A link to the target folder would be a loop, and git would take links for changes.
            let left_out: bool = self.project.root.starts_with(&original)
                || image == self.lock_file()
                || original == self.project.target
                || entry.file_name() == ".git";
            if !left_out && fs::read_link(&image).ok().as_ref() != Some(&original) {
                files::remove(&image)?;
                symlink(&original, &image)?;
            }
        }
        Ok(())
    }
}
