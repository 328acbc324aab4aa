//! Several runs at a time, with results that do not depend on which ends first.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::Result;

/// The answer for the lowest index below `count` that has one, and how many were tried.
pub fn find<T: Send>(
    threads: usize,
    count: u64,
    attempt: impl Fn(u64) -> Result<Option<T>> + Sync,
) -> Result<(Option<T>, u64)> {
    let (next, tried) = (AtomicU64::new(0), AtomicU64::new(0));
    let work = || loop {
        let index = next.fetch_add(1, Relaxed);
        if index >= count {
            return None;
        }
        tried.fetch_add(1, Relaxed);
        if let Some(answer) = attempt(index).transpose() {
            // Each lower index has been taken, and is seen to its end.
            next.fetch_max(count, Relaxed);
            return Some((index, answer));
        }
    };
    let first = thread::scope(|scope| {
        let all = Vec::from_iter((0..count).take(threads).map(|_| scope.spawn(work)));
        let answers = all.into_iter().map(|it| it.join().expect("no run panics"));
        answers.flatten().min_by_key(|it| it.0)
    });
    Ok((first.map(|it| it.1).transpose()?, tried.into_inner()))
}

pub fn map<I: Sync, T: Send>(
    threads: usize,
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results = Mutex::new(Vec::new());
    find(threads, items.len() as u64, |index| {
        let result = work(&items[index as usize])?;
        results
            .lock()
            .expect("no push panics")
            .push((index, result));
        Ok(None::<()>)
    })?;
    let mut results = results.into_inner().expect("no push panics");
    results.sort_by_key(|it| it.0);
    Ok(results.into_iter().map(|it| it.1).collect())
}
