//! A loom model of the sequence lock.

use super::*;
use crate::primitive::Arc;

#[test]
fn a_reading_never_mixes_two_polls() {
    loom::model(|| {
        let polls = [
            (TaskId::new(1), Location::caller()),
            (TaskId::new(2), Location::caller()),
        ];
        let slot = Arc::new(Slot::default());
        slot.write(Some(polls[0]));
        let own = slot.clone();
        let writer = loom::thread::spawn(move || own.write(Some(polls[1])));
        if let Some(Reading { turn, task, site }) = slot.read() {
            assert_eq!((task, site), polls[turn as usize / 2 - 1]);
        }
        writer.join().unwrap();
    });
}
