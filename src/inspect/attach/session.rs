//! One connection from `cargo gmp`, on a thread of its own.
//!
//! The client sends one line in one write: `gmp 2`, the secret, and a request. The answer is a line,
//! `ok` or else `refused` and the reason, and then text until the connection closes.
//!
//! | Request | Text |
//! |---|---|
//! | `tasks` | The awaited dump of each runtime, unless the client stops sending. |
//! | `runtimes` | Their ids, one on each line. |
//! | `stalls MS` | Reports of polls longer than that, until the client stops sending. |
//! | `trace ID` | That runtime's timeline, until the client stops sending. |
//!
//! A client that is killed has stopped sending too, so nothing stays switched on.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::runtimes;
use crate::inspect::background::StopOnDrop;
use crate::inspect::diagnostics::BACKLOG;
use crate::inspect::dump::survey::Survey;
use crate::inspect::timeline::{self, Output};
use crate::inspect::{Background, Listener, stall_log, watcher};
use crate::sched::Sched;
use crate::sys::attach::send;

/// A trace takes one for each runtime, and some servers have a runtime for each core.
const MOST_SESSIONS: usize = 256;

/// A client that takes longer to ask, or to read on, is dropped.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

static SESSIONS: AtomicUsize = AtomicUsize::new(0);

/// Counts among the sessions while it lives.
struct Session(Client);

impl Drop for Session {
    fn drop(&mut self) {
        SESSIONS.fetch_sub(1, Relaxed);
    }
}

/// Dropping any copy, or a write that fails, ends the connection for all.
#[derive(Clone)]
struct Client(Arc<UnixStream>);

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        send(&self.0, bytes).inspect_err(|_| self.close())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}

impl Client {
    fn close(&self) {
        let _closed_already = self.0.shutdown(Shutdown::Both);
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        self.write_all(format!("{text}\n").as_bytes())
    }

    fn wait_for_the_end(&self) {
        let _ended = (&*self.0).read(&mut [0]);
    }
}

/// It does not block: a connection on which nothing has been sent has room for a refusal.
pub(super) fn refuse(stream: &UnixStream, why: &str) {
    let _gone = send(stream, format!("refused {why}\n").as_bytes());
}

/// For a client that has shown the secret.
pub(super) fn start(stream: UnixStream, request: &str) {
    let others = SESSIONS.fetch_add(1, Relaxed);
    let (mut session, request) = (Session(Client(Arc::new(stream))), request.to_owned());
    if others >= MOST_SESSIONS {
        return refuse(&session.0.0, "too many clients are attached to it");
    }
    let _refused_a_thread = Background::spawn("gmp-attach", move |_| {
        let session = &mut session;
        if let Err(why) = serve(&mut session.0, &request) {
            refuse(&session.0.0, &why.to_string());
        }
    });
}

fn serve(client: &mut Client, request: &str) -> io::Result<()> {
    client.0.set_nonblocking(false)?;
    client.0.set_write_timeout(Some(PATIENCE))?;
    let words = Vec::from_iter(request.split_ascii_whitespace());
    let number = words.get(1).and_then(|it| it.parse::<u64>().ok());
    match (&words[..], number) {
        (["tasks"], _) => tasks(client),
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
    let (findings, found) = mpsc::sync_channel(BACKLOG);
    let start = move |sched: &Arc<Sched>| {
        let listener = Listener {
            threshold: Duration::from_millis(millis),
            findings: findings.clone(),
        };
        watcher::start(sched, vec![listener]).map(StopOnDrop)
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
    let writer = timeline::start(&sched, || {
        client.say("ok")?;
        Ok(Output::Client(Box::new(client.clone())))
    })?;
    client.wait_for_the_end();
    timeline::stop(&sched, Some(&writer))
}
