//! A timeline of each poll, wake and move of a P, as a trace file. A runtime has one at a time.
//!
//! | File | Job |
//! |---|---|
//! | [`writer`] | Collects the threads' events, in order. |
//! | [`slices`] | Pairs them up. |
//! | [`long_polls`] | Adds the stacks of long polls. |
//! | [`json`], [`output`] | Writes the result. |

mod json;
mod long_polls;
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
struct Recording {
    writer: Background,
    /// The program neither waits for such a one, nor hears of its failure.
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
        return Err(io::Error::other(
            "cannot trace a runtime that has shut down",
        ));
    }
    if recording.is_some() {
        let why = "this runtime has a trace already; call `stop_trace` first";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
    }
    let output = output()?;
    let (thread, is_for_client) = (output.writer(), matches!(output, Output::Client(_)));
    let (mut writer, failure) = (Writer::new(sched, output)?, Arc::new(Mutex::new(None)));
    let failed = failure.clone();
    let mut thread = thread.start("gmp-trace", move |thread| {
        let outcome = writer.run(thread);
        if !is_for_client {
            warn(&outcome, writer.is_full());
        }
        *lock(&failed) = outcome.err();
    })?;
    if !is_for_client {
        thread = thread.finish_at_exit();
    }
    *recording = Some(Recording {
        writer: thread.clone(),
        is_for_client,
        failure,
    });
    Ok(thread)
}

fn warn(outcome: &io::Result<()>, is_full: bool) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let why = match outcome {
        Err(error) if !HAS_FAILED.swap(true, Relaxed) => error.to_string(),
        Ok(()) if is_full => "the trace has reached its limit of 1 GiB".to_owned(),
        _ => return,
    };
    print_line(&format!(
        "gmp: warning: {why}. It ends here, and the program goes on."
    ));
}

/// Ends the recording of a client's `writer`, or else the program's own, and blocks until that is
/// complete.
pub(crate) fn stop(sched: &Sched, writer: Option<&Background>) -> io::Result<()> {
    let is_it = |it: &&Recording| writer.map_or(!it.is_for_client, |own| own.is(&it.writer));
    let found = recording(sched)
        .as_ref()
        .filter(is_it)
        .map(|it| it.writer.clone());
    let Some(writer) = found else {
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
    let found = recording(sched)
        .as_ref()
        .map(|it| (it.writer.clone(), it.is_for_client));
    if let Some((writer, is_for_client)) = found {
        writer.stop();
        writer.wait(if is_for_client { Duration::ZERO } else { limit });
    }
}
