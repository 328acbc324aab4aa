//! A G as tokio-console sees it: a span around each poll, and an event for each use of its waker.
//!
//! The future is polled with a waker that has the data of the G's own, and functions that report
//! before they call the G's own. So it takes no allocation, and still passes for the G's own waker.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use pin_project_lite::pin_project;

use super::meta::{Meta, Site};
use super::raw::GRef;
use crate::first_panic::contain;
use crate::observe::instrument::{Label, TaskSpan};

/// The future that a new G polls, and its metadata. The span closes when that future is dropped.
#[inline(always)]
pub(super) fn prepare<F>(future: F, site: Site, label: Label<'_>) -> (InSpan<F>, Meta) {
    let mut meta = Meta::new(site);
    let span = label.open(|| meta.id, site);
    meta.span = span.id().map_or(0, |id| id.into_u64());
    let future = Some(future);
    (InSpan { future, span }, meta)
}

pin_project! {
    /// A future that is polled and dropped inside a span. `tracing`'s own wrapper would be a frame
    /// in every stack that gmp reports, where only gmp's frames are left out.
    pub(super) struct InSpan<F> {
        #[pin]
        future: Option<F>,
        span: TaskSpan,
    }

    impl<F> PinnedDrop for InSpan<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            let _inside = this.span.enter();
            this.future.set(None);
        }
    }
}

impl<F: Future> Future for InSpan<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _inside = this.span.enter();
        (this.future.as_pin_mut().expect("taken only on drop")).poll(cx)
    }
}

/// The waker to poll `g` with.
#[inline(always)]
pub(super) fn waker(g: &GRef) -> impl std::ops::Deref<Target = Waker> {
    let vtable = match g.meta().span {
        0 => g.waker().vtable(),
        _ => &REPORTING,
    };
    // SAFETY: the data of a G's own waker suits either table. The view counts no reference, so it
    // is never dropped, and the return type keeps it from outliving `g`.
    ManuallyDrop::new(unsafe { Waker::new(g.waker().data(), vtable) })
}

/// A static, since `will_wake` compares the addresses of tables.
static REPORTING: RawWakerVTable = RawWakerVTable::new(
    |data| {
        // SAFETY: this is the data of a waker that is still alive. The view is not dropped.
        let g = ManuallyDrop::new(unsafe { GRef::from_data(data) });
        report(&g, "waker.clone");
        std::mem::forget(GRef::clone(&g));
        RawWaker::new(data, &REPORTING)
    },
    |data| {
        // SAFETY: the waker is consumed, so its reference is this function's.
        let g = unsafe { GRef::from_data(data) };
        report(&g, "waker.wake");
        g.waker().wake_by_ref();
    },
    |data| {
        // SAFETY: as for a clone.
        let g = ManuallyDrop::new(unsafe { GRef::from_data(data) });
        report(&g, "waker.wake_by_ref");
        g.waker().wake_by_ref();
    },
    // SAFETY: as for a wake.
    |data| report(&unsafe { GRef::from_data(data) }, "waker.drop"),
);

/// A subscriber's panic must not cost a G its wake.
fn report(g: &GRef, op: &'static str) {
    contain(|| tracing::trace!(target: "tokio::task::waker", op, task.id = g.meta().span));
}
