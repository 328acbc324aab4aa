//! Uses the runtime where there is no clock, no thread and no process. Asking for one panics.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Builder;
use tokio::sync::{Mutex, mpsc};
use tokio::task::{self, JoinSet, LocalSet};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    #[link_name = "say"]
    fn host_say(start: *const u8, length: usize);
}

fn say(text: &str) {
    // SAFETY: the host only reads the text.
    unsafe { host_say(text.as_ptr(), text.len()) }
}

fn main() {
    std::panic::set_hook(Box::new(|panic| say(&panic.to_string())));
    let runtime = Builder::new_current_thread().build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let (sender, mut receiver) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        for number in 0..1000 {
            let sender = sender.clone();
            tasks.spawn(async move { sender.send(number).await.unwrap() });
        }
        drop(sender);
        let mut sum = 0;
        while let Some(number) = receiver.recv().await {
            sum += number;
        }
        assert_eq!((sum, tasks.join_all().await.len()), (499_500, 1000));

        let endless = task::spawn_local(async {
            let lock = Mutex::new(());
            loop {
                drop(lock.lock().await);
            }
        });
        task::yield_now().await;
        endless.abort();
        assert!(endless.await.unwrap_err().is_cancelled());

        let (mut near, mut far) = tokio::io::duplex(1);
        let both = async { tokio::try_join!(near.write_u32(42), far.read_u32()) };
        tokio::select! {
            outcome = both => assert_eq!(outcome.unwrap().1, 42),
            () = std::future::pending() => unreachable!(),
        }
    });
    runtime.spawn(std::future::pending::<()>());
    drop(runtime);
    say("1 passed, 0 failed");
}
