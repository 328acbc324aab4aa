//! `cargo gmp verify`.

use anyhow::{Result, bail, ensure};
use clap::Args;

use crate::arguments::CargoLine;
use crate::edits::Edits;
use crate::entry::{GUARD, PATCH};
use crate::project::Project;
use crate::side::Baseline;

/// Fails unless plain cargo builds the project on gmp. It compiles and edits nothing
#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    cargo: CargoLine,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        if let Some(word) = self.cargo.options()?.first() {
            bail!("verify covers every package and feature, and does not go with {word:?}");
        }
        let project = Project::find(&self.cargo)?;
        let baseline = Baseline::resolve(&project, Edits::default())?;
        let real = baseline.lock.tokios().find(|tokio| !tokio.is_shim());
        if let Some(real) = real {
            let is_patched = PATCH.find_in(&project.root_manifest())?.is_some()
                || project.config.tokio_patch().is_some();
            ensure!(
                is_patched,
                "the project is on the real {real}, and has no patch. `cargo gmp adopt` moves it"
            );
            let mut reasons = baseline.obstacles()?.join("\n  ");
            if reasons.is_empty() {
                reasons = "the patch is not gmp, Cargo.lock is older than it, \
                           or gmp's dependencies conflict with the project's"
                    .into();
            }
            bail!(
                "the project is on the real {real} in spite of its patch, since\n  {reasons}\n\
                 `cargo gmp adopt` mends that, or names the conflict"
            );
        }
        println!("The project is on gmp: it has no other tokio 1.");
        let guards = project.members.iter().map(|member| GUARD.find_in(member));
        if guards
            .collect::<Result<Vec<_>>>()?
            .iter()
            .all(Option::is_none)
        {
            eprintln!(
                "warning: it has no gmp-guard, so an update can put it back on tokio. \
                 `cargo gmp adopt` adds one"
            );
        }
        Ok(())
    }
}
