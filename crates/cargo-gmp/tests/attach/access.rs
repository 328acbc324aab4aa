//! Who is answered, and what the tool believes.

use std::fs::{self, File};
use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use crate::service::{Service, Watched, cargo_gmp, fails, succeeds, wait_until};

fn descriptors(service: &Service) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{}/fd", service.id())).unwrap();
    let links = entries.filter_map(|it| fs::read_link(it.ok()?.path()).ok());
    links.map(|it| it.display().to_string()).collect()
}

/// Anybody could connect to one, queue up before a client, and pass descriptors.
#[test]
fn a_process_opens_no_socket_for_its_clients() {
    let links = descriptors(&Service::start(&[]));
    assert!(
        !links.iter().any(|it| it.starts_with("socket:")),
        "{links:?}"
    );
}

#[test]
fn a_client_is_answered_among_rings_that_have_queued_up() {
    let mut service = Service::start(&[("NOT_RUN", "1")]);
    let before = descriptors(&service).len();
    (0..300).for_each(|key| service.ring(key));
    let mut client = Watched::start(&mut service.command("tasks"));
    client.line_with("waiting for process");
    (300..600).for_each(|key| service.ring(key));
    service.serve("run");
    wait_until(|| {
        assert!(service.diagnostic_threads().len() < 30);
        client.child.try_wait().unwrap().is_some()
    });
    client.line_with("Runtime ");
    wait_until(|| descriptors(&service).len() == before);
}

#[test]
fn an_answer_ends_though_a_forked_child_has_its_pipe() {
    let mut service = Service::start(&[]);
    let mut client = Watched::start(service.command("stalls").args(["--seconds", "2"]));
    client.line_with("watching process");
    service.serve("fork");
    assert!(client.wait().success());
    wait_until(|| service.diagnostic_threads().is_empty());
}

/// `/proc/net/unix` prints names as they are, so one with a newline reads as a further socket.
#[test]
fn a_forged_row_among_the_sockets_misleads_no_client() {
    let listen = |name: &[u8]| {
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap()
    };
    let service = Service::start(&[]);
    let links = descriptors(&service);
    let socket = links.iter().find_map(|it| it.strip_prefix("socket:["));
    let inode = socket.unwrap_or("0").trim_end_matches(']');
    let name = format!("gmp-attach/{}/forged", service.id());
    // The table is in the order of a hash, so one of many comes before any true row.
    let row = format!("\n0 0 0 0 0 0 {inode} @{name}");
    let _rows = Vec::from_iter((0..=255).map(|byte| listen(&[&[byte], row.as_bytes()].concat())));
    let forger = listen(name.as_bytes());
    thread::spawn(move || forger.accept()?.0.write_all(b"ok\nforged\n"));
    assert!(succeeds(&mut service.command("tasks")).contains("Runtime "));
}

/// The process may only read the file, and the tool may write it.
#[test]
fn a_client_opens_no_file_that_a_process_passes_off_as_its_pipe() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut sleep = Command::new("sleep");
    sleep.arg("600").stdin(File::open(&file).unwrap());
    // SAFETY: the closure allocates nothing, and the name ends in a zero byte.
    unsafe {
        sleep.pre_exec(|| {
            let mut name = [0; 64];
            write!(&mut name[..], "gmp-attach/{}/bell 0:1", libc::getpid())?;
            libc::syscall(libc::SYS_memfd_create, name.as_ptr(), 0);
            Ok(())
        })
    };
    let process = Watched::start(&mut sleep);
    let id = process.child.id().to_string();
    fails(cargo_gmp().args(["tasks", &id]), "is no pipe");
    assert_eq!(fs::read(&file).unwrap(), b"");
}

#[test]
fn a_client_rings_no_pipe_that_the_process_may_only_read() {
    let service = Service::start(&[("PRETENDS", "its bell is its stdin")]);
    fails(&mut service.command("tasks"), "not its own");
}

#[test]
fn an_answer_that_never_ends_is_given_up() {
    let service = Service::start(&[("PRETENDS", "it never ends")]);
    let mut tasks = service.command("tasks");
    let text = fails(tasks.args(["--seconds", "1"]), "has not ended its answer");
    assert!(text.starts_with("a first line\n"));
}

/// With the other ends, it could ask and read the answer, whatever user it has become.
#[test]
fn a_child_that_is_forked_while_rings_wait_gets_no_clients_end_and_is_served_itself() {
    let mut service = Service::start(&[("ONE_RUNTIME", "1")]);
    let (mut pipes, mut rings) = (Vec::new(), 0);
    wait_until(|| {
        service.ring(rings);
        rings += 1;
        pipes = Vec::from_iter((0..rings).filter_map(|key| service.pipes(&key.to_string())));
        pipes.len() == 8
    });
    let pipe = |path: &String| fs::read_link(path).ok();
    let pipes = Vec::from_iter(pipes.iter().flatten().filter_map(pipe));
    let child = service.fork_a_service();
    let entries = fs::read_dir(format!("/proc/{child}/fd")).unwrap();
    let held = Vec::from_iter(entries.filter_map(|it| fs::read_link(it.ok()?.path()).ok()));
    let ends = |pipe| held.iter().filter(|it| *it == pipe).count();
    let most_ends = pipes.iter().map(ends).max();
    assert!(succeeds(cargo_gmp().args(["tasks", &child])).contains("1 root future"));
    assert!(most_ends <= Some(1));
}

#[test]
fn an_answer_that_is_cut_off_is_an_error() {
    let service = Service::start(&[]);
    let mut client = Watched::start(&mut service.command("stalls"));
    client.line_with("watching process");
    drop(service);
    client.line_with("cut off");
    assert!(!client.wait().success());
}

#[test]
fn a_full_pipe_holds_up_no_shutdown() {
    let mut service = Service::start(&[("ONE_RUNTIME", "1")]);
    let mut pipes = None;
    service.ring(1);
    wait_until(|| {
        pipes = service.pipes("1");
        pipes.is_some()
    });
    let pipes = pipes.unwrap();
    let _unread = File::open(&pipes[1]).unwrap();
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    let [mut input, mut output] = [0, 1].map(|it| options.open(&pipes[it]).unwrap());
    while output.write(&[0; 4096]).is_ok() {}
    input.write_all(b"gmp 2 trace 1\n").unwrap();
    let has_writer = |it: &Service| it.diagnostic_threads().contains(&"gmp-trace".to_owned());
    wait_until(|| has_writer(&service));
    service.serve("shut down");
    assert!(has_writer(&service));
}
