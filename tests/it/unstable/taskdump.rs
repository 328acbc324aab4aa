use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gmp::runtime::Handle;
use gmp::runtime::dump::{Trace, trace_with};
use gmp::sync::{Barrier, Mutex, Notify, mpsc};
use gmp::time::sleep;

use super::with_each_builder;

// With only line tables, as here, a frame's name may lack its path. So the tests look for lines.
const IN_MAIL: u32 = line!() + 3;
async fn wait_for_mail() {
    let (_sender, mut receiver) = mpsc::channel::<()>(1);
    receiver.recv().await;
}

const IN_EITHER: u32 = line!() + 2;
async fn wait_for_either() {
    gmp::select! { biased; () = wait_for_mail() => {}, () = sleep(Duration::MAX) => {} }
}

const OUTSIDE: u32 = line!() + 2;
async fn outside<F: Future>(future: F) -> F::Output {
    future.await
}

fn at(line: u32) -> String {
    format!("{}:{line}:", file!())
}

/// The lines of its tree that have `text`.
fn count(trace: &Trace, text: &str) -> usize {
    trace
        .to_string()
        .lines()
        .filter(|it| it.contains(text))
        .count()
}

#[test]
fn one_program_can_have_the_plain_dump_and_tokios() {
    with_each_builder(|builder| {
        let runtime = builder.build().unwrap();
        let (waiter, ended) = (runtime.spawn(wait_for_either()), runtime.spawn(async {}));
        runtime.block_on(ended).unwrap();
        let plain = runtime.handle().dump();
        assert_eq!(
            (plain.sites()[0].tasks(), plain.tasks().iter().count()),
            (1, 0)
        );

        let dump = runtime.block_on(runtime.handle().dump());
        let [task] = Vec::from_iter(dump.tasks().iter())[..] else {
            panic!("{dump}");
        };
        assert_eq!(task.id(), waiter.id());
        assert_eq!(task.trace().resolve_backtraces().len(), 2);
        let trace = task.trace();
        // The frame that lends the stand-in is there, and those that take the stacks are not.
        let texts = [&at(IN_EITHER), &at(IN_MAIL), "stand_in.rs"];
        assert_eq!(texts.map(|it| count(trace, it)), [1, 1, 1], "{trace}");
        assert!(count(trace, "sleep.rs") > 0, "{trace}");
    });
}

#[gmp::test]
async fn a_capture_has_the_frames_from_its_root_to_the_operation() {
    let mut future = pin!(outside(Trace::root(wait_for_either())));
    let (poll, trace) = poll_fn(|cx| Trace::capture(|| future.as_mut().poll(cx)).into()).await;
    assert!(poll.is_pending());
    assert_eq!(
        [&at(OUTSIDE), "backtrace-"].map(|it| count(&trace, it)),
        [0, 0],
        "{trace}"
    );
    let backtraces = trace.resolve_backtraces();
    assert_eq!(backtraces.len(), 2);
    let (frame, symbol) = (backtraces[0].frames())
        .flat_map(|frame| frame.symbols().map(move |symbol| (frame, symbol)))
        .find(|(_, symbol)| symbol.filename().is_some_and(|it| it.ends_with(file!())))
        .unwrap();
    assert_eq!(symbol.lineno(), Some(IN_MAIL));
    assert!((1..1 << 16).contains(&(frame.ip().addr() - frame.symbol_address().addr())));
}

#[gmp::test]
async fn a_capture_stops_operations_that_are_ready_and_strands_none() {
    let (mutex, notify, barrier) = (Mutex::new(()), Notify::new(), Barrier::new(2));
    notify.notify_one();
    let mut all = FuturesUnordered::from_iter([
        Box::pin(async { drop(mutex.lock().await) }) as futures::future::BoxFuture<'_, ()>,
        Box::pin(notify.notified()),
        Box::pin(gmp::task::yield_now()),
        Box::pin(gmp::task::unconstrained(gmp::task::consume_budget())),
        Box::pin(async { _ = barrier.wait().await }),
    ]);
    let mut roots = Vec::new();
    let poll = poll_fn(|cx| {
        let poll = || (all.poll_next_unpin(cx), Handle::is_tracing());
        Poll::Ready(trace_with(poll, |meta| roots.push(meta.root_addr)))
    });
    assert_eq!(poll.await, (Poll::Pending, true));
    assert_eq!(roots, [None; 5]);
    assert!(mutex.try_lock().is_ok() && !Handle::is_tracing());
    assert_eq!(gmp::join!(all.count(), barrier.wait()).0, 5);
}
