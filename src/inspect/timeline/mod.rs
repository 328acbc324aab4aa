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

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use self::output::TraceFile;
use self::writer::Writer;
use super::Background;
use super::environment::warn_once;
use crate::observe::print_line;
use crate::primitive::lock;
use crate::sched::Sched;

/// A timeline that the program itself has started, and not stopped.
#[derive(Default)]
pub(super) struct Recording {
    writer: Background,
    failure: Mutex<Option<io::Error>>,
}

fn recording(sched: &Sched) -> MutexGuard<'_, Option<Arc<Recording>>> {
    let new = || Box::new(Mutex::new(None::<Arc<Recording>>)) as _;
    let place = sched.observer.readers.get_or_init(new).downcast_ref();
    lock(place.expect("only this function sets it"))
}

/// The right to start a timeline.
fn vacancy(sched: &Sched) -> io::Result<MutexGuard<'_, Option<Arc<Recording>>>> {
    let recording = recording(sched);
    if sched.observer.closed.load(Relaxed) {
        let why = "cannot trace a runtime that has shut down";
        return Err(io::Error::other(why));
    }
    // Pairs with the store in a writer's drop, after which that leaves the buffers alone.
    if recording.is_some() || sched.observer.has_writer.load(Acquire) {
        let why = "this runtime has a trace already; call `stop_trace` first";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, why));
    }
    Ok(recording)
}

/// A refusal empties no file.
pub(super) fn start(sched: &Arc<Sched>, path: &Path) -> io::Result<()> {
    const GOES_ON: &str = "It ends here, and the program goes on.";
    let (mut place, own) = (vacancy(sched)?, Arc::<Recording>::default());
    let file = TraceFile::create(path, own.writer.clone())?;
    let (writer, shared) = (Writer::new(sched, Box::new(file))?, own.clone());
    let write = move |thread: &Background| match writer.run(thread) {
        Ok(false) => {}
        Ok(true) => print_line(&format!(
            "gmp: warning: the trace has reached its limit of 1 GiB. {GOES_ON}"
        )),
        Err(error) => {
            warn_once!("{error}. {GOES_ON}");
            *lock(&shared.failure) = Some(error);
        }
    };
    own.writer.start("gmp-trace", write)?;
    place.insert(own).writer.finish_at_exit();
    Ok(())
}

/// Starts a timeline for a client. The program neither waits for that, nor hears of its failure.
#[allow(dead_code, reason = "only a build that takes stacks has clients")]
pub(super) fn stream(sched: &Arc<Sched>, to: Box<dyn Write + Send>) -> io::Result<Background> {
    let _place = vacancy(sched)?;
    let writer = Writer::new(sched, to)?;
    Background::spawn("gmp-trace", |thread| drop(writer.run(thread)))
}

/// Ends the program's own timeline, if it has one, and waits for its file no longer than `limit`.
pub(super) fn finish(sched: &Sched, limit: Duration) -> Option<Arc<Recording>> {
    let own = recording(sched).clone()?;
    own.writer.stop();
    own.writer.wait(limit);
    Some(own)
}

/// Blocks until the file is complete, and makes room for another timeline.
pub(super) fn stop(sched: &Sched) -> io::Result<()> {
    // Another thread may have stopped that one and started the next.
    let remove = |own| recording(sched).take_if(|it| Arc::ptr_eq(it, &own));
    let ended = finish(sched, Duration::MAX).and_then(remove);
    let failure = ended.and_then(|it| lock(&it.failure).take());
    failure.map_or(Ok(()), Err)
}
