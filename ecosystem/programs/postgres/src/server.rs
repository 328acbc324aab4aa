//! A PostgreSQL server in a temporary folder, started through `tokio::process`.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::os::unix::fs::{self as unix_fs, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::io::{self, AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio_postgres::{Client, Config, NoTls};

/// PostgreSQL refuses to run as root. This is `nobody`.
const UNPRIVILEGED: u32 = 65534;

/// Becomes the server, which is ended when standard input closes.
/// So it ends however this program does.
const SUPERVISOR: &str = r#"exec 3<&0; (read -r _ <&3; kill -s INT $$) 2>&- & exec "$@""#;

pub struct Server {
    pub config: Config,
    process: Child,
    _folder: TempDir,
}

impl Server {
    pub async fn start() -> Result<Server> {
        let programs: PathBuf = find_programs()?;
        let folder: TempDir = TempDir::new()?;
        let is_root: bool = fs::metadata(folder.path())?.uid() == 0;
        if is_root {
            unix_fs::chown(folder.path(), Some(UNPRIVILEGED), Some(UNPRIVILEGED))?;
        }
        let command = |program: &Path| -> Command {
            let mut command: Command = Command::new(program);
            command
                .current_dir(folder.path())
                .env("PGDATA", "data")
                .env("LC_ALL", "C");
            if is_root {
                command.uid(UNPRIVILEGED).gid(UNPRIVILEGED);
            }
            command
        };

        // Other users of the machine can reach the port, so it needs a password that they lack.
        let password: String = format!("{:x}", RandomState::new().hash_one(()));
        fs::write(folder.path().join("password"), &password)?;
        let made: Output = command(&programs.join("initdb"))
            .args([
                "--no-sync",
                "--username=gmp",
                "--auth=scram-sha-256",
                "--pwfile=password",
            ])
            .output()
            .await?;
        ensure!(
            made.status.success(),
            "initdb says: {}",
            String::from_utf8_lossy(&made.stderr)
        );

        let (_, address): (_, SocketAddr) = support::listen().await?;
        let mut process: Child = command(Path::new("/bin/sh"))
            .args(["-c", SUPERVISOR, "sh"])
            .arg(programs.join("postgres"))
            .args([
                "-F",
                "-k",
                "",
                "-h",
                &address.ip().to_string(),
                "-p",
                &address.port().to_string(),
            ])
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut log: BufReader<ChildStderr> =
            BufReader::new(process.stderr.take().context("no log")?);
        let mut said: String = String::new();
        while !said.contains("ready to accept connections") {
            ensure!(log.read_line(&mut said).await? > 0, "postgres says: {said}");
        }
        tokio::spawn(async move { io::copy(&mut log, &mut io::stderr()).await });

        let mut config: Config = Config::new();
        config.hostaddr(address.ip()).port(address.port());
        config.user("gmp").password(password).dbname("postgres");
        Ok(Server {
            config,
            process,
            _folder: folder,
        })
    }

    pub async fn connect(&self) -> Result<Client> {
        let (client, connection): (Client, _) = self.config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    pub async fn stop(mut self) -> Result<()> {
        // `wait` closes standard input first.
        ensure!(
            self.process.wait().await?.success(),
            "postgres did not stop cleanly"
        );
        Ok(())
    }
}

/// The folder with `initdb` and `postgres`: on the `PATH`, or where Debian puts them.
fn find_programs() -> Result<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(debian.map(|version| version.path().join("bin")))
        .find(|folder| folder.join("initdb").exists() && folder.join("postgres").exists())
        .context("PostgreSQL's server is not installed. Install it, with `initdb` on the PATH")
}
