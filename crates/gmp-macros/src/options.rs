//! Reads and checks the arguments of an attribute.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Lit, LitStr, Result, Token};

use crate::crate_path;

/// Which attribute is being expanded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Entry {
    Main,
    Test,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flavor {
    MultiThread,
    CurrentThread,
    Local,
}

/// Each argument, and a value to show in messages.
const ARGUMENTS: [(&str, &str); 6] = [
    ("flavor", "\"current_thread\""),
    ("worker_threads", "4"),
    ("start_paused", "true"),
    ("name", "\"server\""),
    ("crate", "\"gmp\""),
    ("unhandled_panic", "\"ignore\""),
];

pub(crate) struct Options {
    pub(crate) flavor: Flavor,
    pub(crate) worker_threads: Option<usize>,
    pub(crate) start_paused: bool,
    /// Where `unhandled_panic = "shutdown_runtime"` is written.
    pub(crate) shutdown_on_panic: Option<Span>,
    pub(crate) name: Option<Literal>,
    pub(crate) crate_path: Option<TokenStream>,
    given: Vec<Ident>,
}

impl Options {
    pub(crate) fn new(entry: Entry) -> Options {
        Options {
            flavor: match entry {
                Entry::Main => Flavor::MultiThread,
                Entry::Test => Flavor::CurrentThread,
            },
            worker_threads: None,
            start_paused: false,
            shutdown_on_panic: None,
            name: None,
            crate_path: None,
            given: Vec::new(),
        }
    }

    /// Takes in `arguments`, as far as the first mistake.
    pub(crate) fn read(&mut self, arguments: TokenStream) -> Result<()> {
        let list = |input: ParseStream<'_>| {
            while !input.is_empty() {
                self.read_one(input)?;
                if !input.is_empty() {
                    input.parse::<Token![,]>()?;
                }
            }
            Ok(())
        };
        list.parse2(arguments)?;
        self.check_combination()
    }

    fn read_one(&mut self, input: ParseStream<'_>) -> Result<()> {
        let key: Ident = Ident::parse_any(input).map_err(|error| {
            Error::new(
                error.span(),
                "expected an argument, as in `worker_threads = 4`",
            )
        })?;
        let Some((name, example)) = ARGUMENTS.into_iter().find(|(name, _)| key == name) else {
            return Err(unknown_argument(&key));
        };
        if self.span_of(name).is_some() {
            return Err(Error::new(
                key.span(),
                format!("`{name}` is set twice: remove one"),
            ));
        }
        let malformed = |span: Span| {
            Error::new(
                span,
                format!("`{name}` takes a literal, as in `{name} = {example}`"),
            )
        };
        input
            .parse::<Token![=]>()
            .map_err(|_| malformed(key.span()))?;
        let value: Lit = input.parse().map_err(|error| malformed(error.span()))?;

        match (name, &value) {
            ("flavor", Lit::Str(text)) => self.flavor = flavor(text)?,
            ("worker_threads", Lit::Int(number)) => match number.base10_parse() {
                Ok(count @ 1..) => self.worker_threads = Some(count),
                _ => {
                    let message: String =
                        format!("`worker_threads` may not be {number}: give 1 or more");
                    return Err(Error::new(number.span(), message));
                }
            },
            ("start_paused", Lit::Bool(paused)) => self.start_paused = paused.value,
            ("name", Lit::Str(text)) => self.name = Some(text.token()),
            ("crate", Lit::Str(text)) => {
                self.crate_path = Some(crate_path::parse(&text.value(), text.span()).ok_or_else(
                    || {
                        Error::new(
                            text.span(),
                            "`crate` takes a path, as in `crate = \"facade::gmp\"`",
                        )
                    },
                )?);
            }
            ("unhandled_panic", Lit::Str(text)) => match text.value().as_str() {
                "ignore" => {}
                "shutdown_runtime" => self.shutdown_on_panic = Some(text.span()),
                _ => {
                    let message = "`unhandled_panic` is \"ignore\" or \"shutdown_runtime\"";
                    return Err(Error::new(text.span(), message));
                }
            },
            _ => return Err(malformed(value.span())),
        }
        self.given.push(key);
        Ok(())
    }

    fn check_combination(&self) -> Result<()> {
        let refuse = |argument: &str, message: &str| {
            Err(Error::new(
                self.span_of(argument).unwrap_or_else(Span::call_site),
                message,
            ))
        };
        let threaded: bool = self.flavor == Flavor::MultiThread;
        if !threaded && self.worker_threads.is_some() {
            let message: &str =
                "`worker_threads` needs several threads: set `flavor = \"multi_thread\"`";
            return refuse("worker_threads", message);
        }
        for name in ["start_paused", "unhandled_panic"] {
            if threaded && self.span_of(name).is_some() {
                let fix: &str = "set `flavor = \"current_thread\"`";
                return refuse(name, &format!("`{name}` needs a single thread: {fix}"));
            }
        }
        if !cfg!(feature = "rt") {
            let message: &str =
                "this attribute needs a runtime: turn on the feature `rt-multi-thread` or `rt`";
            return Err(Error::new(Span::call_site(), message));
        }
        if threaded && !cfg!(feature = "rt-multi-thread") {
            let message: &str = "the `multi_thread` flavor needs the feature `rt-multi-thread`: \
                turn it on, or set `flavor = \"current_thread\"`";
            return refuse("flavor", message);
        }
        if self.start_paused && !cfg!(feature = "test-util") {
            return refuse(
                "start_paused",
                "`start_paused` needs the feature `test-util`: turn it on",
            );
        }
        Ok(())
    }

    fn span_of(&self, argument: &str) -> Option<Span> {
        self.given
            .iter()
            .find(|key| *key == argument)
            .map(Ident::span)
    }
}

fn flavor(text: &LitStr) -> Result<Flavor> {
    match text.value().as_str() {
        "multi_thread" => Ok(Flavor::MultiThread),
        "current_thread" => Ok(Flavor::CurrentThread),
        "local" => Ok(Flavor::Local),
        other => Err(Error::new(
            text.span(),
            format!(
                "there is no flavor {other:?}: use \"multi_thread\", \"current_thread\" or \"local\""
            ),
        )),
    }
}

fn unknown_argument(key: &Ident) -> Error {
    let fix: String = match key.to_string().as_str() {
        "multi_thread" | "current_thread" | "local" => format!("write `flavor = \"{key}\"`"),
        _ => format!(
            "use one of `{}`",
            ARGUMENTS.map(|(name, _)| name).join("`, `")
        ),
    };
    Error::new(key.span(), format!("there is no argument `{key}`: {fix}"))
}
