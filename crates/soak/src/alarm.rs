//! Ends the process at the first panic that was not planned, or at a hang, and says where it was.

use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{process, thread};

use gmp::runtime::Handle;

/// A round takes some milliseconds, so this is far from a slow machine or a sanitizer.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// For the dump, which could hang as well.
const DUMP_PATIENCE: Duration = Duration::from_secs(5);

static SCENE: Mutex<String> = Mutex::new(String::new());
static CLOSING: AtomicBool = AtomicBool::new(false);

/// Planned panics use `resume_unwind`, which does not come to the hook.
pub fn install() {
    let usual: Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync> = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        // This is how a timer tells a poll which is still running that the runtime has gone.
        if CLOSING.load(SeqCst) && panic.to_string().contains("being shutdown") {
            return;
        }
        usual(panic);
        say("failed");
        process::exit(1);
    }));
}

/// Names what runs from now on.
pub fn set_scene(scene: String) {
    *SCENE.lock().unwrap_or_else(PoisonError::into_inner) = scene;
    CLOSING.store(false, SeqCst);
}

/// Says that the runtime is about to shut down.
pub fn expect_shutdown() {
    CLOSING.store(true, SeqCst);
}

fn say(what: &str) {
    let scene: &str = &SCENE.lock().unwrap_or_else(PoisonError::into_inner);
    eprintln!("{what}: {scene}");
}

/// Runs `body`. If that takes longer than `limit`, prints the tasks of the runtime and exits.
pub fn watch<T>(handle: Handle, limit: Duration, body: impl FnOnce() -> T) -> T {
    let (running, ended): (mpsc::Sender<()>, mpsc::Receiver<()>) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                say(&format!("hung for {limit:?}"));
                thread::spawn(move || {
                    eprintln!("{}", handle.dump());
                    process::exit(1);
                });
                thread::sleep(DUMP_PATIENCE);
                process::exit(1);
            }
        });
        let _running: mpsc::Sender<()> = running;
        body()
    })
}
