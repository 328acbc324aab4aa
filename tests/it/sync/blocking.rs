//! The `blocking_*` methods, whose thread keeps one parker from call to call.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread;

use futures::FutureExt;
use gmp::sync::{mpsc, oneshot};

use crate::support::watchdog;

#[test]
fn requests_in_a_row_each_get_their_own_answer() {
    watchdog(|| {
        let (service, mut requests) = mpsc::channel::<(u32, oneshot::Sender<u32>)>(1);
        thread::spawn(move || {
            while let Some((number, answer)) = requests.blocking_recv() {
                answer.send(number).unwrap();
            }
        });
        for number in 0..5000 {
            let (answer, answered) = oneshot::channel();
            service.blocking_send((number, answer)).unwrap();
            assert_eq!(answered.blocking_recv(), Ok(number));
        }
    });
}

/// Makes a blocking wait of its own when it is woken.
struct WaitsWhenWoken;

impl Wake for WaitsWhenWoken {
    fn wake(self: Arc<Self>) {
        let (answer, answered) = oneshot::channel();
        thread::spawn(move || answer.send(1));
        assert_eq!(answered.blocking_recv(), Ok(1));
    }
}

#[test]
fn a_wait_may_begin_inside_another() {
    watchdog(|| {
        let (sender, mut receiver) = mpsc::channel(1);
        for number in 0..100 {
            let waker = Waker::from(Arc::new(WaitsWhenWoken));
            let mut receiving = Box::pin(receiver.recv());
            let mut poll = || receiving.poll_unpin(&mut Context::from_waker(&waker));
            assert!(poll().is_pending());
            sender.blocking_send(number).unwrap();
            assert_eq!(poll(), Some(number).into());
        }
    });
}
