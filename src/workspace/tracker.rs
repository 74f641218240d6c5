//! Following a workspace while a run lasts: each new state of a file goes into the journal, with when it came about.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};

use super::bounds::Bounds;
use super::evidence::{Change, Contents};
use super::journal::{self, Command, EVENT_DELAY, Edit, Entry, Journal, Observation};
use super::snapshot::{self, Differences, Snapshot};
use super::version::{self, CLOCK_TICK, Stamp, State};
use crate::config::Home;
use crate::util::files::{self, Metadata};
use crate::util::private;
use crate::util::redact::Redactor;

pub struct Tracker {
    pub snapshot: Snapshot,
    pub folder: PathBuf,
    root: PathBuf,
    redactor: Redactor,
    /// A change after this is of no interest, since the run had died.
    cutoff: Option<SystemTime>,
    journal: Mutex<Journal>,
    known: Mutex<HashMap<PathBuf, Known>>,
    /// The last whole scan began at this time. Whoever scans holds the first lock.
    scanning: Mutex<()>,
    scanned_at: Mutex<SystemTime>,
}

/// A file as it was last seen.
struct Known {
    state: State,
    stamp: Option<Stamp>,
    is_settled: bool,
    seen_at: SystemTime,
    /// Its state last became another by this time.
    changed_at: Option<SystemTime>,
}

impl Tracker {
    /// Returns once the starting state is on disk.
    pub fn begin(home: &Home, redactor: Redactor, run_id: &str, root: &Path, bounds: Bounds) -> io::Result<Self> {
        let folder = home.journals().join(run_id);
        private::create_dir(&journal::open_part(&folder))?;
        let journal = Journal::create(&folder, root, bounds.clone())?;
        let snapshot = Snapshot::take(root, home, &redactor, &bounds, &journal::open_part(&folder))?;
        Ok(Self::new(snapshot, folder, redactor, journal))
    }

    /// Takes over from a process that has died, and adds what it had not yet seen.
    pub fn recover(home: &Home, redactor: Redactor, run_id: &str) -> io::Result<Self> {
        let folder = home.journals().join(run_id);
        let journal = Journal::reopen(&folder)?;
        let history = &journal.history;
        let snapshot = Snapshot::load(&history.root, home, &journal::open_part(&folder))?;
        let initial = history.initial.iter().map(|(path, (state, _))| (path, *state, history.began_at));
        let observed = history.observations.iter().flat_map(|(path, all)| all.last().map(|last| (path, last)));
        let known = initial
            .chain(observed.map(|(path, last)| (path, last.state, last.seen_at)))
            .map(|(path, state, seen_at)| (path.clone(), Known::new(state, None, seen_at)))
            .collect();
        let died_at = history.ended_at;
        let tracker =
            Self { cutoff: Some(died_at), known: Mutex::new(known), ..Self::new(snapshot, folder, redactor, journal) };
        tracker.lose_sight(died_at - EVENT_DELAY);
        tracker.scan()?;
        Ok(tracker)
    }

    fn new(snapshot: Snapshot, folder: PathBuf, redactor: Redactor, journal: Journal) -> Self {
        Self {
            snapshot,
            folder,
            root: journal.history.root.clone(),
            redactor,
            cutoff: None,
            known: Mutex::default(),
            scanning: Mutex::default(),
            scanned_at: Mutex::new(journal.history.began_at),
            journal: Mutex::new(journal),
        }
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock()
    }

    /// Takes a last look, once nothing of the run is at work any more.
    pub fn end(&self) -> io::Result<()> {
        self.scan()?;
        self.journal().record(Entry::Ended { at: SystemTime::now() });
        Ok(())
    }

    /// Looks at every file.
    pub fn scan(&self) -> io::Result<()> {
        let _scanning = self.scanning.lock();
        let began = SystemTime::now();
        let Differences { suspects, missing } = self.snapshot.differences()?;
        for path in suspects.keys().map(|relative| self.root.join(relative)) {
            self.observe_with(&path, files::file_or_link, State::Absent);
        }
        let is_unlisted = |path: &&PathBuf| {
            !path.strip_prefix(&self.root).is_ok_and(|relative| suspects.contains_key(relative.as_os_str()))
        };
        let mut unlisted: Vec<PathBuf> = self.known.lock().keys().filter(is_unlisted).cloned().collect();
        unlisted.extend(missing.iter().map(|relative| self.root.join(relative)));
        unlisted.iter().for_each(|path| self.observe(path));
        *self.scanned_at.lock() = began;
        Ok(())
    }

    /// Counts a change that was made before the snapshot as this run's.
    pub fn inherit(&self, change: &Change, contents: &Contents) {
        let path = self.root.join(change.exact_path());
        let mut journal = self.journal();
        let mut keep = |state: State| journal.keep(contents.get(&state.version()?.digest)?);
        let (state, original, content) = (change.after.into(), keep(change.before), keep(change.after.into()));
        let began_at = journal.history.began_at;
        let observation =
            Observation { state, content, unchanged_at: began_at, changed_at: began_at, seen_at: began_at };
        journal.record(Entry::Initial { path: path.clone().into(), state: change.before, content: original });
        journal.record(Entry::Observed { path: path.clone().into(), observation });
        drop(journal);
        self.known.lock().insert(path.clone(), Known::new(state, None, began_at));
        self.observe(&path);
    }

    /// Looks at one file.
    pub fn observe(&self, path: &Path) {
        self.observe_with(path, |path| files::exactly_at(&self.root, path), State::Absent);
    }

    /// Notes that an edit call names this file, and returns the edit's number.
    pub fn begin_edit(&self, path: &Path, is_deletion: bool, began_at: SystemTime) -> usize {
        let mut journal = self.journal();
        let number = journal.history.edits.len();
        journal.record(Entry::Edit { number, edit: Edit { path: path.into(), began_at, ended_at: None } });
        drop(journal);
        // An ignored file may have been deleted before we heard of it.
        let if_gone = if is_deletion { State::Unknown } else { State::Absent };
        self.observe_with(path, |path| files::exactly_at(&self.root, path), if_gone);
        number
    }

    /// Returns whether the file has changed since the edit began.
    pub fn end_edit(&self, number: usize) -> bool {
        let Some(edit) = self.journal().history.edits.get(&number).cloned() else { return false };
        let path = Path::new(&edit.path);
        self.observe(path);
        let changed_at = self.known.lock().get(path).and_then(|known| known.changed_at);
        let has_changed = changed_at.is_some_and(|changed_at| changed_at >= edit.began_at);
        self.journal().record(Entry::Edit { number, edit: Edit { ended_at: Some(SystemTime::now()), ..edit } });
        has_changed
    }

    /// Returns the command's number.
    pub fn begin_command(&self, began_at: SystemTime) -> usize {
        let announced_at = SystemTime::now();
        let command = Command { text: String::new(), began_at, announced_at, ended_at: None, failure: None };
        let mut journal = self.journal();
        let number = journal.history.commands.len();
        journal.record(Entry::Command { number, command });
        number
    }

    /// Notes that events from `since` on may never come. Any change is then in doubt, as it is during a command.
    pub fn lose_sight(&self, since: SystemTime) {
        if !matches!(self.journal().history.bounds, Bounds::NoWrites) {
            self.begin_command(since);
        }
    }

    pub fn update_command(&self, number: usize, change: impl FnOnce(&mut Command)) {
        let mut journal = self.journal();
        if let Some(mut command) = journal.history.commands.get(&number).cloned() {
            change(&mut command);
            journal.record(Entry::Command { number, command });
        }
    }

    /// `if_gone` is what a file was at the start if it is ignored, new to us and not there.
    fn observe_with(&self, path: &Path, look: impl Fn(&Path) -> Option<Metadata>, if_gone: State) {
        let mut all_known = self.known.lock();
        let seen_at = SystemTime::now();
        let metadata = look(path);
        let stamp = metadata.as_ref().map(Stamp::of);
        if let Some(known) = all_known.get_mut(path).filter(|known| known.is_settled && known.stamp == stamp) {
            known.seen_at = seen_at;
            return;
        }
        let read = metadata.as_ref().map(|metadata| snapshot::read_without_secrets(path, metadata, &self.redactor));
        let (state, content) = read.map_or((State::Absent, None), |(version, content)| (State::File(version), content));
        let earlier = match all_known.remove(path) {
            Some(earlier) => earlier,
            None => self.as_it_began(path, metadata.as_ref(), state, content.as_deref(), if_gone),
        };

        let mut known = Known { changed_at: earlier.changed_at, ..Known::new(state, stamp, seen_at) };
        known.is_settled = metadata.as_ref().is_none_or(|metadata| version::is_settled(metadata, seen_at));
        // A file that was only rewritten counts too: another run's journal may know what it held in between.
        if earlier.state != state || earlier.stamp != stamp {
            let unchanged_at = earlier.seen_at.min(seen_at);
            let changed_at =
                self.time_of_change(path, metadata.as_ref(), unchanged_at).map_or(seen_at, |time| time.min(seen_at));
            if self.cutoff.is_some_and(|cutoff| changed_at > cutoff) {
                return;
            }
            if earlier.state != state {
                known.changed_at = Some(changed_at);
            }
            let mut journal = self.journal();
            let content = content.and_then(|content| journal.keep(&content));
            let observation = Observation { state, content, unchanged_at, changed_at, seen_at };
            journal.record(Entry::Observed { path: path.into(), observation });
        }
        all_known.insert(path.to_owned(), known);
    }

    /// Works out how a file was at the start, when it is looked at for the first time.
    fn as_it_began(
        &self,
        path: &Path,
        metadata: Option<&Metadata>,
        now: State,
        content: Option<&[u8]>,
        if_gone: State,
    ) -> Known {
        let scanned_at = *self.scanned_at.lock();
        if let Some((version, stamp)) = self.snapshot.file(path) {
            return Known::new(State::File(version), Some(stamp), scanned_at);
        }
        let mut journal = self.journal();
        let began_at = journal.history.began_at;
        let was_hidden = self.snapshot.hides(path);
        let is_untouched = |metadata: &Metadata| was_hidden && version::last_change(metadata) < began_at;
        let is_new = |metadata: &Metadata| version::birth(metadata) + CLOCK_TICK >= began_at;
        let (state, stamp, content) = match metadata {
            None if was_hidden => (if_gone, None, None),
            None => (State::Absent, None, None),
            Some(metadata) if self.snapshot.had(metadata) => (State::Absent, None, None),
            Some(metadata) if is_untouched(metadata) => (now, Some(Stamp::of(metadata)), content),
            Some(metadata) if is_new(metadata) => (State::Absent, None, None),
            // It has come from out of sight, so undoing its "addition" would destroy it.
            Some(_) => (State::Unknown, None, None),
        };
        let content = content.and_then(|content| journal.keep(content));
        journal.record(Entry::Initial { path: path.into(), state, content });
        Known::new(state, stamp, if was_hidden { began_at } else { scanned_at })
    }

    /// A file that is gone, or was moved along with its folder, has left its time on a folder above it.
    fn time_of_change(&self, path: &Path, metadata: Option<&Metadata>, unchanged_at: SystemTime) -> Option<SystemTime> {
        let folders = path.ancestors().skip(1).filter_map(|folder| Metadata::of(folder).ok());
        let mut times = metadata.cloned().into_iter().chain(folders).map(|metadata| version::last_change(&metadata));
        times.find(|time| *time + CLOCK_TICK >= unchanged_at).map(|time| time.max(unchanged_at))
    }
}

impl Known {
    fn new(state: State, stamp: Option<Stamp>, seen_at: SystemTime) -> Self {
        Self { state, stamp, is_settled: false, seen_at, changed_at: None }
    }
}
