//! The guard process: it stops a child of ours, with everything that the child started.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

/// The hidden subcommand that runs [`watch`].
pub const COMMAND: &str = "guard";
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
const TIME_TO_DIE: Duration = Duration::from_secs(3);

/// Once standard input closes, stops every process that has the variable `tag`, and its descendants.
pub fn watch(tag: &str) -> anyhow::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink()).ok();
    let mut tree = ProcessTree { system: System::new()?, tag: format!("{tag}=1"), members: HashSet::new() };
    // All are listed before any is signalled, while the tree is still whole.
    for process in tree.survivors() {
        process.kill_with(Signal::Term).unwrap_or_else(|| process.kill());
    }
    let began = Instant::now();
    while began.elapsed() < TIME_TO_EXIT + TIME_TO_DIE {
        std::thread::sleep(Duration::from_millis(20));
        let survivors = tree.survivors();
        if survivors.is_empty() {
            break;
        }
        for process in survivors.into_iter().filter(|_| began.elapsed() > TIME_TO_EXIT) {
            process.kill();
        }
    }
    Ok(())
}

struct ProcessTree {
    system: System,
    tag: String,
    /// Each has its start time, since process ids get reused.
    members: HashSet<(Pid, u64)>,
}

impl ProcessTree {
    fn survivors(&mut self) -> Vec<&Process> {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::OnlyIfNotSet);
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let key = |process: &Process| (process.pid(), process.start_time());
        let processes = || self.system.processes().values();

        let tagged = processes().filter(|process| process.environ().iter().any(|variable| *variable == *self.tag));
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
