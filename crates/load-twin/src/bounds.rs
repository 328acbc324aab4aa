//! The bounds: how much worse than on tokio a service may fare. `docs/reliability.md` states them.
//!
//! Three of them cannot be tighter. `cargo xtask twin --load --show NAME` shows why:
//!
//! - `queue-at-an-actor`: tasks ask an actor, and then compute. On tokio they wait for the actor. On
//!   gmp it answers at once, and they wait just as long for a thread.
//! - `queue-at-a-lock-beside-a-batch`: a reader spawns tasks that compute under an async `Mutex`.
//!   Nothing slows the reader on tokio either, unless other slow tasks hold all the workers.
//! - `clients-on-a-small-pool`: on tokio each handler waits for its first poll before its timeout
//!   starts. gmp polls more of them, so they queue for the pool with their timeouts running.

use crate::figures::{Figure, Figures};
use crate::service::{MAX_PARTS, Service, us};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Waits,
    Tasks,
    Timeouts,
    Throughput,
    /// The bound on timeouts holds against the calls that really time out on tokio.
    PoolKeepsUp,
    /// The bound on waits holds against this part's own waits on tokio.
    GetsTurns(usize),
    /// This part gets through at least so many percent of the messages that it does on tokio.
    KeepsUp {
        part: usize,
        percent: u64,
    },
    /// Few more of this part's messages are half done at once than on tokio.
    FinishesWhatItBegins(usize),
    /// Few more threads poll tasks than on tokio. Each has its own copy of a thread-local cache.
    FewThreadsPoll,
    /// The process's peak is at most twice tokio's.
    PeakMemory,
}

/// The claims that every service makes.
pub const BOUNDS: [Claim; 4] = [
    Claim::Waits,
    Claim::Tasks,
    Claim::Timeouts,
    Claim::Throughput,
];

impl Claim {
    /// Says how `ours` breaks the claim, if it does.
    pub fn broken(self, service: &Service, tokio: &Figures, ours: &Figures) -> Option<String> {
        let above = |what: &str, figure: Figure, part: usize, limit: fn(u64) -> u64| {
            let (got, theirs) = (ours.of_part(figure, part), tokio.of_part(figure, part));
            (got > limit(theirs)).then(|| format!("{got} {what}, against tokio's {theirs}"))
        };
        match self {
            Self::Waits => {
                // A queue that has only moved from a lock or an actor into the scheduler does no harm.
                let longest = tokio.largest(Figure::Wait).1;
                (0..MAX_PARTS).find_map(|part| {
                    let theirs = longest.max(tokio.of_part(Figure::QueueWait, part));
                    long_wait(
                        service,
                        part,
                        ours.of_part(Figure::JudgedWait, part),
                        theirs,
                    )
                })
            }
            Self::GetsTurns(part) => {
                let wait = ours.of_part(Figure::JudgedWait, part);
                long_wait(service, part, wait, tokio.of_part(Figure::Wait, part))
            }
            Self::Tasks => {
                let (got, theirs) = (ours.sum(Figure::JudgedTasks), tokio.sum(Figure::Tasks));
                (got > 4 * theirs + 1000)
                    .then(|| format!("{got} tasks were alive at once, against tokio's {theirs}"))
            }
            Self::Timeouts => more_timeouts(Figure::Late, tokio, ours),
            Self::PoolKeepsUp => more_timeouts(Figure::Timeouts, tokio, ours),
            Self::Throughput => lost_work(service, tokio, ours),
            Self::KeepsUp { part, percent } => {
                let [theirs, got] = [tokio, ours].map(|run| run.of_part(Figure::Done, part));
                let name = service.part_name(part);
                (100 * got < percent * theirs)
                    .then(|| format!("{name} served {got} messages, against tokio's {theirs}"))
            }
            Self::FinishesWhatItBegins(part) => {
                above("were half done", Figure::UnderWay, part, |n| 4 * n + 50)
            }
            Self::FewThreadsPoll => above("threads polled tasks", Figure::Threads, 0, |n| 5 * n),
            Self::PeakMemory => above("KiB at the peak", Figure::Memory, 0, |n| 2 * n),
        }
    }
}

fn long_wait(service: &Service, part: usize, wait: u64, on_tokio: u64) -> Option<String> {
    (wait > 3 * on_tokio + 20_000).then(|| {
        let (name, wait, on_tokio) = (service.part_name(part), us(wait), us(on_tokio));
        format!("a task of {name} waited {wait:.1?} for a turn, against tokio's {on_tokio:.1?}")
    })
}

fn more_timeouts(failed_on_tokio: Figure, tokio: &Figures, ours: &Figures) -> Option<String> {
    let (failed, calls) = (ours.sum(Figure::Timeouts), ours.sum(Figure::Calls));
    let (their_failed, their_calls) = (tokio.sum(failed_on_tokio), tokio.sum(Figure::Calls));
    if calls == 0 || their_calls == 0 {
        return None;
    }
    let share = |failed: u64, calls: u64| failed as f64 / calls as f64;
    let excess = share(failed, calls) - share(their_failed, their_calls);
    // Two standard errors of that difference: among a few dozen calls, 5 in 100 is chance.
    let pooled = share(failed + their_failed, calls + their_calls);
    let chance = 2.0 * (pooled * (1.0 - pooled) * (share(1, calls) + share(1, their_calls))).sqrt();
    (excess > 0.05 + chance).then(|| {
        format!(
            "{failed} of {calls} calls timed out, against tokio's {their_failed} of {their_calls}"
        )
    })
}

/// Quick tasks' work counts like any other, so what they gain is not lost.
fn lost_work(service: &Service, tokio: &Figures, ours: &Figures) -> Option<String> {
    let lost = |figure: Figure| tokio.sum(figure).saturating_sub(ours.sum(figure));
    // A runtime that has got through a backlog early has less left to do, and has lost nothing.
    // Its calls may have met an outage, so it is told by the messages too, and not only by the work.
    if ours.sum(Figure::Done) > 0 && !tokio.exceeds(ours, Figure::Done) {
        return None;
    }
    let lost = lost(Figure::JudgedWork).min(lost(Figure::Work));
    // A poll on each worker may fall on either side of the end.
    let edge = service.workers as u64 * service.longest_poll().as_micros() as u64;
    let [theirs, got] = [tokio, ours].map(|run| run.sum(Figure::JudgedWork));
    (lost > theirs / 10 + edge + 5000).then(|| {
        let (got, theirs) = (us(got), us(theirs));
        format!("it did {got:.2?} of work, against tokio's {theirs:.2?}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::named;

    fn broken(tokio: &[(Figure, u64)], ours: &[(Figure, u64)]) -> Vec<Claim> {
        let figures = |cells: &[(Figure, u64)]| -> Figures {
            let cells = cells
                .iter()
                .map(|(row, value)| ((*row as usize, 0), *value));
            cells.collect::<Figures>().to_string().parse().unwrap()
        };
        let service = named::all().remove(0).service;
        let is_broken = |claim: &Claim| {
            let breach = claim.broken(&service, &figures(tokio), &figures(ours));
            breach.is_some()
        };
        BOUNDS.into_iter().filter(is_broken).collect()
    }

    #[test]
    fn each_bound_breaks_beyond_its_limit_and_not_before() {
        use Figure::*;
        let work = |judged, all| vec![(JudgedWork, judged), (Work, all)];
        let calls = |failed| vec![(Calls, 10_000), (Timeouts, failed), (Late, failed)];
        let rows = [
            (
                Claim::Waits,
                vec![(Wait, 10_000)],
                [vec![(JudgedWait, 50_000)], vec![(JudgedWait, 50_001)]],
            ),
            (
                Claim::Tasks,
                vec![(Tasks, 100)],
                [vec![(JudgedTasks, 1400)], vec![(JudgedTasks, 1401)]],
            ),
            (Claim::Timeouts, calls(1000), [calls(1500), calls(1700)]),
            (
                Claim::Throughput,
                work(4_000_000, 6_000_000),
                [work(3_600_000, 5_000_000), work(3_500_000, 5_000_000)],
            ),
            (
                Claim::Throughput,
                work(4_000_000, 6_000_000),
                [work(0, 6_000_000), work(0, 5_000_000)],
            ),
            (
                Claim::Throughput,
                vec![(JudgedWork, 4_000_000), (Work, 6_000_000), (Done, 400)],
                [vec![(Done, 400)], vec![(Done, 399)]],
            ),
        ];
        for (claim, tokio, [within, beyond]) in rows {
            assert_eq!(broken(&tokio, &within), []);
            assert_eq!(broken(&tokio, &beyond), [claim]);
        }
    }
}
