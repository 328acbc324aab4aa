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
        let writer = loom::thread::spawn(move || {
            change(&own, Tag::new(second.0, second.1));
            own.begin(spans[1].1.task, spans[1].1.site);
        });
        if let Some(reading) = slot.read() {
            let is_second = Some(reading.count) != first.map(|it| it.count);
            assert_eq!((reading.runtime, reading.span), spans[is_second as usize]);
        }
        writer.join().unwrap();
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
