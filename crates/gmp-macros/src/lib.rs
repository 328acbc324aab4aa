//! The `main` and `test` attributes of gmp. Use them through gmp, which documents them.

#![forbid(unsafe_code)]

mod crate_path;
mod expand;
mod function;
mod manifest;
mod options;

use proc_macro::TokenStream;

use options::Entry;

#[proc_macro_attribute]
pub fn main(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand::expand(Entry::Main, arguments.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand::expand(Entry::Test, arguments.into(), item.into()).into()
}
