//! `process`, with the system's small programs.

use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::fixtures::MIB;
use crate::laps::Laps;

crate::rows! {
    "process/status" in Task, One => status;
    "process/output-1m" in Task => output;
    "process/talk-to-child" in Task => talk;
}

async fn status(laps: Laps) {
    for _ in laps {
        assert!(Command::new("true").status().await.unwrap().success());
    }
}

async fn output(laps: Laps) {
    let mut head = Command::new("head");
    head.args(["-c", &MIB.to_string(), "/dev/zero"]);
    for _ in laps {
        assert_eq!(head.output().await.unwrap().stdout.len(), MIB);
    }
}

async fn talk(laps: Laps) {
    let mut cat = Command::new("cat");
    let mut child = (cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()).unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    for lap in laps {
        input.write_u64(lap).await.unwrap();
        assert_eq!(output.read_u64().await.unwrap(), lap);
    }
    drop(input);
    assert!(child.wait().await.unwrap().success());
}
