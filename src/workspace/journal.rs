//! The facts of one run, written down as they become known, so that any later process can finish its evidence.
//!
//! A journal is a folder with a log of JSON lines, the contents that the log refers to, and the starting snapshot. The
//! log's modification time is the run's heartbeat. Runs that overlap read each other's logs, so a closed journal stays
//! until none is open that began before its end.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use super::pack::{Pack, Place};
use super::version::State;
use crate::config::Home;
use crate::util::private;

pub const HEARTBEAT_EVERY: Duration = Duration::from_millis(100);
/// An event can be this late even when we keep up.
pub const EVENT_DELAY: Duration = Duration::from_millis(500);
/// A call that was under way when its run died may have gone on this long after the last heartbeat.
const LIFE_AFTER_HEARTBEAT: Duration = Duration::from_millis(150);
const MAX_CONTENTS_BYTES: u64 = 256 * 1024 * 1024;

const LOG: &str = "log";
const CONTENTS: &str = "contents";
/// This folder exists until the run's evidence is in the database.
const OPEN: &str = "open";

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// This is the first entry.
    Began {
        root: PathBuf,
        bounds: Bounds,
        at: SystemTime,
    },
    /// This is how a file was at the start, whatever the snapshot says. The first such entry counts.
    Initial {
        path: OsString,
        state: State,
        content: Option<Place>,
    },
    Observed {
        path: OsString,
        observation: Observation,
    },
    /// A later entry with the same number replaces this one, as it does for a command.
    Edit {
        number: usize,
        edit: Edit,
    },
    Command {
        number: usize,
        command: Command,
    },
    Ended {
        at: SystemTime,
    },
}

/// A file was found to have been written or removed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Observation {
    pub state: State,
    pub content: Option<Place>,
    /// The file was last known to be as before at this time.
    pub unchanged_at: SystemTime,
    /// Its last change was no later than this.
    pub changed_at: SystemTime,
    pub seen_at: SystemTime,
}

/// One of the agent's edit or delete calls named this file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: OsString,
    /// This is before its first event, since events arrive late.
    pub began_at: SystemTime,
    pub ended_at: Option<SystemTime>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    pub text: String,
    /// This is before its first event, since events arrive late.
    pub began_at: SystemTime,
    /// Its first event came at this time.
    pub announced_at: SystemTime,
    /// Its last descendant had exited by this time.
    pub ended_at: Option<SystemTime>,
    /// This has the exit code and the end of the output, if Cursor reported a failure.
    pub failure: Option<(i64, String)>,
}

/// All that a log says. Its paths are absolute.
pub struct History {
    pub root: PathBuf,
    pub bounds: Bounds,
    pub began_at: SystemTime,
    /// Nothing after this is the run's.
    pub ended_at: SystemTime,
    pub initial: HashMap<PathBuf, (State, Option<Place>)>,
    pub observations: BTreeMap<PathBuf, Vec<Observation>>,
    pub edits: BTreeMap<usize, Edit>,
    pub commands: BTreeMap<usize, Command>,
    pub contents: Pack,
}

pub struct Journal {
    pub history: History,
    log: File,
}

impl Journal {
    pub fn create(folder: &Path, root: &Path, bounds: Bounds) -> io::Result<Self> {
        private::create_dir(folder)?;
        private::open(&folder.join(LOG))?;
        let (root, at) = (root.to_owned(), SystemTime::now());
        let history = History::new(root.clone(), bounds.clone(), at, Pack::open(&folder.join(CONTENTS))?);
        let mut journal = Self { history, log: File::options().append(true).open(folder.join(LOG))? };
        journal.write(&Entry::Began { root, bounds, at })?;
        Ok(journal)
    }

    /// Takes over the journal of a run whose process has died, and fixes the time of its end.
    pub fn reopen(folder: &Path) -> io::Result<Self> {
        let history = History::read(folder)?;
        let mut journal = Self { history, log: File::options().append(true).open(folder.join(LOG))? };
        journal.record(Entry::Ended { at: journal.history.ended_at });
        Ok(journal)
    }

    /// If the disk is full, the entry still counts for as long as this process lives.
    pub fn record(&mut self, entry: Entry) {
        self.write(&entry).ok();
        self.history.apply(entry);
    }

    pub fn keep(&mut self, content: &[u8]) -> Option<Place> {
        self.history.contents.append(content, MAX_CONTENTS_BYTES).ok().flatten()
    }

    pub fn beat(&self) {
        self.log.set_modified(SystemTime::now()).ok();
    }

    /// The line break goes first, so that a torn entry cannot spoil the next one.
    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        self.log.write_all(format!("\n{}", serde_json::to_string(entry)?).as_bytes())
    }
}

impl History {
    pub fn new(root: PathBuf, bounds: Bounds, began_at: SystemTime, contents: Pack) -> Self {
        Self {
            root,
            bounds,
            began_at,
            ended_at: began_at,
            initial: HashMap::new(),
            observations: BTreeMap::new(),
            edits: BTreeMap::new(),
            commands: BTreeMap::new(),
            contents,
        }
    }

    fn read(folder: &Path) -> io::Result<Self> {
        let log = File::open(folder.join(LOG))?;
        let heartbeat = log.metadata()?.modified()?;
        let lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
        let mut entries = lines.filter_map(|line| serde_json::from_slice(&line).ok());
        let Some(Entry::Began { root, bounds, at }) = entries.next() else {
            return Err(io::Error::other("its journal has no beginning"));
        };
        let mut history = Self::new(root, bounds, at, Pack::open(&folder.join(CONTENTS))?);
        let mut has_ended = false;
        for entry in entries {
            has_ended |= matches!(entry, Entry::Ended { .. });
            history.apply(entry);
        }
        if !has_ended {
            let has_open_call = history.edits.values().any(|edit| edit.ended_at.is_none())
                || history.commands.values().any(|command| command.ended_at.is_none());
            history.ended_at = if has_open_call { heartbeat + LIFE_AFTER_HEARTBEAT } else { heartbeat };
        }
        Ok(history)
    }

    /// Reads the journals of the other runs, and undos, that worked on the same files meanwhile.
    pub fn neighbours(&self, our_folder: &Path) -> Vec<Self> {
        let is_recent = |folder: &PathBuf| modified(&folder.join(LOG)).is_some_and(|beat| beat >= self.began_at);
        let folders = our_folder.parent().into_iter().flat_map(folders_in);
        let others = folders.filter(|folder| folder != our_folder && is_recent(folder));
        let shares_files = |other: &Self| other.root.starts_with(&self.root) || self.root.starts_with(&other.root);
        others.filter_map(|folder| Self::read(&folder).ok()).filter(shares_files).collect()
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Began { .. } => {}
            Entry::Initial { path, state, content } => {
                self.initial.entry(path.into()).or_insert((state, content));
            }
            Entry::Observed { path, observation } => {
                self.observations.entry(path.into()).or_default().push(observation)
            }
            Entry::Edit { number, edit } => {
                self.edits.insert(number, edit);
            }
            Entry::Command { number, command } => {
                self.commands.insert(number, command);
            }
            Entry::Ended { at } => self.ended_at = at,
        }
    }

    /// Whether one of its commands was running at any time in this span.
    pub fn ran_command(&self, span: &RangeInclusive<SystemTime>) -> bool {
        let overlaps = |command: &Command| {
            command.began_at <= *span.end() && *span.start() <= command.ended_at.unwrap_or(self.ended_at)
        };
        self.commands.values().any(overlaps)
    }
}

/// Returns the folder for what is needed only until the run's evidence is in the database.
pub fn open_part(folder: &Path) -> PathBuf {
    folder.join(OPEN)
}

/// Returns the ids of the runs whose journals have not been closed.
pub fn open_ids(home: &Home) -> Vec<String> {
    let open = folders_in(&home.journals()).filter(|folder| open_part(folder).exists());
    open.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
}

/// Closes a run's journal, and removes the closed ones that no open one can need.
pub fn close(home: &Home, id: &str) {
    fs::remove_dir_all(open_part(&home.journals().join(id))).ok();
    let (open, closed): (Vec<_>, Vec<_>) = folders_in(&home.journals()).partition(|folder| open_part(folder).exists());
    // A journal's own folder is not modified after its first moments.
    let first_start = open.iter().filter_map(|folder| modified(folder)).min();
    for folder in closed {
        if modified(&folder.join(LOG)).is_some_and(|end| first_start.is_none_or(|start| end < start)) {
            fs::remove_dir_all(folder).ok();
        }
    }
}

fn folders_in(all: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
