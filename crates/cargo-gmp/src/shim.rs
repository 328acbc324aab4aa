//! The package called `tokio` that is gmp inside.
//!
//! No registry would take it under that name, so this program carries its two files, and writes
//! them out over whichever gmp the user wants.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use semver::Version;
use toml::{Table, Value};

use crate::files;
use crate::project::Project;

// Both are links into `crates/tokio-shim`. `cargo package` makes files of them.
const MANIFEST: &str = include_str!("../shim/manifest.toml");
const LIBRARY: &str = include_str!("../shim/lib.rs");

/// Where a checkout of gmp has the shim.
const IN_CHECKOUT: &str = "crates/tokio-shim";

/// Where gmp comes from.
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
    gmp: Option<String>,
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
    fn keys(&self, path_of: impl Fn(&Path) -> PathBuf) -> Vec<String> {
        let key = |name: &str, value: &str| format!("{name} = {}", quote(value));
        match self {
            Source::Folder(folder) => vec![key("path", &path_of(folder).to_string_lossy())],
            Source::Git { url, revision } => {
                let revision = revision.as_ref().map(|revision| key("rev", revision));
                [key("git", url)].into_iter().chain(revision).collect()
            }
        }
    }

    /// The Cargo options that patch in the source's own shim, as [`Source::entry_from`] does.
    pub fn patch_options(&self) -> Vec<String> {
        let keys = self.keys(|folder| folder.join(IN_CHECKOUT));
        let option = |key: &String| format!("--config=patch.crates-io.tokio.{key}");
        keys.iter().map(option).collect()
    }

    /// The value of `tokio` among the patches of `project`.
    pub fn entry_from(&self, project: &Project) -> Result<String> {
        if let Source::Folder(folder) = self {
            // Cargo marks its own checkouts so.
            ensure!(
                !folder.join(".cargo-ok").exists(),
                "this gmp is in Cargo's cache, which Cargo may clean at any time. \
                 Name the one to keep, with --gmp GIT-URL or --gmp PATH"
            );
            ensure!(
                folder.join(IN_CHECKOUT).is_dir(),
                "{} has no {IN_CHECKOUT}. Name a whole checkout of gmp with --gmp",
                folder.display()
            );
        }
        let relative = self.path_within(project);
        let keys = self.keys(|folder| relative.as_deref().unwrap_or(folder).join(IN_CHECKOUT));
        Ok(format!("{{ {} }}", keys.join(", ")))
    }

    /// The way from the root of `project` to a gmp in the same repository. Every clone has it.
    pub fn path_within(&self, project: &Project) -> Option<PathBuf> {
        let Source::Folder(folder) = self else {
            return None;
        };
        let within = project
            .root
            .ancestors()
            .take_while(|it| it.starts_with(project.extent()));
        within.enumerate().find_map(|(steps_up, ancestor)| {
            Some(PathBuf::from("../".repeat(steps_up)).join(folder.strip_prefix(ancestor).ok()?))
        })
    }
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

/// The version of tokio whose API gmp offers.
pub fn version() -> Version {
    let manifest: Table = MANIFEST.parse().expect("the shim's manifest is TOML");
    let version: Option<&str> = manifest["package"]["version"].as_str();
    version
        .and_then(|text| text.parse().ok())
        .expect("the shim has a version")
}

/// Writes the shim into `folder`, and returns the Cargo option that patches it in.
pub fn write(folder: &Path, source: &Source) -> Result<String> {
    files::create_folder(&folder.join("src"))?;
    let keys = source.keys(Path::to_owned).join(", ");
    let manifest = MANIFEST.replace(r#"path = "../..""#, &keys);
    files::write(&folder.join("Cargo.toml"), &manifest)?;
    files::write(&folder.join("src/lib.rs"), LIBRARY)?;
    let path: String = quote(&folder.to_string_lossy());
    Ok(format!("--config=patch.crates-io.tokio.path={path}"))
}

fn quote(text: &str) -> String {
    Value::from(text).to_string()
}
