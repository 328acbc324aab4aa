//! The netpoller against the real OS, with no scheduler.

use std::cell::Cell;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::task::{Context, Poll, Wake};
use std::thread;
use std::time::Duration;

use super::*;
use crate::sys::poller::Poller;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Count(AtomicUsize);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn counter() -> (impl Fn() -> usize, Waker) {
    let count = Arc::new(Count::default());
    let waker = Waker::from(count.clone());
    (move || count.0.load(SeqCst), waker)
}

fn pair(netpoller: &Arc<Netpoller>) -> (Source<UnixStream>, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    (
        Source::new(netpoller.clone(), ours, Interest::READABLE, Kind::Stream).unwrap(),
        theirs,
    )
}

fn turn(netpoller: &Netpoller, max_events: usize) -> usize {
    let mut batch = Batch::default();
    netpoller.try_claim().unwrap().poll(&mut batch, max_events);
    let woken = batch.wakers.len();
    batch.wake_all();
    assert!(batch.is_empty());
    woken
}

fn wait(netpoller: &Netpoller, deadline: Instant) {
    netpoller
        .try_claim()
        .unwrap()
        .wait(&mut Batch::default(), 8, Some(deadline));
}

fn assert_wait_ends(netpoller: &Netpoller) {
    let deadline = Instant::now() + PATIENCE;
    wait(netpoller, deadline);
    assert!(Instant::now() < deadline);
}

#[test]
fn there_is_one_token() {
    let netpoller = Netpoller::new().unwrap();
    let token = netpoller.try_claim().unwrap();
    assert!(netpoller.is_claimed() && netpoller.try_claim().is_none());
    drop(token);
    assert!(!netpoller.is_claimed() && netpoller.try_claim().is_some());
}

#[test]
fn a_poll_does_not_swallow_an_interrupt() {
    let netpoller = Netpoller::new().unwrap();
    netpoller.interrupt();
    turn(&netpoller, 8);
    assert_wait_ends(&netpoller);
}

#[test]
fn each_interrupt_from_another_thread_ends_a_wait() {
    let netpoller = Netpoller::new().unwrap();
    for _ in 0..50 {
        thread::scope(|scope| {
            scope.spawn(|| netpoller.interrupt());
            assert_wait_ends(&netpoller);
        });
    }
}

#[test]
fn a_wait_lasts_until_its_deadline_even_under_a_later_timer() {
    let netpoller = Netpoller::new().unwrap();
    let (_source, mut peer) = pair(&netpoller);
    peer.write_all(b"x").unwrap();
    let far = Instant::now() + PATIENCE;
    wait(&netpoller, far);
    for _ in 0..3 {
        let deadline = Instant::now() + Duration::from_micros(300);
        wait(&netpoller, deadline);
        assert!((deadline..far).contains(&Instant::now()));
    }
}

#[test]
fn looking_for_pending_events_takes_none() {
    let netpoller = Netpoller::new().unwrap();
    assert!(!netpoller.has_sources());
    let (source, mut peer) = pair(&netpoller);
    let (wakes, waker) = counter();
    assert!(
        source
            .poll_ready_with(&waker, Interest::READABLE)
            .is_pending()
    );
    assert!(netpoller.has_sources() && !netpoller.has_pending_events());
    peer.write_all(b"x").unwrap();
    assert!(netpoller.has_pending_events() && netpoller.has_pending_events());
    assert_eq!((wakes(), turn(&netpoller, 8), wakes()), (0, 1, 1));
    assert!(!netpoller.has_pending_events());
    drop(source);
    assert!(!netpoller.has_sources());
}

#[test]
fn events_beyond_the_limit_wait_for_the_next_poll() {
    let netpoller = Netpoller::new().unwrap();
    let (wakes, waker) = counter();
    let mut pairs: Vec<_> = (0..100).map(|_| pair(&netpoller)).collect();
    for (source, peer) in &mut pairs {
        assert!(
            source
                .poll_ready_with(&waker, Interest::READABLE)
                .is_pending()
        );
        peer.write_all(b"x").unwrap();
    }
    assert_eq!(
        [1, 9, usize::MAX, 1].map(|limit| turn(&netpoller, limit)),
        [1, 9, 90, 0]
    );
    assert_eq!(wakes(), 100);
}

#[test]
fn a_late_event_does_not_reach_the_next_source() {
    let (netpoller, mut batch) = (Netpoller::new().unwrap(), Batch::default());
    let (first, mut peer) = pair(&netpoller);
    peer.write_all(b"x").unwrap();
    let mut token = netpoller.try_claim().unwrap();
    token.fetch(&mut batch, 8, Block::Never);
    assert_eq!(batch.events.iter().count(), 1);
    drop(first);
    let (next, _peer) = pair(&netpoller);
    (netpoller.descriptors).dispatch(&batch.events, &mut batch.wakers);
    let answer = next.poll_ready_with(Waker::noop(), Interest::READABLE);
    assert!(answer.is_pending());
}

#[test]
fn a_short_read_saves_the_next_call_and_still_finds_the_end() {
    let netpoller = Netpoller::new().unwrap();
    let (source, mut peer) = pair(&netpoller);
    let calls = Cell::new(0);
    let read = || {
        let mut cx = Context::from_waker(Waker::noop());
        let outcome = source.poll_transfer(&mut cx, Interest::READABLE, 16, || {
            calls.set(calls.get() + 1);
            source.get_ref().read(&mut [0; 16])
        });
        outcome.map(Result::unwrap)
    };
    peer.write_all(b"ping").unwrap();
    turn(&netpoller, 8);
    assert_eq!((read(), read()), (Poll::Ready(4), Poll::Pending));
    assert_eq!(calls.get(), if Poller::REPORTS_HALF_CLOSE { 1 } else { 2 });

    peer.write_all(b"bye").unwrap();
    peer.shutdown(std::net::Shutdown::Write).unwrap();
    turn(&netpoller, 8);
    assert_eq!((read(), read()), (Poll::Ready(3), Poll::Ready(0)));
}

#[test]
fn a_transfer_that_the_os_has_capped_does_not_count_as_short() {
    const LINUX_CAP: usize = 0x7fff_f000;
    let netpoller = Netpoller::new().unwrap();
    let (source, mut peer) = pair(&netpoller);
    peer.write_all(b"more").unwrap();
    turn(&netpoller, 8);
    let mut cx = Context::from_waker(Waker::noop());
    for _ in 0..2 {
        let outcome = source.poll_transfer(&mut cx, Interest::READABLE, 3 << 30, || Ok(LINUX_CAP));
        assert!(outcome.is_ready());
    }
}

#[test]
fn a_waker_that_panics_does_not_lose_the_others() {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: Arc<Self>) {
            panic!("a waker's panic");
        }
    }
    let (wakes, waker) = counter();
    let mut batch = Batch::default();
    batch
        .wakers
        .extend([waker.clone(), Arc::new(Bomb).into(), waker]);
    let payload = catch_unwind(AssertUnwindSafe(|| batch.wake_all())).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"a waker's panic"));
    assert_eq!((wakes(), batch.is_empty()), (2, true));
}

#[test]
fn shutting_down_wakes_waiters_and_refuses_newcomers() {
    let netpoller = Netpoller::new().unwrap();
    let (source, peer) = pair(&netpoller);
    let (wakes, waker) = counter();
    let mut cx = Context::from_waker(&waker);
    let mut guest = pin!(source.ready(Interest::READABLE));
    assert!(guest.as_mut().poll(&mut cx).is_pending());
    assert!(source.poll_ready(&mut cx, Interest::READABLE).is_pending());
    netpoller.shut_down();
    assert_eq!(wakes(), 2);
    assert!(matches!(guest.poll(&mut cx), Poll::Ready(Err(e)) if is_shutdown_error(&e)));
    let refused = Source::new(netpoller, peer, Interest::READABLE, Kind::Stream);
    assert!(is_shutdown_error(&refused.unwrap_err()));
}

#[test]
fn an_attachment_is_made_once_and_released_at_shutdown() {
    let netpoller = Netpoller::new().unwrap();
    assert!(
        netpoller
            .attachment::<u8>(|| Err(io::Error::other("not yet")))
            .is_err()
    );
    let nested =
        netpoller.attachment(|| Ok((*netpoller.attachment(|| Ok(1u8))?, pair(&netpoller))));
    assert_eq!(nested.unwrap().0, 1);
    assert_eq!(*netpoller.attachment(|| Ok(2u8)).unwrap(), 1);
    assert_eq!(Arc::strong_count(&netpoller), 2);
    netpoller.shut_down();
    assert_eq!(Arc::strong_count(&netpoller), 1);
    assert!(is_shutdown_error(
        &netpoller.attachment(|| Ok(3u8)).unwrap_err()
    ));
}
