//! Channels and locks.

use std::sync::Arc;

use super::harness::{sum, sum_below, sum_of_tasks, time_task};
use super::rt::sync::Mutex;
use super::rt::sync::mpsc::{self, Receiver, Sender};
use super::rt::{self, task::JoinHandle};
use crate::workload::Setup;

const CONTENDERS: u64 = 64;

/// An operation is a round trip.
pub fn ping_pong(setup: Setup) -> Vec<f64> {
    time_task(setup, 600_000, |trips| async move {
        let (ping, mut pings): (Sender<u64>, Receiver<u64>) = mpsc::channel(1);
        let (pong, mut pongs): (Sender<u64>, Receiver<u64>) = mpsc::channel(1);
        let partner: JoinHandle<()> = rt::spawn(async move {
            while let Some(ball) = pings.recv().await {
                pong.send(ball + 1).await.unwrap();
            }
        });
        for ball in 0..trips {
            ping.send(ball).await.unwrap();
            assert_eq!(pongs.recv().await, Some(ball + 1));
        }
        drop(ping);
        partner.await.unwrap();
        trips
    })
}

pub fn fan_in(setup: Setup) -> Vec<f64> {
    time_task(setup, 15_000, |each| async move {
        let (sender, mut receiver): (Sender<u64>, Receiver<u64>) = mpsc::channel(1024);
        let senders: Vec<JoinHandle<u64>> = (0..CONTENDERS)
            .map(|_| {
                let sender: Sender<u64> = sender.clone();
                rt::spawn(async move {
                    for message in 0..each {
                        sender.send(message).await.unwrap();
                    }
                    each
                })
            })
            .collect();
        drop(sender);
        let mut total: u64 = 0;
        while let Some(message) = receiver.recv().await {
            total += message;
        }
        assert_eq!(total, CONTENDERS * sum_below(each));
        sum(senders).await
    })
}

/// Both runtimes' locks serve their waiters first come, first served.
pub fn mutex(setup: Setup) -> Vec<f64> {
    time_task(setup, 20_000, |each| async move {
        let counter: Arc<Mutex<u64>> = Arc::new(Mutex::new(0));
        let locks: u64 = sum_of_tasks(CONTENDERS, |_| {
            let counter: Arc<Mutex<u64>> = counter.clone();
            async move {
                for _ in 0..each {
                    *counter.lock().await += 1;
                }
                each
            }
        })
        .await;
        assert_eq!(*counter.lock().await, locks);
        locks
    })
}
