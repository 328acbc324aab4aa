//! The folders of `src/sched` import one way, and so do the files within each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the top. A row may name only itself and the rows after it.
const ROWS: [&[&str]; 11] = [
    &["spawn", "ready", "start_stop"],
    &["one_thread", "explored"],
    &["sysmon"],
    &["worker"],
    &["shared"],
    &["m"],
    &["p"],
    &["slow"],
    &["blocking"],
    &["g"],
    &["tuning", "config", "options", "scoped", "chaos"],
];

/// A module's path below `sched`.
type Module = Vec<String>;

fn read_modules(folder: &Path, parent: &Module, found: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        let mut module = parent.clone();
        let name = path.file_stem().unwrap().to_str().unwrap();
        module.extend((name != "mod").then(|| name.to_owned()));
        match path.is_dir() {
            true if ["tests", "models"].contains(&name) => {}
            true => read_modules(&path, &module, found),
            false => _ = found.insert(module, fs::read_to_string(&path).unwrap()),
        }
    }
}

/// Every path in `code`, with the braces of its `use`s multiplied out.
fn paths(code: &str) -> Vec<Module> {
    let (mut found, mut prefixes, mut path) = (Vec::new(), vec![Module::new()], Module::new());
    let spaced = code.replace("::{", " ⟨ ").replace("::", " · ");
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let tokens = spaced.split_inclusive(|c| !is_word(c)).flat_map(|piece| {
        let (word, mark) = piece.split_at(piece.find(|c| !is_word(c)).unwrap_or(piece.len()));
        [word, mark.trim()]
    });
    let mut joined = false;
    for token in tokens.filter(|token| !token.is_empty()) {
        if !joined && !["·", "⟨"].contains(&token) && !path.is_empty() {
            found.push(std::mem::take(&mut path));
        }
        match token {
            "⟨" => prefixes.push(std::mem::take(&mut path)),
            "}" if prefixes.len() > 1 => _ = prefixes.pop(),
            word if word.starts_with(is_word) => {
                if !joined {
                    path.clone_from(prefixes.last().unwrap());
                }
                path.push(word.to_owned());
            }
            _ => {}
        }
        joined = token == "·";
    }
    found
}

/// The modules of `sched` that each one names, outside its comments and its tests.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut sources = BTreeMap::new();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/sched");
    read_modules(&folder, &Module::new(), &mut sources);
    for switched in ["chaos", "explored"] {
        sources.insert(vec![switched.to_owned()], String::new());
    }
    let named_by = |module: &Module, source: &str| {
        let lines = source.split("\nmod tests {").next().unwrap().lines();
        let code = Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//"))).join("\n");
        let absolute = |path: Module| match path.as_slice() {
            [first, second, rest @ ..] if first == "crate" && second == "sched" => {
                Some(rest.to_vec())
            }
            [first, _, ..] if first == "super" => {
                let up = path.iter().take_while(|part| *part == "super").count();
                Some([&module[..module.len().checked_sub(up)?], &path[up..]].concat())
            }
            _ => None,
        };
        let file_of = |mut path: Module| {
            while !sources.contains_key(&path) {
                path.pop();
            }
            path
        };
        let code = code.replace("pub(in crate::sched)", "");
        BTreeSet::from_iter(paths(&code).into_iter().filter_map(absolute).map(file_of))
    };
    let inner = sources.iter().filter(|(module, _)| !module.is_empty());
    BTreeMap::from_iter(inner.map(|(module, source)| (module.clone(), named_by(module, source))))
}

#[test]
fn no_import_runs_upward() {
    // `sched` itself re-exports from every row, so it counts as above them all.
    let row = |module: &Module| {
        let name = module.first()?.as_str();
        let row = ROWS.iter().position(|row| row.contains(&name));
        Some(row.unwrap_or_else(|| panic!("{name} is in no row")))
    };
    let imports = imports();
    let path = |text: &str| Module::from_iter(text.split('/').map(str::to_owned));
    assert!(imports[&path("worker/schedule")].contains(&path("g/yielding")));
    for (module, named) in &imports {
        for other in named {
            assert!(row(other) >= row(module), "{module:?} imports {other:?}");
        }
    }
}

/// A folder's `mod.rs` and its files may name each other, so what a `mod.rs` has from its own
/// files, through `self`, is left out.
#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    while let Some(leaf) = (left.iter())
        .find(|(module, named)| {
            named
                .iter()
                .all(|it| it == *module || !left.contains_key(it))
        })
        .map(|(module, _)| module.clone())
    {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "{left:?}");
}
