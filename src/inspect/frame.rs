//! One function on a stack: whose code it is, and how it is shown.

use std::fmt::{self, Write};

use crate::observe::Site;
use crate::sys::stack::Symbol;

/// The crates whose frames tell a user nothing.
const FOLDED_CRATES: [&str; 6] = ["std", "core", "alloc", "gmp", "async_task", "backtrace"];

/// Parts of the paths of their sources, wherever those were when the program was built.
const FOLDED_PATHS: [&str; 8] = [
    "/rustc/",
    "/rust/deps/",
    "/rustlib/src/rust/",
    "/async-task-4.",
    "/backtrace-0.3.",
    concat!(env!("CARGO_MANIFEST_DIR"), "/src/"),
    concat!(env!("CARGO_MANIFEST_DIR"), "/crates/tokio-shim/"),
    "/pin-project-lite-",
];

/// What the names of the C library's files begin with.
const FOLDED_MODULES: [&str; 6] = [
    "libc.",
    "libc-",
    "libpthread",
    "ld-linux",
    "ld-musl",
    "linux-vdso",
];

/// Where std has its locks, in a function's name and in a file's.
const STD_SYNC: [&str; 2] = ["std::sys::sync::", "std/src/sys/sync/"];

/// A function on the stack of a [`Stall`](crate::runtime::Stall) or a [`Wait`](crate::runtime::Wait).
///
/// It displays as one line: the function, and its file and line if those are known. In a stripped
/// binary it is the binary's name and an offset, which `addr2line` takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame(pub(super) Symbol);

impl Frame {
    /// The function's name. `None` in a stripped binary.
    pub fn function(&self) -> Option<&str> {
        let mut name = self.0.function.as_deref()?;
        // Line tables alone give a name no path, but all its type arguments.
        if let Some((bare, _)) = name.split_once('<') {
            if !bare.is_empty() && !bare.contains("::") {
                name = bare;
            }
        }
        // The body of an `async fn` is a closure within it.
        while let Some((outer, _)) = (name.rsplit_once("::")).filter(|it| it.1.starts_with('{')) {
            name = outer;
        }
        Some(name)
    }

    /// The path of its source, as the compiler recorded it. `None` without line tables.
    ///
    /// For a build by `cargo gmp` it is the path of your own file, and not that of the link to it.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref().map(outside_mirror)
    }

    /// The line that it is at. `None` without line tables.
    pub fn line(&self) -> Option<u32> {
        self.0.line
    }

    /// Its file and line, if those are known.
    #[cfg(feature = "explore")]
    pub(super) fn place(&self) -> Option<String> {
        Some(format!("{}:{}", OneLine(self.short_file()?), self.line()?))
    }

    /// Its function. Line tables alone give an inlined `async fn` no name, so then its place is added.
    pub(super) fn title(&self) -> String {
        let name = self.function().filter(|it| !it.starts_with('{'));
        name.map_or_else(|| self.to_string(), str::to_owned)
    }

    /// Has it a line that only the program's own build can have given it? std and the C library
    /// come with theirs.
    pub(super) fn shows_line_tables(&self) -> bool {
        let is_prebuilt = |file: &str| file.starts_with("/rust") || self.is_in_c_library();
        self.file().is_some_and(|file| !is_prebuilt(file))
    }

    fn is_in_c_library(&self) -> bool {
        (FOLDED_MODULES.iter()).any(|it| self.0.module.starts_with(it))
    }

    /// Is it of gmp, of std or of the C library?
    pub(super) fn is_folded(&self) -> bool {
        let by_path = (self.0.file.as_ref())
            .is_some_and(|file| FOLDED_PATHS.iter().any(|it| file.contains(it)));
        self.is_in_c_library()
            || by_path
            || self
                .function()
                .is_some_and(|name| self.is_folded_name(name))
    }

    fn is_folded_name(&self, name: &str) -> bool {
        if !name.contains("::") {
            return self.file().is_none() && (name == "main" || name.starts_with("__rust"));
        }
        // A method of `<Type as Trait>` may have been written in the crate of either.
        let (owner, interface) = name.split_once(" as ").unwrap_or((name, ""));
        let mut crates = [owner, interface].into_iter().filter_map(crate_of);
        name.starts_with(['<', '&']) && crates.clone().all(|it| FOLDED_CRATES.contains(&it))
            || !name.starts_with('<') && crates.next().is_some_and(|it| FOLDED_CRATES.contains(&it))
    }

    /// Is it known to be the program's own, and no dependency's?
    pub(super) fn is_own(&self) -> bool {
        self.file().is_some_and(|it| in_dependency(it).is_none())
    }

    /// Without line tables: is it of the crate that has the program's name?
    #[allow(dead_code, reason = "only a build that takes stacks has profiles")]
    pub(super) fn is_in_main_crate(&self) -> bool {
        let program = self.0.module.replace('-', "_");
        self.file().is_none() && self.function().and_then(crate_of) == Some(&program)
    }

    /// In a dependency, the path from the crate's folder on.
    pub(super) fn short_file(&self) -> Option<&str> {
        self.file().map(|file| in_dependency(file).unwrap_or(file))
    }

    /// The crate or library that it is in, as far as that can be told.
    pub(super) fn origin(&self) -> &str {
        let folder = (self.file().and_then(in_dependency)).and_then(|it| it.split('/').next());
        (folder.or_else(|| crate_of(self.function()?))).unwrap_or(&self.0.module)
    }

    /// Is it inside the `Mutex` or the `RwLock` of std?
    pub(super) fn is_in_std_lock(&self) -> bool {
        let texts = self.function().into_iter().chain(self.file());
        let mut modules = texts
            .flat_map(|it| STD_SYNC.map(|path| it.split_once(path)))
            .flatten();
        modules.any(|(_, module)| module.starts_with("mutex") || module.starts_with("rwlock"))
    }
}

/// The first word of the first path in a type or a function's name.
fn crate_of(name: &str) -> Option<&str> {
    let (before, _) = name.split_once("::")?;
    before.rsplit(['<', '&', ' ', '[', '(', '*']).next()
}

/// For a file of a dependency that Cargo has fetched, the path from the crate's folder on.
fn in_dependency(file: &str) -> Option<&str> {
    let in_registry = || Some(file.split_once("/registry/src/")?.1.split_once('/')?.1);
    in_registry().or_else(|| Some(file.split_once("/git/checkouts/")?.1))
}

/// `cargo gmp` builds in `…/gmp/project-ID/target/package/gmp`, a folder of links that stands for `/`.
fn outside_mirror(file: &str) -> &str {
    let original = || {
        let (_id, below) = file.rsplit_once("/gmp/project-")?.1.split_once('/')?;
        below.strip_prefix("target/package/gmp")
    };
    original().unwrap_or(file)
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.function() {
            Some(function) => write!(f, "{}", OneLine(function))?,
            None => write!(f, "{}+{:#x}", OneLine(&self.0.module), self.0.offset)?,
        }
        if let Some(file) = self.short_file() {
            write!(f, " at {}", OneLine(file))?;
        }
        self.line().map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// A spawn site on one line. In a dependency its path begins at the crate's folder.
pub(crate) fn short_site(site: Site) -> String {
    let whole = site.to_string();
    OneLine(in_dependency(&whole).unwrap_or(outside_mirror(&whole))).to_string()
}

/// Displays a value with its control characters escaped.
pub(crate) struct OneLine<T>(pub(crate) T);

impl<T: fmt::Display> fmt::Display for OneLine<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| {
            if character.is_control() {
                write!(f, "{}", character.escape_default())
            } else {
                f.write_char(character)
            }
        })
    }
}

#[cfg(all(test, not(loom)))]
impl Frame {
    /// An empty text stands for one that is not known.
    pub(crate) fn made_up(function: &str, file: &str, line: u32) -> Frame {
        let known = |text: &str| Some(text.to_owned()).filter(|it| !it.is_empty());
        Frame(Symbol {
            function: known(function),
            file: known(file),
            line: known(file).map(|_| line),
            module: "app".to_owned(),
            offset: line as usize,
            ..Symbol::default()
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_frames_that_cannot_be_the_users_are_folded() {
        for (function, file, folded) in [
            ("std::thread::sleep", "", true),
            ("<std::sys::sync::mutex::futex::Mutex>::lock", "", true),
            ("<&mut F as core::future::Future>::poll", "", true),
            ("core::ptr::drop_in_place<app::Thing>", "", true),
            ("gmp::sched::g::poll::poll::{{closure}}", "", true),
            ("poll<F>", "/rustc/0abc/library/core/src/future.rs", true),
            ("main", "", true),
            ("main", "/app/src/main.rs", false),
            ("<alloc::vec::Vec<T> as app::Hash>::hash", "", false),
            ("<app::Thing as core::ops::Drop>::drop", "", false),
            ("gmp_user::run", "", false),
            ("sqlite3_step", "", false),
            ("", "", false),
        ] {
            let frame = Frame::made_up(function, file, 1);
            assert_eq!(frame.is_folded(), folded, "{function}");
        }
    }

    #[test]
    fn a_frame_is_one_short_line() {
        let registry = "/home/a/.cargo/registry/src/index-1f/axum-0.8.1/src/serve.rs";
        for (function, file, shown) in [
            ("app::get::{{closure}}::{closure#0}", "", "app::get"),
            ("{async_fn#0}<app::get::{closure#0}>", "", "{async_fn#0}"),
            ("call", registry, "call at axum-0.8.1/src/serve.rs:16"),
            ("a\nb", "\u{1b}.rs", r"a\nb at \u{1b}.rs:16"),
            (
                "get",
                "/a/target/gmp/project-1f/target/package/gmp/a/b.rs",
                "get at /a/b.rs:16",
            ),
            (
                "get",
                "/gmp/project-x/b.rs",
                "get at /gmp/project-x/b.rs:16",
            ),
            ("", "", "app+0x10"),
        ] {
            assert_eq!(Frame::made_up(function, file, 16).to_string(), shown);
        }
    }
}
