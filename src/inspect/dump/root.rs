//! Makes the future of a `block_on` one that a dump can find and ask, and tokio-console can see.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::observe::instrument::{TaskKind, TaskSpan};
use crate::observe::thread::Root;
use crate::observe::waits::question::PollRecord;
use crate::observe::waits::{ON, coarse};
use crate::observe::{OwnRecord, Site, Span, Work};
use crate::primitive::lock;
use crate::sched::{self, Sched};
use crate::task;

/// It stays on the thread that has made it, and is always polled with one waker.
pub(crate) struct ShownRoot<'a, F> {
    future: Pin<&'a mut F>,
    shown: Shown<'a>,
}

/// The part that does not depend on the future's type.
struct Shown<'a> {
    sched: &'a Sched,
    work: Work,
    site: Site,
    own: OwnRecord,
    /// It is in the thread's record until this is dropped.
    root: Option<Arc<Root>>,
    span: TaskSpan,
}

impl<'a, F> ShownRoot<'a, F> {
    #[inline]
    pub(crate) fn new(sched: &'a Sched, work: Work, site: Site, future: Pin<&'a mut F>) -> Self {
        coarse::update();
        let shown = Shown {
            sched,
            work,
            site,
            own: OwnRecord::get(sched.id.get()),
            root: None,
            span: task::label::<F>(TaskKind::BlockOn, None).open(sched::unused_g_id, site),
        };
        ShownRoot { future, shown }
    }
}

impl Shown<'_> {
    fn list(&mut self, waker: &Waker) {
        let root = self.root.insert(Arc::new(Root {
            runtime: self.sched.id.get(),
            site: self.site,
            actor: sched::current_actor(),
            waker: waker.clone(),
            record: PollRecord::new(),
        }));
        root.record.begin_poll_unless_asked();
        lock(&self.own.record().roots).push(root.clone());
    }
}

impl Drop for Shown<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.root.is_some() {
            lock(&self.own.record().roots).pop();
        }
    }
}

impl<F: Future> Future for ShownRoot<'_, F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let ShownRoot { future, shown } = &mut *self;
        let (sched, work, task, site) = (shown.sched, shown.work, None, shown.site);
        let polled = {
            let scope = shown.own.clone().enter(sched.id.get(), work);
            let _in_span = scope.begin(task, site);
            let is_noted = sched.observer.is_on() && work == Work::RootPoll;
            let _recorded =
                is_noted.then(|| sched.observer.note_span(Span { work, task, site }, None));
            let _inside = shown.span.enter();
            match &shown.root {
                Some(root) if !root.record.begin_poll_unless_asked() => root
                    .record
                    .answer(cx.waker(), |cx| future.as_mut().poll(cx)),
                _ => future.as_mut().poll(cx),
            }
        };
        if ON && polled.is_pending() && shown.root.is_none() {
            shown.list(cx.waker());
        }
        polled
    }
}
