//! The slow queue: Gs whose polls are long get no P, so that the Ps serve only quick ones.
//!
//! A retake rescues the Gs behind one long poll. When such polls keep coming, each P that is freed
//! starts another, and threads and memory pile up. So gmp remembers which Gs are slow. They wait
//! here, and Ms with no P poll them.
//!
//! That must do no harm. Programs lean on tokio's first-in-first-out queues without knowing it:
//! every task gets a turn in each round, work that has begun is finished, and a reader is slowed
//! down to the pace of the tasks that it spawns. Four rules keep all three, and none of them
//! guesses how long a poll will be.
//!
//! | Rule | File |
//! |---|---|
//! | Who is slow | [`score`] |
//! | In what order | [`order`] |
//! | Who is held back behind them | [`score`] tells, and [`order`] places |
//! | How many at once | [`queue`], and [`limit`] for those that sleep |
//!
//! [`room`] stops all growth near the process's limits, and [`quota`] keeps within its CPU time.
//! `worker/slow.rs` times the polls and finds the threads.
//!
//! # Why the bounds of `docs/reliability.md` hold
//! - **Waits.** The queue serves at least one poll for each P, as tokio does, and the G that has
//!   waited longest always has half of that time.
//! - **Tasks alive.** A reader is held back behind what it has spawned. Work that has begun gets
//!   half the time, whatever comes after it.
//! - **Timeouts.** Calls time out when more wait for a server than it serves. That shows as a longer
//!   mean poll, so the limit falls back towards tokio's number.
//! - **Throughput.** While polls keep ending, no more compute from the queue than there are Ps.

pub(crate) mod limit;
pub(crate) mod order;
pub(crate) mod queue;
pub(crate) mod quota;
pub(crate) mod room;
pub(crate) mod score;
pub(crate) mod survey;
pub(crate) mod vitals;
