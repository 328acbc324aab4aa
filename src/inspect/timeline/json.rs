//! Writes the Chrome trace format, as an array with one event on each line.
//!
//! The format lets the closing bracket be missing, and only whole lines are handed to the OS. So
//! the file can be read at any moment. `docs/debugging.md` lists the events, and `cargo gmp view`
//! reads them.
//!
//! A slice takes one line if it ends before the next flush and has no slice inside it. Otherwise it
//! takes one for each end, so that a task which never returns is in the file.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem;

/// Raised when a reader of earlier files would misread a new one.
const VERSION: u64 = 1;

/// A trace stops at the size that `cargo gmp view` reads.
pub(super) const MOST_BYTES: usize = 1 << 30;

/// Room that is kept for each line of the trace's ending.
const ENDING_LINE: usize = 128;

const WRITE_SIZE: usize = 1 << 16;

/// A track. The format groups tracks by process and names them by thread, so the Ps and the Ms
/// each pass for a process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    P(usize),
    M(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Absent,
    Number(u64),
    Text(&'a str),
}

/// The middle of an event's line: all but its phase, its track and its time.
pub(super) struct Fields(Vec<u8>);

impl Fields {
    pub(super) fn new(name: &str, category: &str, details: &[(&str, Value<'_>)]) -> Fields {
        let mut fields = Fields(Vec::with_capacity(256));
        fields.raw("\"name\":").string(name);
        fields.raw(",\"cat\":\"").raw(category).raw("\",\"args\":{");
        let mut gap = "\"";
        for &(key, value) in details {
            match value {
                Value::Absent => continue,
                Value::Number(number) => fields.raw(gap).raw(key).raw("\":").number(number),
                Value::Text(text) => fields.raw(gap).raw(key).raw("\":").string(text),
            };
            gap = ",\"";
        }
        fields.raw("}");
        fields
    }

    /// Makes a slice one end of an arrow: `flow_out` or `flow_in`.
    pub(super) fn arrow(&mut self, arrow: u64, end: &str) {
        self.raw(",\"bind_id\":").number(arrow);
        self.raw(",\"").raw(end).raw("\":true");
    }

    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    /// With `write!` for the numbers, a poll's lines take 60% more instructions, and more are dropped.
    fn number(&mut self, mut number: u64) -> &mut Self {
        let start = self.0.len();
        while number > 0 || self.0.len() == start {
            self.0.push(b'0' + (number % 10) as u8);
            number /= 10;
        }
        self.0[start..].reverse();
        self
    }

    fn micros(&mut self, nanos: u64) -> &mut Self {
        self.number(nanos / 1000).raw(".");
        let digit = |unit: u64| b'0' + (nanos / unit % 10) as u8;
        self.0.extend([100, 10, 1].map(digit));
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.0.push(b'"');
        for byte in text.bytes() {
            match byte {
                b'"' | b'\\' => self.0.extend([b'\\', byte]),
                ..b' ' => self.0.extend(format!("\\u{byte:04x}").bytes()),
                _ => self.0.push(byte),
            }
        }
        self.raw("\"")
    }
}

/// Times are given in nanoseconds, and written in the format's microseconds.
pub(super) struct Json {
    file: Box<dyn Write + Send>,
    /// What has not been written yet.
    text: Vec<u8>,
    /// The bytes that the file may still take.
    room: usize,
    /// A line has not fitted. It and all later ones are left out.
    pub(super) is_full: bool,
    /// Each lane's innermost open slice and its start, if that has no line yet.
    held_back: BTreeMap<Lane, (u64, Fields)>,
    /// The lane of each slice that has begun in the file, and not ended.
    unfinished: Vec<Lane>,
    dropped: u64,
}

impl Json {
    pub(super) fn new(file: Box<dyn Write + Send>, room: usize) -> Json {
        let mut json = Json {
            file,
            text: b"[\n".to_vec(),
            room,
            is_full: false,
            held_back: BTreeMap::new(),
            unfinished: Vec::new(),
            dropped: 0,
        };
        let process = Value::Number(std::process::id().into());
        let details = [("version", Value::Number(VERSION)), ("process", process)];
        json.line("M", Lane::P(0), 0, Fields::new("gmp_trace", "", &details));
        json.name("process_name", Lane::P(0), "Ps");
        json.name("process_name", Lane::M(0), "Ms");
        json
    }

    /// `what` is `process_name` or `thread_name`.
    pub(super) fn name(&mut self, what: &str, lane: Lane, name: &str) {
        let fields = Fields::new(what, "", &[("name", Value::Text(name))]);
        self.line("M", lane, 0, fields);
    }

    pub(super) fn begin(&mut self, lane: Lane, at: u64, fields: Fields) {
        if let Some(outer) = self.held_back.insert(lane, (at, fields)) {
            self.write_beginning(lane, outer);
        }
    }

    fn write_beginning(&mut self, lane: Lane, (since, fields): (u64, Fields)) {
        self.line("B", lane, since, fields);
        self.unfinished.extend((!self.is_full).then_some(lane));
    }

    /// Ends the lane's innermost slice, if it has an open one.
    pub(super) fn end(&mut self, lane: Lane, at: u64) {
        if let Some((since, fields)) = self.held_back.remove(&lane) {
            self.slice(lane, since, at, fields);
        } else if let Some(index) = self.unfinished.iter().position(|&it| it == lane) {
            self.line("E", lane, at, Fields(b"\"args\":{}".to_vec()));
            if !self.is_full {
                self.unfinished.swap_remove(index);
            }
        }
    }

    pub(super) fn slice(&mut self, lane: Lane, since: u64, until: u64, mut fields: Fields) {
        fields.raw(",\"dur\":").micros(until.saturating_sub(since));
        self.line("X", lane, since, fields);
    }

    pub(super) fn line(&mut self, phase: &str, lane: Lane, at: u64, mut fields: Fields) {
        // Viewers take ids for the OS's, so none is zero and no two threads share one.
        let (pid, tid) = match lane {
            Lane::P(p) => (1, 100 + p as u64),
            Lane::M(m) => (2, 100_000 + m as u64),
        };
        fields.raw(",\"pid\":").number(pid);
        fields.raw(",\"tid\":").number(tid);
        fields.raw(",\"ts\":").micros(at).raw("},\n");
        // This line may begin a slice, and two more lines end the file.
        let ending = (self.unfinished.len() + 3) * ENDING_LINE;
        let parts = [b"{\"ph\":\"", phase.as_bytes(), b"\",", &fields.0];
        let length: usize = parts.iter().map(|it| it.len()).sum();
        self.is_full |= self.text.len() + length + ending > self.room;
        if !self.is_full {
            parts.iter().for_each(|it| self.text.extend_from_slice(it));
        }
    }

    /// Writes the count of dropped events, with `more` added.
    pub(super) fn count_dropped(&mut self, at: u64, more: u64) {
        self.dropped += more;
        let fields = Fields::new("dropped", "", &[("events", Value::Number(self.dropped))]);
        self.line("C", Lane::P(0), at, fields);
    }

    /// Makes the file tell all that is known up to `at`.
    pub(super) fn flush(&mut self, at: u64) -> io::Result<()> {
        for (lane, slice) in mem::take(&mut self.held_back) {
            self.write_beginning(lane, slice);
        }
        // After a kill, the last of these tells how long the open slices had lasted.
        if !self.unfinished.is_empty() {
            self.count_dropped(at, 0);
        }
        self.write()
    }

    /// Follows a flush at the same time.
    pub(super) fn finish(&mut self, at: u64) -> io::Result<()> {
        // The room for what follows has been kept.
        self.room = usize::MAX;
        let was_full = mem::take(&mut self.is_full);
        for lane in mem::take(&mut self.unfinished) {
            let fields = Fields(b"\"args\":{\"unfinished\":1}".to_vec());
            self.line("E", lane, at, fields);
        }
        if was_full {
            self.line("M", Lane::P(0), 0, Fields::new("gmp_full", "", &[]));
        }
        self.count_dropped(at, 0);
        self.text.splice(self.text.len() - ",\n".len().., *b"\n]\n");
        self.write()
    }

    pub(super) fn write_in_chunks(&mut self) -> io::Result<()> {
        match self.text.len() {
            ..WRITE_SIZE => Ok(()),
            _ => self.write(),
        }
    }

    fn write(&mut self) -> io::Result<()> {
        self.file.write_all(&self.text)?;
        self.room -= self.text.len();
        self.text.clear();
        Ok(())
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_full_trace_is_within_its_limit_and_valid_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.json");
        let mut dice = fastrand::Rng::with_seed(1);
        for room in (1000..20_000).step_by(97) {
            let mut json = Json::new(Box::new(std::fs::File::create(&path).unwrap()), room);
            let mut depth = 0;
            for _ in 0..500 {
                let (lane, name) = (Lane::M(i32::MAX as usize), "x".repeat(dice.usize(..600)));
                if depth > 0 && dice.u8(..3) == 0 {
                    json.end(lane, u64::MAX);
                    json.write().unwrap();
                    depth -= 1;
                } else {
                    json.begin(lane, u64::MAX, Fields::new(&name, "poll", &[]));
                    depth += 1;
                }
            }
            json.count_dropped(u64::MAX, u64::MAX);
            json.flush(u64::MAX).unwrap();
            json.finish(u64::MAX).unwrap();
            let bytes = std::fs::read(&path).unwrap();
            assert!((room / 4..=room).contains(&bytes.len()), "{room}");
            let events: Vec<serde_json::Value> = serde_json::from_slice(&bytes).unwrap();
            let count = |phase| events.iter().filter(|it| it["ph"] == phase).count();
            assert_eq!(count("B"), count("E"));
            // `cargo gmp trace` looks for this start of a line.
            let line = bytes.rsplit(|&it| it == b'\n').nth(3).unwrap();
            assert!(line.starts_with(br#"{"ph":"M","name":"gmp_full""#));
        }
    }
}
