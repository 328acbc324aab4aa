//! Turns an `async fn` into a plain one that builds a runtime and blocks on the body.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Error, Result};

use crate::crate_path;
use crate::function::{Function, is_nameable};
use crate::options::{Entry, Flavor, Options};

/// After a mistake the item is still there, so that its callers and an editor go on working.
pub(crate) fn expand(entry: Entry, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let function: Function = match Function::parse(item.clone()) {
        Ok(function) => function,
        Err(error) => return TokenStream::from_iter([error.into_compile_error(), item]),
    };
    let mut options: Options = Options::new(entry);
    let checked: Result<()> = options
        .read(arguments)
        .and(check_function(entry, &function));

    let Function {
        attributes,
        signature,
        inner_attributes,
        ..
    } = &function;
    let test: Option<TokenStream> = (entry == Entry::Test && function.test_attribute().is_none())
        .then(|| quote!(#[::core::prelude::v1::test]));
    let future: TokenStream = future(&function);
    let run: TokenStream = match checked {
        Ok(()) => run(entry, &options, future),
        // No runtime is named here, since what is missing may be the runtime.
        Err(_) => quote!(let _ = #future; ::core::unreachable!()),
    };
    let error: Option<TokenStream> = checked.err().map(Error::into_compile_error);
    let body: TokenStream = quote_spanned!(function.body_span=> { #inner_attributes #run });
    quote!(#error #attributes #test #signature #body)
}

fn check_function(entry: Entry, function: &Function) -> Result<()> {
    match (entry, function.test_attribute()) {
        (Entry::Test, Some(span)) => Err(Error::new(
            span,
            "the function is a test already: remove this second attribute",
        )),
        (Entry::Main, _) if function.name == "main" && !function.parameters.stream().is_empty() => {
            let message: &str = "`main` takes no parameters: read them from `std::env::args()`";
            Err(Error::new(function.parameters.span(), message))
        }
        _ => Ok(()),
    }
}

/// The body as an `async` block.
fn future(function: &Function) -> TokenStream {
    let Function {
        async_keyword,
        output,
        statements,
        ..
    } = function;
    let output: TokenStream = if output.is_empty() {
        quote!(())
    } else {
        output.clone()
    };
    // A block takes its type from its first `return`. With this one, which never runs, the body
    // coerces as a function's does, and a wrong type is reported where it is written.
    let type_hint: Option<TokenStream> = is_nameable(output.clone()).then(|| {
        quote_spanned! {Span::mixed_site()=>
            if let ::core::option::Option::Some(output) = ::core::option::Option::None::<#output> {
                return output;
            }
        }
    });
    // The body keeps its own block, or lints would count the hint as its first statement. Only as
    // an arm is that block's pair of braces never called needless.
    let body: TokenStream = quote_spanned!(function.body_span=> { #statements });
    quote!(#async_keyword { #type_hint match () { () => #body } })
}

fn run(entry: Entry, options: &Options, future: TokenStream) -> TokenStream {
    let gmp: TokenStream = options.crate_path.clone().unwrap_or_else(crate_path::find);
    let (new, build) = match options.flavor {
        Flavor::MultiThread => (quote!(new_multi_thread()), quote!(build())),
        Flavor::CurrentThread => (quote!(new_current_thread()), quote!(build())),
        Flavor::Local => (
            quote!(new_current_thread()),
            quote!(build_local(::core::default::Default::default())),
        ),
    };
    let settings: TokenStream = [
        options
            .worker_threads
            .map(|count| quote!(.worker_threads(#count))),
        options.start_paused.then(|| quote!(.start_paused(true))),
        (cfg!(feature = "explore") && entry == Entry::Test && options.flavor != Flavor::Local)
            .then(|| quote!(.for_test_attribute())),
        options.name.as_ref().map(|name| quote!(.name(#name))),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut builder = quote!(#gmp::runtime::Builder::#new.enable_all() #settings);
    if let Some(span) = options.shutdown_on_panic {
        // Only gmp itself knows whether it was built with `--cfg tokio_unstable`.
        builder = quote_spanned!(span=> #gmp::macros::support::shut_down_on_panic!(#builder));
    }
    // Behind `dyn`, a thousand tests share one copy of `block_on`.
    let erase_type: Option<TokenStream> = (entry == Entry::Test).then(|| {
        quote_spanned! {Span::mixed_site()=>
            let future = ::core::pin::pin!(future);
            let future: ::core::pin::Pin<&mut dyn ::core::future::Future<Output = _>> = future;
        }
    });
    quote_spanned! {Span::mixed_site()=>
        let future = #future;
        #erase_type
        let runtime = match #builder.#build {
            ::core::result::Result::Ok(runtime) => runtime,
            ::core::result::Result::Err(error) => ::core::panic!("Failed building the Runtime: {}", error),
        };
        runtime.block_on(future)
    }
}
