//! A scratch user: an own home, an own environment, and a mock for Cursor's address.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use tokio::process::Command;

use super::cloud::MockCloud;
use super::process::Process;
use super::{CURSOR_KEY, RELAY_KEY, eventually};

pub const BINARY: &str = env!("CARGO_BIN_EXE_cursor-relay");

const QUIET_CODEX: &str =
    "check_for_update_on_startup = false\napproval_policy = \"never\"\n\n[analytics]\nenabled = false\n";

pub struct Sandbox {
    pub cloud: MockCloud,
    pub env: BTreeMap<String, String>,
    root: tempfile::TempDir,
}

pub struct Ran {
    pub ok: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub async fn new() -> Self {
        Self::below(&std::env::temp_dir()).await
    }

    /// Cursor's sandbox can write anywhere in the temporary folders, so a test of it has to lie elsewhere.
    pub async fn outside_temporary_folders() -> Self {
        let places = [PathBuf::from(env!("CARGO_TARGET_TMPDIR")), std::env::home_dir().unwrap()];
        Self::below(places.iter().find(|place| !place.starts_with("/tmp") && !place.starts_with("/var/tmp")).unwrap())
            .await
    }

    async fn below(folder: &Path) -> Self {
        let root = tempfile::tempdir_in(folder).unwrap();
        let mut sandbox = Self { cloud: MockCloud::start().await, env: BTreeMap::new(), root };
        for folder in ["home/.codex", "tmp", "cwd", "project"] {
            std::fs::create_dir_all(sandbox.path(folder)).unwrap();
        }
        sandbox.write("home/.codex/config.toml", QUIET_CODEX);
        let path = |name: &str| sandbox.path(name).display().to_string();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", path("home")),
            ("TMPDIR", path("tmp")),
            ("CURSOR_BACKEND_URL", sandbox.cloud.url.clone()),
            ("CURSOR_SDK_BRIDGE_BIN", path("no-bridge")),
            ("CURSOR_AGENT_COMMAND", path("no-agent")),
            ("CURSOR_API_KEY", CURSOR_KEY.into()),
            ("CURSOR_RELAY_API_KEY", RELAY_KEY.into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ];
        sandbox.env.extend(env.map(|(name, value)| (name.to_owned(), value)));
        sandbox
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn with_first_on_path(self, relative: &str) -> Self {
        let path = format!("{}:{}", self.path(relative).display(), self.env["PATH"]);
        self.with("PATH", path)
    }

    pub fn with_real_clients(self) -> Self {
        let path = format!("{}:{}", tool("tests/node_modules/.bin").display(), self.env["PATH"]);
        self.with("PATH", path)
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// An executable shell script; returns its path.
    pub fn script(&self, relative: &str, body: &str) -> String {
        // Written by another process: a file that any thread of ours has open for writing cannot be run.
        let path = self.path(relative).display().to_string();
        let write = ["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\" && chmod +x \"$0\"", &path, body];
        assert!(std::process::Command::new("sh").args(write).status().unwrap().success());
        path
    }

    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(relative)).unwrap_or_default()).into_owned()
    }

    /// Every file below a folder, run together, to search for what must not be stored.
    pub fn everything_in(&self, relative: &str) -> String {
        let contents = files_in(&self.path(relative)).into_iter().filter_map(|file| std::fs::read(file).ok());
        String::from_utf8_lossy(&contents.collect::<Vec<_>>().concat()).into_owned()
    }

    pub async fn database(&self) -> sqlx::SqliteConnection {
        <sqlx::SqliteConnection as sqlx::Connection>::connect(
            self.path("home/.cursor-relay/relay.db").to_str().unwrap(),
        )
        .await
        .unwrap()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.path("cwd")).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub async fn relay(&self, args: &[&str]) -> Ran {
        run(self.command(BINARY).args(args)).await
    }

    /// Returns what `status --json` says of a gateway that runs.
    pub async fn status(&self) -> serde_json::Value {
        self.relay(&["status", "--json"]).await.success().parse().unwrap()
    }

    /// Prepares a Responses request to whichever gateway runs.
    pub async fn post_to_gateway(&self, body: &serde_json::Value) -> reqwest::RequestBuilder {
        let url = format!("{}/v1/responses", self.status().await["url"].as_str().unwrap());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        http.post(url).bearer_auth(RELAY_KEY).json(body)
    }

    /// Runs a script in the project folder, as the user.
    pub async fn shell(&self, script: &str) -> String {
        let identity = ["GIT_AUTHOR", "GIT_COMMITTER"]
            .into_iter()
            .flat_map(|role| [(format!("{role}_NAME"), "test"), (format!("{role}_EMAIL"), "test@example.com")]);
        run(self.command("sh").args(["-ec", script]).envs(identity).current_dir(self.path("project"))).await.success()
    }

    /// `job` is any reply that names one.
    pub async fn undo(&self, job: &serde_json::Value, arguments: &[&str]) -> Ran {
        self.relay(&[&["undo", job["job_id"].as_str().unwrap()], arguments].concat()).await
    }

    /// Runs the command line in the project folder.
    pub async fn in_project(&self, arguments: &[&str]) -> Ran {
        run(self.command(BINARY).args(arguments).current_dir(self.path("project"))).await
    }

    pub async fn until_exists(&self, relative: &str) {
        eventually(relative, async || self.path(relative).exists()).await;
    }

    /// `codex exec` in the project folder, with none of our variables.
    pub fn codex(&self, args: &[&str]) -> Command {
        let mut command = self.command(tool("tests/node_modules/.bin/codex"));
        for name in self.env.keys().filter(|name| name.starts_with("CURSOR_") && *name != "CURSOR_BACKEND_URL") {
            command.env_remove(name);
        }
        command
            .args(["exec", "--strict-config", "--skip-git-repo-check", "-s", "workspace-write", "--json"])
            .args(args);
        command.current_dir(self.path("project"));
        command
    }

    pub fn python(&self, program: &str) -> Command {
        let mut command = self.command(tool("target/tools/venv/bin/python"));
        command.arg(tool(&format!("tests/programs/{program}")));
        command
    }

    /// The command lines of the living processes that mention this sandbox, in those or in their environment.
    pub fn processes(&self) -> Vec<String> {
        self.processes_with_ids().into_iter().map(|(_, command)| command).collect()
    }

    pub fn job_processes(&self) -> Vec<Process> {
        self.processes_running(" run-job ")
    }

    pub fn background_gateways(&self) -> Vec<Process> {
        self.processes_running(" run-gateway")
    }

    fn processes_running(&self, words: &str) -> Vec<Process> {
        let found = self.processes_with_ids().into_iter().filter(|(_, command)| command.contains(words));
        found.map(|(process, _)| process).collect()
    }

    /// Kills all at once, as a power cut would. That includes the guards, whose environment is empty.
    pub async fn kill_everything(&self) {
        let found = self.processes_with_ids().into_iter().map(|(process, _)| process);
        let all: Vec<_> = found.flat_map(|process| [process.descendants(), vec![process]].concat()).collect();
        for signal in ["-STOP", "-KILL"] {
            let ids = all.iter().map(|process| process.0.to_string());
            run(Command::new("sh").args(["-c", "kill \"$0\" \"$@\"", signal]).args(ids)).await;
        }
        eventually("their end", async || self.processes().is_empty()).await;
    }

    fn processes_with_ids(&self) -> Vec<(Process, String)> {
        use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
        let mut system = System::new().unwrap();
        system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            ProcessRefreshKind::everything().without_tasks(),
        );
        let root = self.root.path().display().to_string();
        let is_ours = |process: &&sysinfo::Process| {
            let mut words = process.environ().iter().chain(process.cmd());
            process.status() != ProcessStatus::Zombie && words.any(|word| word.to_string_lossy().contains(&root))
        };
        system
            .processes()
            .values()
            .filter(is_ours)
            .map(|process| (Process(process.pid().as_u32()), process.cmd().join(" ".as_ref()).to_string_lossy().into()))
            .collect()
    }
}

/// Returns a port for a test that has to name it in advance. It lies below those that the system hands out.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.into_iter().find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.flat_map(|entry| if entry.path().is_dir() { files_in(&entry.path()) } else { vec![entry.path()] }).collect()
}

/// A file of the checkout, or one that `scripts/test` installs there.
pub fn tool(relative: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(relative);
    assert!(path.exists(), "{relative} is missing: run scripts/test, which installs it");
    path
}

pub async fn run(command: &mut Command) -> Ran {
    let output = tokio::time::timeout(Duration::from_secs(240), command.output()).await.expect("it hangs").unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { ok: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A job and a gateway in the background go on when their starter has gone, and must not outlive their test.
impl Drop for Sandbox {
    fn drop(&mut self) {
        for Process(id) in self.processes_running(" run-") {
            std::process::Command::new("sh").args(["-c", &format!("kill {id} 2>/dev/null")]).status().unwrap();
        }
    }
}

impl Ran {
    /// Returns what it printed.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.ok, "it failed:\n{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Returns all that it printed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.ok, "it succeeded:\n{}", self.stdout);
        self.stdout + &self.stderr
    }
}
