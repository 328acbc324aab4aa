//! A project in a temporary folder, with a registry and a gmp so small that they build at once.
//! Each runtime is one constant that says its name.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

const PRINT_RUNTIME: &str = r#"fn main() {
    tokio::start();
    println!("on {} with {:?}", tokio::NAME, std::env::args().skip(1).collect::<Vec<_>>());
}"#;

/// `install` knows the real one by this variable.
const GMP: &str = r#"pub const NAME: &str = "gmp";
pub fn start() { let _ = std::env::var_os(std::hint::black_box("GMP_DEBUG")); }"#;

pub struct Sandbox {
    _folder: TempDir,
    root: PathBuf,
}

pub struct Outcome {
    pub code: Option<i32>,
    /// Standard output and standard error together.
    pub text: String,
}

impl Sandbox {
    /// Holds `app`, which prints its runtime and its arguments, and needs tokio 1.40 or later.
    pub fn new() -> Sandbox {
        let folder = TempDir::new().unwrap();
        let root = folder
            .path()
            .canonicalize()
            .unwrap()
            .join("with \"odd\" spaces");
        let sandbox = Sandbox {
            _folder: folder,
            root,
        };
        sandbox.write(
            ".cargo/config.toml",
            "[source.crates-io]\nreplace-with = 'local'\n[source.local]\ndirectory = 'registry'\n\
             [net]\noffline = true\n",
        );
        sandbox.publish_tokio("1.40.0");

        let shim: toml::Table = include_str!("../../shim/manifest.toml").parse().unwrap();
        let features = shim["features"].as_table().unwrap().keys();
        let features = features.map(String::as_str).chain(["stacks"]);
        let features: String = features.map(|name| format!("{name} = []\n")).collect();
        sandbox.package("gmp", "gmp", "0.1.0", &format!("[features]\n{features}"));
        sandbox.write("gmp/src/lib.rs", GMP);

        for file in [
            "tokio-shim/Cargo.toml",
            "tokio-shim/src/lib.rs",
            "gmp-guard/Cargo.toml",
            "gmp-guard/fitted/Cargo.toml",
            "gmp-guard/src/lib.rs",
        ] {
            let real = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
            sandbox.write(
                &format!("gmp/crates/{file}"),
                &fs::read_to_string(real).unwrap(),
            );
        }

        sandbox.app("tokio = '1.40'");
        sandbox.write("app/src/main.rs", PRINT_RUNTIME);
        sandbox
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn package(&self, folder: &str, name: &str, version: &str, rest: &str) {
        self.write(
            &format!("{folder}/Cargo.toml"),
            &format!(
                "[package]\nname = '{name}'\nversion = '{version}'\nedition = '2021'\n{rest}\n"
            ),
        );
    }

    pub fn app(&self, dependencies: &str) {
        self.package(
            "app",
            "app",
            "0.1.0",
            &format!("[dependencies]\n{dependencies}"),
        );
    }

    pub fn publish(&self, name: &str, version: &str, rest: &str, library: &str) {
        let folder = format!("registry/{name}-{version}");
        self.package(&folder, name, version, rest);
        self.write(&format!("{folder}/src/lib.rs"), library);
        self.write(&format!("{folder}/.cargo-checksum.json"), r#"{"files":{}}"#);
    }

    pub fn publish_tokio(&self, version: &str) {
        let library = r#"pub const NAME: &str = "tokio"; pub fn start() {}"#;
        self.publish("tokio", version, "", library);
    }

    pub fn command(&self, program: &str, folder: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(folder))
            .env("CARGO", env!("CARGO"));
        for name in [
            "CARGO_TARGET_DIR",
            "CARGO_BUILD_TARGET_DIR",
            "RUSTFLAGS",
            "CARGO_ENCODED_RUSTFLAGS",
        ] {
            command.env_remove(name);
        }
        command
    }

    pub fn lock(&self) {
        self.cargo(&["generate-lockfile"]).succeeds_with(&[]);
    }

    /// Runs plain Cargo in `app`.
    pub fn cargo(&self, arguments: &[&str]) -> Outcome {
        self.outcome(self.command(env!("CARGO"), "app").args(arguments))
    }

    /// Runs git in `gmp`.
    pub fn git(&self, arguments: &[&str]) {
        let identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ];
        self.outcome(self.command("git", "gmp").args(identity).args(arguments))
            .succeeds_with(&[]);
    }

    /// `cargo gmp` with exactly these arguments.
    pub fn bare(&self, folder: &str, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_cargo-gmp"), folder);
        command.arg("gmp").args(arguments);
        command
    }

    /// `cargo gmp`, told to use the sandbox's gmp.
    pub fn cargo_gmp(&self, folder: &str, arguments: &[&str]) -> Command {
        let mut command = self.bare(folder, &arguments[..1]);
        command
            .arg("--gmp")
            .arg(self.path("gmp"))
            .args(&arguments[1..]);
        command
    }

    pub fn start(&self, command: &mut Command) -> Child {
        let output = File::create(self.path("output")).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output);
        command.spawn().unwrap()
    }

    pub fn finish(&self, mut child: Child) -> Outcome {
        let Some(status) = eventually(|| child.try_wait().unwrap()) else {
            child.kill().unwrap();
            panic!("the command hangs:\n{}", self.read("output"));
        };
        Outcome {
            code: status.code(),
            text: self.read("output"),
        }
    }

    pub fn outcome(&self, command: &mut Command) -> Outcome {
        self.finish(self.start(command))
    }

    /// Runs `cargo gmp` in `app`.
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.outcome(&mut self.cargo_gmp("app", arguments))
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeds_with(self, phrases: &[&str]) -> Outcome {
        self.has(0, phrases)
    }

    #[track_caller]
    pub fn fails_with(self, phrases: &[&str]) -> Outcome {
        self.has(1, phrases)
    }

    #[track_caller]
    pub fn has(self, code: i32, phrases: &[&str]) -> Outcome {
        assert_eq!(self.code, Some(code), "{}", self.text);
        for phrase in phrases {
            assert!(
                self.text.contains(phrase),
                "no {phrase:?} in:\n{}",
                self.text
            );
        }
        self
    }
}

/// Looks until `look` finds something, or for so long that only a hang gets there.
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(600) {
        if let Some(found) = look() {
            return Some(found);
        }
        thread::sleep(Duration::from_millis(20));
    }
    None
}
