//! Calls that block, and say so.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use tempfile::NamedTempFile;

use super::harness::{sum, sum_below, time_task};
use super::rt;
use super::rt::task::{JoinHandle, spawn_blocking};
use crate::workload::Setup;

pub fn empty(setup: Setup) -> Vec<f64> {
    time_task(setup, 25_000, |calls| async move {
        for call in 0..calls {
            assert_eq!(spawn_blocking(move || call).await.unwrap(), call);
        }
        calls
    })
}

/// An operation is a whole burst. The warm-up has left both sides with threads to reuse.
pub fn burst(setup: Setup) -> Vec<f64> {
    const CALLS: u64 = 256;
    time_task(setup, 15, |bursts| async move {
        for _ in 0..bursts {
            let calls: Vec<JoinHandle<u64>> = (0..CALLS)
                .map(|call| {
                    spawn_blocking(move || {
                        thread::sleep(Duration::from_millis(10));
                        call
                    })
                })
                .collect();
            assert_eq!(sum(calls).await, sum_below(CALLS));
        }
        bursts
    })
}

/// The file is in the page cache.
pub fn read_file(setup: Setup) -> Vec<f64> {
    static CONTENT: [u8; 4096] = [b'g'; 4096];
    let file: NamedTempFile = NamedTempFile::new().expect("a temporary file");
    fs::write(&file, CONTENT).unwrap();
    time_task(setup, 15_000, |reads| {
        let path: PathBuf = file.path().to_owned();
        async move {
            for _ in 0..reads {
                assert!(rt::fs::read(&path).await.unwrap() == CONTENT);
            }
            reads
        }
    })
}
