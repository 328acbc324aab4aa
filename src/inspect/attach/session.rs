//! One request from `cargo gmp`, on a thread of its own.
//!
//! The client sends one line in one write: `gmp 2` and the request. The answer is a line, `ok` or
//! else `refused` and the reason, and then text. The client says stop by sending anything more.
//!
//! | Request | Text |
//! |---|---|
//! | `tasks` | The awaited dump of each runtime, unless it says stop. |
//! | `runtimes` | Their ids, one on each line. |
//! | `stalls MS` | Reports of polls longer than that, until it says stop. |
//! | `profile` | A CPU [`profile`] of the time until it says stop. |
//! | `trace ID` | That runtime's timeline, until it says stop. |
//!
//! A client that is killed has said stop too, so nothing stays switched on.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::client::Client;
use super::{profile, runtimes};
use crate::inspect::background::StopOnDrop;
use crate::inspect::dump::survey::Survey;
use crate::inspect::timeline::{self, Output};
use crate::inspect::{Background, stall_log, watcher};
use crate::sched::Sched;
use crate::sys::PerProcess;

/// Rings whose client has not asked yet. Each takes a thread and three descriptors.
static WAITING: Limit = Limit::new(8);

/// A trace takes one for each runtime, and some servers have a runtime for each core.
static SESSIONS: Limit = Limit::new(256);

struct Limit {
    most: usize,
    /// A forked child has none of the threads that would give its parent's permits back.
    taken: PerProcess<AtomicUsize>,
}

struct Permit(&'static AtomicUsize);

impl Limit {
    const fn new(most: usize) -> Limit {
        let taken = PerProcess::new();
        Limit { most, taken }
    }

    fn take(&'static self) -> Option<Permit> {
        let one_more = |taken| (taken < self.most).then_some(taken + 1);
        let taken = self.taken.get();
        taken.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Permit(taken))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Answers a ring. It does not block.
pub(super) fn start(key: u64) {
    let Some(waiting) = WAITING.take() else {
        return;
    };
    let _refused_a_thread = Background::spawn("gmp-attach", move |_| {
        let Ok((mut client, request)) = Client::accept(key) else {
            return;
        };
        let session = SESSIONS.take();
        let outcome = match session {
            Some(_) => {
                drop(waiting);
                serve(&mut client, &request)
            }
            None => Err(io::Error::other("too many clients are attached to it")),
        };
        if let Err(why) = outcome {
            let _gone = client.say(&format!("refused {why}"));
        }
    });
}

fn serve(client: &mut Client, request: &str) -> io::Result<()> {
    let request = request.strip_prefix("gmp 2 ").unwrap_or_default();
    let words = Vec::from_iter(request.split_ascii_whitespace());
    let number = words.get(1).and_then(|it| it.parse::<u64>().ok());
    match (&words[..], number) {
        (["tasks"], _) => tasks(client),
        (["profile"], _) => profile::run(client),
        (["runtimes"], _) => {
            client.say("ok")?;
            (runtimes().iter()).try_for_each(|sched| client.say(&sched.id.to_string()))
        }
        (["stalls", _], Some(millis @ 1..)) => stalls(client, millis),
        (["trace", _], Some(id)) => trace(client, id),
        _ => Err(io::Error::other(
            "it does not know this request. Install the cargo-gmp that goes with its gmp",
        )),
    }
}

fn tasks(client: &mut Client) -> io::Result<()> {
    let mut copy = client.clone();
    let dump = Background::spawn("gmp-dump", move |thread| {
        let _gone = copy.say("ok").and_then(|()| dump_each(&mut copy, thread));
    })?;
    client.wait_for_the_end();
    dump.stop();
    dump.wait(Duration::MAX);
    Ok(())
}

fn dump_each(client: &mut Client, thread: &Background) -> io::Result<()> {
    // Weak, or a client that reads slowly would keep a runtime's memory and descriptors.
    let all = Vec::from_iter(runtimes().iter().map(Arc::downgrade));
    for (index, sched) in all.iter().enumerate() {
        let text = sched.upgrade().and_then(|sched| {
            let survey = Survey::take(&sched, thread)?;
            let name = sched.config.name.as_ref();
            let name = name.map_or(String::new(), |it| format!(" {it:?}"));
            let gap = if index == 0 { "" } else { "\n" };
            Some(format!("{gap}Runtime {}{name}: {survey}", sched.id))
        });
        if let Some(text) = text {
            client.say(&text)?;
        }
    }
    Ok(())
}

fn stalls(client: &mut Client, millis: u64) -> io::Result<()> {
    let (findings, found) = mpsc::sync_channel(watcher::BACKLOG);
    let start = move |sched: &Arc<Sched>| {
        watcher::start(sched, Duration::from_millis(millis), findings.clone()).map(StopOnDrop)
    };
    let watchers: Vec<StopOnDrop> = runtimes().iter().map(start).collect::<io::Result<_>>()?;
    let mut copy = client.clone();
    let log = Background::spawn("gmp-stall-log", move |_| {
        let _gone = copy.say("ok");
        stall_log::print(&found, |report| drop(copy.say(report)));
    })?;
    client.wait_for_the_end();
    drop(watchers);
    log.wait(Duration::MAX);
    Ok(())
}

fn trace(client: &mut Client, id: u64) -> io::Result<()> {
    let found = runtimes().into_iter().find(|it| it.id.get() == id);
    let sched = found.ok_or_else(|| io::Error::other("that runtime has shut down"))?;
    let writer = timeline::start(&sched, || Ok(Output::client(client.with_ok_first())))?;
    client.wait_for_the_end();
    timeline::stop(&sched, Some(&writer))
}
