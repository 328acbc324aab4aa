//! Tasks, a timer and a channel: `cargo run --example hello`.

use std::time::Duration;

use gmp::sync::mpsc::{self, Receiver, Sender};

#[gmp::main]
async fn main() {
    let (sender, mut receiver): (Sender<u64>, Receiver<u64>) = mpsc::channel(8);
    for task in 1..=3 {
        let sender: Sender<u64> = sender.clone();
        gmp::spawn(async move {
            gmp::time::sleep(Duration::from_millis(10 * task)).await;
            sender.send(task).await.expect("main is listening");
        });
    }
    // The channel closes when its last sender is gone.
    drop(sender);

    let mut heard: Vec<u64> = Vec::new();
    while let Some(task) = receiver.recv().await {
        println!("hello from task {task}");
        heard.push(task);
    }
    heard.sort_unstable();
    assert_eq!(heard, [1, 2, 3]);
}
