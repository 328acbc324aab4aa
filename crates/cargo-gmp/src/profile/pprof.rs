//! A profile in pprof's format, which speedscope opens too.
//!
//! The messages have those fields of pprof's `profile.proto` that are used here.

use indexmap::IndexSet;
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

impl super::Profile {
    /// A task's label is the tag `task`. It is also the outermost frame, since speedscope has no tags.
    pub fn to_pprof(&self, seconds: u16) -> Vec<u8> {
        // The format wants the empty text first, and no id of zero.
        let (mut strings, mut places) = (IndexSet::from([""]), IndexSet::new());
        let mut index = |text| strings.insert_full(text).0 as u64;
        let mut profile = Profile::default();
        for texts in [["samples", "count"], ["cpu", "nanoseconds"]] {
            let [name, unit] = texts.map(&mut index);
            profile.sample_type.push(ValueType { name, unit });
        }
        for stack in self.stacks() {
            let [key, text] = ["task", stack.task].map(&mut index);
            let frames = stack.frames.iter();
            let frames = frames.map(|it| [index(&it.function), index(&it.file), it.line.into()]);
            let id = |place| places.insert_full(place).0 as u64 + 1;
            profile.sample.push(Sample {
                location_id: frames.chain([[text, 0, 0]]).map(id).collect(),
                value: vec![stack.samples, stack.nanos as u64],
                label: vec![Label { key, text }],
            });
        }
        // Readers merge the functions that have one name and file.
        for ([name, filename, line], id) in places.into_iter().zip(1..) {
            let (function_id, function) = (id, Function { id, name, filename });
            let line = vec![Line { function_id, line }];
            profile.function.push(function);
            profile.location.push(Location { id, line });
        }
        profile.string_table = strings.into_iter().map(str::to_owned).collect();
        profile.duration_nanos = u64::from(seconds) * 1_000_000_000;
        profile.encode_to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::tests::{SHOP, profile};

    #[test]
    fn each_sample_leads_to_its_functions() {
        let bytes = profile(SHOP).unwrap().to_pprof(1);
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
