//! Gives the explorer a dump of the tasks and the lines of a stack, for its reports.

use std::pin::pin;
use std::sync::Arc;

use super::{Frame, Stack, short_site};
use crate::explore::{self, Namer};
use crate::runtime::Handle;
use crate::sched::{self, Sched};

pub(super) fn offer(sched: &Arc<Sched>) {
    let Some(explorer) = explore::explorer() else {
        return;
    };
    let sched = Arc::downgrade(sched);
    let dump = move || {
        let sched = sched.upgrade().filter(|it| !it.is_closed())?;
        let dump = Handle { sched }.dump();
        Some(sched::block_on(pin!(dump.into_future())).to_string())
    };
    let site = short_site;
    explorer.add_reporter(Box::new(dump), Namer { line, site });
}

/// The innermost line outside gmp and std. If that is a dependency's, the program's own follows.
fn line(addresses: Arc<[usize]>) -> Option<String> {
    let stack = Stack::new(addresses, None);
    let innermost = stack.frames().iter().find_map(Frame::place)?;
    Some(match stack.own_frames().find_map(Frame::place) {
        Some(own) if own != innermost => format!("{innermost} (from {own})"),
        _ => innermost,
    })
}
