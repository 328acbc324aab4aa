//! Finds the name that the user's `Cargo.toml` gives to a dependency.
//!
//! A TOML parser would add eight crates to every user's build. Cargo has checked the file already,
//! and only names matter here, so it is enough to cut it into words.

use std::path::PathBuf;
use std::{env, fs, mem};

const SECTIONS: [&str; 3] = ["dependencies", "dev-dependencies", "build-dependencies"];

/// A value of the manifest, after all the keys that lead to it.
type Setting = Vec<String>;

/// What the crate that is being compiled calls the first of `packages` that it has.
pub(crate) fn name_of(packages: &[&str]) -> Option<String> {
    let folder = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?);
    let read = |folder: PathBuf| {
        Some(settings(
            &fs::read_to_string(folder.join("Cargo.toml")).ok()?,
        ))
    };
    let own = read(folder.clone())?;
    let workspace = || match value(&own, &["package", "workspace"]) {
        Some(path) => read(folder.join(path)),
        None => (folder.ancestors().filter_map(|folder| read(folder.into())))
            .find(|manifest| manifest.iter().any(|setting| setting[0] == "workspace")),
    };
    let workspace = workspace().unwrap_or_default();
    let name = packages
        .iter()
        .find_map(|package| find(&own, &workspace, package))?;
    Some(name.replace('-', "_"))
}

fn find<'a>(own: &'a [Setting], workspace: &[Setting], package: &'a str) -> Option<&'a str> {
    if value(own, &["package", "name"]) == Some(package) {
        // Examples and doctests count as the package itself, so `crate` would be wrong.
        return Some(package);
    }
    own.iter().find_map(|setting| {
        let section = if setting[0] == "target" { 2 } else { 0 };
        let keys: Vec<&str> = setting
            .get(..section + 2)?
            .iter()
            .map(String::as_str)
            .collect();
        let name = keys[section + 1];
        let field = |field: &str| value(own, &[&keys[..], &[field]].concat());
        let renamed = match field("workspace") {
            Some(_) => value(workspace, &["workspace", "dependencies", name, "package"]),
            None => field("package"),
        };
        (SECTIONS.contains(&keys[section]) && renamed.unwrap_or(name) == package).then_some(name)
    })
}

fn value<'a>(manifest: &'a [Setting], keys: &[&str]) -> Option<&'a str> {
    manifest.iter().find_map(|setting| {
        let (value, path) = setting.split_last()?;
        (path == keys).then_some(value.as_str())
    })
}

/// Each element of an array is a setting of its own. Only single words are sure to be read right.
fn settings(text: &str) -> Vec<Setting> {
    let mut settings = Vec::new();
    // The keys of the header, then those of each bracket that is open.
    let mut enclosing: Vec<Vec<String>> = vec![Vec::new()];
    let mut words: Vec<String> = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}');
    let mut in_header = false;
    while let Some(first) = rest.chars().next() {
        let (length, word) = token(rest);
        rest = &rest[length..];
        match (word, first) {
            (Some(word), _) => words.push(word.to_owned()),
            (_, '[') if enclosing.len() == 1 && words.is_empty() => in_header = true,
            (_, '\n') if mem::take(&mut in_header) => enclosing[0] = mem::take(&mut words),
            _ if in_header => {}
            (_, '[' | '{') => enclosing.push(mem::take(&mut words)),
            (_, ']' | '}' | ',' | '\n') => {
                if !words.is_empty() {
                    settings.push([enclosing.concat(), mem::take(&mut words)].concat());
                }
                if matches!(first, ']' | '}') && enclosing.len() > 1 {
                    enclosing.pop();
                }
            }
            _ => {}
        }
    }
    if !in_header && !words.is_empty() {
        settings.push([enclosing.concat(), words].concat());
    }
    settings
}

/// The length of the comment, string, bare word or single character that `text` starts with, and
/// the word if it is one.
fn token(text: &str) -> (usize, Option<&str>) {
    if text.starts_with('#') {
        return (text.find('\n').unwrap_or(text.len()), None);
    }
    if let Some(quote) = ["\"\"\"", "'''", "\"", "'"]
        .into_iter()
        .find(|it| text.starts_with(it))
    {
        let inside = &text[quote.len()..];
        let mut escaped = false;
        let closes = |&(place, character): &(usize, char)| {
            let is_plain = !escaped;
            escaped = is_plain && character == '\\' && quote.starts_with('"');
            // Up to two more quotes may stand before the three that close a long string.
            let is_last =
                quote.len() == 1 || !inside[place + character.len_utf8()..].starts_with(quote);
            is_plain && inside[place..].starts_with(quote) && is_last
        };
        let end = inside
            .char_indices()
            .find(closes)
            .map_or(inside.len(), |(place, _)| place);
        return (text.len().min(end + 2 * quote.len()), Some(&inside[..end]));
    }
    let is_bare = |character: char| character.is_alphanumeric() || "_-".contains(character);
    match text
        .find(|character| !is_bare(character))
        .unwrap_or(text.len())
    {
        0 => (text.chars().next().map_or(0, char::len_utf8), None),
        length => (length, Some(&text[..length])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_is_found_however_it_is_written() {
        let workspace =
            settings("[workspace.dependencies]\nshared = { package = 'gmp' }\nother = '1'");
        for (manifest, expected) in [
            ("[dependencies]\ngmp = '0.1'", Some("gmp")),
            (
                "\u{feff}[dependencies]\r\nrt.package = \"gmp\" # why\r\n",
                Some("rt"),
            ),
            (
                "[ dev-dependencies . 'rt' ]\npath = '..'\npackage = 'gmp'\n",
                Some("rt"),
            ),
            (
                "dependencies = { a = '1', rt = { features = [\n'x',\n], package = 'gmp' } }",
                Some("rt"),
            ),
            (
                "[target.'cfg(any(a = \"]\"))'.dependencies]\nrt = { package = 'gmp' }",
                Some("rt"),
            ),
            (
                "[[bin]]\nname = 'gmp'\n[dependencies]\nshared.workspace = true",
                Some("shared"),
            ),
            ("[package]\nname = 'gmp'", Some("gmp")),
            (
                "a = \"\\\"\\\\\"\nb = 'c:\\'\nc = '''é''''\n[dependencies]\ngmp = '1'",
                Some("gmp"),
            ),
            (
                "[dependencies]\nother.workspace = true\ngmp = { package = 'fork' }",
                None,
            ),
            ("[dependencies]\n# gmp = '1'\n[features]\ngmp = ['a']", None),
            ("a = \"\"\"\n[dependencies]\ngmp = '1'\n\"\"\"", None),
            (
                "[workspace.dependencies]\ngmp = '1'\n[patch.crates-io]\ngmp.path = '..'",
                None,
            ),
        ] {
            assert_eq!(
                find(&settings(manifest), &workspace, "gmp"),
                expected,
                "{manifest}"
            );
        }
    }
}
