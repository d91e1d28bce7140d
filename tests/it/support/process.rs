//! Programs that a test starts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{wait_for, wait_until};

pub fn tagbridge() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tagbridge"));
    command.env_remove("TAGBRIDGE_CONFIG").env_remove("TAGBRIDGE_LOG");
    command
}

/// A program that `tests/setup` installs.
pub fn peer_tool(name: &str) -> Command {
    let tools = std::env::var_os("TAGBRIDGE_TEST_TOOLS").expect("run the tests through tests/run");
    let installed =
        ["venv/bin", "node/bin", "node_modules/.bin"].map(|folder| Path::new(&tools).join(folder));
    let system = std::env::var_os("PATH").unwrap();
    let path = installed.into_iter().chain(std::env::split_paths(&system)).chain(["/usr/sbin".into()]);
    let mut command = Command::new(name);
    command.env("PATH", std::env::join_paths(path).unwrap()).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

fn peer_script(interpreter: &str, script: &str) -> Command {
    let mut command = peer_tool(interpreter);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers").join(script));
    command
}

/// Runs a script in `tests/peers`.
pub fn python(script: &str) -> Command {
    peer_script("python", script)
}

pub fn node(script: &str) -> Command {
    peer_script("node", script)
}

/// A program that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Ran {
    /// Its stdout, given that it succeeded.
    #[track_caller]
    pub fn passed(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// All that it printed, given that it ended with `code`.
    #[track_caller]
    pub fn failed_with(self, code: i32) -> String {
        let said = self.stdout + &self.stderr;
        assert_eq!(self.code, Some(code), "{said}");
        said
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.passed()).unwrap()
    }
}

/// A running program, killed when dropped. Its stderr goes to a log, which a failing test prints.
pub struct Process {
    pub child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Process {
        command.stderr(File::create(&log).unwrap());
        Process {
            child: command.spawn().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}")),
            log,
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        wait_until(&format!("`{text}` in the log"), || {
            let ended = self.child.try_wait().unwrap();
            let found = self.log().contains(text);
            assert!(found || ended.is_none(), "it ended with {ended:?} before it logged `{text}`");
            found
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Asks it to stop, and waits.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        wait_for("the process to stop", || self.child.try_wait().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", self.log.display(), lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
