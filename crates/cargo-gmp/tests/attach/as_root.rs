//! What only root can set up: other users, and programs with more rights than their callers.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, chown, lchown, symlink};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io, thread};

use crate::service::{Service, fails, succeeds};

/// Ids that nobody has.
const OWNER: u32 = 61001;
const STRANGER: u32 = 61002;

/// Changes the calling thread alone, which the C library's wrapper does not.
fn become_user(real: u32, effective: u32) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    match unsafe { libc::syscall(libc::SYS_setresuid, real, effective, effective) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn become_stranger() -> io::Result<()> {
    become_user(STRANGER, STRANGER)
}

fn drop_capabilities() -> io::Result<()> {
    let (header, none) = ([0x2008_0522_u32, 0], [0_u32; 6]);
    // SAFETY: these have the layouts of the call's version 3. Without the first call, root would
    // get its capabilities back at an `exec`.
    match unsafe {
        libc::prctl(libc::PR_SET_SECUREBITS, 1, 0, 0, 0);
        libc::syscall(libc::SYS_capset, &header, &none)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn before_exec(command: &mut Command, change: fn() -> io::Result<()>) -> &mut Command {
    // SAFETY: each change in this file only makes system calls.
    unsafe { command.pre_exec(change) }
}

fn tool_of(service: &Service, change: fn() -> io::Result<()>) -> Command {
    // The build folder may be closed to others.
    let mut tool = Command::new("/proc/self/fd/0");
    tool.stdin(fs::File::open(env!("CARGO_BIN_EXE_cargo-gmp")).unwrap());
    before_exec(&mut tool, change).args(["tasks", &service.id().to_string()]);
    tool
}

fn on_a_thread(change: fn() -> io::Result<()>, body: impl FnOnce() + Send) {
    thread::scope(|scope| drop(scope.spawn(|| change().map(|()| body()).unwrap())));
}

/// The client that `change` makes gets nothing: by the tool, by a pipe, or by any socket.
fn assert_kept_out(service: &Service, change: fn() -> io::Result<()>) {
    on_a_thread(change, || {
        let open = |number| fs::File::open(format!("/proc/{}/fd/{number}", service.id()));
        assert!((0..64).all(|number| open(number).is_err()));
        let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap()).into_owned();
        let prefix = format!("@gmp-attach/{}/", service.id());
        for name in table
            .split_whitespace()
            .filter(|it| it.starts_with(&prefix))
        {
            let address = SocketAddr::from_abstract_name(&name[1..]).unwrap();
            let (mut stream, mut answer) = (UnixStream::connect_addr(&address).unwrap(), vec![]);
            let _refused = stream.write_all(b"gmp 1 tasks\n");
            let _reset = stream.read_to_end(&mut answer);
            assert!(!answer.starts_with(b"ok"));
        }
    });
    fails(&mut tool_of(service, change), "is another user's");
}

fn owners_service() -> Service {
    Service::start_as(&[], |command| _ = command.uid(OWNER).gid(OWNER))
}

#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn the_own_user_and_root_are_served_and_another_user_is_not() {
    let service = owners_service();
    succeeds(&mut service.command("tasks"));
    succeeds(tool_of(&service, || Ok(())).uid(OWNER).gid(OWNER));
    assert_kept_out(&service, become_stranger);
}

#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn a_root_with_no_capabilities_is_kept_out() {
    assert_kept_out(&owners_service(), drop_capabilities);
    assert_kept_out(&Service::start(&[]), drop_capabilities);
}

/// There every outside user has the id 65534 too.
#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn nobody_in_a_user_namespace_does_not_take_a_stranger_for_itself() {
    let enter = || {
        become_user(OWNER, OWNER)?;
        // SAFETY: neither call takes a pointer.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 1, 0, 0, 0);
            libc::unshare(libc::CLONE_NEWUSER);
        }
        fs::write("/proc/self/uid_map", "65534 61001 1")
    };
    let service = Service::start_as(&[], |command| _ = before_exec(command, enter));
    assert_kept_out(&service, become_stranger);
    succeeds(&mut service.command("tasks"));
}

#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn a_process_in_another_network_namespace_is_reached() {
    // SAFETY: the call takes no pointer.
    let enter = || match unsafe { libc::unshare(libc::CLONE_NEWNET) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    let service = Service::start_as(&[], |command| _ = before_exec(command, enter));
    succeeds(&mut service.command("tasks"));
}

#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn no_trace_goes_to_a_file_or_a_link_that_another_user_has_planted() {
    let folder = tempfile::tempdir().unwrap();
    let [roots, file, link, hard] =
        ["roots", "file", "link", "hard"].map(|it| folder.path().join(it));
    fs::write(&roots, "kept").unwrap();
    fs::write(&file, "kept").unwrap();
    symlink(&roots, &link).unwrap();
    fs::hard_link(&roots, &hard).unwrap();
    lchown(&file, Some(STRANGER), None).unwrap();
    lchown(&link, Some(STRANGER), None).unwrap();
    let own_link = folder.path().join("own link");
    symlink(&file, &own_link).unwrap();
    for planted in [file, link, hard, own_link] {
        let planted = planted.to_str().unwrap();
        let service = Service::start(&[("GMP_TRACE", planted), ("ONE_RUNTIME", "1")]);
        let options = ["--seconds", "1", "--output", planted];
        fails(service.command("trace").args(options), "another user's");
        assert_eq!(fs::read_to_string(planted).unwrap(), "kept");
    }
}

#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn a_client_uses_no_pipe_of_another_user_for_a_process() {
    let service = Service::start_as(&[("PRETENDS", "it offers its stdio")], |it| {
        _ = it.uid(OWNER)
    });
    fails(&mut service.command("tasks"), "not its own");
}

/// A real id that differs from the effective one marks a program as a set-user-id bit does.
#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn a_privileged_program_ignores_its_callers_variables() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let path = folder.path().join("private");
    fs::write(&path, "the owner's").unwrap();
    chown(&path, Some(OWNER), None).unwrap();
    let settings = [
        ("GMP_TRACE", path.to_str().unwrap()),
        ("GMP_DEBUG", "stalls,schedtrace=1000"),
        ("GMP_MAXPROCS", "nonsense"),
        ("GMP_MAX_RETAKEN_THREADS", "nonsense"),
        ("GMP_RETAKE", "nonsense"),
    ];
    let mut service = Service::start_as(&settings, |command| {
        before_exec(command, || become_user(STRANGER, OWNER));
    });
    assert_eq!(service.diagnostic_threads(), [""; 0]);
    service.serve("default runtime");
    assert_eq!(fs::read_to_string(&path).unwrap(), "the owner's");
}
