//! Turns records, in the order of their times, into slices, marks and arrows.
//!
//! An M's track has a slice for each span. A P's track has one for each time that an M held it,
//! and the marks.

use std::collections::{BTreeMap, HashMap};
use std::thread::Thread;
use std::time::Instant;
use std::{io, ptr};

use super::json::Value::{Absent, Number, Text};
use super::json::{Fields, Json, Lane, Value};
use crate::inspect::{Stall, StallKind};
use crate::observe::buffer::{Entry, Record};
use crate::observe::{Event, Span, TaskId, Work};

/// Tasks that may wait for their arrow's head. A cancelled task's never comes.
const MOST_ARROWS: usize = 1 << 20;

pub(super) struct Timeline {
    start: Instant,
    pub(super) json: Json,
    /// By the number of their thread: the names of those that have had nothing to show yet, and
    /// the Ms of the others.
    names: BTreeMap<u32, String>,
    ms: BTreeMap<u32, usize>,
    /// For each P, whether its track tells who has it. Otherwise its next poll does.
    is_known: Vec<bool>,
    /// Up to this time any event may have been dropped, so no P is shown with an M.
    blind_until: u64,
    /// By their address.
    sites: HashMap<usize, String>,
    arrows: HashMap<TaskId, u64>,
    last_arrow: u64,
}

impl Timeline {
    pub(super) fn new(json: Json, procs: usize) -> Timeline {
        let mut timeline = Timeline {
            start: Instant::now(),
            json,
            names: BTreeMap::new(),
            ms: BTreeMap::new(),
            is_known: Vec::new(),
            blind_until: 0,
            sites: HashMap::new(),
            arrows: HashMap::new(),
            last_arrow: 0,
        };
        timeline.p(procs.saturating_sub(1));
        timeline
    }

    /// Comes before the thread's first record.
    pub(super) fn introduce(&mut self, number: u32, thread: &Thread) {
        if !self.ms.contains_key(&number) {
            let name = thread.name().unwrap_or_default();
            self.names.insert(number, name.to_owned());
        }
    }

    pub(super) fn nanos(&self, at: Instant) -> u64 {
        at.saturating_duration_since(self.start).as_nanos() as u64
    }

    fn m(&mut self, thread: u32) -> usize {
        let m = self.ms.len();
        *self.ms.entry(thread).or_insert_with(|| {
            let name = format!("M{m} {}", self.names.remove(&thread).unwrap_or_default());
            self.json.name("thread_name", Lane::M(m), name.trim_end());
            m
        })
    }

    fn p(&mut self, p: usize) -> Lane {
        for new in self.is_known.len()..=p {
            let name = format!("P{new}");
            self.json.name("thread_name", Lane::P(new), &name);
            self.is_known.push(false);
        }
        Lane::P(p)
    }

    /// Gives the P to that thread, or to none.
    fn pass(&mut self, p: usize, to: Option<u32>, at: u64) {
        let lane = self.p(p);
        self.json.end(lane, at);
        self.is_known[p] = at >= self.blind_until;
        if let Some(m) = to.filter(|_| self.is_known[p]).map(|thread| self.m(thread)) {
            let hold = Fields::new(&format!("M{m}"), "hold", &[("m", Number(m as u64))]);
            self.json.begin(lane, at, hold);
        }
    }

    pub(super) fn add(&mut self, record: Record) -> io::Result<()> {
        let (thread, at) = (record.thread, self.nanos(record.at));
        match record.entry {
            Entry::Begin(span, name, p) => self.begin(thread, span, name.as_deref(), p, at),
            Entry::End => self.json.end(Lane::M(self.ms[&thread]), at),
            Entry::Event(event) => self.event(thread, event, at),
            Entry::Gap(events, until) => {
                self.blind_until = self.blind_until.max(self.nanos(until) + 1);
                (0..self.is_known.len()).for_each(|p| self.pass(p, None, at));
                self.json.count_dropped(self.nanos(until), events);
            }
        }
        self.json.write_in_chunks()
    }

    fn begin(&mut self, thread: u32, span: Span, name: Option<&str>, p: Option<usize>, at: u64) {
        let lane = Lane::M(self.m(thread));
        let site = self.sites.entry(ptr::from_ref(span.site).addr());
        let site = site.or_insert_with(|| span.site.to_string());
        let details = [
            ("task", span.task.map_or(Absent, |it| Number(it.get()))),
            ("p", p.map_or(Absent, |p| Number(p as u64))),
            ("site", name.map_or(Absent, |_| Text(site))),
        ];
        let category = match span.work {
            Work::Poll => "poll",
            Work::LocalPoll => "local",
            Work::RootPoll | Work::BlockOn => "root",
            Work::Closure => "blocking",
            Work::BlockInPlace => "in_place",
        };
        let mut fields = Fields::new(name.unwrap_or(site), category, &details);
        let woken = span.task.filter(|_| span.work != Work::BlockInPlace);
        if let Some(arrow) = woken.and_then(|task| self.arrows.remove(&task)) {
            fields.arrow(arrow, "flow_in");
        }
        self.json.begin(lane, at, fields);
        if let Some(p) = p.filter(|&p| self.is_known.get(p) != Some(&true)) {
            self.pass(p, Some(thread), at);
        }
    }

    fn event(&mut self, thread: u32, event: Event, at: u64) {
        let count = |count: usize| Number(count as u64);
        match event {
            // An arrow can only start at a slice, so a wake is one of no length.
            Event::Wake(task) => {
                if self.arrows.len() == MOST_ARROWS {
                    self.arrows.clear();
                }
                self.last_arrow += 1;
                self.arrows.insert(task, self.last_arrow);
                let mut fields = Fields::new("wake", "wake", &[("task", Number(task.get()))]);
                fields.arrow(self.last_arrow, "flow_out");
                let lane = Lane::M(self.m(thread));
                self.json.slice(lane, at, at, fields);
            }
            Event::Acquire { p } => self.pass(p, Some(thread), at),
            Event::Release { p } => self.pass(p, None, at),
            Event::Steal { p, victim, tasks } => {
                let details = [("from", count(victim)), ("tasks", count(tasks))];
                self.mark(p, "steal", at, &details);
            }
            Event::Closure | Event::ForcedYield => {}
            Event::Overflow { p } => self.mark(p, "overflow", at, &[]),
            Event::Handoff { p } => self.mark(p, "handoff", at, &[]),
            Event::Slow { p, task, waiting } => {
                let details = [("task", Number(task.get())), ("tasks", count(waiting))];
                self.mark(p, "slow", at, &details);
            }
            Event::Retake { p, why } => {
                self.pass(p, None, at);
                self.mark(p, "retake", at, &[("why", Text(why))]);
            }
        }
    }

    fn mark(&mut self, p: usize, name: &str, at: u64, details: &[(&str, Value<'_>)]) {
        let (lane, fields) = (self.p(p), Fields::new(name, "mark", details));
        self.json.line("i", lane, at, fields);
    }

    /// Marks a moment in a long poll with the stack that it had.
    pub(super) fn add_stack(&mut self, stall: Stall) {
        let (thread, at) = stall.seen;
        let (Some(&m), Some(stack)) = (self.ms.get(&thread), stall.stack()) else {
            return;
        };
        let doing = match stall.kind {
            StallKind::Computing => "computing",
            _ if stack.std_lock().is_some() => "waiting for a std lock",
            _ => "sleeping",
        };
        let lines = stack.lines().join("\n");
        let details = [
            ("stack", Text(&lines)),
            ("why", Text(doing)),
            ("held", Number(stall.held_for.as_micros() as u64)),
        ];
        let fields = Fields::new(&stack.title(), "stack", &details);
        self.json.line("i", Lane::M(m), self.nanos(at), fields);
    }
}
