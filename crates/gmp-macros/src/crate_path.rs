//! Finds what the user's crate calls gmp. After a rename or a patch, it is not `gmp`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

use crate::manifest;

/// The packages that may be gmp. If both are there, `tokio` may well be the real one.
const PACKAGES: [&str; 2] = ["gmp", "tokio"];

/// The path of gmp at the place where the attribute stands.
pub(crate) fn find() -> TokenStream {
    let written: Option<String> = written_prefix();
    let parsed = |path: &String| parse(path, Span::call_site());
    // `#[tokio::main]` settles what a manifest cannot: gmp may be optional there, or come by
    // way of a re-export. Any other prefix may belong to a macro that wraps this one.
    let names_a_package = |path: &&String| {
        let last: Option<&str> = path.rsplit("::").next();
        PACKAGES.iter().any(|package| last == Some(package))
    };
    (written.as_ref().filter(names_a_package).and_then(parsed))
        .or_else(in_manifest)
        .or_else(|| written.as_ref().and_then(parsed))
        .unwrap_or_else(|| quote!(gmp))
}

/// Reads `text` as a plain path, such as `::a::b`.
pub(crate) fn parse(text: &str, span: Span) -> Option<TokenStream> {
    let relative: &str = text.trim().strip_prefix("::").unwrap_or(text);
    let is_segment = |segment: &str| {
        matches!(segment, "crate" | "self" | "super") || syn::parse_str::<Ident>(segment).is_ok()
    };
    if !relative.split("::").map(str::trim).all(is_segment) {
        return None;
    }
    syn::LitStr::new(text, span).parse().ok()
}

/// The `a::b` of `#[a::b::main(...)]`, where the compiler has the source at hand.
fn written_prefix() -> Option<String> {
    let source: String = Span::call_site().source_text()?;
    let attribute: &str = source.strip_prefix("#[").unwrap_or(&source);
    let path: &str = attribute.split(['(', ']']).next()?;
    Some(path.rsplit_once("::")?.0.trim().to_owned())
}

fn in_manifest() -> Option<TokenStream> {
    let name = Ident::new_raw(&manifest::name_of(&PACKAGES)?, Span::call_site());
    Some(quote!(::#name))
}
