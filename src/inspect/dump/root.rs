//! Makes the future of a `block_on` one that a dump can find and ask, and tokio-console can see.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::observe::Site;
use crate::observe::instrument::{TaskKind, TaskSpan};
use crate::observe::threads::{self, Root, Shown};
use crate::observe::waits::question::PollRecord;
use crate::sched::{self, Sched};
use crate::task;

/// It stays on the thread that has made it, and is always polled with one waker.
pub(crate) struct ShownRoot<'a, F> {
    future: Pin<&'a mut F>,
    runtime: u64,
    site: Site,
    thread: Option<Shown>,
    root: Option<Arc<Root>>,
    span: TaskSpan,
}

impl<'a, F> ShownRoot<'a, F> {
    pub(crate) fn new(sched: &Sched, site: Site, future: Pin<&'a mut F>) -> Self {
        ShownRoot {
            future,
            runtime: sched.id.get(),
            site,
            thread: threads::show(sched.id.get(), sched::whereabouts),
            root: None,
            span: task::label::<F>(TaskKind::BlockOn, None).open(sched::unused_g_id, site),
        }
    }

    fn list(&mut self, waker: &Waker) {
        let Some(thread) = &mut self.thread else {
            return;
        };
        let root = self.root.insert(Arc::new(Root {
            runtime: self.runtime,
            site: self.site,
            actor: sched::current_actor(),
            waker: waker.clone(),
            record: PollRecord::new(),
        }));
        root.record.begin_poll_unless_asked();
        thread.add_root(root.clone());
    }
}

impl<F: Future> Future for ShownRoot<'_, F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let ShownRoot {
            future, root, span, ..
        } = &mut *self;
        let inside = span.enter();
        let polled = match root {
            Some(root) if !root.record.begin_poll_unless_asked() => {
                (root.record).answer(cx.waker(), |cx| future.as_mut().poll(cx))
            }
            _ => future.as_mut().poll(cx),
        };
        drop(inside);
        if polled.is_pending() && self.root.is_none() {
            self.list(cx.waker());
        }
        polled
    }
}
