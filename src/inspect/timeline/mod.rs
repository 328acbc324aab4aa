//! A timeline of each poll, wake and move of a P, as a trace file. A runtime has one at a time.
//!
//! | File | Job |
//! |---|---|
//! | [`writer`] | Collects the threads' events, in order, and the stacks of long polls. |
//! | [`slices`] | Pairs them up. |
//! | [`json`], [`output`] | Writes the result. |

mod json;
mod output;
mod slices;
mod writer;

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use self::writer::Writer;
use super::Background;
use crate::observe::print_line;
use crate::primitive::lock;
use crate::sched::Sched;

pub(crate) use output::Output;

/// A timeline that has been started.
#[derive(Clone)]
struct Recording {
    writer: Background,
    is_for_client: bool,
    failure: Arc<Mutex<Option<io::Error>>>,
}

fn recording(sched: &Sched) -> MutexGuard<'_, Option<Recording>> {
    let new = || Box::new(Mutex::new(None::<Recording>)) as _;
    let place = sched.observer.readers.get_or_init(new).downcast_ref();
    lock(place.expect("only this function sets it"))
}

/// Calls `output` only if a recording can start, so that a refusal empties no file. Returns the
/// thread that writes it.
pub(crate) fn start(
    sched: &Arc<Sched>,
    output: impl FnOnce() -> io::Result<Output>,
) -> io::Result<Background> {
    let mut recording = recording(sched);
    if sched.observer.closed.load(Relaxed) {
        let why = "cannot trace a runtime that has shut down";
        return Err(io::Error::other(why));
    }
    if recording.is_some() {
        let why = "this runtime has a trace already; call `stop_trace` first";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
    }
    let output = output()?;
    let started = Recording {
        writer: output.writer,
        is_for_client: output.is_for_client,
        failure: Arc::default(),
    };
    let (writer, own) = (Writer::new(sched, output.file)?, started.clone());
    started.writer.start("gmp-trace", move |thread| {
        let outcome = writer.run(thread);
        if !own.is_for_client {
            warn(&outcome);
        }
        *lock(&own.failure) = outcome.err();
    })?;
    if !started.is_for_client {
        started.writer.finish_at_exit();
    }
    Ok(recording.insert(started).writer.clone())
}

fn warn(is_full: &io::Result<bool>) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let why = match is_full {
        Err(error) if !HAS_FAILED.swap(true, Relaxed) => error.to_string(),
        Ok(true) => "the trace has reached its limit of 1 GiB".to_owned(),
        _ => return,
    };
    let warning = format!("gmp: warning: {why}. It ends here, and the program goes on.");
    print_line(&warning);
}

/// Ends the recording of a client's `writer`, or else the program's own, and blocks until that is
/// complete.
pub(crate) fn stop(sched: &Sched, writer: Option<&Background>) -> io::Result<()> {
    let is_it = |it: &Recording| writer.map_or(!it.is_for_client, |own| own.is(&it.writer));
    let Some(Recording { writer, .. }) = recording(sched).clone().filter(is_it) else {
        return Ok(());
    };
    writer.stop();
    writer.wait(Duration::MAX);
    // Another thread may have finished that one and started the next.
    let ended = recording(sched).take_if(|it| it.writer.is(&writer));
    let failure = ended.and_then(|it| lock(&it.failure).take());
    failure.map_or(Ok(()), Err)
}

/// For a runtime whose observer has closed. It waits for a file no longer than `limit`, and never
/// for a client.
pub(super) fn close(sched: &Sched, limit: Duration) {
    let found = recording(sched).clone();
    if let Some(it) = found {
        let limit = if it.is_for_client {
            Duration::ZERO
        } else {
            limit
        };
        it.writer.stop();
        it.writer.wait(limit);
    }
}
