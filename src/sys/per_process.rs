//! A static that a forked child does not share with its parent.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Zero where no process can fork. WebAssembly has no ids at all.
pub(crate) fn process_id() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    match if cfg!(unix) { std::process::id() } else { 0 } {
        // A sandbox has refused the call with a negative error number, which is no sign of a fork.
        refused if refused > i32::MAX as u32 => LAST.load(Relaxed),
        id => {
            LAST.store(id, Relaxed);
            id
        }
    }
}

/// Holds one value for each process. A child inherits neither the threads behind its parent's
/// value nor sole use of its descriptors, so it makes its own. The parent's stays, untouched.
pub(crate) struct PerProcess<T>(OnceLock<Box<Generation<T>>>);

struct Generation<T> {
    process: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        PerProcess(OnceLock::new())
    }

    pub(crate) fn get(&self) -> &T {
        let process = process_id();
        let generation = self.0.get_or_init(|| {
            Box::new(Generation {
                process,
                value: T::default(),
                child: PerProcess::new(),
            })
        });
        // Only the newest generation counts: a dead ancestor's id may have been given to this process.
        if generation.process == process && generation.child.0.get().is_none() {
            &generation.value
        } else {
            generation.child.get()
        }
    }
}
