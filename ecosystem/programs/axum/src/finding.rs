//! gmp's tools, turned on the service in `troubled.rs` as a process of its own.

use std::collections::BTreeSet;
use std::env;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use reqwest::Client;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

/// How a frame at the line with that comment ends.
fn line_marked(mark: &str) -> String {
    let mut lines = include_str!("troubled.rs").lines();
    let index = lines.position(|line| line.ends_with(&format!("// {mark}")));
    format!("troubled.rs:{}", index.expect("the mark is there") + 1)
}

const HAS_STACKS: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// The service and its address.
async fn start(debug: &str) -> Result<(Child, String)> {
    let mut service = Command::new(env::current_exe()?)
        .arg("troubled")
        .env("GMP_DEBUG", debug)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut stdout = BufReader::new(service.stdout.take().unwrap()).lines();
    Ok((service, stdout.next_line().await?.context("no address")?))
}

/// What a subcommand of `cargo gmp` prints for the service.
async fn cargo_gmp(subcommand: &str, service: &Child, options: &[&str]) -> Result<String> {
    let process = service.id().context("the service has ended")?.to_string();
    let mut tool = Command::new(env::var_os("CARGO_GMP").unwrap_or("cargo-gmp".into()));
    let output = tool
        .args([subcommand, &process])
        .args(options)
        .output()
        .await;
    let output = output.context("set CARGO_GMP to the path of cargo-gmp")?;
    ensure!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

pub async fn a_running_service_tells_of_its_deadlock_and_its_leak(client: &Client) -> Result<()> {
    if !HAS_STACKS {
        return Ok(());
    }
    let (service, address) = start("").await?;
    let get = |path: &str| client.get(format!("http://{address}/{path}")).send();
    let _hanging = JoinSet::from_iter([get("pay"), get("refund")]);
    for _ in 0..200 {
        get("subscribe").await?;
    }
    loop {
        let text = cargo_gmp("tasks", &service, &[]).await?;
        println!("{text}");
        let has = |start: &str, marks: &[&str]| {
            let names_all = |part: &str| marks.iter().all(|it| part.contains(&line_marked(it)));
            (text.split("\n\n")).any(|part| part.starts_with(start) && names_all(part))
        };
        if has("Deadlock: a cycle of 2", &["pays", "refunds"]) && has("200 tasks:", &["leaks"]) {
            break;
        }
    }
    ensure!(get("login").await?.status().is_success());
    Ok(())
}

pub async fn one_run_names_the_line_of_every_stall(client: &Client) -> Result<()> {
    if !HAS_STACKS {
        return Ok(());
    }
    let (mut service, address) = start("stalls").await?;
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
        ensure!(head.contains(" spawned at axum-"), "{head}");
        ensure!(!line.contains("gmp::") && !line.contains("/rustc/"));
        is_waiter |= line.contains("waits for the std lock");
        missing.retain(|(place, kind, waits)| {
            !(line.ends_with(place) && head.contains(kind) && is_waiter == *waits)
        });
    }
    Ok(())
}

pub async fn a_profile_tells_how_two_functions_share_the_cpu(client: &Client) -> Result<()> {
    if !HAS_STACKS {
        return Ok(());
    }
    let (service, address) = start("").await?;
    let mut load = JoinSet::new();
    for _ in 0..4 {
        let (client, url) = (client.clone(), format!("http://{address}/search"));
        load.spawn(async move { while client.get(&url).send().await.is_ok() {} });
    }
    let output = env::current_exe()?.with_file_name("profile");
    let options = ["--seconds", "3", "--output", output.to_str().unwrap()];
    // With so many samples of the two, 5 points are four standard deviations.
    let mut samples = [0.0; 2];
    while samples[0] + samples[1] < 1200.0 {
        let text = cargo_gmp("profile", &service, &options).await?;
        println!("{text}");
        let number = |line: &str, place| {
            let word = line.split_whitespace().nth(place)?;
            word.trim_end_matches('%').parse::<f64>().ok()
        };
        for (function, sum) in ["::rank at ", "::render at "].iter().zip(&mut samples) {
            let row = text.lines().find(|it| it.contains(function));
            let all_and_percent = number(&text, 6).zip(row.and_then(|it| number(it, 0)));
            *sum += all_and_percent.map_or(0.0, |it| it.0 * it.1 / 100.0);
        }
    }
    let share = 100.0 * samples[0] / (samples[0] + samples[1]);
    println!("`rank` has {share:.1}% of the two");
    ensure!((70.0..=80.0).contains(&share));
    Ok(())
}
