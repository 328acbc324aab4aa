//! Puts the switches of a schedule into words, with the program's lines.
//!
//! What ran during a pause is learnt after it has begun, and the test may end at any point. So a
//! sentence is recorded each time that it gets better, and the tool keeps the last.

use std::panic::Location;
use std::sync::Arc;

use super::settings::Settings;
use crate::sys::stack;

/// Describes the tasks of one runtime. It blocks, and needs the tasks to be polled meanwhile.
pub(crate) type Dump = Box<dyn FnOnce() -> Option<String> + Send>;

/// Gives places in the program as the dumps do.
#[derive(Clone, Copy)]
pub(crate) struct Namer {
    /// The program's line on a stack.
    pub(crate) line: fn(Arc<[usize]>) -> Option<String>,
    pub(crate) site: fn(&'static Location<'static>) -> String,
}

struct Pause {
    number: usize,
    actor: usize,
    /// That of the operation which it stands at, or else has just left.
    object: usize,
    opening: String,
    /// The sentence has a line for what ran meanwhile.
    has_line: bool,
}

#[derive(Default)]
pub(super) struct Story {
    pub(super) namer: Option<Namer>,
    sentences: usize,
    /// The last object at whose point the running actor has been.
    object: usize,
    /// The pauses that go on, and have seen no other operation on their object.
    open: Vec<Pause>,
}

impl Story {
    fn own_line(&self) -> Option<String> {
        (self.namer?.line)(stack::here(usize::MAX))
    }

    pub(super) fn tell(&mut self, settings: &Settings, sentence: &str) {
        self.sentences += 1;
        settings.record(format_args!("story {} {sentence}", self.sentences));
    }

    /// For the thread of `actor`, which passes the turn to `other` in the middle of a poll.
    pub(super) fn pause(&mut self, settings: &Settings, (actor, name): (usize, &str), other: &str) {
        let opening = match self.own_line() {
            Some(line) => format!("{name} was paused at {line}"),
            None => format!("{name} was paused"),
        };
        self.tell(settings, &format!("{opening}, while {other} ran"));
        self.open.push(Pause {
            number: self.sentences,
            actor,
            object: self.object,
            opening,
            has_line: false,
        });
    }

    /// For the thread of `actor`, at each point.
    pub(super) fn point(&mut self, settings: &Settings, name: &str, object: usize) {
        if object != 0 {
            self.object = object;
        }
        let is_same = |pause: &Pause| object != 0 && pause.object == object;
        let is_better = |pause: &Pause| !pause.has_line || is_same(pause);
        if !self.open.iter().any(is_better) {
            return;
        }
        let Some(line) = self.own_line() else { return };
        for pause in self.open.iter_mut().filter(|it| is_better(it)) {
            pause.has_line = true;
            let (number, opening) = (pause.number, &pause.opening);
            settings.record(format_args!(
                "story {number} {opening}, while {name} ran {line}"
            ));
        }
        self.open.retain(|pause| !is_same(pause));
    }

    /// For each time that the turn passes to another actor.
    pub(super) fn resume(&mut self, actor: usize) {
        self.object = 0;
        self.open.retain(|pause| pause.actor != actor);
    }
}
