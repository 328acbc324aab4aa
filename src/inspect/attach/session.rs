//! One request from `cargo gmp`. One thread answers it, and another listens for the client's stop.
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
use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use super::{profile, runtimes, this_process};
use crate::inspect::dump::survey::Survey;
use crate::inspect::{Background, stall_log, timeline, watcher};

/// Rings whose client has not asked yet. Each takes a thread and three descriptors.
const MOST_WAITING: usize = 8;

/// A trace takes one for each runtime, and some servers have a runtime for each core.
const MOST_SESSIONS: usize = 256;

/// A permit is a clone of its pool. Only the holder of the process's lock can reach that.
fn permit(pool: &Arc<()>, most: usize) -> Option<Arc<()>> {
    (Arc::strong_count(pool) <= most).then(|| pool.clone())
}

/// Answers a ring. It does not block.
pub(super) fn start(key: u64) {
    let waiting = permit(&this_process().waiting, MOST_WAITING);
    if let Some(waiting) = waiting {
        let _refused = Background::spawn("gmp-attach", move |_| drop(attend(key, waiting)));
    }
}

fn attend(key: u64, waiting: Arc<()>) -> io::Result<()> {
    let (client, request) = Client::accept(key)?;
    let Some(_session) = permit(&this_process().sessions, MOST_SESSIONS) else {
        client.begin("refused too many clients are attached to it");
        return Ok(());
    };
    drop(waiting);
    let answer = serve(client.clone(), &request);
    let thread = answer.inspect_err(|why| client.begin(&format!("refused {why}")))?;
    client.begin("ok");
    while !thread.wait(Duration::ZERO) && client.wants_more() {}
    thread.stop();
    thread.wait(Duration::MAX);
    // The end of the answer may have to wait for room, which counts as a part of the session.
    drop(client);
    Ok(())
}

/// Starts the thread that writes the answer's text. An error is a refusal.
fn serve(mut client: Client, request: &str) -> io::Result<Background> {
    let request = request.strip_prefix("gmp 2 ").unwrap_or_default();
    let words = Vec::from_iter(request.split_ascii_whitespace());
    let number = words.get(1).and_then(|it| it.parse::<u64>().ok());
    match (&words[..], number) {
        (["tasks"], _) => Background::spawn("gmp-dump", |own| drop(tasks(client, own))),
        (["profile"], _) => Background::spawn("gmp-profile", |own| drop(profile::run(client, own))),
        (["runtimes"], _) => Background::spawn("gmp-runtimes", move |_| {
            let _gone = (runtimes().iter()).try_for_each(|it| client.say(&it.id.to_string()));
        }),
        (["stalls", _], Some(millis @ 1..)) => {
            let print = move |found| stall_log::print(&found, |report| drop(client.say(report)));
            let threshold = Duration::from_millis(millis);
            watcher::start(runtimes(), threshold, "gmp-stall-log", print)
        }
        (["trace", _], Some(id)) => {
            let found = runtimes().into_iter().find(|it| it.id.get() == id);
            let sched = found.ok_or_else(|| io::Error::other("that runtime has shut down"))?;
            timeline::stream(&sched, Box::new(client))
        }
        _ => Err(io::Error::other(
            "it does not know this request. Install the cargo-gmp that goes with its gmp",
        )),
    }
}

fn tasks(mut client: Client, thread: &Background) -> io::Result<()> {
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
        text.map_or(Ok(()), |text| client.say(&text))?;
    }
    Ok(())
}
