use std::sync::Arc;
use std::thread;

use gmp::sync::{
    MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard,
    OwnedRwLockMappedWriteGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock,
    RwLockMappedWriteGuard, RwLockReadGuard, RwLockWriteGuard,
};

use super::{Task, now};
use crate::support::{panic_message, watchdog};

#[test]
fn a_mutex_goes_to_its_waiters_in_order_and_skips_those_that_quit() {
    let mutex = Mutex::new(());
    let held = now(mutex.lock());
    let [first, second, third] = [(); 3].map(|()| Task::waiting(mutex.lock()));
    drop(held);
    assert!(first.is_woken() && !second.is_woken());
    assert!(mutex.try_lock().is_err());
    drop(first);
    let held = second.finish();
    assert!(!third.is_woken());
    drop(held);
    drop(third.finish());
    assert!(mutex.try_lock().is_ok());
}

#[test]
fn threads_exclude_each_other() {
    watchdog(|| {
        static COUNT: Mutex<u32> = Mutex::const_new(0);
        static PAIR: RwLock<(u32, u32)> = RwLock::const_new((0, 0));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..300 {
                        *COUNT.blocking_lock() += 1;
                        let mut pair = PAIR.blocking_write();
                        *pair = (pair.0 + 1, pair.1 + 1);
                        drop(pair);
                        let (a, b) = *PAIR.blocking_read();
                        assert_eq!(a, b);
                    }
                });
            }
        });
        assert_eq!(
            (*COUNT.blocking_lock(), PAIR.blocking_read().0),
            (1200, 1200)
        );
    });
}

#[test]
fn a_mapped_mutex_guard_holds_the_lock_until_it_is_dropped() {
    let mutex: Arc<Mutex<[(u8, u8)]>> = Arc::new(Mutex::new([(1, 2)]));
    let whole = MutexGuard::try_map(now(mutex.lock()), |all| all.get_mut(1)).unwrap_err();
    let mut part = MappedMutexGuard::map(MutexGuard::map(whole, |all| &mut all[0]), |p| &mut p.0);
    *part = 3;
    assert_eq!(format!("{mutex:?}"), "Mutex { data: <locked> }");
    drop(part);

    let pair = OwnedMutexGuard::map(now(mutex.clone().lock_owned()), |all| &mut all[0]);
    let mut part = OwnedMappedMutexGuard::try_map(pair, |pair| Some(&mut pair.1)).unwrap();
    *part = 4;
    assert!(mutex.try_lock().is_err());
    drop(part);
    assert_eq!(format!("{mutex:?}"), "Mutex { data: [(3, 4)] }");
    assert_eq!(Arc::strong_count(&mutex), 1);
}

#[test]
fn a_panic_while_mapping_unlocks() {
    let mutex = Mutex::new(0);
    panic_message(|| MutexGuard::map(now(mutex.lock()), |_| -> &mut u8 { panic!("no part") }));
    assert!(mutex.try_lock().is_ok());
}

#[test]
fn a_waiting_writer_holds_up_later_readers() {
    let lock = RwLock::new(0);
    let early = now(lock.read());
    let writer = Task::waiting(lock.write());
    let late = [(); 2].map(|()| Task::waiting(lock.read()));
    drop(early);
    *writer.finish() = 1;
    assert_eq!(late.map(Task::finish).map(|guard| *guard), [1, 1]);
}

#[test]
fn a_downgrade_admits_readers_but_no_writer() {
    let lock = RwLock::new((1, 2));
    let writing = now(lock.write());
    let reader = Task::waiting(lock.read());
    let writer = Task::waiting(lock.write());
    let writing = RwLockWriteGuard::try_downgrade_map(writing, |_| None::<&u8>).unwrap_err();
    assert!(!reader.is_woken());
    let reading = RwLockReadGuard::map(writing.downgrade(), |pair| &pair.1);
    drop(reader.finish());
    assert!(!writer.is_woken());
    assert_eq!(reading.to_string(), "2");
    drop(reading);
    let whole = RwLockWriteGuard::into_mapped(writer.finish());
    *RwLockMappedWriteGuard::map(whole, |pair| &mut pair.0) = 3;
    assert_eq!(*lock.try_write().unwrap(), (3, 2));
}

#[test]
fn owned_guards_give_back_exactly_what_they_took() {
    let lock = Arc::new(RwLock::with_max_readers((1, 2), 2));
    let whole = OwnedRwLockWriteGuard::into_mapped(now(lock.clone().write_owned()));
    *OwnedRwLockMappedWriteGuard::map(whole, |pair| &mut pair.0) = 3;
    let first =
        OwnedRwLockWriteGuard::downgrade_map(lock.clone().try_write_owned().unwrap(), |p| &p.0);
    let second = OwnedRwLockReadGuard::map(now(lock.clone().read_owned()), |pair| &pair.1);
    assert!(lock.try_read().is_err());
    assert_eq!((*first, *second), (3, 2));
    drop((first, second));
    assert!(lock.try_write().is_ok());
    assert_eq!(Arc::into_inner(lock).unwrap().into_inner(), (3, 2));
}

#[test]
fn a_reader_limit_out_of_range_is_refused() {
    assert!(panic_message(|| RwLock::with_max_readers((), 0)).contains("0 readers"));
    let limit = (u32::MAX >> 3).to_string();
    assert!(panic_message(|| RwLock::with_max_readers((), u32::MAX)).contains(&limit));
}

#[test]
fn owned_guards_map_borrowed_values_once_and_static_parts_again() {
    use gmp::sync::{
        OwnedMappedMutexGuard as Mapped, OwnedMutexGuard, OwnedRwLockMappedWriteGuard as Write,
        OwnedRwLockReadGuard as Read, OwnedRwLockWriteGuard,
    };
    fn first<T>(whole: Read<(T, u8)>) -> Read<(T, u8), T> {
        Read::map(whole, |pair| &pair.0)
    }
    fn again<T: ?Sized, U: AsRef<str> + 'static>(part: Read<T, U>) -> Read<T, str> {
        Read::map(part, |text| text.as_ref())
    }
    let local = String::from("local");
    let borrowing = std::sync::Arc::new(gmp::sync::RwLock::new((&local[..], 7)));
    assert_eq!(*first(borrowing.clone().try_read_owned().unwrap()), "local");
    let whole = OwnedRwLockWriteGuard::into_mapped(borrowing.try_write_owned().unwrap());
    let number = Write::map(whole, |pair| &mut pair.1);
    assert_eq!(*Write::map(number, std::slice::from_mut), [7]);

    let owning = std::sync::Arc::new(gmp::sync::RwLock::new((local.clone(), 7)));
    assert_eq!(&*again(first(owning.try_read_owned().unwrap())), "local");

    let mutex = std::sync::Arc::new(gmp::sync::Mutex::new((&local, vec![1, 2])));
    let list = OwnedMutexGuard::map(mutex.try_lock_owned().unwrap(), |pair| &mut pair.1);
    assert_eq!(*Mapped::try_map(list, |it| it.last_mut()).unwrap(), 2);
}
