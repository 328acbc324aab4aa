//! What only root can set up: other users, and programs with more rights than their callers.

use std::os::unix::fs::{PermissionsExt, chown};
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

/// The client that `change` makes gets nothing from the tool, nor in any version of the protocol.
fn assert_kept_out(service: &Service, change: fn() -> io::Result<()>) {
    on_a_thread(change, || {
        assert!(fs::read_link(format!("/proc/{}/fd/0", service.id())).is_err());
        for request in ["gmp 1 tasks\n", &format!("gmp 2 {:032} tasks\n", 0)] {
            let answer = service.answer(request);
            assert!(answer.starts_with("refused "), "{answer}");
        }
    });
    fails(&mut tool_of(service, change), "is another user's");
}

fn owners_service() -> Service {
    Service::start_as(&[], |command| _ = command.uid(OWNER).gid(OWNER))
}

#[test]
#[ignore = "it needs root: `cargo xtask attach`"]
fn the_own_user_and_root_are_served_and_another_user_is_not_even_with_the_secret() {
    let service = owners_service();
    succeeds(&mut service.command("tasks"));
    succeeds(tool_of(&service, || Ok(())).uid(OWNER).gid(OWNER));
    assert_kept_out(&service, become_stranger);
    let request = format!("gmp 2 {} tasks\n", service.secret());
    on_a_thread(become_stranger, || {
        assert!(service.answer(request).starts_with("refused only the"));
    });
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
