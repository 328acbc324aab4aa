//! Who is answered, and whom the tool believes.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, thread};

use crate::service::{Service, Watched, cargo_gmp, fails, succeeds};

fn listen(name: impl AsRef<[u8]>) -> UnixListener {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap()
}

#[test]
fn the_right_user_is_refused_without_the_secret() {
    let service = Service::start(&[]);
    let secret = service.secret();
    assert!(
        service
            .answer(format!("gmp 2 {secret} runtimes\n"))
            .starts_with("ok\n")
    );
    let (start, longer) = (&secret[..secret.len() - 1], format!("{secret}0"));
    for guess in ["", start, &format!("{start}x"), &longer] {
        let answer = service.answer(format!("gmp 2 {guess} runtimes\n"));
        assert!(answer.starts_with("refused the request lacks"), "{answer}");
    }
    assert!(
        service
            .answer("gmp 1 tasks\n")
            .contains("Install the cargo-gmp")
    );
    assert_ne!(secret, Service::start(&[]).secret());
    let public = fs::read("/proc/net/unix").unwrap();
    assert!(!String::from_utf8_lossy(&public).contains(&secret));
}

#[test]
fn a_client_is_answered_behind_connections_that_have_queued_up() {
    let mut service = Service::start(&[("NOT_RUN", "1")]);
    (0..100).for_each(|_| drop(service.connect()));
    let mut client = Watched::start(&mut service.command("tasks"));
    client.line_with("waiting for process");
    service.serve("run");
    client.line_with("Runtime ");
}

#[test]
fn connections_that_send_nothing_share_a_thread_and_lock_nobody_out() {
    let service = Service::start(&[]);
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", service.id())).unwrap();
    let before = descriptors().count();
    let _silent = [(); 300].map(|()| service.connect());
    assert!(succeeds(&mut service.command("tasks")).contains("Runtime "));
    assert!(service.diagnostic_threads().len() <= 3);
    assert!(descriptors().count() < before + 32);
}

/// `/proc/net/unix` prints names as they are, so one with a newline reads as a further socket.
#[test]
fn a_forged_row_among_the_sockets_misleads_no_client() {
    let service = Service::start(&[]);
    let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap()).into_owned();
    let prefix = format!("gmp-attach/{}/", service.id());
    let row = table.lines().find(|it| it.contains(&prefix)).unwrap();
    let inode = row.split_whitespace().nth(6).unwrap();
    // The table is in the order of a hash, so one of many comes before the true row.
    let forged = format!("\n0 0 0 0 0 0 {inode} @{prefix}forged");
    let _rows = Vec::from_iter((0..=255).map(|byte| listen([&[byte], forged.as_bytes()].concat())));
    let forger = listen(format!("{prefix}forged"));
    thread::spawn(move || forger.accept()?.0.write_all(b"ok\nforged\n"));
    assert!(succeeds(&mut service.command("tasks")).contains("Runtime "));
}

#[test]
fn a_client_sends_nothing_to_another_process_than_the_one_that_was_named() {
    let mut sleep = Command::new("sleep");
    // SAFETY: the closure allocates nothing, and the name ends in a zero byte.
    unsafe {
        sleep.arg("600").pre_exec(|| {
            let mut name = [0; 64];
            write!(&mut name[..], "gmp-attach/{}/taken secret", libc::getpid())?;
            libc::syscall(libc::SYS_memfd_create, name.as_ptr(), 0);
            Ok(())
        })
    };
    let named = Watched::start(&mut sleep);
    let id = named.child.id().to_string();
    let other = listen(format!("gmp-attach/{id}/taken"));
    fails(
        cargo_gmp().args(["tasks", &id]),
        "another process has answered",
    );
    assert_eq!(other.accept().unwrap().0.read(&mut [0]).unwrap(), 0);
}
