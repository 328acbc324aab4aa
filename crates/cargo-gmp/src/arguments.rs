//! A command line from which options are taken one by one. What is left goes to Cargo.

use std::env;
use std::ffi::OsString;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow, ensure};

pub struct Arguments {
    /// Everything before the first `--`.
    pub head: Vec<String>,
    /// Everything after it, which is never searched for options.
    pub tail: Vec<OsString>,
}

impl Arguments {
    pub fn from_env() -> Result<Arguments> {
        let mut arguments: Arguments = Arguments::new(env::args_os().skip(1))?;
        // Cargo passes the name of the subcommand on. A direct call has none.
        arguments.take_word(&["gmp"]);
        Ok(arguments)
    }

    pub fn new(words: impl IntoIterator<Item = OsString>) -> Result<Arguments> {
        let mut words = words.into_iter();
        let head: Vec<String> = (words.by_ref().take_while(|word| word != "--"))
            .map(|word| word.into_string())
            .collect::<Result<_, OsString>>()
            .map_err(|word| anyhow!("the argument {word:?} is not UTF-8"))?;
        let tail: Vec<OsString> = words.collect();
        Ok(Arguments { head, tail })
    }

    pub fn has(&self, flags: &[&str]) -> bool {
        self.head.iter().any(|word| flags.contains(&word.as_str()))
    }

    /// Removes `flag`, and tells whether it was there.
    pub fn take_flag(&mut self, flag: &str) -> bool {
        let found = self.has(&[flag]);
        self.head.retain(|word| word != flag);
        found
    }

    /// Removes the first word if it is one of `choices`, and tells whether it was.
    pub fn take_word(&mut self, choices: &[&str]) -> bool {
        let found: bool = (self.head.first()).is_some_and(|word| choices.contains(&word.as_str()));
        if found {
            self.head.remove(0);
        }
        found
    }

    /// Removes every `--option VALUE` and `--option=VALUE`, and returns the values.
    pub fn take_all(&mut self, option: &str) -> Result<Vec<String>> {
        let mut values: Vec<String> = Vec::new();
        let is_option = |word: &String| word.split('=').next() == Some(option);
        while let Some(index) = self.head.iter().position(is_option) {
            let value: String = match self.head.remove(index).split_once('=') {
                Some((_, value)) => value.to_owned(),
                None if index < self.head.len() => self.head.remove(index),
                None => String::new(),
            };
            ensure!(
                !value.is_empty() && !value.starts_with("--"),
                "{option} needs a value"
            );
            values.push(value);
        }
        Ok(values)
    }

    pub fn take(&mut self, option: &str) -> Result<Option<String>> {
        let mut values: Vec<String> = self.take_all(option)?;
        ensure!(values.len() <= 1, "{option} may be given only once");
        Ok(values.pop())
    }

    pub fn take_number(&mut self, option: &str, range: RangeInclusive<u16>) -> Result<Option<u16>> {
        let (least, most): (u16, u16) = (*range.start(), *range.end());
        let parse = |text: String| -> Result<u16> {
            (text.parse().ok().filter(|number| range.contains(number))).with_context(|| {
                format!("{option} takes a number from {least} to {most}, not {text:?}")
            })
        };
        self.take(option)?.map(parse).transpose()
    }
}
