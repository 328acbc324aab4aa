//! One value for many tasks. An item is one delivery.

use std::sync::Arc;

use super::harness::{spawn_each, sum, sum_below};
use super::rt::sync::{Barrier, broadcast, mpsc, watch};
use crate::shape::Job;

/// The publisher lets the subscribers catch up after each burst, so that none lags.
pub async fn feed(job: Job) {
    const SUBSCRIBERS: u64 = 1000;
    const BURST: u64 = 16;
    let messages = job.share(SUBSCRIBERS);
    let ends_burst = move |message: u64| (message + 1) % BURST == 0 || message + 1 == messages;
    let feed = broadcast::Sender::new(BURST as usize);
    let (caught_up, mut reports) = mpsc::unbounded_channel();
    let subscribers = spawn_each(SUBSCRIBERS, |_| {
        let (mut feed, caught_up) = (feed.subscribe(), caught_up.clone());
        async move {
            for message in 0..messages {
                assert_eq!(job.work.on(feed.recv().await.unwrap()), message);
                if ends_burst(message) {
                    caught_up.send(message).unwrap();
                }
            }
            messages
        }
    });
    for message in 0..messages {
        feed.send(message).unwrap();
        if ends_burst(message) {
            for _ in 0..SUBSCRIBERS {
                assert_eq!(reports.recv().await, Some(message));
            }
        }
    }
    assert_eq!(sum(subscribers).await, job.items);
}

/// A new setting goes out to every task, and the last one to apply it says so.
pub async fn roll_out(job: Job) {
    const WATCHERS: u64 = 32;
    let versions = job.share(WATCHERS);
    let setting = watch::Sender::new(0);
    let applied = watch::Sender::new(0);
    let watchers = spawn_each(WATCHERS, |_| {
        let (mut setting, applied) = (setting.subscribe(), applied.clone());
        async move {
            let mut total = 0;
            while setting.changed().await.is_ok() {
                let version = *setting.borrow_and_update();
                total += job.work.on(version);
                applied.send_if_modified(|count| {
                    *count += 1;
                    *count % WATCHERS == 0
                });
            }
            total
        }
    });
    let mut progress = applied.subscribe();
    for version in 0..versions {
        setting.send(version).unwrap();
        let all = (version + 1) * WATCHERS;
        progress.wait_for(|&count| count == all).await.unwrap();
    }
    drop(setting);
    assert_eq!(sum(watchers).await, WATCHERS * sum_below(versions));
}

/// Each member speaks, and then reads as many lines as there are members.
pub async fn chat(job: Job) {
    const MEMBERS: u64 = 6;
    let rounds = job.share(MEMBERS * MEMBERS);
    let room = broadcast::Sender::<Arc<str>>::new(64);
    let joined = Arc::new(Barrier::new(MEMBERS as usize));
    let members = spawn_each(MEMBERS, |_| {
        let (room, joined) = (room.clone(), joined.clone());
        async move {
            let mut lines = room.subscribe();
            joined.wait().await;
            let mut total = 0;
            for round in 0..rounds {
                room.send(round.to_string().into()).unwrap();
                for _ in 0..MEMBERS {
                    total += job.work.on(lines.recv().await.unwrap().parse().unwrap());
                }
            }
            total
        }
    });
    assert_eq!(sum(members).await, MEMBERS * MEMBERS * sum_below(rounds));
}
