//! Starts, resizes and ends the executors.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::config::{Config, Flavor};
use super::g::meta::ExecutorId;
use super::g::{raw, registry};
use super::m::cores::count_cores;
use super::m::{Arrival, Job, Recruit};
use super::one_thread::current_thread;
use super::one_thread::local_set::LocalTasks;
use super::p::P;
use super::ready::Executors;
use super::shared::Sched;
use super::shared::threads::Parent;
use super::worker::g0::{G0, with_g0};
use super::worker::{schedule, unwanted};
use super::{chaos, sysmon};
use crate::coop;
use crate::sys::room;

fn new_executor_id() -> ExecutorId {
    raw::check_layout::<Executors>();
    coop::ON_FLAG.get_or_init(|| unwanted::at_operation);
    registry::next_id()
}

pub(crate) fn start_local_set() -> Arc<LocalTasks> {
    LocalTasks::new(new_executor_id())
}

/// Starts a runtime, with an M for each P and sysmon if it has threads of its own.
pub(crate) fn start(config: Config) -> io::Result<Arc<Sched>> {
    chaos::reseed();
    let sched = Arc::new(Sched::new(new_executor_id(), config, schedule::main_of_m)?);
    registry::register(sched.id, sched.clone());
    if sched.config.flavor == Flavor::CurrentThread {
        sched.create_p(0);
        return Ok(sched);
    }
    let started = add_procs(&sched, sched.config.procs, || sched.new_m(Parent::Caller));
    if let Err(error) = started.and_then(|()| sysmon::start(&sched, follow_cores)) {
        sched.template.close();
        shut_down(&sched);
        join_threads(&sched, None);
        return Err(error);
    }
    Ok(sched)
}

/// Changes the number of Ps while the runtime runs. Nothing stops: a P above the limit hands over
/// its Gs at the end of its turn. On an error the Ps that got a thread stay.
pub(crate) fn set_procs(sched: &Arc<Sched>, procs: usize) -> io::Result<()> {
    // Stop sysmon's own resizes first, or the two could deadlock: sysmon would wait for the
    // `resizing` lock, while this thread held that and waited for sysmon to start an M.
    *sched.follows_cores.lock() = false;
    sched.is_resized.store(true, Relaxed);
    resize(sched, procs)
}

/// For sysmon: sets the number of Ps to that of the cores. False once the user has set it.
///
/// It never goes above the number at the start, by which the program may have sized a table.
fn follow_cores(sched: &Arc<Sched>) -> bool {
    let follows = sched.follows_cores.lock();
    let procs = if *follows {
        count_cores().min(sched.config.procs)
    } else {
        sched.procs()
    };
    // With no descriptor left the quota cannot be read, and the count is that of the whole machine.
    let has_room = || room::shortage(procs - sched.procs(), sched.config.stack_size).is_none();
    if *follows && (procs <= sched.procs() || has_room()) {
        let _tried_again_later = resize(sched, procs);
    }
    *follows
}

fn resize(sched: &Arc<Sched>, procs: usize) -> io::Result<()> {
    let _one_at_a_time = sched.resizing.lock();
    if procs < sched.idle.procs() {
        sched.idle.lower_limit(procs);
        sched.ps().skip(procs).for_each(P::nudge);
        // With fewer idle Ps, some parked Ms are spare. They must wake to see that they may retire.
        sched.idle.sleepers().iter().for_each(|m| m.rouse());
        // A producer may have counted on an idle P that has just gone out of service.
        sched.fence_and_notify();
    }
    add_procs(sched, procs, || sched.recruit())
}

fn add_procs<'a>(
    sched: &Sched,
    procs: usize,
    find_m: impl Fn() -> io::Result<Recruit<'a>>,
) -> io::Result<()> {
    while sched.idle.procs() < procs && !sched.is_closed() {
        let recruit = find_m()?;
        let held = sched.idle.add_p(|index| sched.create_p(index));
        recruit.send(held.map_or(Job::Nothing, |held| Job::Run(held, Arrival::Handed)));
    }
    Ok(())
}

/// Starts the shutdown, whose steps are in [`shutdown`](super::shared::shutdown).
pub(crate) fn shut_down(sched: &Arc<Sched>) {
    sched.shut_down(|| {
        if sched.config.flavor == Flavor::CurrentThread {
            current_thread::cancel_all_here(sched);
        }
    });
}

/// Waits for the runtime's threads to end, all but the calling one.
pub(crate) fn join_threads(sched: &Sched, timeout: Option<Duration>) {
    // One of the runtime's own tasks cannot wait: the Ms are dismissed only when it has ended.
    let is_in_task = |g0: &G0| g0.sched.id == sched.id && !g0.is_in_closure();
    if !with_g0(|g0| g0.is_some_and(is_in_task)) {
        sched.join_threads(timeout);
    }
}
