//! Lets other tasks run.

use std::future::poll_fn;
use std::task::Poll;

use crate::observe::waits::{WaitKind, WaitsOn};
use crate::sched;

/// Goes to the back of the queue: behind the tasks that are ready on this worker, and behind those
/// whose timers are due or whose sockets are ready.
///
/// Under another executor's `block_on` inside a task, it ends once the poll has slept for 2 to 4 ms.
/// So in a `FuturesUnordered`, one member's yield may end early if another blocks for that long.
///
/// ```
/// # gmp::block_on(async {
/// let other = gmp::spawn(async {});
/// while !other.is_finished() {
///     gmp::task::yield_now().await;
/// }
/// # });
/// ```
pub async fn yield_now() {
    let mut yielded: bool = false;
    poll_fn(
        #[inline(always)]
        move |cx| {
            std::task::ready!(crate::observe::leaf::proceed(cx));
            if std::mem::replace(&mut yielded, true) {
                return Poll::Ready(());
            }
            sched::wake_after_others(cx.waker());
            Poll::Pending.waits_on(cx.waker(), WaitKind::Turn)
        },
    )
    .await;
}
