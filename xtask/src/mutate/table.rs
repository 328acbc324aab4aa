//! Reads the tables of mutations, and finds each one's place in the source.
//!
//! ```text
//! @ src/sched/run_queue.rs
//! - self.ends.tail.load(«Acquire»)
//! + Relaxed
//! ? an_owner_and_a_thief_never_take_the_same_item
//! ```
//!
//! `@` names the file for the mutations that follow. `-` is text that the file has once, white
//! space and comments aside, with an expression marked in it. `+` is an expression of the same type
//! to take its place, and `?` the test that then has to fail or hang.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;
use std::{fmt, fs};

use super::tree;
use crate::{Result, cargo};

const TABLES: [&str; 1] = ["protocols.txt"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suite {
    Models,
    Unit,
    Integration,
}

pub struct Mutation {
    pub file: String,
    /// The bytes of the marked expression in that file.
    pub span: Range<usize>,
    line: usize,
    text: String,
    pub replacement: String,
    pub test: String,
    pub suite: Suite,
}

impl Mutation {
    /// The number that turns it on. It is never zero, and does not change with the other entries.
    pub fn switch(&self) -> u64 {
        let mut hasher: DefaultHasher = DefaultHasher::new();
        (&self.file, &self.text, &self.replacement).hash(&mut hasher);
        hasher.finish() | 1
    }
}

impl fmt::Display for Mutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            file,
            line,
            replacement,
            test,
            suite,
            ..
        } = self;
        write!(f, "{file}:{line} `{replacement}` ({suite:?}: {test})")
    }
}

/// Fails with every entry that does not fit the source as it is now.
pub fn load() -> Result<Vec<Mutation>> {
    let functions: BTreeMap<String, Vec<Suite>> = functions()?;
    let (mut mutations, mut faults): (Vec<Mutation>, Vec<String>) = (Vec::new(), Vec::new());
    for name in TABLES {
        let path: String = format!("xtask/src/mutate/{name}");
        let table: String = fs::read_to_string(cargo::root().join(&path))?;
        let (mut file, mut text, mut replacement): (&str, &str, &str) = Default::default();
        for (number, line) in (1..).zip(table.lines()) {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("" | "#", _) => {}
                ("@", rest) => file = rest,
                ("-", rest) => text = rest,
                ("+", rest) => replacement = rest,
                ("?", test) => match resolve(file, text, replacement, test, &functions) {
                    Ok(mutation) => mutations.push(mutation),
                    Err(fault) => faults.push(format!("{path}:{number}: {fault}")),
                },
                _ => faults.push(format!(
                    "{path}:{number}: a line starts with @, -, +, ? or #"
                )),
            }
        }
    }
    match faults.is_empty() {
        true => Ok(mutations),
        false => Err(format!("bring these mutations up to date:\n{}", faults.join("\n")).into()),
    }
}

fn resolve(
    file: &str,
    text: &str,
    replacement: &str,
    test: &str,
    functions: &BTreeMap<String, Vec<Suite>>,
) -> Result<Mutation> {
    let source: String = fs::read_to_string(cargo::root().join(file))
        .map_err(|error| format!("cannot read {file}: {error}"))?;
    let span: Range<usize> = locate(&source, text).map_err(|why| format!("{file} {why}"))?;
    let Some(&[suite]) = functions.get(test).map(Vec::as_slice) else {
        return Err(format!("there is not exactly one test called {test}").into());
    };
    Ok(Mutation {
        file: file.to_owned(),
        line: source[..span.start].matches('\n').count() + 1,
        span,
        text: text.to_owned(),
        replacement: replacement.to_owned(),
        test: test.to_owned(),
        suite,
    })
}

/// The names of gmp's functions, and the suite that would hold each if it is a test.
fn functions() -> Result<BTreeMap<String, Vec<Suite>>> {
    let mut functions: BTreeMap<String, Vec<Suite>> = BTreeMap::new();
    let is_models = |file: &Path| file.with_extension("").iter().any(|part| part == "models");
    for file in tree::files(cargo::root())? {
        let suite: Suite = match file.extension().is_some_and(|end| end == "rs") {
            true if file.starts_with("tests/it") => Suite::Integration,
            true if file.starts_with("src") && is_models(&file) => Suite::Models,
            true if file.starts_with("src") => Suite::Unit,
            _ => continue,
        };
        let source: String = fs::read_to_string(cargo::root().join(file))?;
        for (name, _) in source.split("fn ").filter_map(|rest| rest.split_once("()")) {
            functions.entry(name.to_owned()).or_default().push(suite);
        }
    }
    Ok(functions)
}

/// `source` with no white space and no comment lines, and where each of its bytes has come from.
fn squeeze(source: &str) -> (String, Vec<usize>) {
    let (mut kept, mut origins): (String, Vec<usize>) = Default::default();
    let mut start: usize = 0;
    for line in source.split_inclusive('\n') {
        if !line.trim_start().starts_with("//") {
            for (at, letter) in line.char_indices().filter(|(_, c)| !c.is_whitespace()) {
                kept.push(letter);
                origins.extend((0..letter.len_utf8()).map(|byte| start + at + byte));
            }
        }
        start += line.len();
    }
    (kept, origins)
}

/// The bytes of `source` that `text` has marked.
fn locate(source: &str, text: &str) -> std::result::Result<Range<usize>, String> {
    let (pattern, _): (String, Vec<usize>) = squeeze(text);
    let parts: Vec<&str> = pattern.split(['«', '»']).collect();
    let (before, marked): (usize, usize) = match parts[..] {
        [before, marked, _] if !marked.is_empty() => (before.len(), marked.len()),
        _ => return Err(format!("needs one expression between « and » in `{text}`")),
    };
    let (squeezed, origins): (String, Vec<usize>) = squeeze(source);
    match Vec::from_iter(squeezed.match_indices(&parts.concat()))[..] {
        [(at, _)] => Ok(origins[at + before]..origins[at + before + marked - 1] + 1),
        ref found => Err(format!("has `{text}` {} times", found.len())),
    }
}

#[cfg(test)]
mod tests {
    use super::locate;

    const SOURCE: &str = "é.store(1, Release);\nb\n    // load(Acquire)\n    .load(Acquire);\n";

    #[test]
    fn text_is_found_across_lines_and_never_in_a_comment() {
        assert_eq!(
            &SOURCE[locate(SOURCE, "b.load(«Acquire»)").unwrap()],
            "Acquire"
        );
        assert_eq!(
            &SOURCE[locate(SOURCE, "«load(Acquire)»").unwrap()],
            "load(Acquire)"
        );
        assert_eq!(
            &SOURCE[locate(SOURCE, "«é.store(1,Release)»").unwrap()],
            "é.store(1, Release)"
        );
    }

    #[test]
    fn text_that_is_missing_doubled_or_unmarked_is_refused() {
        assert!(locate(SOURCE, "«SeqCst»").unwrap_err().contains("0 times"));
        assert!(locate(SOURCE, "«e»);").unwrap_err().contains("2 times"));
        assert!(locate(SOURCE, "Release").unwrap_err().contains("between"));
    }
}
