//! Makes the future of a `block_on` one that a dump can find and ask, and tokio-console can see.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Waker;

use crate::observe::instrument::TaskKind;
use crate::observe::thread::Root;
use crate::observe::waits::question::PollRecord;
use crate::observe::waits::{ON, coarse};
use crate::observe::{OwnRecord, Site, Span, Work};
use crate::primitive::lock;
use crate::sched::{self, Sched};
use crate::task;

/// The result stays on the thread that has made it, and is always polled with one waker.
#[inline]
pub(crate) fn shown_root<F: Future>(
    sched: &Sched,
    work: Work,
    site: Site,
    mut future: Pin<&mut F>,
) -> impl Future<Output = F::Output> {
    coarse::update();
    let (own, task, mut listed) = (OwnRecord::get(sched.id.get()), None, None::<Listed>);
    let console = task::label::<F>(TaskKind::BlockOn, None).open(sched::unused_g_id, site);
    poll_fn(move |cx| {
        let polled = {
            let scope = own.clone().enter(sched.id.get(), work);
            let _in_span = scope.begin(task, site);
            let is_noted = sched.observer.is_on() && work == Work::RootPoll;
            let _recorded =
                is_noted.then(|| sched.observer.note_span(Span { work, task, site }, None));
            let _inside = console.enter();
            let record = listed.as_ref().map(|it| &it.root.record);
            match record.filter(|it| !it.begin_poll_unless_asked()) {
                Some(asked) => asked.answer(cx.waker(), |cx| future.as_mut().poll(cx)),
                None => future.as_mut().poll(cx),
            }
        };
        if ON && polled.is_pending() && listed.is_none() {
            listed = Some(Listed::new(sched, site, own.clone(), cx.waker()));
        }
        polled
    })
}

/// The root is in the thread's record until this is dropped.
struct Listed {
    root: Arc<Root>,
    own: OwnRecord,
}

impl Listed {
    fn new(sched: &Sched, site: Site, own: OwnRecord, waker: &Waker) -> Listed {
        let root = Arc::new(Root {
            runtime: sched.id.get(),
            site,
            actor: sched::current_actor(),
            waker: waker.clone(),
            record: PollRecord::new(),
        });
        root.record.begin_poll_unless_asked();
        lock(&own.record().roots).push(root.clone());
        Listed { root, own }
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&self.own.record().roots).pop();
    }
}
