//! gmp's tools, turned on the service in `troubled.rs` as a process of its own.

use std::collections::BTreeSet;
use std::env;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use reqwest::Client;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::task::JoinSet;

/// How a frame at the line with that comment ends.
fn line_marked(mark: &str) -> String {
    let mut lines = include_str!("troubled.rs").lines();
    let index = lines.position(|line| line.ends_with(&format!("// {mark}")));
    format!("troubled.rs:{}", index.expect("the mark is there") + 1)
}

pub async fn one_run_names_the_line_of_every_stall(client: &Client) -> Result<()> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Ok(());
    }
    let mut service = Command::new(env::current_exe()?)
        .arg("troubled")
        .env("GMP_DEBUG", "stalls")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut stdout = BufReader::new(service.stdout.take().unwrap()).lines();
    let address = stdout.next_line().await?.context("no address")?;
    let mut load = JoinSet::new();
    for path in ["user", "count", "count", "count", "login"] {
        let (client, url) = (client.clone(), format!("http://{address}/{path}"));
        load.spawn(async move { while client.get(&url).send().await.is_ok() {} });
    }

    // Each fault's line, what its report says, and whether that is of a waiter.
    let mut missing = BTreeSet::from([
        (line_marked("blocks"), ", sleeping", false),
        (line_marked("holds"), ", sleeping", false),
        (line_marked("waits"), ", sleeping", true),
        (line_marked("hashes"), ", computing", false),
    ]);
    let mut stderr = BufReader::new(service.stderr.take().unwrap()).lines();
    let (mut head, mut is_waiter) = (String::new(), false);
    while !missing.is_empty() {
        let line = stderr.next_line().await?.context("the service has ended")?;
        println!("{line}");
        if line.starts_with("gmp: ") {
            (head, is_waiter) = (line, false);
            continue;
        }
        ensure!(!line.contains("gmp::") && !line.contains("/rustc/"));
        is_waiter |= line.contains("waits for the std lock");
        missing.retain(|(place, kind, waits)| {
            !(line.ends_with(place) && head.contains(kind) && is_waiter == *waits)
        });
    }
    Ok(())
}
