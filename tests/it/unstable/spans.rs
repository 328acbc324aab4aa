//! What a subscriber is told. `ecosystem/unstable/console` checks what the real one makes of it.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, Once};
use std::task::Poll;

use futures::FutureExt;
use gmp::runtime::Builder;
use gmp::{sync, task};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::Log;
use crate::support::panic_message;

/// Logs each new span and each event as a line of its fields.
struct Recorder {
    log: Log<String>,
    /// A line with this in it makes the subscriber panic, once.
    trap: Mutex<Option<&'static str>>,
    spans: Mutex<u64>,
}

impl Recorder {
    fn add(&self, record: impl FnOnce(&mut dyn tracing::field::Visit)) {
        let mut line = String::new();
        record(&mut |field: &Field, value: &dyn Debug| write!(line, "{field}={value:?} ").unwrap());
        let sprung = self
            .trap
            .lock()
            .unwrap()
            .take_if(|trap| line.contains(*trap));
        assert!(sprung.is_none(), "trapped");
        self.log.push(line);
    }
}

impl Subscriber for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.add(|visitor| span.record(visitor));
        let mut spans = self.spans.lock().unwrap();
        *spans += 1;
        Id::from_u64(*spans)
    }
    fn event(&self, event: &Event<'_>) {
        self.add(|visitor| event.record(visitor));
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn recorder(trap: Option<&'static str>) -> Recorder {
    Recorder {
        log: Log::new(),
        trap: Mutex::new(trap),
        spans: Mutex::new(0),
    }
}

/// The lines that `body` causes on this thread.
fn record(trap: Option<&'static str>, body: impl FnOnce()) -> Vec<String> {
    // With only one subscriber alive, `tracing` would let a thread that has none decide for good
    // that nobody wants a span. Other tests' threads have none.
    static SECOND: Once = Once::new();
    SECOND.call_once(|| std::mem::forget(tracing::Dispatch::new(recorder(None))));
    let recorder = recorder(trap);
    let log = recorder.log.share();
    tracing::subscriber::with_default(recorder, body);
    log.take()
}

/// The values that a field takes, in order.
fn values(lines: &[String], field: &str) -> Vec<String> {
    let words = lines.iter().flat_map(|line| line.split(' '));
    (words.filter_map(|word| word.strip_prefix(field)?.strip_prefix('=')))
        .map(|value| value.trim_matches('"').to_owned())
        .collect()
}

#[test]
fn each_kind_of_task_has_a_span_with_its_name_id_and_place() {
    let ids = RefCell::new(Vec::new());
    let lines = record(None, || {
        let (runtime, set) = (
            Builder::new_current_thread().build().unwrap(),
            task::LocalSet::new(),
        );
        set.block_on(&runtime, async {
            let named = |name| task::Builder::new().name(name);
            let tasks = [
                named("a").spawn(async {}),
                named("b").spawn_local(async {}),
                named("c").spawn_blocking(|| ()),
            ];
            ids.borrow_mut()
                .extend(tasks.map(|task| task.unwrap().id().to_string()));
        });
    });
    assert_eq!(
        values(&lines, "kind"),
        ["block_on", "task", "local", "blocking"]
    );
    assert_eq!(values(&lines, "task.name"), ["", "a", "b", "c"]);
    assert_eq!(values(&lines, "task.id")[1..], *ids.borrow());
    assert_eq!(values(&lines, "loc.file"), [file!(); 4]);
}

#[test]
fn each_use_of_a_waker_is_told_and_still_wakes_even_if_the_subscriber_panics() {
    for (trap, told) in [(None, 5), (Some("waker.wake"), 4)] {
        let lines = record(trap, || {
            let runtime = Builder::new_current_thread().build().unwrap();
            let mut polls = 0;
            let task = runtime.spawn(poll_fn(move |cx| {
                polls += 1;
                let waker = cx.waker().clone();
                assert!(waker.will_wake(cx.waker()));
                if polls == 1 {
                    waker.wake();
                    return Poll::Pending;
                }
                waker.wake_by_ref();
                Poll::Ready(())
            }));
            runtime.block_on(task).unwrap();
        });
        let ops = values(&lines, "op");
        let all = ["clone", "wake", "clone", "wake_by_ref", "drop"].map(|it| format!("waker.{it}"));
        assert_eq!(ops.len(), told);
        assert!(trap.is_some() || ops == all);
    }
}

#[test]
fn a_read_write_lock_tells_who_holds_it() {
    let lines = record(None, || {
        let lock = sync::RwLock::with_max_readers((), 2);
        let first = lock.blocking_write().downgrade();
        drop((lock.try_read().unwrap(), first));
        drop(lock.try_write().unwrap());
    });
    assert_eq!(
        values(&lines, "write_locked"),
        ["false", "true", "false", "true", "false"]
    );
    assert_eq!(
        values(&lines, "current_readers.op"),
        ["add", "add", "sub", "sub"]
    );
    assert_eq!(values(&lines, "source"), ["RwLock::write"]);
    assert_eq!(values(&lines, "loc.file"), [file!()]);
}

#[test]
fn a_semaphore_tells_its_permits_and_a_waiter_what_it_asks_for() {
    let lines = record(None, || {
        let semaphore = sync::Semaphore::new(3);
        semaphore.forget_permits(1);
        assert!(pin!(semaphore.acquire_many(4)).now_or_never().is_none());
    });
    assert_eq!(values(&lines, "permits"), ["3", "2", "0", "2"]);
    assert_eq!(values(&lines, "permits_requested"), ["4"]);
    assert_eq!(values(&lines, "is_ready"), ["false"]);
}

#[test]
fn a_subscriber_that_panics_leaves_no_lock_locked() {
    for trap in ["locked=true", "permits=0", "is_ready=true"] {
        record(Some(trap), || {
            let mutex = Arc::new(sync::Mutex::new(()));
            assert_eq!(panic_message(|| drop(mutex.blocking_lock())), "trapped");
            assert!(mutex.try_lock().is_ok(), "{trap}");
        });
    }
}
