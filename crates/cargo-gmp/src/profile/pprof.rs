//! A profile in pprof's format, which speedscope opens too.
//!
//! The messages have those fields of pprof's `profile.proto` that are used here.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use prost::Message;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
}

/// Each text is an index into the string table.
#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
}

/// Numbers its keys from 1, in the order in which they come.
#[derive(Default)]
struct Numbering<K>(HashMap<K, u64>);

impl<K: Hash + Eq> Numbering<K> {
    fn of(&mut self, key: K) -> u64 {
        let new = self.0.len() as u64 + 1;
        *self.0.entry(key).or_insert(new)
    }

    fn in_order(self) -> impl Iterator<Item = (K, u64)> {
        let mut all = Vec::from_iter(self.0);
        all.sort_by_key(|it| it.1);
        all.into_iter()
    }
}

impl super::Profile {
    /// A task's label is the tag `task`. It is also the outermost frame, since speedscope has no tags.
    pub fn to_pprof(&self, duration: Duration) -> Vec<u8> {
        let (mut strings, mut functions) = (Numbering::default(), Numbering::default());
        let mut locations = Numbering::default();
        let sample_type = [("samples", "count"), ("cpu", "nanoseconds")].map(|it| ValueType {
            name: strings.of(it.0),
            unit: strings.of(it.1),
        });
        let mut sample = Vec::new();
        for stack in self.stacks() {
            let frames = stack
                .frames
                .iter()
                .map(|it| (&*it.function, &*it.file, it.line));
            let location_id = frames
                .chain([(stack.task, "", 0)])
                .map(|(name, file, line)| {
                    let function = functions.of((strings.of(name), strings.of(file)));
                    locations.of((function, u64::from(line)))
                });
            sample.push(Sample {
                location_id: location_id.collect(),
                value: vec![stack.total.samples, stack.total.nanos as u64],
                label: vec![Label {
                    key: strings.of("task"),
                    text: strings.of(stack.task),
                }],
            });
        }
        let location = |((function_id, line), id)| Location {
            id,
            line: vec![Line { function_id, line }],
        };
        let function = |((name, filename), id)| Function { id, name, filename };
        // The format wants the empty text first.
        let texts = [""].into_iter().chain(strings.in_order().map(|it| it.0));
        let profile = Profile {
            sample_type: sample_type.into(),
            sample,
            location: locations.in_order().map(location).collect(),
            function: functions.in_order().map(function).collect(),
            string_table: texts.map(str::to_owned).collect(),
            duration_nanos: duration.as_nanos() as u64,
        };
        profile.encode_to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::tests::{SHOP, profile};

    #[test]
    fn each_sample_leads_to_its_functions() {
        let bytes = profile(SHOP).unwrap().to_pprof(Duration::ZERO);
        let file = Profile::decode(&*bytes).unwrap();
        let name = |&id: &u64| {
            let location = file.location.iter().find(|it| it.id == id).unwrap();
            let is_it = |it: &&Function| it.id == location.line[0].function_id;
            &*file.string_table[file.function.iter().find(is_it).unwrap().name as usize]
        };
        let sample = file.sample.iter().find(|it| it.value == [2, 6_000_000_000]);
        assert_eq!(
            Vec::from_iter(sample.unwrap().location_id.iter().map(name)).join(" < "),
            "malloc < sha2::round < shop::hash < shop::get < spawned at main.rs:9:5"
        );
        assert_eq!(file.string_table[0], "");
    }
}
