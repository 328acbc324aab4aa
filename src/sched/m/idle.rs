//! Idle Ps, parked Ms, and the rule for when to wake one.
//!
//! A thread wake costs as much as a hundred polls, so most of the scheduler's speed lies in waking
//! seldom. Two simpler rules are worse. Waking an M for every G keeps threads bouncing between
//! sleep and an empty queue. Handing a G straight to a parked M splits tasks that talk to each
//! other across cores, just as their own P was about to be free.
//!
//! So an M with a P and no work counts itself as *spinning* while it searches, and a producer
//! wakes an M only if a P is idle and nobody spins. The woken M starts out spinning, which keeps
//! further producers from waking more until it has found something.
//!
//! # No wake is lost
//! A producer publishes its G, **fences**, and reads the counts. An M that stops spinning or
//! gives up its P changes the counts, **fences**, and looks at every queue again. Whichever fence
//! comes second sees the other side's write. Either the producer wakes an M, or the M finds the G
//! and wakes one in the producer's place, quite possibly itself.
//!
//! # Invariants
//! - At least as many Ms are parked as Ps are idle, so a wake never has to make a thread. Ms
//!   beyond that are *spare*: only they may be recruited for other work, or retire.
//! - One parked M may be the *watcher*, which sleeps in the netpoller. While every P is idle
//!   there is one, since the last M to give up a P becomes it.
//! - An idle P is sent only to an M that gave one up. With park hooks Ms are *bound*: no other takes
//!   one either. Each thread then sees the two hooks in turn, and as many threads are between them
//!   as Ps are idle.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use crate::primitive::{AtomicU64, AtomicUsize, Mutex, fence};
use crate::sched::chaos;
use crate::sched::tuning::MAX_PROCS;

/// Words in the mask of the busy Ps. Loom tracks each, and its models have only a few Ps.
const MASK_WORDS: usize = if cfg!(all(test, loom)) {
    1
} else {
    MAX_PROCS / 64
};

/// A P as the lists know it.
pub(crate) trait Indexed {
    fn index(&self) -> usize;
}

/// An M that has been taken off the lists. It sleeps until its taker sends it a job.
#[must_use]
pub(crate) struct Sleeper<M> {
    pub(crate) m: Arc<M>,
    /// It sleeps in the netpoller, so it takes an interrupt to wake it.
    pub(crate) was_watcher: bool,
}

/// An idle P and the M to send it to, which is already counted as spinning.
pub(crate) type Pairing<P, M> = (P, Sleeper<M>);

/// What a parked M is to sleep on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SleepOn {
    Netpoller,
    Mailbox,
    /// The runtime is gone, and the thread ends.
    Nothing,
}

struct Lists<P, M> {
    ps: Vec<P>,
    /// Ps above the limit, which nobody holds.
    out_of_service: Vec<P>,
    /// The last one in is the first one out: its cache is warm, and the others can retire.
    ms: Vec<Arc<M>>,
    /// Those that parked without a P, in the same order. With one list the roles would rotate, and
    /// a task would leave its thread-locals and its freed memory on every thread in turn.
    spare: Vec<Arc<M>>,
    watcher: Option<Arc<M>>,
    created: usize,
    dismissed: bool,
}

struct Counts {
    spinning: AtomicUsize,
    idle_ps: AtomicUsize,
    busy_ps: AtomicUsize,
    parked_ms: AtomicUsize,
}

pub(crate) struct Idle<P, M> {
    /// But for `spinning`, these mirror `lists` and change only under its lock.
    counts: CachePadded<Counts>,
    procs: CachePadded<AtomicUsize>,
    /// A bit for each P that is on no list. It changes under the lock. With it a search costs nothing
    /// for the Ps that are idle.
    busy: Box<[AtomicU64]>,
    lists: Mutex<Lists<P, M>>,
    binds_ms: bool,
}

impl<P, M> Lists<P, M> {
    fn parked(&self) -> usize {
        self.ms.len() + usize::from(self.watcher.is_some())
    }

    fn has_spare_m(&self) -> bool {
        self.parked() > self.ps.len()
    }

    fn take_spare(&mut self) -> Option<Sleeper<M>> {
        self.spare.pop().map(|m| Sleeper {
            m,
            was_watcher: false,
        })
    }

    /// The watcher comes last, so that sockets and timers stay watched.
    fn take_m(&mut self) -> Option<Sleeper<M>> {
        let parked = self.ms.pop().map(|m| Sleeper {
            m,
            was_watcher: false,
        });
        parked.or_else(|| {
            self.watcher.take().map(|m| Sleeper {
                m,
                was_watcher: true,
            })
        })
    }
}

impl<P: Indexed, M> Idle<P, M> {
    pub(crate) fn new(binds_ms: bool) -> Self {
        let zero = || AtomicUsize::new(0);
        Self {
            counts: CachePadded::new(Counts {
                spinning: zero(),
                idle_ps: zero(),
                busy_ps: zero(),
                parked_ms: zero(),
            }),
            procs: CachePadded::new(zero()),
            busy: (0..MASK_WORDS).map(|_| AtomicU64::new(0)).collect(),
            lists: Mutex::new(Lists {
                ps: Vec::new(),
                out_of_service: Vec::new(),
                ms: Vec::new(),
                spare: Vec::new(),
                watcher: None,
                created: 0,
                dismissed: false,
            }),
            binds_ms,
        }
    }

    fn change<R>(&self, edit: impl FnOnce(&mut Lists<P, M>) -> R) -> R {
        chaos::race_window();
        let mut lists = self.lists.lock();
        let result = edit(&mut lists);
        self.counts.idle_ps.store(lists.ps.len(), Relaxed);
        self.counts.busy_ps.store(
            lists.created - lists.ps.len() - lists.out_of_service.len(),
            Relaxed,
        );
        self.counts
            .parked_ms
            .store(lists.parked() + lists.spare.len(), Relaxed);
        result
    }

    /// Notes that `p` leaves the lists, or comes back to them. The caller holds the lock.
    fn set_busy(&self, p: &P, is_busy: bool) {
        let (word, bit) = (&self.busy[p.index() / 64], p.index() % 64);
        word.store(
            word.load(Relaxed) & !(1 << bit) | u64::from(is_busy) << bit,
            Relaxed,
        );
    }

    /// The indices of the busy Ps among the first `count`, in an order that `start` picks.
    #[inline]
    pub(crate) fn busy(&self, start: usize, count: usize) -> impl Iterator<Item = usize> {
        let (words, first) = (count.div_ceil(64), start / 64);
        (first..words).chain(0..first).flat_map(move |word| {
            let turn = start as u32 % 64;
            let mut bits = self.busy[word].load(Relaxed).rotate_right(turn);
            std::iter::from_fn(move || {
                let bit = (bits != 0).then(|| bits.trailing_zeros())?;
                bits &= bits - 1;
                Some(64 * word + ((bit + turn) % 64) as usize)
            })
        })
    }

    /// The limit on Ps. Those with an index below it are in service.
    #[inline]
    pub(crate) fn procs(&self) -> usize {
        self.procs.load(Relaxed)
    }

    #[inline]
    pub(crate) fn idle_ps(&self) -> usize {
        self.counts.idle_ps.load(Relaxed)
    }

    pub(crate) fn binds_ms(&self) -> bool {
        self.binds_ms
    }

    /// This takes the lock, so after a yes the caller sees all that the Ps' last holders wrote.
    /// The relaxed counts do not promise that.
    pub(crate) fn all_ps_are_idle(&self) -> bool {
        let lists = self.lists.lock();
        lists.created == lists.ps.len() + lists.out_of_service.len()
    }

    pub(crate) fn busy_ps(&self) -> usize {
        self.counts.busy_ps.load(Relaxed)
    }

    #[inline]
    pub(crate) fn spinning(&self) -> usize {
        self.counts.spinning.load(Relaxed)
    }

    pub(crate) fn parked_ms(&self) -> usize {
        self.counts.parked_ms.load(Relaxed)
    }

    /// Finds an M for newly published work, if one is wanted. The caller has fenced since it
    /// published.
    #[inline]
    pub(crate) fn wake_one(&self) -> Option<Pairing<P, M>> {
        self.wake_up_to(1)
    }

    /// Finds one more M, unless so many spin already.
    #[inline]
    pub(crate) fn wake_up_to(&self, spinners: usize) -> Option<Pairing<P, M>> {
        if self.idle_ps() == 0 || self.spinning() >= spinners {
            None
        } else {
            self.pair_up(spinners)
        }
    }

    fn pair_up(&self, spinners: usize) -> Option<Pairing<P, M>> {
        self.change(|lists| {
            // Counted under the lock, and only once a P is certain. A count that was raised and
            // then taken back could have turned away a producer that had work.
            if self.spinning() >= spinners {
                return None;
            }
            let p = lists.ps.pop()?;
            self.set_busy(&p, true);
            self.counts.spinning.fetch_add(1, Relaxed);
            Some((p, lists.take_m().expect("a parked M for each idle P")))
        })
    }

    /// Lets an M with a P spin, unless half as many spin as there are busy Ps, or `most` do.
    #[must_use]
    pub(crate) fn start_spinning(&self, most: usize) -> bool {
        let spinning = self.spinning();
        let allowed = 2 * spinning < self.busy_ps() && spinning < most;
        if allowed {
            self.counts.spinning.fetch_add(1, Relaxed);
        }
        allowed
    }

    /// For a spinner that has found work: it wakes the next if there is more.
    pub(crate) fn stop_spinning(&self, has_work: impl FnOnce() -> bool) -> Option<Pairing<P, M>> {
        self.counts.spinning.fetch_sub(1, Relaxed);
        self.look_again(has_work)
    }

    fn look_again(&self, has_work: impl FnOnce() -> bool) -> Option<Pairing<P, M>> {
        chaos::race_window();
        // Pairs with each producer's fence between publishing a G and calling `wake_one`.
        fence(SeqCst);
        if self.idle_ps() > 0 && self.spinning() == 0 && has_work() {
            self.pair_up(1)
        } else {
            None
        }
    }

    /// Parks `m`, and makes its P idle if it has one. The caller delivers the wake, if there is
    /// one, and then sleeps where it is told to.
    pub(crate) fn park(
        &self,
        m: &Arc<M>,
        p: Option<P>,
        was_spinning: bool,
        has_work: impl FnOnce() -> bool,
    ) -> (SleepOn, Option<Pairing<P, M>>) {
        let sleep_on = self.change(|lists| {
            let is_spare = p.is_none();
            if let Some(p) = p {
                self.set_busy(&p, false);
                let in_service = p.index() < self.procs() && !lists.dismissed;
                if in_service {
                    &mut lists.ps
                } else {
                    &mut lists.out_of_service
                }
                .push(p);
            }
            if lists.dismissed {
                SleepOn::Nothing
            } else if is_spare {
                lists.spare.push(m.clone());
                SleepOn::Mailbox
            } else if lists.watcher.is_none() && !lists.ps.is_empty() {
                lists.watcher = Some(m.clone());
                SleepOn::Netpoller
            } else {
                lists.ms.push(m.clone());
                SleepOn::Mailbox
            }
        });
        chaos::race_window();
        if was_spinning {
            self.counts.spinning.fetch_sub(1, Relaxed);
        }
        (sleep_on, self.look_again(has_work))
    }

    /// For the watcher, when it has events or due timers: it leaves the lists, with an idle P to
    /// serve them on if there is one. `None` if it has been taken off them, and a job is coming.
    pub(crate) fn leave_watch(&self, m: &Arc<M>) -> Option<Option<P>> {
        self.change(|lists| {
            lists.watcher.take_if(|watcher| Arc::ptr_eq(watcher, m))?;
            Some(lists.ps.pop().inspect(|p| self.set_busy(p, true)))
        })
    }

    /// For an M that comes back from a blocking call: its `old` P if that is idle, else any.
    pub(crate) fn take_p(&self, old: Option<usize>) -> Option<P> {
        if self.idle_ps() == 0 || self.binds_ms {
            return None;
        }
        self.change(|lists| {
            let p = match lists.ps.iter().rposition(|p| Some(p.index()) == old) {
                Some(at) => lists.ps.remove(at),
                None => lists.ps.pop()?,
            };
            self.set_busy(&p, true);
            Some(p)
        })
    }

    /// Takes a spare M, for a slow G or for a P that is changing hands.
    pub(crate) fn recruit(&self) -> Option<Sleeper<M>> {
        self.change(|lists| {
            (lists.take_spare()).or_else(|| lists.has_spare_m().then(|| lists.take_m())?)
        })
    }

    /// Takes `m` off the lists so that its thread can end, if it is still parked and spare.
    #[must_use]
    pub(crate) fn retire(&self, m: &Arc<M>) -> bool {
        self.change(|lists| {
            if let Some(at) = lists.spare.iter().position(|parked| Arc::ptr_eq(parked, m)) {
                lists.spare.remove(at);
                return true;
            }
            let at = lists.ms.iter().position(|parked| Arc::ptr_eq(parked, m));
            at.filter(|_| lists.has_spare_m())
                .map(|at| lists.ms.remove(at))
                .is_some()
        })
    }

    /// Raises the limit by one. Returns the P that this puts in service, which the caller must
    /// send to an M, unless an M still holds it from before the limit was lowered.
    pub(crate) fn add_p(&self, create: impl FnOnce(usize) -> P) -> Option<P> {
        self.change(|lists| {
            if lists.dismissed {
                return None;
            }
            let index = self.procs.fetch_add(1, Relaxed);
            if index == lists.created {
                lists.created += 1;
                return Some(create(index)).inspect(|p| self.set_busy(p, true));
            }
            let at = lists
                .out_of_service
                .iter()
                .position(|p| p.index() == index)?;
            Some(lists.out_of_service.swap_remove(at)).inspect(|p| self.set_busy(p, true))
        })
    }

    /// Lowers the limit. Idle Ps above it go out of service here, and busy ones when their M parks.
    pub(crate) fn lower_limit(&self, procs: usize) {
        self.change(|lists| {
            self.procs.store(procs, Relaxed);
            let (kept, out_of_service): (Vec<P>, Vec<P>) =
                lists.ps.drain(..).partition(|p| p.index() < procs);
            lists.ps = kept;
            lists.out_of_service.extend(out_of_service);
        });
    }

    /// The Ms that sleep on their mailbox, without the `spare` ones.
    pub(crate) fn sleepers(&self) -> Vec<Arc<M>> {
        self.lists.lock().ms.clone()
    }

    /// Ends all parking. Returns the Ms that were parked, and shows each idle P to `farewell`.
    pub(crate) fn dismiss_all(&self, farewell: impl FnMut(&P)) -> Vec<Sleeper<M>> {
        self.change(|lists| {
            lists.dismissed = true;
            lists.ps.iter().for_each(farewell);
            lists.out_of_service.append(&mut lists.ps);
            std::iter::from_fn(|| lists.take_m().or_else(|| lists.take_spare())).collect()
        })
    }
}
