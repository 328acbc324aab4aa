//! Turns records, in the order of their times, into slices, marks and arrows.
//!
//! An M's track has a slice for each span. A P's track has one for each time that an M held it,
//! and the marks. A slice is written whole when it ends. One that is still open at a flush has its
//! beginning written then, so that a task which never returns is in the file.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::json::{Json, Lane, Phase, Value};
use crate::inspect::{Finding, StallKind};
use crate::observe::buffer::{Entry, Record};
use crate::observe::{Event, Site, Span, TaskId, Work};

/// Tasks that may wait for their arrow's head. A cancelled task's never comes.
const MOST_ARROWS: usize = 1 << 20;

enum Subject {
    Span {
        span: Span,
        name: Option<Arc<str>>,
        p: Option<usize>,
        arrow: Option<u64>,
    },
    Hold {
        m: u64,
    },
}

/// A slice that has begun. Times are nanoseconds since the start.
struct Open {
    subject: Subject,
    since: u64,
    is_written: bool,
}

struct Thread {
    name: String,
    /// Its number in the file, once it has something to show there.
    m: Option<u64>,
    spans: Vec<Open>,
}

enum Holder {
    /// The recording has begun, or has lost events, since the P last changed hands.
    Unknown,
    Nobody,
    M(Open),
}

pub(super) struct Timeline {
    start: Instant,
    page: Page,
    threads: BTreeMap<u32, Thread>,
    /// The M of each thread that has been one. A stack can be named after its thread has ended.
    ms: HashMap<u32, u64>,
    ps: Vec<Holder>,
    arrows: HashMap<TaskId, u64>,
    last_arrow: u64,
    dropped: u64,
}

/// Writes slices.
struct Page {
    json: Json,
    sites: HashMap<usize, String>,
}

impl Timeline {
    pub(super) fn new(json: Json, procs: usize) -> Timeline {
        let mut timeline: Timeline = Timeline {
            start: Instant::now(),
            page: Page {
                json,
                sites: HashMap::new(),
            },
            threads: BTreeMap::new(),
            ms: HashMap::new(),
            ps: Vec::new(),
            arrows: HashMap::new(),
            last_arrow: 0,
            dropped: 0,
        };
        timeline.p(procs.saturating_sub(1));
        timeline
    }

    /// Comes before the thread's first record.
    pub(super) fn introduce(&mut self, number: u32, name: Option<&str>) {
        self.threads.entry(number).or_insert_with(|| Thread {
            name: name.unwrap_or_default().to_owned(),
            m: None,
            spans: Vec::new(),
        });
    }

    pub(super) fn threads(&self) -> Vec<u32> {
        self.threads.keys().copied().collect()
    }

    pub(super) fn forget(&mut self, number: u32) {
        self.threads.remove(&number);
    }

    fn nanos(&self, at: Instant) -> u64 {
        at.saturating_duration_since(self.start).as_nanos() as u64
    }

    /// The M of that thread, and its open spans.
    fn m(&mut self, number: u32) -> (u64, &mut Vec<Open>) {
        let thread: &mut Thread = self.threads.get_mut(&number).expect("it was introduced");
        let m: u64 = *thread.m.get_or_insert_with(|| {
            let m = self.ms.len() as u64;
            let name: String = format!("M{m} {}", thread.name);
            self.page.json.name_lane(Lane::M(m), name.trim_end());
            self.ms.insert(number, m);
            m
        });
        (m, &mut thread.spans)
    }

    fn p(&mut self, p: usize) -> &mut Holder {
        for new in self.ps.len()..=p {
            self.page.json.name_lane(Lane::P(new), &format!("P{new}"));
            self.ps.push(Holder::Unknown);
        }
        &mut self.ps[p]
    }

    fn pass(&mut self, p: usize, to: Option<u64>, at: u64) {
        let next: Holder = to.map_or(Holder::Nobody, |m| {
            Holder::M(Open {
                subject: Subject::Hold { m },
                since: at,
                is_written: false,
            })
        });
        if let Holder::M(hold) = std::mem::replace(self.p(p), next) {
            self.page.close(Lane::P(p), &hold, at);
        }
    }

    pub(super) fn add(&mut self, number: u32, record: Record) -> io::Result<()> {
        let at: u64 = self.nanos(record.at);
        match record.entry {
            Entry::Begin { span, name, p } => self.begin(number, span, name, p, at),
            Entry::End => {
                let (m, spans): (u64, &mut Vec<Open>) = self.m(number);
                let open: Open = spans.pop().expect("an end is kept with its beginning");
                self.page.close(Lane::M(m), &open, at);
            }
            Entry::Event(event) => self.event(number, event, at),
        }
        self.page.json.write_in_chunks()
    }

    fn begin(
        &mut self,
        number: u32,
        span: Span,
        name: Option<Arc<str>>,
        p: Option<usize>,
        at: u64,
    ) {
        let woken: Option<TaskId> = (span.task)
            .filter(|_| matches!(span.work, Work::Poll | Work::LocalPoll | Work::Closure));
        let arrow: Option<u64> = woken.and_then(|task| self.arrows.remove(&task));
        let (m, spans): (u64, &mut Vec<Open>) = self.m(number);
        spans.push(Open {
            subject: Subject::Span {
                span,
                name,
                p,
                arrow,
            },
            since: at,
            is_written: false,
        });
        if let Some(p) = p.filter(|&p| matches!(self.p(p), Holder::Unknown)) {
            self.pass(p, Some(m), at);
        }
    }

    fn event(&mut self, number: u32, event: Event, at: u64) {
        let count = |count: usize| Value::Number(count as u64);
        match event {
            Event::Wake(task) => {
                if self.arrows.len() == MOST_ARROWS {
                    self.arrows.clear();
                }
                self.last_arrow += 1;
                self.arrows.insert(task, self.last_arrow);
                let m: u64 = self.m(number).0;
                (self.page.json).wake(Lane::M(m), at, self.last_arrow, task.get());
            }
            Event::Acquire { p } => {
                let m: u64 = self.m(number).0;
                self.pass(p, Some(m), at);
            }
            Event::Release { p } => self.pass(p, None, at),
            Event::Steal { p, victim, tasks } => {
                let details = [("from", count(victim)), ("tasks", count(tasks))];
                self.mark(p, "steal", at, &details);
            }
            Event::Closure | Event::ForcedYield => {}
            Event::Overflow { p } => self.mark(p, "overflow", at, &[]),
            Event::Handoff { p } => self.mark(p, "handoff", at, &[]),
            Event::Slow { p, task, waiting } => {
                let details = [
                    ("task", Value::Number(task.get())),
                    ("tasks", count(waiting)),
                ];
                self.mark(p, "slow", at, &details);
            }
            Event::Retake { p, why } => {
                self.pass(p, None, at);
                self.mark(p, "retake", at, &[("why", Value::Text(why))]);
            }
        }
    }

    /// Marks a moment in a long poll with the stack that it had.
    pub(super) fn add_stack(&mut self, finding: &Finding) {
        let (number, at) = finding.seen;
        let (Some(&m), Some(stack)) = (self.ms.get(&number), finding.stack()) else {
            return;
        };
        let doing = match finding.kind {
            StallKind::Computing => "computing",
            _ if stack.std_lock().is_some() => "waiting for a std lock",
            _ => "sleeping",
        };
        let lines = stack.lines().join("\n");
        let details = [
            ("stack", Value::Text(&lines)),
            ("why", Value::Text(doing)),
            ("held", Value::Number(finding.held_for.as_micros() as u64)),
        ];
        let (name, at) = (stack.title(), self.nanos(at));
        (self.page.json).event(
            Lane::M(m),
            (&name, "stack"),
            Phase::Mark,
            at,
            None,
            &details,
        );
    }

    fn mark(&mut self, p: usize, name: &str, at: u64, details: &[(&str, Value<'_>)]) {
        self.p(p);
        (self.page.json).event(Lane::P(p), (name, "mark"), Phase::Mark, at, None, details);
    }

    /// Shows `visit` each open slice, the outer before the inner.
    fn each_open(&mut self, mut visit: impl FnMut(&mut Page, Lane, &mut Open)) {
        for thread in self.threads.values_mut() {
            for (m, open) in thread.m.into_iter().cycle().zip(&mut thread.spans) {
                visit(&mut self.page, Lane::M(m), open);
            }
        }
        for (p, holder) in self.ps.iter_mut().enumerate() {
            if let Holder::M(open) = holder {
                visit(&mut self.page, Lane::P(p), open);
            }
        }
    }

    /// Makes the file tell all that is known up to `now`.
    pub(super) fn flush(&mut self, now: Instant, dropped: u64) -> io::Result<()> {
        let mut any_open: bool = false;
        self.each_open(|page, lane, open| {
            any_open = true;
            if !std::mem::replace(&mut open.is_written, true) {
                page.slice(lane, open, Phase::Begin);
            }
        });
        let has_lost: bool = std::mem::replace(&mut self.dropped, dropped) != dropped;
        if has_lost {
            (self.ps.iter_mut())
                .filter(|holder| matches!(holder, Holder::Nobody))
                .for_each(|holder| *holder = Holder::Unknown);
        }
        // After a kill, the last of these tells how long the open slices had lasted.
        if has_lost || any_open {
            let at: u64 = self.nanos(now);
            self.page.json.count_dropped(at, dropped);
        }
        self.page.json.write()
    }

    pub(super) fn is_full(&self) -> bool {
        self.page.json.is_full()
    }

    /// Follows a flush at the same time.
    pub(super) fn finish(&mut self, now: Instant) -> io::Result<()> {
        let at = self.nanos(now);
        self.page.json.finish(at, self.dropped)
    }
}

impl Page {
    fn close(&mut self, lane: Lane, open: &Open, at: u64) {
        if open.is_written {
            self.json.end(lane, at, &[]);
        } else {
            self.slice(lane, open, Phase::Whole(at.saturating_sub(open.since)));
        }
    }

    fn slice(&mut self, lane: Lane, open: &Open, phase: Phase) {
        match &open.subject {
            Subject::Hold { m } => {
                let details: [(&str, Value<'_>); 1] = [("m", Value::Number(*m))];
                let name: String = format!("M{m}");
                (self.json).event(lane, (&name, "hold"), phase, open.since, None, &details);
            }
            Subject::Span {
                span,
                name,
                p,
                arrow,
            } => {
                let site: &str =
                    (self.sites.entry(address(span.site))).or_insert_with(|| span.site.to_string());
                let details: [(&str, Value<'_>); 3] = [
                    ("task", span.task.map(TaskId::get).into()),
                    ("p", p.map(|p| p as u64).into()),
                    (
                        "site",
                        name.as_ref().map_or(Value::Absent, |_| Value::Text(site)),
                    ),
                ];
                let label: (&str, &str) = (name.as_deref().unwrap_or(site), category(span.work));
                (self.json).event(lane, label, phase, open.since, *arrow, &details);
            }
        }
    }
}

fn address(site: Site) -> usize {
    std::ptr::from_ref(site).addr()
}

fn category(work: Work) -> &'static str {
    match work {
        Work::Poll => "poll",
        Work::LocalPoll => "local",
        Work::RootPoll | Work::BlockOn => "root",
        Work::Closure => "blocking",
        Work::BlockInPlace => "in_place",
    }
}
