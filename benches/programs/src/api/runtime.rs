//! `runtime`: building one, and reaching it from a plain thread.

use std::future::ready;
use std::hint::black_box;

use tokio::runtime::{Handle, Runtime};

use crate::laps::Laps;
use crate::row::{current_thread, multi_thread};

crate::rows! {
    "runtime/build-current-thread" in Thread = 1.0 => async |laps| build(laps, current_thread);
    "runtime/build-multi-thread" in Thread = 0.7 => async |laps| build(laps, multi_thread);
    "runtime/handle-block-on" in Thread = 1.0 => async |laps| handle_block_on(laps);
    "runtime/block-on-one" in Thread => async |laps| block_on(laps, current_thread());
    "runtime/spawn-and-wait" in Thread => async |laps| spawn_and_wait(laps);
    "runtime/enter" in Thread => async |laps| enter(laps);
    "runtime/handle-current" in Task => handle_current;
    "runtime/metrics" in Task => metrics;
}

fn build(laps: Laps, new: fn() -> Runtime) {
    for lap in laps {
        let test = async { tokio::spawn(ready(lap)).await };
        assert_eq!(new().block_on(test).unwrap(), lap);
    }
}

fn handle_block_on(laps: Laps) {
    let runtime = multi_thread();
    laps.for_each(|lap| assert_eq!(runtime.handle().block_on(ready(lap)), lap));
}

fn block_on(laps: Laps, runtime: Runtime) {
    laps.for_each(|lap| assert_eq!(runtime.block_on(ready(lap)), lap));
}

fn spawn_and_wait(laps: Laps) {
    let runtime = multi_thread();
    laps.for_each(|lap| assert_eq!(runtime.block_on(runtime.spawn(ready(lap))).unwrap(), lap));
}

fn enter(laps: Laps) {
    let runtime = multi_thread();
    laps.for_each(|_| drop(black_box(runtime.enter())));
}

async fn handle_current(laps: Laps) {
    laps.for_each(|_| drop(black_box(Handle::current())));
}

async fn metrics(laps: Laps) {
    let metrics = Handle::current().metrics();
    laps.for_each(|_| assert_eq!(black_box(&metrics).num_alive_tasks(), 1));
}
