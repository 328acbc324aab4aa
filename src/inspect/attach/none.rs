//! A build to which nothing can attach.

use std::sync::Arc;

use crate::sched::Sched;

pub(super) fn offer(_: &Arc<Sched>) {}
