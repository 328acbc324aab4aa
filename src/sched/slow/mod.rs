//! The slow queue: Gs whose polls are long get no P, so that the Ps serve only quick ones.
//!
//! A retake rescues the Gs behind one long poll. When such polls keep coming, each P that is freed
//! starts another, and threads and memory pile up. So gmp remembers which Gs are slow. They wait
//! here, and Ms with no P poll them, as many at once as helps.
//!
//! | File | Question |
//! |---|---|
//! | [`record`], [`sites`] | Which Gs are slow? |
//! | [`admission`] | May one more poll go on without a P, be it retaken or from the queue? |
//! | [`controller`] | How many of those that sleep are worth having at once? |
//! | [`queue`] | Which G is next, and which polls are under way? |

pub(crate) mod admission;
pub(crate) mod controller;
pub(crate) mod queue;
pub(crate) mod record;
pub(crate) mod sites;
pub(crate) mod tuning;
