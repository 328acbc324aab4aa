//! The entry for tokio under a manifest's `[patch.crates-io]`: finding, adding and removing it.
//!
//! An edit inserts or cuts text at places that the parser names, so every other byte stays as it
//! was. The result is parsed again, and must differ from the original by that entry alone.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

/// The two names under which a manifest can patch crates.io.
const REGISTRIES: [&str; 2] = ["crates-io", "https://github.com/rust-lang/crates.io-index"];

/// A patch for tokio, under any key.
pub struct Entry {
    registry: &'static str,
    key: String,
    pub value: Value,
}

pub fn parse(text: &str) -> Result<Table> {
    text.parse().context("Cargo.toml is not TOML")
}

/// `manifest` may also be a file of Cargo's configuration.
pub fn find(manifest: &Table) -> Option<Entry> {
    REGISTRIES.into_iter().find_map(|registry| {
        let patches = manifest.get("patch")?.get(registry)?.as_table()?;
        let (key, value) = patches.iter().find(|(key, value)| {
            *key == "tokio" || value.get("package").and_then(Value::as_str) == Some("tokio")
        })?;
        Some(Entry {
            registry,
            key: key.clone(),
            value: value.clone(),
        })
    })
}

/// `manifest` with `tokio = value` among its patches. `value` is an inline table.
pub fn add(manifest: &str, value: &str) -> Result<String> {
    let edited = edit_lines(manifest, |text, newline| {
        let (place, addition) = insertion(text, value, newline)?;
        Ok([&text[..place], &addition, &text[place..]].concat())
    })?;
    let is_right = parse(&edited).is_ok_and(|table| find(&table).is_some())
        && other_settings(&edited)? == other_settings(manifest)?;
    ensure!(
        is_right,
        "cannot add to the patches as Cargo.toml writes them. \
         Put `tokio = {value}` under [patch.crates-io] by hand, and run this again"
    );
    Ok(edited)
}

/// `manifest` without `entry`, and without a header that stood for it alone.
pub fn remove(manifest: &str, entry: &Entry) -> Result<String> {
    let edited = edit_lines(manifest, |text, newline| {
        let mut edited = text.to_owned();
        for cut in cuts(text, entry, newline)?.into_iter().rev() {
            edited.replace_range(cut, "");
        }
        Ok(edited)
    })?;
    let is_right = parse(&edited).is_ok_and(|table| find(&table).is_none())
        && other_settings(&edited)? == other_settings(manifest)?;
    ensure!(
        is_right,
        "cannot take the patch for tokio out as Cargo.toml writes it. Remove it by hand"
    );
    Ok(edited)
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

/// Everything but the patch for tokio, and the tables that would be empty without it.
fn other_settings(manifest: &str) -> Result<Table> {
    let mut table = parse(manifest)?;
    let entry = find(&table);
    if let Some(Value::Table(mut registries)) = table.remove("patch") {
        if let Some(Entry { registry, key, .. }) = entry {
            registries[registry]
                .as_table_mut()
                .map(|it| it.remove(&key));
        }
        registries.retain(|_, patches| !patches.as_table().is_some_and(Table::is_empty));
        if !registries.is_empty() {
            table.insert("patch".into(), registries.into());
        }
    }
    Ok(table)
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

/// Where the entry goes, and its text in the manner of the patches that are there.
fn insertion(text: &str, value: &str, newline: &str) -> Result<(usize, String)> {
    let document = DeTable::parse(text).context("Cargo.toml is not TOML")?;
    let patch = Node::root(text, document.get_ref(), "patch");
    // A second table for the same registry would hide the first.
    let registry =
        (REGISTRIES.into_iter()).find_map(|name| patch?.child(name).map(|patches| (name, patches)));
    let name = match registry {
        Some((name, _)) if name != REGISTRIES[0] => Value::from(name).to_string(),
        _ => REGISTRIES[0].to_owned(),
    };
    let inside_braces = |table: Node<'_>, key: &str| {
        let comma = if table.children().next().is_some() {
            ","
        } else {
            ""
        };
        (
            table.value.span().start + 1,
            format!(" {key} = {value}{comma}"),
        )
    };
    Ok(match (patch, registry.map(|(_, patches)| patches)) {
        (_, Some(patches)) if patches.form() == Form::Inline => inside_braces(patches, "tokio"),
        (Some(patch), _) if patch.form() == Form::Inline => {
            inside_braces(patch, &format!("{name}.tokio"))
        }
        (_, Some(patches)) if patches.form() == Form::Header => (
            line_end(text, patches.value.span().end),
            format!("tokio = {value}{newline}"),
        ),
        (_, Some(patches)) if patches.form() == Form::Dotted => {
            let start = line_start(text, patches.key_start);
            let path = &text[start..patches.value.span().end];
            (start, format!("{path}.tokio = {value}{newline}"))
        }
        _ => (
            text.len(),
            format!("{newline}[patch.{name}]{newline}tokio = {value}{newline}"),
        ),
    })
}

/// The stretches of `text` that go with `entry`, in order.
fn cuts(text: &str, entry: &Entry, newline: &str) -> Result<Vec<Range<usize>>> {
    let document = DeTable::parse(text).context("Cargo.toml is not TOML")?;
    let path = || {
        let patch = Node::root(text, document.get_ref(), "patch")?;
        let patches = patch.child(entry.registry)?;
        Some((patch, patches, patches.child(&entry.key)?))
    };
    let (patch, patches, tokio) = path().context("Cargo.toml has no patch for tokio")?;

    if patches.form() == Form::Inline || patch.form() == Form::Inline {
        let before = text[..tokio.key_start]
            .rfind(['{', ','])
            .unwrap_or_default();
        let end = tokio.value.span().end;
        let cut = match text[end..].trim_start().strip_prefix(',') {
            Some(rest) => before + 1..text.len() - rest.len(),
            None if text[before..].starts_with(',') => before..end,
            None => before + 1..end,
        };
        return Ok(vec![cut]);
    }

    let mut cuts = tokio.lines();
    if patches.form() == Form::Header {
        let header = patches.value.span();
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

    fn without(manifest: &str) -> Result<String> {
        remove(manifest, &find(&parse(manifest).unwrap()).unwrap())
    }

    /// What stands between « and » is what `add` adds, and `remove` removes.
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
                assert_eq!(add(&before, VALUE).unwrap(), after);
                assert_eq!(without(&after).unwrap(), before);
            }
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
            assert_eq!(without(&parts.concat()).unwrap(), kept);
        }
        let scattered = "patch.crates-io = { tokio.git = 'g', log.path = 'l', tokio.rev = 'r' }\n";
        assert!(
            without(scattered)
                .unwrap_err()
                .to_string()
                .contains("by hand")
        );
    }
}
