//! Loom models of a slot's reader.

use super::*;
use crate::primitive::Arc;

/// Has a reader race with `change`, which leads from the first span to the second.
fn read_during(second: (u64, Work), change: fn(&Slot, Tag)) {
    loom::model(move || {
        let span = |work, task, site| Span { work, task, site };
        let spans = [
            (1, span(Work::Poll, TaskId::new(1), Location::caller())),
            (second.0, span(second.1, TaskId::new(2), Location::caller())),
        ];
        let slot = Arc::new(Slot::default());
        slot.switch(Tag::new(1, Work::Poll));
        slot.begin(spans[0].1.task, spans[0].1.site);
        let (first, own) = (slot.read(), slot.clone());
        // The writer goes first. Its load of the count would hide an earlier reader's from loom.
        let reader = loom::thread::spawn(move || own.read());
        change(&slot, Tag::new(second.0, second.1));
        slot.begin(spans[1].1.task, spans[1].1.site);
        if let Some(reading) = reader.join().unwrap() {
            let is_second = Some(reading.count) != first.map(|it| it.count);
            assert_eq!((reading.runtime, reading.span), spans[is_second as usize]);
        }
    });
}

#[test]
fn a_reading_never_mixes_two_polls() {
    read_during((1, Work::Poll), |slot, _| slot.end());
}

#[test]
fn a_reading_never_mixes_two_scopes() {
    read_during((2, Work::Closure), Slot::switch);
}

/// As around a `block_in_place`. A poll that goes on afterwards must not pass for the same stall.
#[test]
fn a_span_that_was_interrupted_is_read_whole_and_as_a_new_one() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
        let span = |work, task, site| Span { work, task, site };
        let outer = span(Work::Poll, TaskId::new(1), Location::caller());
        let inner = span(Work::Closure, TaskId::new(2), Location::caller());
        let slot = Arc::new(Slot::default());
        slot.switch(Tag::new(1, outer.work));
        slot.begin(outer.task, outer.site);
        let (first, own) = (slot.read(), slot.clone());
        let reader = loom::thread::spawn(move || own.read());
        let saved = slot.save();
        slot.switch(Tag::new(2, inner.work));
        slot.begin(inner.task, inner.site);
        slot.restore(saved);
        if let Some(reading) = reader.join().unwrap() {
            assert!([(1, outer), (2, inner)].contains(&(reading.runtime, reading.span)));
        }
        assert_eq!(slot.read().map(|it| it.span), Some(outer));
        assert_ne!(slot.read(), first);
    });
}
