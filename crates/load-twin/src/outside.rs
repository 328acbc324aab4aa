//! The threads around a service: those that send it messages, and the backend that it calls.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use crate::ledger::Ledger;
use crate::service::{Entrance, Feed, Service, ms};

pub fn sleep_until(ledger: &Ledger, time: Duration) {
    thread::sleep(time.saturating_sub(ledger.now()));
}

/// Calls `send` for each message of source `part`. A closed loop reads `answered`.
pub fn send_messages(
    service: &Service,
    ledger: &Ledger,
    part: usize,
    answered: &AtomicU64,
    mut send: impl FnMut(),
) {
    let source = &service.sources[part];
    let mut sent = 0;
    for ((from, to), amount) in service.phases().into_iter().zip(&source.amounts) {
        let (amount, before) = (u64::from(*amount), sent);
        while ledger.now() < to {
            let due = match source.feed {
                Feed::Open(..) => {
                    before + ((ledger.now() - from).as_secs_f64() * amount as f64) as u64
                }
                // The cap keeps the senders' own CPU time out of the figures.
                Feed::Closed(entrance, _) => {
                    let per_round = if entrance == Entrance::Accept { 1 } else { 4 };
                    (answered.load(Relaxed) + amount).min(sent + per_round)
                }
                _ => before + amount,
            };
            while sent < due && ledger.now() < to {
                send();
                sent += 1;
            }
            match source.feed {
                Feed::Burst(..) => sleep_until(ledger, to),
                _ => thread::sleep(ms(1)),
            }
        }
    }
}

struct Call {
    deadline: Duration,
    answer: mpsc::Sender<()>,
}

/// The calling end of a service's backend.
pub struct Client {
    calls: mpsc::Sender<Call>,
    timeout: Duration,
}

impl Client {
    pub fn start_backend(service: &'static Service, ledger: &'static Ledger) -> Self {
        let (calls, queue) = mpsc::channel::<Call>();
        let (backend, queue) = (service.backend, Arc::new(Mutex::new(queue)));
        let outage_end = service.changes.first().filter(|_| backend.outage);
        for _ in 0..backend.servers {
            let queue = queue.clone();
            let next = move || queue.lock().unwrap().recv().ok();
            thread::spawn(move || {
                while let Some(call) = next() {
                    let is_down = outage_end.is_some_and(|end| ledger.now() < *end);
                    if !is_down && ledger.now() + backend.service_time < call.deadline {
                        thread::sleep(backend.service_time);
                        let _ = call.answer.send(());
                    }
                }
            });
        }
        let timeout = backend.timeout;
        Self { calls, timeout }
    }

    /// Blocks until the backend answers, or the call times out. True for an answer.
    pub fn call(&self, ledger: &Ledger) -> bool {
        // This sender stays, so that a call which the backend has dropped waits for its timeout.
        let (answer, wait) = mpsc::channel();
        let call = Call {
            deadline: ledger.now() + self.timeout,
            answer: answer.clone(),
        };
        self.calls.send(call).expect("the backend never ends");
        wait.recv_timeout(self.timeout).is_ok()
    }
}
