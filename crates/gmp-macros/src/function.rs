//! Takes a function apart, just as far as the attributes need.
//!
//! The compiler has checked the syntax already, and the body stays unread. That keeps the
//! expansion fast, and an editor useful in a body that is half written.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use syn::{Error, Result};

pub(crate) struct Function {
    pub(crate) attributes: TokenStream,
    /// From the visibility to the body, less the `async`.
    pub(crate) signature: TokenStream,
    pub(crate) async_keyword: Ident,
    pub(crate) name: Ident,
    pub(crate) parameters: Group,
    /// Empty for a function with no `->`.
    pub(crate) output: TokenStream,
    pub(crate) inner_attributes: TokenStream,
    pub(crate) statements: TokenStream,
    pub(crate) body_span: Span,
}

impl Function {
    pub(crate) fn parse(item: TokenStream) -> Result<Function> {
        let tokens: Vec<TokenTree> = unwrapped(item);
        let (attributes, rest) = split_attributes(&tokens, "#");
        let not_a_function = || {
            let span: Span = rest.first().map_or_else(Span::call_site, TokenTree::span);
            Error::new(span, "this attribute belongs on an `async fn` with a body")
        };

        let (body, signature) = rest.split_last().ok_or_else(not_a_function)?;
        let body: Group = match unwrapped(body.clone().into()).as_slice() {
            [TokenTree::Group(body)] if body.delimiter() == Delimiter::Brace => body.clone(),
            _ => return Err(not_a_function()),
        };
        let fn_at: usize = position(signature, "fn").ok_or_else(not_a_function)?;
        let Some(TokenTree::Ident(name)) = signature.get(fn_at + 1) else {
            return Err(not_a_function());
        };
        let (parameters, after) =
            split_parameters(&signature[fn_at..]).ok_or_else(not_a_function)?;
        let async_at: usize = position(&signature[..fn_at], "async").ok_or_else(|| {
            let message: &str = "the `async` keyword is missing from the function declaration: \
                write `async fn`";
            Error::new(signature[fn_at].span(), message)
        })?;

        let arrow_and_output: &[TokenTree] =
            &after[..position(after, "where").unwrap_or(after.len())];
        let contents: Vec<TokenTree> = body.stream().into_iter().collect();
        let (inner_attributes, statements) = split_attributes(&contents, "#!");
        Ok(Function {
            attributes: stream(attributes),
            signature: stream(
                signature[..async_at]
                    .iter()
                    .chain(&signature[async_at + 1..]),
            ),
            async_keyword: Ident::new("async", signature[async_at].span()),
            name: name.clone(),
            parameters: parameters.clone(),
            output: stream(arrow_and_output.iter().skip("->".len())),
            inner_attributes: stream(inner_attributes),
            statements: stream(statements),
            body_span: body.span(),
        })
    }

    /// Where the function has the built-in `#[test]`, under any of its paths.
    pub(crate) fn test_attribute(&self) -> Option<Span> {
        self.attributes.clone().into_iter().find_map(|token| {
            let TokenTree::Group(attribute) = token else {
                return None;
            };
            let text: String = attribute.stream().to_string();
            let path: Vec<&str> = text.split("::").map(str::trim).collect();
            matches!(
                path[..],
                ["test"] | [.., "core" | "std", "prelude", _, "test"]
            )
            .then(|| attribute.span())
        })
    }
}

/// Tells whether a type can be written inside a body: `impl Trait` and `!` cannot.
pub(crate) fn is_nameable(ty: TokenStream) -> bool {
    ty.into_iter().all(|token| match token {
        TokenTree::Group(group) => is_nameable(group.stream()),
        token => !is(&token, "impl") && !is(&token, "!"),
    })
}

/// Removes the invisible brackets that a `macro_rules!` fragment arrives in.
fn unwrapped(tokens: TokenStream) -> Vec<TokenTree> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    match tokens.as_slice() {
        [TokenTree::Group(only)] if only.delimiter() == Delimiter::None => unwrapped(only.stream()),
        _ => tokens,
    }
}

/// Splits off the leading attributes, each of which is `opener` and a pair of brackets.
fn split_attributes<'a>(
    tokens: &'a [TokenTree],
    opener: &str,
) -> (&'a [TokenTree], &'a [TokenTree]) {
    let length: usize = opener.len() + 1;
    let opens = |chunk: &&[TokenTree]| (0..opener.len()).all(|at| is(&chunk[at], &opener[at..=at]));
    tokens.split_at(tokens.chunks_exact(length).take_while(opens).count() * length)
}

/// The first parentheses outside the generics, and what follows them.
fn split_parameters(signature: &[TokenTree]) -> Option<(&Group, &[TokenTree])> {
    let mut depth: i32 = 0;
    for (at, token) in signature.iter().enumerate().skip(1) {
        match token {
            TokenTree::Group(group)
                if depth == 0 && group.delimiter() == Delimiter::Parenthesis =>
            {
                return Some((group, &signature[at + 1..]));
            }
            _ if is(token, "<") => depth += 1,
            _ if is(token, ">") && !is(&signature[at - 1], "-") => depth -= 1,
            _ => {}
        }
    }
    None
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(ident) => ident == text,
        TokenTree::Punct(punct) => text.chars().eq([punct.as_char()]),
        _ => false,
    }
}

fn position(tokens: &[TokenTree], text: &str) -> Option<usize> {
    tokens.iter().position(|token| is(token, text))
}

fn stream<'a>(tokens: impl IntoIterator<Item = &'a TokenTree>) -> TokenStream {
    tokens.into_iter().cloned().collect()
}
