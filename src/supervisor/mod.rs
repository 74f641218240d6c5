//! Child processes that never outlive us, not even when we are killed, and the one kind that does: a job's.
//!
//! Each child gets a [`guard`]: a second copy of this program that waits for its standard input to
//! close. That happens when we let go of the child, and also when we die.

mod environment;
pub mod guard;
mod tree;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use tokio::process::{Child, Command};

pub use environment::hidden_variables;
pub use tree::{ProcessTree, Tag};

/// This has to be called first, before any other thread can start a child.
pub fn prepare() {
    this_program().ok();
    #[cfg(windows)]
    crate::util::files::win32::keep_handles_from_children();
}

/// The path is looked up once, at start-up: on Linux the answer is useless after an upgrade has replaced the file.
pub fn this_program() -> io::Result<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    PATH.as_deref().ok_or_else(|| io::Error::other("cannot find this program's own file"))
}

pub struct Supervised {
    pub child: Child,
    pub tag: Tag,
    guard: Child,
}

/// Returns a command with our environment, less the `hidden` variables.
///
/// It gets a process group of its own, so that Ctrl-C reaches only us and we can stop things in order.
pub fn command(program: impl AsRef<OsStr>, hidden: &[OsString]) -> Command {
    let mut command = quiet_command(program, hidden);
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
    command
}

/// Starts this program again, to outlive us and our host. It has to call [`leave_session`] first.
pub fn spawn_independent(arguments: &[&str], hidden: &[OsString]) -> io::Result<Child> {
    let mut command = quiet_command(this_program()?, hidden);
    // It will have no ancestors to read its depth from.
    command.envs(Tag::inherited().iter().map(Tag::variable));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(windows)]
    {
        const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x100_0000;
        let flags = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
        // Codex forbids the breakaway, and then the child ends with it.
        command
            .creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB)
            .spawn()
            .or_else(|_| command.creation_flags(flags).spawn())
    }
    #[cfg(unix)]
    command.spawn()
}

/// Takes this process out of reach of the signals that a host or a terminal sends to its own.
pub fn leave_session() -> io::Result<()> {
    #[cfg(unix)]
    rustix::process::setsid()?;
    Ok(())
}

#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
#[cfg(windows)]
const CREATE_NO_WINDOW: u32 = 0x800_0000;

fn quiet_command(program: impl AsRef<OsStr>, hidden: &[OsString]) -> Command {
    let mut command = Command::new(program);
    for name in hidden {
        command.env_remove(name);
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Supervised {
    pub fn spawn(child: &mut Command) -> io::Result<Self> {
        let tag = Tag::new();
        let mut guard = command(this_program()?, &[]);
        guard.args([guard::COMMAND, tag.name()]).stdin(Stdio::piped());
        guard.env_clear().envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
        let guard = guard.spawn()?;
        Ok(Self { child: child.envs([tag.variable()]).spawn()?, tag, guard })
    }

    /// Returns when the child and all that it started are gone. Dropping does the same without waiting.
    pub async fn stop(mut self) {
        // `wait` closes the guard's input first.
        self.guard.wait().await.ok();
        self.child.kill().await.ok();
    }
}

/// Returns how many supervised children this process descends from.
pub fn depth() -> usize {
    Tag::inherited().len()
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
