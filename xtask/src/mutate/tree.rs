//! The copy of the project in which every mutation lies behind a switch.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use super::table::Mutation;
use crate::{Result, cargo, files};

/// The variable that holds the number of the mutation that is on.
pub const SWITCH: &str = "GMP_MUTATION";

/// Makes `copy` right. It touches only files that change, so that cargo can build incrementally.
pub fn write(copy: &Path, mutations: &[Mutation]) -> Result {
    let wanted: Vec<PathBuf> = files(cargo::root())?;
    for file in &wanted {
        let mut contents: Vec<u8> = fs::read(cargo::root().join(file))?;
        let own = mutations
            .iter()
            .filter(|mutation| file == Path::new(&mutation.file));
        insert_switches(&mut contents, own);
        if file == Path::new("src/lib.rs") {
            contents.splice(..0, *b"#![allow(warnings)] ");
            contents.extend(reader_of_the_switch().bytes());
        }
        files::write(&copy.join(file), &contents)?;
    }
    for stale in files(copy)?.iter().filter(|file| !wanted.contains(file)) {
        fs::remove_file(copy.join(stale))?;
    }
    Ok(())
}

fn reader_of_the_switch() -> String {
    format!(
        "fn mutated(switch: u64) -> bool {{
            static ON: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {{
                std::env::var({SWITCH:?}).map_or(0, |on| on.parse().unwrap())
            }});
            *ON == switch
        }}"
    )
}

/// Wraps each marked expression in an `if`. One may lie inside another. No line moves.
fn insert_switches<'a>(source: &mut Vec<u8>, mutations: impl Iterator<Item = &'a Mutation>) {
    let mut insertions: Vec<(usize, Reverse<usize>, String)> = Vec::new();
    for mutation @ Mutation {
        span, replacement, ..
    } in mutations
    {
        let opening: String = format!(
            "(if crate::mutated({}) {{ use std::sync::atomic::Ordering::*; {replacement} }} else {{ ",
            mutation.switch()
        );
        // Of two that start together, the longer one opens first.
        insertions.push((span.start, Reverse(span.end), opening));
        insertions.push((span.end, Reverse(usize::MAX), " })".to_owned()));
    }
    insertions.sort();
    for (at, _, text) in insertions.into_iter().rev() {
        source.splice(at..at, text.bytes());
    }
}

/// The files below `root` as paths from there, but for hidden ones and what cargo has built.
pub fn files(root: &Path) -> Result<Vec<PathBuf>> {
    let mut found: Vec<PathBuf> = Vec::new();
    let mut folders: Vec<PathBuf> = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry: fs::DirEntry = entry?;
            let path: PathBuf = folder.join(entry.file_name());
            let is_hidden: bool = entry.file_name().as_encoded_bytes().starts_with(b".");
            let is_built: bool =
                path.ends_with("target") || entry.path().join("CACHEDIR.TAG").exists();
            match entry.file_type()? {
                _ if is_hidden || is_built => {}
                kind if kind.is_dir() => folders.push(path),
                _ => found.push(path),
            }
        }
    }
    Ok(found)
}
