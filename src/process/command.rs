//! [`Command`].

use std::ffi::OsStr;
use std::future::Future;
use std::io;
#[cfg(unix)]
use std::os::unix::process::CommandExt;
#[cfg(windows)]
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitStatus, Output, Stdio};

use super::Child;
use super::os::Host;

/// Says how to start a process, as [`std::process::Command`] does. It can start any number.
///
/// ```
/// # #[gmp::main] async fn main() -> std::io::Result<()> {
/// let output = gmp::process::Command::new("echo").arg("hello").output().await?;
/// assert_eq!(output.stdout, b"hello\n");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Command {
    std: process::Command,
    kill_on_drop: bool,
}

/// Setters that std's command has under the same name.
macro_rules! forward {
    ($($(#[$doc:meta])* fn $name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $name<$($generics)*>(&mut self, $($argument: $type),*) -> &mut Command {
            self.std.$name($($argument),*);
            self
        }
    )*};
}

impl Command {
    /// Runs `program`, which is looked up in `PATH` unless it is a path. The environment and the
    /// working directory are this process's.
    pub fn new<S: AsRef<OsStr>>(program: S) -> Command {
        process::Command::new(program).into()
    }

    forward! {
        /// Adds one argument, exactly as it is: no shell splits or expands it.
        fn arg[S: AsRef<OsStr>](arg: S);
        /// Adds several arguments.
        fn args[I: IntoIterator<Item = S>, S: AsRef<OsStr>](args: I);
        /// Sets the name that the program sees itself called by.
        #[cfg(unix)]
        fn arg0[S: AsRef<OsStr>](arg: S);
        /// Sets an environment variable.
        fn env[K: AsRef<OsStr>, V: AsRef<OsStr>](key: K, val: V);
        /// Sets several environment variables.
        fn envs[I: IntoIterator<Item = (K, V)>, K: AsRef<OsStr>, V: AsRef<OsStr>](vars: I);
        /// Keeps a variable out of the child's environment.
        fn env_remove[K: AsRef<OsStr>](key: K);
        /// Empties the child's environment, inherited variables included.
        fn env_clear[]();
        /// Sets the working directory.
        fn current_dir[P: AsRef<Path>](dir: P);
        /// Says where the input comes from. By default it is this process's.
        fn stdin[T: Into<Stdio>](cfg: T);
        /// Says where the output goes. By default it joins this process's.
        fn stdout[T: Into<Stdio>](cfg: T);
        /// Says where the error output goes. By default it joins this process's.
        fn stderr[T: Into<Stdio>](cfg: T);
        /// Runs the child as this user. If that is not allowed, the spawn fails.
        #[cfg(unix)]
        fn uid[](id: u32);
        /// Runs the child in this group. If that is not allowed, the spawn fails.
        #[cfg(unix)]
        fn gid[](id: u32);
        /// Puts the child in a process group. With 0 it leads a new one, and so does not get the
        /// terminal's Ctrl-C.
        #[cfg(unix)]
        fn process_group[](pgroup: i32);
        /// Adds text to the command line with no quoting, for programs that parse it their own way.
        #[cfg(windows)]
        fn raw_arg[S: AsRef<OsStr>](text_to_append_as_is: S);
        /// Sets the flags for `CreateProcess`, beside `CREATE_UNICODE_ENVIRONMENT`.
        #[cfg(windows)]
        fn creation_flags[](flags: u32);
    }

    /// Adds a closure for the child to run between `fork` and `exec`. Its error fails the spawn.
    ///
    /// # Safety
    ///
    /// As for [`CommandExt::pre_exec`]. The child has a copy of every lock but only one thread, so
    /// the closure must keep to async-signal-safe calls: it may not even allocate.
    #[cfg(unix)]
    pub unsafe fn pre_exec<F>(&mut self, f: F) -> &mut Command
    where
        F: FnMut() -> io::Result<()> + Send + Sync + 'static,
    {
        // SAFETY: the caller's promise.
        unsafe { self.std.pre_exec(f) };
        self
    }

    /// Makes dropping the [`Child`], or the future of [`status`](Self::status) or
    /// [`output`](Self::output), kill the process. It is off by default.
    pub fn kill_on_drop(&mut self, kill_on_drop: bool) -> &mut Command {
        self.kill_on_drop = kill_on_drop;
        self
    }

    /// What [`kill_on_drop`](Self::kill_on_drop) has set.
    pub fn get_kill_on_drop(&self) -> bool {
        self.kill_on_drop
    }

    /// The command inside, for its getters.
    pub fn as_std(&self) -> &process::Command {
        &self.std
    }

    /// The command inside, for settings that have no method here.
    pub fn as_std_mut(&mut self) -> &mut process::Command {
        &mut self.std
    }

    /// The command inside. It knows nothing of `kill_on_drop`.
    pub fn into_std(self) -> process::Command {
        self.std
    }

    /// Starts the process.
    ///
    /// # Panics
    ///
    /// On Unix, outside a runtime, or in one whose I/O is off. No process is started then.
    #[track_caller]
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.start(process::Command::spawn)
    }

    /// Like [`spawn`](Self::spawn), but `with` starts the process. It needs `--cfg tokio_unstable`.
    #[cfg(tokio_unstable)]
    #[track_caller]
    pub fn spawn_with(
        &mut self,
        with: impl FnOnce(&mut process::Command) -> io::Result<process::Child>,
    ) -> io::Result<Child> {
        self.start(with)
    }

    #[track_caller]
    fn start(
        &mut self,
        with: impl FnOnce(&mut process::Command) -> io::Result<process::Child>,
    ) -> io::Result<Child> {
        let host: Host = Host::current();
        Child::new(
            host.spawn(|| with(&mut self.std))?,
            self.kill_on_drop,
            &host,
        )
    }

    /// Starts the process at once, and gives a future that closes any pipes and waits for its end.
    ///
    /// # Panics
    ///
    /// As [`spawn`](Self::spawn) does.
    #[track_caller]
    pub fn status(&mut self) -> impl Future<Output = io::Result<ExitStatus>> + use<> {
        let spawned: io::Result<Child> = self.spawn();
        async {
            let mut child: Child = spawned?;
            // Nobody could read them, and a child that filled one would never end.
            (child.stdout, child.stderr) = (None, None);
            child.wait().await
        }
    }

    /// Starts the process at once, and gives a future of its status and all that it wrote.
    ///
    /// Unlike std's, it pipes `stdout` and `stderr` whatever they were set to, and leaves `stdin`
    /// inherited. [`Child::wait_with_output`] respects the settings.
    ///
    /// # Panics
    ///
    /// As [`spawn`](Self::spawn) does.
    #[track_caller]
    pub fn output(&mut self) -> impl Future<Output = io::Result<Output>> + use<> {
        let spawned: io::Result<Child> = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        async { spawned?.wait_with_output().await }
    }
}

impl From<process::Command> for Command {
    fn from(std: process::Command) -> Command {
        Command {
            std,
            kill_on_drop: false,
        }
    }
}
