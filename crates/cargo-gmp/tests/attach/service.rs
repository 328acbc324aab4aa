//! A process to attach to, which does what it is told on its stdin.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, fs, future, thread};

use gmp::runtime::{Builder, Retake, Runtime};
use gmp::sync::{Mutex, oneshot};
use gmp::task::{self, yield_now};

const PATIENCE: Duration = Duration::from_secs(120);

const MARK: &str = "GMP_TEST_IS_THE_SERVICE";

/// How a frame at the line with that comment ends.
pub fn line_marked(mark: &str) -> String {
    let mut lines = include_str!("service.rs").lines();
    let index = lines.position(|line| line.ends_with(&format!("// {mark}")));
    format!("service.rs:{}", index.unwrap() + 1)
}

async fn leak(never: oneshot::Receiver<()>) {
    never.await.unwrap(); // leaks
}

async fn deadlock() {
    static LOCK: Mutex<()> = Mutex::const_new(());
    let _held = LOCK.lock().await;
    drop(LOCK.lock().await); // deadlocks
}

async fn stall() {
    loop {
        thread::sleep(Duration::from_millis(60)); // stalls
        yield_now().await;
    }
}

async fn hang() {
    thread::sleep(2 * PATIENCE); // hangs
}

#[inline(never)]
fn spin() {
    (0..20_000).for_each(|round| _ = std::hint::black_box(round));
}

/// Each task has ended, and has lost its name, long before the profiler looks.
async fn compute_in_short_tasks() {
    loop {
        let task = task::Builder::new().name("short\t").spawn(async { spin() });
        task.unwrap().await.unwrap();
    }
}

/// `poll` is never restarted after a handler. If one ends it, so does the process.
#[inline(never)]
fn call_without_end() {
    for round in 0_u64.. {
        // SAFETY: with no descriptors, the pointer is not used.
        if unsafe { libc::poll(std::ptr::null_mut(), 0, i32::from(round % 2000 == 0)) } != 0 {
            process::abort();
        }
    }
}

/// Answers a ring as gmp does, but for one `fault`. Its parent has made its stdin and stdout.
fn pretend(fault: &str) -> ! {
    let label = |key: &str, descriptors: &[i32]| {
        let mut name = format!("gmp-attach/{}/{key}", process::id());
        for number in descriptors {
            let pipe = fs::metadata(format!("/proc/self/fd/{number}")).unwrap();
            name += &format!(" {number}:{}", std::os::unix::fs::MetadataExt::ino(&pipe));
        }
        // SAFETY: the name ends in a zero byte.
        unsafe { libc::syscall(libc::SYS_memfd_create, (name + "\0").as_ptr(), 0) };
    };
    let pipe = || {
        let mut ends = [0; 2];
        // SAFETY: the pointer is valid for two descriptors, and nothing else owns the new ones.
        unsafe {
            assert_eq!(libc::pipe(ends.as_mut_ptr()), 0);
            ends.map(|end| File::from_raw_fd(end))
        }
    };
    let (mut bell, input, mut output, mut key) = (pipe(), pipe(), pipe(), [0; 8]);
    io::stdin().lines().next();
    match fault {
        "its bell is its stdin" => label("bell", &[0]),
        _ => label("bell", &[bell[1].as_raw_fd()]),
    }
    eprintln!("done");
    bell[0].read_exact(&mut key).unwrap();
    let key = u64::from_le_bytes(key).to_string();
    match fault {
        "it offers its stdio" => label(&key, &[0, 1]),
        _ => label(&key, &[input[0].as_raw_fd(), output[1].as_raw_fd()]),
    }
    output[1].write_all(b"ok\na first line\n").unwrap();
    thread::sleep(PATIENCE);
    process::exit(0)
}

/// The child serves with a runtime of its own, for as long as this process lives.
fn fork_a_service() {
    // SAFETY: no other thread holds a lock that a new runtime needs, and the child never returns.
    if unsafe { libc::fork() } == 0 {
        // SAFETY: the call takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL, 0, 0, 0) };
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        eprintln!("forked {}", process::id());
        runtime.block_on(future::pending::<()>());
    }
}

/// The child keeps copies of all descriptors for as long as this process lives.
fn fork_for_good() {
    // SAFETY: the child only makes system calls, and never returns.
    unsafe {
        if libc::fork() == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL, 0, 0, 0);
            libc::sleep(2 * PATIENCE.as_secs() as u32);
            libc::_exit(0);
        }
    }
}

#[test]
#[ignore = "it is the service that the other tests start"]
fn play() {
    if env::var_os(MARK).is_none() {
        return;
    }
    // SAFETY: the call takes no pointer. A program may have left this signal deadly.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let build = |builder: &mut Builder| {
        match env::var_os("NO_IO") {
            Some(_) => builder.build(),
            None => builder.enable_all().build(),
        }
        .unwrap()
    };
    if let Ok(fault) = env::var("PRETENDS") {
        pretend(&fault);
    }
    if env::var_os("NOT_RUN").is_some() {
        let runtime = build(&mut Builder::new_current_thread());
        for order in io::stdin().lines() {
            eprintln!("done");
            if order.unwrap() == "run" {
                runtime.block_on(future::pending::<()>());
            }
        }
    }
    let mut first = Builder::new_multi_thread();
    let mut runtime = Some(build(first.worker_threads(1).retake_from(Retake::All)));
    let handle = runtime.as_ref().unwrap().handle().clone();
    if env::var_os("ONE_RUNTIME").is_none() {
        let second = build(Builder::new_current_thread().name("second"));
        thread::spawn(move || second.block_on(future::pending::<()>()));
    }
    let _senders = [(); 40].map(|()| {
        let (sender, never) = oneshot::channel();
        let named = task::Builder::new().name("leak\u{1b}");
        (sender, named.spawn_on(leak(never), &handle))
    });
    handle.spawn(deadlock());
    for order in io::stdin().lines() {
        let finish = |task: task::JoinHandle<()>| handle.block_on(task).unwrap();
        match &*order.unwrap() {
            "stall" => drop(handle.spawn(stall())),
            "hang" => drop(handle.spawn(hang())),
            "yield" => finish(handle.spawn(async {
                for _ in 0..10_000 {
                    yield_now().await;
                }
            })),
            "default runtime" => drop(Runtime::new().unwrap()),
            "compute" => {
                handle.spawn(compute_in_short_tasks());
                handle.spawn_blocking(call_without_end);
            }
            "fork" => fork_for_good(),
            "fork a service" => {
                fork_a_service();
                continue;
            }
            "heap" => {
                let [in_use, peak] = crate::heap::sizes();
                eprintln!("heap {in_use} {peak}");
                continue;
            }
            "shut down" => drop(runtime.take()),
            _ => finish(handle.spawn(async {})),
        }
        eprintln!("done");
    }
    process::exit(0)
}

/// A child that is killed when this is dropped.
pub struct Watched {
    pub child: Child,
    lines: std::sync::Mutex<Receiver<String>>,
}

impl Watched {
    pub fn start(command: &mut Command) -> Watched {
        fn forward(pipe: impl Read + Send + 'static, lines: Sender<String>) {
            let mut read = BufReader::new(pipe).lines().map_while(Result::ok);
            thread::spawn(move || read.try_for_each(|line| lines.send(line)));
        }
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, (sender, lines)) = (command.spawn().unwrap(), mpsc::channel());
        forward(child.stdout.take().unwrap(), sender.clone());
        forward(child.stderr.take().unwrap(), sender);
        Watched {
            child,
            lines: lines.into(),
        }
    }

    pub fn wait(&mut self) -> process::ExitStatus {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    pub fn line_with(&mut self, wanted: &str) -> String {
        let (lines, mut line) = (self.lines.get_mut().unwrap(), String::new());
        wait_until(|| {
            line = lines.recv_timeout(PATIENCE).expect(wanted);
            line.contains(wanted)
        });
        line
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

pub struct Service(Watched);

impl Service {
    pub fn start(settings: &[(&str, &str)]) -> Service {
        Service::start_as(settings, |_| {})
    }

    pub fn start_as(settings: &[(&str, &str)], prepare: impl FnOnce(&mut Command)) -> Service {
        // The build folder may be closed to other users.
        let mut command = Command::new("/proc/self/exe");
        prepare(&mut command);
        command.args(["--nocapture", "--ignored", "--exact", "service::play"]);
        for name in ["GMP_ATTACH", "GMP_DEBUG", "GMP_TRACE"] {
            command.env_remove(name);
        }
        command.env(MARK, "1").envs(settings.iter().copied());
        let mut service = Service(Watched::start(command.stdin(Stdio::piped())));
        service.serve("nothing");
        service
    }

    pub fn id(&self) -> u32 {
        self.0.child.id()
    }

    pub fn serve(&mut self, order: &str) {
        writeln!(self.0.child.stdin.as_ref().unwrap(), "{order}").unwrap();
        self.0.line_with("done");
    }

    /// Returns the child's id.
    pub fn fork_a_service(&mut self) -> String {
        writeln!(self.0.child.stdin.as_ref().unwrap(), "fork a service").unwrap();
        self.0.line_with("forked ").replace("forked ", "")
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = cargo_gmp();
        command.args([subcommand, &self.id().to_string()]);
        command
    }

    /// The paths of the pipes in the name of its memfd with that key.
    pub fn pipes(&self, key: &str) -> Option<Vec<String>> {
        let folder = format!("/proc/{}/fd", self.id());
        let prefix = format!("/memfd:gmp-attach/{}/{key} ", self.id());
        fs::read_dir(&folder).unwrap().find_map(|entry| {
            let link = fs::read_link(entry.ok()?.path()).ok()?;
            let pipes = link.to_str()?.strip_prefix(&prefix)?.split(' ');
            let path = |pipe: &str| Some(format!("{folder}/{}", pipe.split_once(':')?.0));
            Some(pipes.filter_map(path).collect())
        })
    }

    pub fn ring(&self, key: u64) {
        fs::write(&self.pipes("bell").unwrap()[0], key.to_le_bytes()).unwrap();
    }

    /// Sends those bytes as a request. Returns the pipes to it and from it.
    pub fn ask(&self, request: impl AsRef<[u8]>) -> (File, BufReader<File>) {
        let (key, mut opened) = (RandomState::new().hash_one(()), None);
        let try_once = || {
            let pipes = self.pipes(&key.to_string())?;
            let mut answer = BufReader::new(File::open(&pipes[1]).ok()?);
            let mut input = File::options().write(true).open(&pipes[0]).ok()?;
            input.write_all(request.as_ref()).ok()?;
            (!answer.fill_buf().ok()?.is_empty()).then_some((input, answer))
        };
        let mut tries = 0..;
        wait_until(|| {
            if tries.next().unwrap() % 500 == 0 {
                self.ring(key);
            }
            opened = try_once();
            opened.is_some()
        });
        opened.unwrap()
    }

    /// See [`sizes`](crate::heap::sizes).
    pub fn heap(&mut self) -> [usize; 2] {
        writeln!(self.0.child.stdin.as_ref().unwrap(), "heap").unwrap();
        let line = self.0.line_with("heap ");
        [1, 2].map(|it| line.split(' ').nth(it).unwrap().parse().unwrap())
    }

    /// What it has on the heap and on stacks, in KiB.
    pub fn anonymous_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let mut words = status.split_whitespace().skip_while(|it| *it != "RssAnon:");
        words.nth(1).unwrap().parse().unwrap()
    }

    /// The names of gmp's threads, but for those that every runtime has.
    pub fn diagnostic_threads(&self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        let names = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("comm")).ok());
        let usual = ["gmp-worker", "gmp-sysmon", "gmp-yields"];
        (names.map(|it| it.trim().to_owned()))
            .filter(|it| it.starts_with("gmp-") && !usual.contains(&&**it))
            .collect()
    }
}

pub fn cargo_gmp() -> Command {
    Command::new(env!("CARGO_BIN_EXE_cargo-gmp"))
}

fn run(command: &mut Command, should_succeed: bool) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("{text}");
    assert_eq!(output.status.success(), should_succeed);
    text
}

pub fn succeeds(command: &mut Command) -> String {
    run(command, true)
}

pub fn fails(command: &mut Command, reason: &str) -> String {
    let text = run(command, false);
    assert!(text.contains(reason), "{reason}");
    text
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(2));
    }
}
