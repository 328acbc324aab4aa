//! gmp's two entries in a manifest, the patch and the guard: finding, adding and removing them.
//!
//! An edit inserts or cuts text at places that the parser names, so every other byte stays as it
//! was. `toml_edit` would drop a byte-order mark and carriage returns, and regroup dotted keys. The
//! result is parsed again, and must differ from the original by that entry alone.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use crate::files;

/// The keys that lead to a table.
type TablePath = &'static [&'static str];

/// The place of a package in a manifest.
pub struct Slot {
    package: &'static str,
    /// The names that its table can have, the usual one first.
    tables: &'static [TablePath],
    /// What follows the entry, if it has a line to itself.
    comment: &'static str,
}

/// In the manifest at the root of the workspace, or in Cargo's configuration.
pub const PATCH: Slot = Slot {
    package: "tokio",
    tables: &[
        &["patch", "crates-io"],
        &["patch", "https://github.com/rust-lang/crates.io-index"],
    ],
    comment: "",
};

/// In the manifest of any one member. `crates/gmp-guard` says why it has this table.
pub const GUARD: Slot = Slot {
    package: "gmp-guard",
    tables: &[&["target", "cfg(any())", "dev-dependencies"]],
    comment: " # Never built. Cargo fails here rather than go back to tokio.",
};

/// What is in a slot, under any key.
pub struct Entry {
    table: TablePath,
    key: String,
    pub value: Value,
}

/// A manifest that does not exist is empty.
pub fn read(manifest: &Path) -> Result<Table> {
    parse(&files::read(manifest)?.unwrap_or_default())
}

fn parse(text: &str) -> Result<Table> {
    text.parse().context("Cargo.toml is not TOML")
}

impl Slot {
    pub fn find(&self, manifest: &Table) -> Option<Entry> {
        self.tables.iter().find_map(|&table| {
            let entries = (table.iter()).try_fold(manifest, |it, key| it.get(*key)?.as_table())?;
            let (key, value) = entries.iter().find(|(key, value)| {
                let package = value.get("package").and_then(Value::as_str);
                *key == self.package || package == Some(self.package)
            })?;
            Some(Entry {
                table,
                key: key.clone(),
                value: value.clone(),
            })
        })
    }

    pub fn find_in(&self, manifest: &Path) -> Result<Option<Entry>> {
        Ok(self.find(&read(manifest)?))
    }

    /// `manifest` with `value`, an inline table, in the slot. An equal entry stays as it is written.
    pub fn set(&self, manifest: &str, value: &str) -> Result<String> {
        let wanted: Value = value.parse()?;
        let has_it = |text: &str| {
            parse(text).is_ok_and(|table| self.find(&table).is_some_and(|it| it.value == wanted))
        };
        if has_it(manifest) {
            return Ok(manifest.to_owned());
        }
        let edited = edit_lines(&self.remove(manifest)?, |text, newline| {
            let (place, addition) = self.insertion(text, value, newline)?;
            Ok([&text[..place], &addition, &text[place..]].concat())
        })?;
        ensure!(
            has_it(&edited) && self.other_settings(&edited)? == self.other_settings(manifest)?,
            "its tables are written in an unusual way. \
             Put `{} = {value}` under [{}] by hand, and run this again",
            self.package,
            dotted(self.tables[0])
        );
        Ok(edited)
    }

    /// `manifest` without the entry, and without a header that stood for it alone.
    pub fn remove(&self, manifest: &str) -> Result<String> {
        let Some(entry) = self.find(&parse(manifest)?) else {
            return Ok(manifest.to_owned());
        };
        let edited = edit_lines(manifest, |text, newline| {
            let mut edited = text.to_owned();
            for cut in cuts(text, &entry, newline)?.into_iter().rev() {
                edited.replace_range(cut, "");
            }
            Ok(edited)
        })?;
        ensure!(
            parse(&edited).is_ok_and(|table| self.find(&table).is_none())
                && self.other_settings(&edited)? == self.other_settings(manifest)?,
            "the entry for {} is written in an unusual way. Remove it by hand",
            self.package
        );
        Ok(edited)
    }

    /// Everything but the entry, and the tables that would be empty without it.
    fn other_settings(&self, manifest: &str) -> Result<Table> {
        let mut settings = parse(manifest)?;
        let entry = self.find(&settings);
        for &table in self.tables {
            let entry = entry.as_ref().filter(|entry| entry.table == table);
            prune(&mut settings, table, entry.map(|entry| entry.key.as_str()));
        }
        Ok(settings)
    }

    /// Where the entry goes, and its text in the manner of the entries that are there.
    fn insertion(&self, text: &str, value: &str, newline: &str) -> Result<(usize, String)> {
        let document = DeTable::parse(text).context("Cargo.toml is not TOML")?;
        let along = |table: TablePath| Node::along(text, document.get_ref(), table);
        // A second table for the same registry would hide the first.
        let existing = self.tables.iter().find(|it| along(it).len() == it.len());
        let table = *existing.unwrap_or(&self.tables[0]);
        let nodes = along(table);

        if let Some(depth) = nodes.iter().rposition(|it| it.form() == Form::Inline) {
            let key = dotted(&[&table[depth + 1..], &[self.package]].concat());
            let comma = nodes[depth].children().next().map_or("", |_| ",");
            let inside_braces = nodes[depth].value.span().start + 1;
            return Ok((inside_braces, format!(" {key} = {value}{comma}")));
        }
        let line = format!("{} = {value}{}{newline}", self.package, self.comment);
        Ok(match nodes.get(table.len() - 1) {
            Some(node) if node.form() == Form::Header => {
                (line_end(text, node.value.span().end), line)
            }
            Some(node) if node.form() == Form::Dotted => {
                let start = line_start(text, node.key_start);
                (
                    start,
                    format!("{}.{line}", &text[start..node.value.span().end]),
                )
            }
            _ => (
                text.len(),
                format!("{newline}[{}]{newline}{line}", dotted(table)),
            ),
        })
    }
}

/// Removes `key` from the table at `path`, and then the empty tables on the way there.
fn prune(table: &mut Table, path: &[&str], key: Option<&str>) {
    let Some((&name, rest)) = path.split_first() else {
        return table.retain(|it, _| Some(it) != key);
    };
    if let Some(Value::Table(inner)) = table.get_mut(name) {
        prune(inner, rest, key);
        if inner.is_empty() {
            table.remove(name);
        }
    }
}

/// Our own keys, none of which has a quote in it, as TOML.
fn dotted(keys: &[&str]) -> String {
    let written = |key: &&str| match key.chars().all(|it| it.is_alphabetic() || it == '-') {
        true => key.to_string(),
        false => format!("'{key}'"),
    };
    Vec::from_iter(keys.iter().map(written)).join(".")
}

/// Gives `edit` a text in which every line ends, and the file's way to end one.
fn edit_lines(manifest: &str, edit: impl Fn(&str, &str) -> Result<String>) -> Result<String> {
    let text = manifest.trim_start_matches('\u{feff}');
    let byte_order_mark = &manifest[..manifest.len() - text.len()];
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let missing = if text.ends_with('\n') { "" } else { newline };
    let edited = edit(&format!("{text}{missing}"), newline)?;
    Ok([
        byte_order_mark,
        edited.strip_suffix(missing).unwrap_or(&edited),
    ]
    .concat())
}

/// A key of the manifest with its value, and where each is written.
#[derive(Clone, Copy)]
struct Node<'a> {
    text: &'a str,
    key_start: usize,
    value: &'a Spanned<DeValue<'a>>,
}

#[derive(PartialEq)]
enum Form {
    /// `[a.b]`. The span is the header.
    Header,
    /// `b = { … }`, or a plain value. The span is the value.
    Inline,
    /// `b.c = …`. The span is the key `b`.
    Dotted,
    /// Only named on the way to another table, as in `[a.b.c]`.
    Implied,
}

impl<'a> Node<'a> {
    fn all(text: &'a str, table: &'a DeTable<'a>) -> impl Iterator<Item = (&'a str, Node<'a>)> {
        table.iter().map(move |(key, value)| {
            let key_start = key.span().start;
            let node = Node {
                text,
                key_start,
                value,
            };
            (key.get_ref().as_ref(), node)
        })
    }

    fn root(text: &'a str, table: &'a DeTable<'a>, name: &str) -> Option<Node<'a>> {
        Node::all(text, table).find_map(|(key, node)| (key == name).then_some(node))
    }

    /// The node of each key in `path`, as far as they exist.
    fn along(text: &'a str, table: &'a DeTable<'a>, path: &[&str]) -> Vec<Node<'a>> {
        let mut below = path[1..].iter();
        let first = Node::root(text, table, path[0]);
        std::iter::successors(first, |node| node.child(below.next()?)).collect()
    }

    fn child(self, name: &str) -> Option<Node<'a>> {
        Node::root(self.text, self.value.get_ref().as_table()?, name)
    }

    fn children(self) -> impl Iterator<Item = Node<'a>> {
        let table = self.value.get_ref().as_table();
        (table.into_iter()).flat_map(move |table| Node::all(self.text, table).map(|(_, node)| node))
    }

    fn form(self) -> Form {
        let starts_with =
            |place: usize, mark: char| self.text[place..].trim_start().starts_with(mark);
        if !self.value.get_ref().is_table() || starts_with(self.value.span().start, '{') {
            Form::Inline
        } else if starts_with(self.value.span().start, '[') {
            Form::Header
        } else if starts_with(line_start(self.text, self.key_start), '[') {
            Form::Implied
        } else {
            Form::Dotted
        }
    }

    /// The whole lines that define this node, which no inline table encloses.
    fn lines(self) -> Vec<Range<usize>> {
        let own = line_start(self.text, self.key_start)..line_end(self.text, self.value.span().end);
        let below = || self.children().flat_map(Node::lines);
        match self.form() {
            Form::Inline => vec![own],
            Form::Header => below().chain([own]).collect(),
            Form::Dotted | Form::Implied => below().collect(),
        }
    }
}

fn line_start(text: &str, place: usize) -> usize {
    text[..place].rfind('\n').map_or(0, |end| end + 1)
}

fn line_end(text: &str, place: usize) -> usize {
    text[place..]
        .find('\n')
        .map_or(text.len(), |end| place + end + 1)
}

/// The stretches of `text` that go with `entry`, in order.
fn cuts(text: &str, entry: &Entry, newline: &str) -> Result<Vec<Range<usize>>> {
    let document = DeTable::parse(text).context("Cargo.toml is not TOML")?;
    let path = [entry.table, &[&entry.key]].concat();
    let nodes = Node::along(text, document.get_ref(), &path);
    let [.., table, own] = nodes[..] else {
        unreachable!("the entry was found in this text")
    };

    if (nodes.iter().rev().skip(1)).any(|node| node.form() == Form::Inline) {
        let before = text[..own.key_start].rfind(['{', ',']).unwrap_or_default();
        let end = own.value.span().end;
        let cut = match text[end..].trim_start().strip_prefix(',') {
            Some(rest) => before + 1..text.len() - rest.len(),
            None if text[before..].starts_with(',') => before..end,
            None => before + 1..end,
        };
        return Ok(vec![cut]);
    }

    let mut cuts = own.lines();
    if table.form() == Form::Header {
        let header = table.value.span();
        let (start, end) = (line_start(text, header.start), line_end(text, header.end));
        let rest =
            (cuts.iter().find(|cut| cut.start == end)).map(|cut| text[cut.end..].trim_start());
        let is_bare = text[header.end..end].trim().is_empty();
        if is_bare && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('[')) {
            let has_blank_line = text[..start].ends_with(&format!("\n{newline}"));
            cuts.push(start - if has_blank_line { newline.len() } else { 0 }..end);
        }
    }
    cuts.sort_by_key(|cut| cut.start);
    Ok(cuts)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUE: &str = r#"{ path = "shim" }"#;

    /// What stands between « and » is what `set` adds, and `remove` removes.
    #[test]
    fn the_entry_is_written_as_its_neighbours_are_and_no_other_byte_changes() {
        for marked in [
            "[package] # ours\nname = 'a'\n«\n[patch.crates-io]\ntokio = V\n»",
            "a.x = 1\nb = '''\n[patch.crates-io]\n'''\na.y = 2\n«\n[patch.crates-io]\ntokio = V\n»",
            "[patch.crates-io] # forks\n«tokio = V\n»# why\nlog.path = 'l'\n\n[profile.dev]\n",
            "[ patch . 'crates-io' ]\n«tokio = V\n»# log.path = 'l'\n",
            "[patch.crates-io.log]\npath = 'l'\n«\n[patch.crates-io]\ntokio = V\n»",
            "[patch.crates-io.log]\npath = 'l'\n[patch.crates-io]\n«tokio = V\n»b.path = 'b'\n",
            "[patch.other]\ntokio.path = 'l'\n«\n[patch.crates-io]\ntokio = V\n»",
            "patch.other.log.path = 'l'\n«\n[patch.crates-io]\ntokio = V\n»",
            "[patch]\n«  crates-io.tokio = V\n»  crates-io.log.path = 'l'\n",
            "«patch.crates-io.tokio = V\n»patch.crates-io.log.path = 'l'\n[package]\n",
            "[patch]\ncrates-io = {« tokio = V,» log = { path = 'l' } }\n",
            "patch.crates-io = {« tokio = V»}\n",
            "patch = { crates-io = {« tokio = V,» log.path = 'l' } }\n",
            "patch = {« crates-io.tokio = V,» crates-io.log.path = 'l' }\n",
            "patch = {« crates-io.tokio = V» }\n",
            "[patch.'https://github.com/rust-lang/crates.io-index']\n«tokio = V\n»log.path = 'l'\n",
        ] {
            let saved_as: [fn(&str) -> String; 4] = [
                |text| text.into(),
                |text| text.replace('\n', "\r\n"),
                |text| format!("\u{feff}{text}"),
                |text| text.trim_end().into(),
            ];
            let parts: Vec<&str> = marked.split(['«', '»']).collect();
            for save in saved_as {
                let before = save(&[parts[0], parts[2]].concat());
                let after = save(&parts.concat().replace('V', VALUE));
                assert_eq!(PATCH.set(&before, VALUE).unwrap(), after);
                assert_eq!(PATCH.remove(&after).unwrap(), before);
            }
        }
    }

    #[test]
    fn the_guard_joins_whatever_targets_there_are() {
        for marked in [
            "[target.'cfg(unix)'.dependencies]\na = '1'\n«\n[target.'cfg(any())'.dev-dependencies]\ngmp-guard = V#\n»",
            "[target.\"cfg(any())\".dev-dependencies]\n«gmp-guard = V#\n»a = '1'\n",
            "[target.'cfg(any())']\n«dev-dependencies.gmp-guard = V#\n»dev-dependencies.a = '1'\n",
            "target = {« 'cfg(any())'.dev-dependencies.gmp-guard = V,» x.dependencies.a = '1' }\n",
        ] {
            let parts: Vec<&str> = marked.split(['«', '»']).collect();
            let before = [parts[0], parts[2]].concat();
            let after = parts
                .concat()
                .replace('#', GUARD.comment)
                .replace('V', VALUE);
            assert_eq!(GUARD.set(&before, VALUE).unwrap(), after);
            assert_eq!(GUARD.remove(&after).unwrap(), before);
        }
    }

    #[test]
    fn an_entry_that_was_written_by_hand_is_found_and_removed() {
        for marked in [
            "[patch.crates-io]\n«tokio.git = 'g'\n»log.path = 'l'\n«tokio.rev = 'r' # why\n»",
            "[package]\n«[patch.crates-io.tokio]\npath = 'p'\n»[profile.dev]\n",
            "[patch.crates-io]\nlog.path = 'l'\n«fork = { package = 'tokio', path = 'p' }\n»",
            "patch.crates-io = { log.path = 'l'«, tokio = { path = 'p' }» }\n",
        ] {
            let parts: Vec<&str> = marked.split(['«', '»']).collect();
            let kept: String = parts.iter().step_by(2).copied().collect();
            assert_eq!(PATCH.remove(&parts.concat()).unwrap(), kept);
        }
        let scattered = "patch.crates-io = { tokio.git = 'g', log.path = 'l', tokio.rev = 'r' }\n";
        assert!(
            PATCH
                .remove(scattered)
                .unwrap_err()
                .to_string()
                .contains("by hand")
        );
    }
}
