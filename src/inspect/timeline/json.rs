//! Writes the Chrome trace format, as an array with one event on each line.
//!
//! The format lets the closing bracket be missing, and only whole lines are handed to the OS. So
//! the file can be read at any moment. `docs/debugging.md` lists the events, and `cargo gmp view`
//! reads them.

use std::{io, mem};

use super::output::Output;

/// Raised when a reader of earlier files would misread a new one.
const VERSION: u64 = 1;

/// A trace stops at the size that `cargo gmp view` reads.
pub(super) const MOST_BYTES: usize = 1 << 30;

/// Room that is kept for each line of the trace's ending.
const ENDING_LINE: usize = 128;

const WRITE_SIZE: usize = 1 << 16;

/// A track. The format groups tracks by process and names them by thread, so the Ps and the Ms
/// each pass for a process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    P(usize),
    M(u64),
}

impl Lane {
    /// Viewers take ids for the OS's, so none is zero and no two threads share one.
    fn pid_and_tid(self) -> (u64, u64) {
        match self {
            Lane::P(p) => (1, 100 + p as u64),
            Lane::M(m) => (2, 100_000 + m),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// A slice that lasted so many nanoseconds.
    Whole(u64),
    Begin,
    Mark,
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Absent,
    Number(u64),
    Text(&'a str),
}

impl From<Option<u64>> for Value<'_> {
    fn from(number: Option<u64>) -> Self {
        number.map_or(Value::Absent, Value::Number)
    }
}

/// Times are given in nanoseconds, and written in the format's microseconds.
pub(super) struct Json {
    file: Output,
    /// What has not been written yet.
    text: Vec<u8>,
    /// Where in `text` the latest line begins.
    line: usize,
    /// The bytes that the file may still take.
    room: usize,
    /// A line has not fitted. It and all later ones are left out.
    is_full: bool,
    /// The lane of each slice that has begun in the file, and not ended.
    unfinished: Vec<Lane>,
}

impl Json {
    pub(super) fn new(file: Output, room: usize) -> Json {
        let mut json: Json = Json {
            file,
            text: b"[\n".to_vec(),
            line: 0,
            room,
            is_full: false,
            unfinished: Vec::new(),
        };
        let process: Value<'_> = Value::Number(std::process::id().into());
        json.open("gmp_trace", "M", Lane::P(0));
        json.close(&[("version", Value::Number(VERSION)), ("process", process)]);
        for (lane, name) in [(Lane::P(0), "Ps"), (Lane::M(0), "Ms")] {
            json.open("process_name", "M", lane);
            json.close(&[("name", Value::Text(name))]);
        }
        json
    }

    pub(super) fn name_lane(&mut self, lane: Lane, name: &str) {
        self.open("thread_name", "M", lane);
        self.close(&[("name", Value::Text(name))]);
    }

    /// A slice or a mark. `arrow` is the one that points at it.
    pub(super) fn event(
        &mut self,
        lane: Lane,
        (name, category): (&str, &str),
        phase: Phase,
        at: u64,
        arrow: Option<u64>,
        details: &[(&str, Value<'_>)],
    ) {
        let letter: &str = match phase {
            Phase::Whole(_) => "X",
            Phase::Begin => "B",
            Phase::Mark => "i",
        };
        self.open(name, letter, lane);
        self.raw(",\"cat\":\"").raw(category).raw("\"");
        self.raw(",\"ts\":").micros(at);
        if let Phase::Whole(length) = phase {
            self.raw(",\"dur\":").micros(length);
        }
        if let Some(arrow) = arrow {
            self.raw(",\"bind_id\":").number(arrow);
            self.raw(",\"flow_in\":true");
        }
        self.close(details);
        if matches!(phase, Phase::Begin) && !self.is_full {
            self.unfinished.push(lane);
        }
    }

    /// Ends the innermost slice that has only begun.
    pub(super) fn end(&mut self, lane: Lane, at: u64, details: &[(&str, Value<'_>)]) {
        self.open("", "E", lane);
        self.raw(",\"ts\":").micros(at);
        self.close(details);
        let begun = self.unfinished.iter().position(|&it| it == lane);
        if let Some(index) = begun.filter(|_| !self.is_full) {
            self.unfinished.swap_remove(index);
        }
    }

    /// An arrow can only start at a slice, so a wake is one of no length.
    pub(super) fn wake(&mut self, lane: Lane, at: u64, arrow: u64, task: u64) {
        self.open("wake", "X", lane);
        self.raw(",\"cat\":\"wake\",\"ts\":").micros(at);
        self.raw(",\"dur\":0,\"bind_id\":").number(arrow);
        self.raw(",\"flow_out\":true");
        self.close(&[("task", Value::Number(task))]);
    }

    pub(super) fn count_dropped(&mut self, at: u64, dropped: u64) {
        self.open("dropped", "C", Lane::P(0));
        self.raw(",\"ts\":").micros(at);
        self.close(&[("events", Value::Number(dropped))]);
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }

    pub(super) fn finish(&mut self, at: u64, dropped: u64) -> io::Result<()> {
        // The room for what follows has been kept.
        self.room = usize::MAX;
        let was_full = mem::take(&mut self.is_full);
        for lane in mem::take(&mut self.unfinished) {
            self.end(lane, at, &[("unfinished", Value::Number(1))]);
        }
        if was_full {
            self.open("gmp_full", "M", Lane::P(0));
            self.close(&[]);
        }
        self.count_dropped(at, dropped);
        self.text.truncate(self.text.len() - ",\n".len());
        self.raw("\n]\n").write()
    }

    pub(super) fn write_in_chunks(&mut self) -> io::Result<()> {
        match self.text.len() {
            ..WRITE_SIZE => Ok(()),
            _ => self.write(),
        }
    }

    pub(super) fn write(&mut self) -> io::Result<()> {
        self.file.write(&self.text)?;
        self.room -= self.text.len();
        self.text.clear();
        Ok(())
    }

    fn open(&mut self, name: &str, phase: &str, lane: Lane) {
        let (pid, tid): (u64, u64) = lane.pid_and_tid();
        self.line = self.text.len();
        self.raw("{\"ph\":\"").raw(phase).raw("\"");
        if phase != "E" {
            self.raw(",\"name\":").string(name);
        }
        self.raw(",\"pid\":").number(pid);
        self.raw(",\"tid\":").number(tid);
    }

    fn close(&mut self, details: &[(&str, Value<'_>)]) {
        self.raw(",\"args\":{");
        let mut separator: &str = "\"";
        for &(key, value) in details {
            match value {
                Value::Absent => continue,
                Value::Number(number) => self.raw(separator).raw(key).raw("\":").number(number),
                Value::Text(text) => self.raw(separator).raw(key).raw("\":").string(text),
            };
            separator = ",\"";
        }
        self.raw("}},\n");
        // This line may begin a slice, and two more lines end the file.
        let ending = (self.unfinished.len() + 3) * ENDING_LINE;
        self.is_full |= self.text.len() + ending > self.room;
        if self.is_full {
            self.text.truncate(self.line);
        }
    }

    fn raw(&mut self, text: &str) -> &mut Self {
        self.text.extend_from_slice(text.as_bytes());
        self
    }

    fn number(&mut self, mut number: u64) -> &mut Self {
        let start: usize = self.text.len();
        while number > 0 || self.text.len() == start {
            self.text.push(b'0' + (number % 10) as u8);
            number /= 10;
        }
        self.text[start..].reverse();
        self
    }

    fn micros(&mut self, nanos: u64) {
        self.number(nanos / 1000).raw(".");
        let digit = |unit: u64| b'0' + (nanos / unit % 10) as u8;
        self.text.extend([100, 10, 1].map(digit));
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.text.push(b'"');
        for byte in text.bytes() {
            match byte {
                b'"' | b'\\' => self.text.extend([b'\\', byte]),
                ..b' ' => self.text.extend(format!("\\u{byte:04x}").bytes()),
                _ => self.text.push(byte),
            }
        }
        self.raw("\"")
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
            let mut json = Json::new(Output::create(&path).unwrap(), room);
            let mut depth = 0;
            for _ in 0..500 {
                let (lane, name) = (Lane::M(u32::MAX.into()), "x".repeat(dice.usize(..600)));
                if depth > 0 && dice.u8(..3) == 0 {
                    json.end(lane, u64::MAX, &[]);
                    json.write().unwrap();
                    depth -= 1;
                } else {
                    json.event(lane, (&name, "poll"), Phase::Begin, u64::MAX, None, &[]);
                    depth += 1;
                }
            }
            json.finish(u64::MAX, u64::MAX).unwrap();
            let bytes = std::fs::read(&path).unwrap();
            assert!((room / 4..=room).contains(&bytes.len()), "{room}");
            let events: Vec<serde_json::Value> = serde_json::from_slice(&bytes).unwrap();
            let count = |phase| events.iter().filter(|it| it["ph"] == phase).count();
            assert_eq!(count("B"), count("E"));
            assert_eq!(events[events.len() - 2]["name"], "gmp_full");
        }
    }
}
