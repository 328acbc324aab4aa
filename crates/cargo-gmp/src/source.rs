//! Where gmp comes from, and how a manifest names it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use toml::{Table, Value};

use crate::project::Project;
use crate::{entry, files};

/// Where a checkout of gmp has the shim.
pub const SHIM: &str = "crates/tokio-shim";

/// Where it has the package that only the shim can satisfy.
pub const GUARD: &str = "crates/gmp-guard";

pub enum Source {
    Folder(PathBuf),
    Git {
        url: String,
        revision: Option<String>,
    },
}

#[derive(Args)]
pub struct SourceOption {
    /// The gmp to use, if not the one that cargo-gmp was built from
    #[arg(long, value_name = "PATH|GIT-URL")]
    pub gmp: Option<String>,
}

impl SourceOption {
    pub fn source(&self) -> Result<Source> {
        let Some(given) = &self.gmp else {
            let checkout: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
            return Source::folder(&checkout).context(
                "the gmp that cargo-gmp was built from is not on this machine. \
                 Name one with --gmp PATH or --gmp GIT-URL",
            );
        };
        if given.contains("://") {
            let mut parts = given.splitn(2, '#').map(String::from);
            return Ok(Source::Git {
                url: parts.next().unwrap_or_default(),
                revision: parts.next(),
            });
        }
        Source::folder(Path::new(&given)).with_context(|| {
            format!(
                "there is no package gmp in {given:?}. --gmp takes the folder with gmp's \
                 Cargo.toml, or a git URL that starts with https://, ssh:// or file://"
            )
        })
    }
}

impl Source {
    fn folder(path: &Path) -> Option<Source> {
        let manifest: Table = files::read(&path.join("Cargo.toml")).ok()??.parse().ok()?;
        let name: &str = manifest.get("package")?.get("name")?.as_str()?;
        (name == "gmp").then_some(Source::Folder(path.canonicalize().ok()?))
    }

    /// The keys and values that name this source in a dependency, given the path of a folder.
    pub fn keys(&self, path_of: impl Fn(&Path) -> PathBuf) -> Vec<String> {
        let key = |name: &str, value: &str| format!("{name} = {}", quote(value));
        match self {
            Source::Folder(folder) => vec![key("path", &path_of(folder).to_string_lossy())],
            Source::Git { url, revision } => {
                let revision = revision.as_ref().map(|revision| key("rev", revision));
                [key("git", url)].into_iter().chain(revision).collect()
            }
        }
    }

    /// The keys for the package in gmp's folder `package`, in a manifest of `project` in `from`.
    pub fn keys_from(&self, project: &Project, from: &Path, package: &str) -> Vec<String> {
        self.keys(|folder| {
            let folder = match folder.starts_with(project.extent()) {
                // Every clone has a gmp that lies in the same repository.
                true => relative(from, folder),
                false => folder.to_owned(),
            };
            folder.join(package).components().collect()
        })
    }

    /// Whether a manifest that names this gmp works on this machine alone.
    pub fn is_local_to_machine(&self, project: &Project) -> bool {
        matches!(self, Source::Folder(folder) if !folder.starts_with(project.extent()))
    }

    /// Fails unless the manifests of `project` can name this gmp for good.
    pub fn ensure_fit_for(&self, project: &Project) -> Result<()> {
        let Source::Folder(folder) = self else {
            return Ok(());
        };
        // Cargo marks its own checkouts so.
        ensure!(
            !folder.join(".cargo-ok").exists(),
            "this gmp is in Cargo's cache, which Cargo may clean at any time. \
             Name the one to keep, with --gmp GIT-URL or --gmp PATH"
        );
        for package in [SHIM, GUARD] {
            ensure!(
                folder.join(package).is_dir(),
                "{} has no {package}. Name a whole checkout of a recent gmp with --gmp",
                folder.display()
            );
        }
        // Cargo makes a member of each dependency that lies in the workspace's folder.
        let root = entry::read(&project.root_manifest())?;
        if let (Some(workspace), Ok(inside)) =
            (root.get("workspace"), folder.strip_prefix(&project.root))
        {
            let excluded = workspace.get("exclude").and_then(Value::as_array);
            let mut excluded = excluded.into_iter().flatten().filter_map(Value::as_str);
            ensure!(
                excluded.any(|it| folder.join(GUARD).starts_with(project.root.join(it))),
                "gmp lies inside this workspace. Add {} to `exclude` under [workspace]",
                quote(&inside.to_string_lossy())
            );
        }
        Ok(())
    }
}

/// The way from one absolute folder to another.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let way = from
        .ancestors()
        .enumerate()
        .find_map(|(steps_up, ancestor)| {
            Some(PathBuf::from("../".repeat(steps_up)).join(to.strip_prefix(ancestor).ok()?))
        });
    way.unwrap_or_else(|| to.to_owned())
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Folder(path) => write!(formatter, "{}", path.display()),
            Source::Git {
                url,
                revision: None,
            } => write!(formatter, "{url}"),
            Source::Git {
                url,
                revision: Some(revision),
            } => write!(formatter, "{url}#{revision}"),
        }
    }
}

/// `text` as a TOML string.
pub fn quote(text: &str) -> String {
    Value::from(text).to_string()
}
