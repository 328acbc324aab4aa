//! Gets a timeline the stacks of its long polls.
//!
//! A stall watcher finds them. A second thread names them, since the timeline's writer would lose
//! events if it stopped for that.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::inspect::Background;
use crate::inspect::background::StopOnDrop;
use crate::inspect::watcher::{self, Finding, Listener};
use crate::sched::Sched;

/// A poll of twice this is all but sure to get its stack.
const THRESHOLD: Duration = Duration::from_millis(5);

/// Findings that may wait for their names, and again for the writer.
const BACKLOG: usize = 4096;

pub(super) struct LongPolls {
    watcher: StopOnDrop,
    /// Each has a stack, whose frames are known.
    pub(super) named: Receiver<Finding>,
}

impl LongPolls {
    pub(super) fn start(sched: &Arc<Sched>) -> io::Result<LongPolls> {
        let (findings, found) = mpsc::sync_channel::<Finding>(BACKLOG);
        let (forward, named) = mpsc::sync_channel(BACKLOG);
        Background::spawn("gmp-names", move |_| {
            let has_frames = |it: &Finding| it.stack().is_some_and(|it| !it.frames().is_empty());
            let _writer_is_gone = found
                .iter()
                .filter(has_frames)
                .try_for_each(|it| forward.send(it));
        })?;
        let listener = Listener {
            threshold: THRESHOLD,
            findings,
        };
        let watcher = StopOnDrop(watcher::start(sched, vec![listener])?);
        Ok(LongPolls { watcher, named })
    }

    /// Waits for the names of the last ones.
    pub(super) fn finish(self) -> Vec<Finding> {
        drop(self.watcher);
        self.named.iter().collect()
    }
}
