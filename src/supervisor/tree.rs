//! Finding a child with everything that it has started.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::sync::LazyLock;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::util::secrets;

const TAG_PREFIX: &str = "CURSOR_RELAY_CHILD_";

/// The name of a variable that whatever a child starts inherits, even if it leaves the process group.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(String);

impl Tag {
    pub(super) fn new() -> Self {
        Self(format!("{TAG_PREFIX}{}", secrets::random_token()))
    }

    /// Takes a name, or `name=value`.
    pub(super) fn parse(variable: &str) -> Option<Self> {
        variable.split('=').next().filter(|name| name.starts_with(TAG_PREFIX)).map(|name| Self(name.to_owned()))
    }

    pub(super) fn name(&self) -> &str {
        &self.0
    }

    pub(super) fn variable(&self) -> (&str, &str) {
        (&self.0, "1")
    }

    /// Returns the tags of this process and its ancestors, since Codex filters the environment of an MCP server.
    pub(super) fn inherited() -> &'static BTreeSet<Self> {
        static TAGS: LazyLock<BTreeSet<Tag>> = LazyLock::new(|| {
            let variables = std::env::vars_os().map(|(name, _)| name).chain(variables_of_ancestors());
            variables.filter_map(|variable| Tag::parse(variable.to_str()?)).collect()
        });
        &TAGS
    }
}

fn variables_of_ancestors() -> Vec<OsString> {
    let mut variables = Vec::new();
    let Ok(mut system) = System::new() else { return variables };
    let mut next = sysinfo::get_current_pid().ok();
    // Stale parent ids can form a loop on Windows.
    while let Some(pid) = next.filter(|pid| system.process(*pid).is_none()) {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, with_environment());
        variables.extend(system.process(pid).into_iter().flat_map(Process::environ).cloned());
        next = system.process(pid).and_then(Process::parent);
    }
    variables
}

fn with_environment() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::OnlyIfNotSet)
}

/// A process id alone will not do, as ids get reused.
type ProcessKey = (Pid, u64);

fn key(process: &Process) -> ProcessKey {
    (process.pid(), process.start_time())
}

/// The processes that have a tag, and their descendants.
pub struct ProcessTree {
    system: System,
    assignment: String,
    members: HashSet<ProcessKey>,
    first_members: HashSet<ProcessKey>,
}

impl ProcessTree {
    pub fn new(tag: &Tag) -> anyhow::Result<Self> {
        let (name, value) = tag.variable();
        let assignment = format!("{name}={value}");
        let mut tree =
            Self { system: System::new()?, assignment, members: HashSet::new(), first_members: HashSet::new() };
        tree.first_members = tree.living().into_iter().map(key).collect();
        Ok(tree)
    }

    /// Whether a process lives that was started after this was made.
    pub fn has_newcomers(&mut self) -> bool {
        let living: Vec<_> = self.living().into_iter().map(key).collect();
        living.iter().any(|process| !self.first_members.contains(process))
    }

    pub(super) fn living(&mut self) -> Vec<&Process> {
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, with_environment());
        let processes = || self.system.processes().values();

        let tagged =
            processes().filter(|process| process.environ().iter().any(|variable| *variable == *self.assignment));
        self.members.extend(tagged.map(key));
        loop {
            let is_child = |process: &&Process| {
                let parent = process.parent().and_then(|parent| self.system.process(parent));
                parent.is_some_and(|parent| {
                    self.members.contains(&key(parent)) && parent.start_time() <= process.start_time()
                })
            };
            let children: Vec<_> = processes().filter(is_child).map(key).collect();
            let known = self.members.len();
            self.members.extend(children);
            if self.members.len() == known {
                break;
            }
        }
        processes()
            .filter(|process| self.members.contains(&key(process)) && process.status() != ProcessStatus::Zombie)
            .collect()
    }
}
