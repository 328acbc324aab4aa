use std::sync::Arc;

use gmp::sync::{Semaphore, TryAcquireError};

use super::{Task, now};
use crate::support::panic_message;

#[test]
fn a_large_request_holds_up_smaller_ones_until_it_is_cancelled() {
    let semaphore = Semaphore::new(2);
    let large = Task::waiting(semaphore.acquire_many(3));
    let small = Task::waiting(semaphore.acquire());
    assert_eq!(
        semaphore.try_acquire().unwrap_err(),
        TryAcquireError::NoPermits
    );
    assert_eq!(now(semaphore.acquire_many(0)).unwrap().num_permits(), 0);
    drop(large);
    let _permit = small.finish().unwrap();
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn closing_fails_all_requests_and_loses_no_permit() {
    let semaphore = Semaphore::new(3);
    let held = semaphore.try_acquire().unwrap();
    let waiter = Task::waiting(semaphore.acquire_many(3));
    semaphore.close();
    assert_eq!(waiter.finish().unwrap_err().to_string(), "semaphore closed");
    assert!(now(semaphore.acquire()).is_err());
    assert_eq!(
        semaphore.try_acquire().unwrap_err(),
        TryAcquireError::Closed
    );
    drop(held);
    assert_eq!(semaphore.available_permits(), 3);
}

#[test]
fn permits_split_merge_and_are_forgotten() {
    let semaphore = Arc::new(Semaphore::new(10));
    let mut six = semaphore.clone().blocking_acquire_many_owned(6).unwrap();
    assert!(six.split(7).is_none());
    six.split(2).unwrap().forget();
    six.merge(semaphore.clone().try_acquire_owned().unwrap());
    assert_eq!(six.num_permits(), 5);
    assert_eq!(semaphore.forget_permits(100), 3);
    drop(six);
    assert_eq!(semaphore.available_permits(), 5);
}

#[test]
fn misuse_panics_with_its_cause_and_changes_nothing() {
    assert!(panic_message(|| Semaphore::new(usize::MAX)).contains("MAX_PERMITS"));
    let (one, other) = (Semaphore::new(1), Semaphore::new(1));
    assert!(panic_message(|| one.add_permits(usize::MAX)).contains("MAX_PERMITS"));
    let merge = || {
        one.try_acquire()
            .unwrap()
            .merge(other.try_acquire().unwrap())
    };
    assert!(panic_message(merge).contains("different semaphore"));
    assert_eq!((one.available_permits(), other.available_permits()), (1, 1));
}
