//! One connection from `cargo gmp`, on a thread of its own.
//!
//! The client sends one line: `gmp 1` and a request. The answer is a line, `ok` or else `refused`
//! and the reason, and then text until the connection closes.
//!
//! | Request | Text |
//! |---|---|
//! | `tasks` | The awaited dump of each runtime. |
//! | `runtimes` | Their ids, one on each line. |
//! | `stalls MS` | Reports of polls longer than that, until the client stops sending. |
//! | `trace ID` | That runtime's timeline, until the client stops sending. |
//!
//! A client that is killed has stopped sending too, so nothing stays switched on.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::runtimes;
use crate::inspect::diagnostics::BACKLOG;
use crate::inspect::timeline::Output;
use crate::inspect::{Background, Listener};
use crate::inspect::{dump, stall_log};
use crate::observe::Observer;
use crate::sys::{self, door};

/// A trace takes one for each runtime, and some servers have a runtime for each core.
const MOST_SESSIONS: usize = 256;

const LONGEST_REQUEST: u64 = 64;

/// A client that takes longer to ask, or to read on, is dropped.
const PATIENCE: Duration = Duration::from_secs(30);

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
        door::send(&self.0, bytes).inspect_err(|_| self.close())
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
        let _ended = (self.0.set_read_timeout(None)).and_then(|()| (&*self.0).read(&mut [0]));
    }
}

/// It does not block: a new connection has room for a refusal.
pub(super) fn start(stream: UnixStream) {
    let mut client = Client(Arc::new(stream));
    if !door::is_trusted(&client.0) {
        return drop(client.say("refused only the process's own user and root may attach"));
    }
    let others = SESSIONS.fetch_add(1, Relaxed);
    let mut session = Session(client);
    if others >= MOST_SESSIONS {
        return drop(session.0.say("refused too many clients are attached to it"));
    }
    let _refused_a_thread = sys::thread::spawn_quiet("gmp-attach", move || {
        let mut session = session;
        if let Err(why) = serve(&mut session.0) {
            let _gone = session.0.say(&format!("refused {why}"));
        }
    });
}

fn serve(client: &mut Client) -> io::Result<()> {
    client.0.set_read_timeout(Some(PATIENCE))?;
    client.0.set_write_timeout(Some(PATIENCE))?;
    let mut request = String::new();
    BufReader::new(&*client.0)
        .take(LONGEST_REQUEST)
        .read_line(&mut request)?;
    let words = Vec::from_iter(request.split_ascii_whitespace());
    let number = words.get(3).and_then(|it| it.parse::<u64>().ok());
    match (&words[..], number) {
        (["gmp", "1", "tasks"], _) => tasks(client),
        (["gmp", "1", "runtimes"], _) => {
            client.say("ok")?;
            (runtimes().iter()).try_for_each(|sched| client.say(&sched.id.to_string()))
        }
        (["gmp", "1", "stalls", _], Some(millis @ 1..)) => stalls(client, millis),
        (["gmp", "1", "trace", _], Some(id)) => trace(client, id),
        _ => Err(io::Error::other(
            "it does not know this request. Install the cargo-gmp that goes with its gmp",
        )),
    }
}

fn tasks(client: &mut Client) -> io::Result<()> {
    client.say("ok")?;
    // Weak, or a client that reads slowly would keep a runtime's memory and descriptors.
    let all = Vec::from_iter(runtimes().iter().map(Arc::downgrade));
    for (index, sched) in all.iter().enumerate() {
        let Some(text) = sched.upgrade().map(|sched| {
            let name = (sched.config.name.as_ref()).map_or(String::new(), |it| format!(" {it:?}"));
            let gap = if index == 0 { "" } else { "\n" };
            format!(
                "{gap}Runtime {}{name}: {}",
                sched.id,
                dump::awaited_text(&sched)
            )
        }) else {
            continue;
        };
        client.say(&text)?;
    }
    Ok(())
}

fn stalls(client: &mut Client, millis: u64) -> io::Result<()> {
    let (findings, found) = mpsc::sync_channel(BACKLOG);
    let mut watches = Vec::new();
    for sched in runtimes() {
        let listener = Listener {
            threshold: Duration::from_millis(millis),
            findings: findings.clone(),
        };
        watches.push(Observer::watch_stalls(sched, vec![listener])?);
    }
    drop(findings);
    client.say("ok")?;
    let mut copy = client.clone();
    let log = Background::spawn("gmp-stall-log", move |_| {
        stall_log::print(&found, |report| drop(copy.say(report)));
    })?;
    client.wait_for_the_end();
    drop(watches);
    log.wait(Duration::MAX);
    Ok(())
}

fn trace(client: &mut Client, id: u64) -> io::Result<()> {
    let found = runtimes().into_iter().find(|it| it.id.get() == id);
    let sched = found.ok_or_else(|| io::Error::other("that runtime has shut down"))?;
    let writer = sched.observer.start_recording(sched.procs(), || {
        client.say("ok")?;
        Ok(Output::Client(Box::new(client.clone())))
    })?;
    client.wait_for_the_end();
    sched.observer.stop_recording(Some(&writer))
}
