//! Child processes that never outlive us, not even when we are killed.
//!
//! Each child gets a [`guard`]: a second copy of this program that waits for its standard input to
//! close. That happens when we let go of the child, and also when we die.

pub mod guard;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::process::{Child, Command};

use crate::config::Setting;
use crate::util::redact::Redactor;
use crate::util::secrets;

const TAG_PREFIX: &str = "CURSOR_RELAY_CHILD_";

/// The path is looked up once: on Linux the answer is useless after an upgrade has replaced the file.
pub fn this_program() -> io::Result<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    PATH.as_deref().ok_or_else(|| io::Error::other("cannot find this program's own file"))
}

pub struct Supervised {
    pub child: Child,
    guard: Child,
}

/// A command with our environment, less every variable that holds one of our secrets.
pub fn command(program: impl AsRef<OsStr>, redactor: &Redactor) -> Command {
    let mut command = detached(program);
    for (name, value) in std::env::vars_os() {
        if Setting::KEYS.iter().any(|key| name == key.name()) || redactor.finds_secret_in(value.as_encoded_bytes()) {
            command.env_remove(name);
        }
    }
    command
}

impl Supervised {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // Whatever the child starts inherits this variable, even if it leaves the process group.
        let tag = format!("{TAG_PREFIX}{}", secrets::random_token());
        let mut guard = detached(this_program()?);
        guard
            .args([guard::COMMAND, &tag])
            .env_clear()
            .envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
        let guard = guard.stdin(Stdio::piped()).spawn()?;
        Ok(Self { child: command.env(tag, "1").spawn()?, guard })
    }

    /// Returns when the child and all that it started are gone. Dropping does the same without waiting.
    pub async fn stop(mut self) {
        // `wait` closes the guard's input first.
        self.guard.wait().await.ok();
        self.child.kill().await.ok();
    }
}

/// How many supervised children this process descends from.
///
/// Their tags are looked for in our ancestors too, since Codex filters the environment of an MCP server.
pub fn depth() -> usize {
    let mut variables: Vec<_> = std::env::vars_os().map(|(name, _)| name).collect();
    if let Ok(mut system) = System::new() {
        let mut next = sysinfo::get_current_pid().ok();
        // Stale parent ids can form a loop on Windows.
        while let Some(pid) = next.filter(|pid| system.process(*pid).is_none()) {
            let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
            variables.extend(system.process(pid).into_iter().flat_map(|process| process.environ()).cloned());
            next = system.process(pid).and_then(|process| process.parent());
        }
    }
    let tags = variables.iter().filter_map(|variable| variable.to_str()?.strip_prefix(TAG_PREFIX)?.split('=').next());
    tags.collect::<HashSet<_>>().len()
}

/// The child gets a process group of its own, so that Ctrl-C reaches only us and we can stop things in order.
fn detached(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Listens from this call on; the future ends when we are asked to stop.
///
/// A closed terminal counts only with `on_hang_up`, since listening for that would defeat `nohup`.
pub fn stop_signal(on_hang_up: bool) -> io::Result<impl Future<Output = ()> + use<>> {
    #[cfg(unix)]
    let [mut first, mut second, mut third] = {
        use tokio::signal::unix::{SignalKind, signal};
        let third = if on_hang_up { SignalKind::hangup() } else { SignalKind::quit() };
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(third)?]
    };
    #[cfg(windows)]
    let (mut first, mut second, mut third) = {
        use tokio::signal::windows;
        // Windows ends the process after a closed console in any case.
        let _ = on_hang_up;
        (windows::ctrl_c()?, windows::ctrl_break()?, windows::ctrl_close()?)
    };
    Ok(async move {
        tokio::select! {
            _ = first.recv() => {}
            _ = second.recv() => {}
            _ = third.recv() => {}
        }
    })
}
