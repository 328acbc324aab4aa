//! `cargo gmp profile`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, value_parser};

use crate::attach::{Answer, Process};
use crate::{profile, report_file};

/// CPU time that no sample stands for gets a note if it is at least this share, and this long.
const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_SECONDS: f64 = 0.1;

/// Shows where a running process's CPU time goes
///
/// It prints your functions by share, and the same for each task name or spawn site. `self` includes
/// what a function calls in dependencies and std, and `total` also your other functions. It writes a
/// flame graph for a browser, and a file for pprof or speedscope.
///
/// Each thread that has run a task, a blocking closure or `block_on` is sampled after every 5 ms of
/// its own CPU time. So time asleep does not count, and a machine with no idle core gives fewer
/// samples. In the pprof file, the task is the outermost frame, and also the tag `task`.
#[derive(Args)]
pub struct Profile {
    /// The id of the process
    pid: u32,
    /// Take samples for so long
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    seconds: u16,
    /// Write NAME.svg and NAME.pb, and not gmp-PID.svg and gmp-PID.pb
    #[arg(long, value_name = "NAME")]
    output: Option<PathBuf>,
}

impl Profile {
    pub fn run(self) -> Result<()> {
        let (pid, seconds) = (self.pid, self.seconds);
        let process = Process::find(pid)?;
        let answer = process.ask("profile")?;
        let mut name = self.output.unwrap_or_else(|| format!("gmp-{pid}").into());
        if name.extension().is_some_and(|it| it == "svg" || it == "pb") {
            name.set_extension("");
        }
        let [svg, pb] =
            [".svg", ".pb"].map(|it| OsString::from_iter([name.as_os_str(), it.as_ref()]));
        eprintln!("cargo gmp: profiling process {pid} for {seconds} s");
        answer.stop_after(seconds)?;
        let profile = read(&process, answer);
        let profile = profile.with_context(|| format!("cannot profile process {pid}"))?;

        let has_samples = profile.seconds() > 0.0;
        let mut text = match has_samples {
            true => profile.summary(),
            false => {
                "No samples: its runtimes' threads have used next to no CPU time.\n".to_owned()
            }
        };
        for note in &profile.notes {
            text += &format!("\nNote: {note}.\n");
        }
        // The files are still wanted after `| head`.
        let _unread = io::stdout().write_all(text.as_bytes());
        if has_samples {
            let (title, mut image) = (format!("CPU time of process {pid}"), Vec::new());
            profile.write_flame_graph(title, &mut image)?;
            report_file::write(svg.as_ref(), &image)?;
            report_file::write(pb.as_ref(), &profile.to_pprof(seconds))?;
            eprintln!(
                "\ncargo gmp: the flame graph is {svg:?}, and pprof or speedscope opens {pb:?}"
            );
        }
        Ok(())
    }
}

fn read(process: &Process, answer: Answer) -> Result<profile::Profile> {
    let (mut profile, before) = (profile::Profile::default(), process.cpu_seconds());
    let mut used = 0.0;
    for line in answer {
        match String::from_utf8_lossy(&line?).trim_end_matches('\n') {
            "stopped" => used = process.cpu_seconds() - before,
            line => profile.add(line)?,
        }
    }
    let sampled = profile.seconds();
    if used - sampled >= NOTABLE_SECONDS.max(NOTABLE_SHARE * used) {
        profile.notes.push(format!(
            "The process has used {:.2} s more than this. Only threads that have run a task, a \
             blocking closure or `block_on` are sampled, and the profiler's own is not",
            used - sampled
        ));
    }
    Ok(profile)
}
