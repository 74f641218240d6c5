//! Bringing changes that were made in one folder into another: all of them, or none.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::changes::Side;
use super::evidence::{Change, ChangeKind, Contents, Evidence};
use super::undo::Reverter;
use super::version::{State, Version};
use crate::config::Home;
use crate::util::files;

/// A change that cannot be brought over, with the reason.
pub type Conflict = (String, String);

pub struct Transfer {
    root: PathBuf,
    /// This is what writing will do to the files under `root`.
    pub evidence: Evidence,
    /// This has the contents from before and after.
    pub contents: Contents,
    /// These files had changed under `root` too.
    pub merged: Vec<String>,
}

impl Transfer {
    /// Works out what each file under `root` is to hold. Nothing is written.
    pub fn plan(root: &Path, changes: &[&Change], contents: &Contents) -> Result<Self, Vec<Conflict>> {
        let mut transfer = Self {
            root: root.to_owned(),
            evidence: Evidence::default(),
            contents: Contents::new(),
            merged: Vec::new(),
        };
        let deleted = changes
            .iter()
            .filter(|change| change.after.is_none())
            .map(|change| root.join(change.exact_path()))
            .collect();
        let mut conflicts = Vec::new();
        for change in changes {
            if let Err(why) = transfer.add(change, contents, &deleted) {
                conflicts.push((change.path.clone(), why.to_owned()));
            }
        }
        if conflicts.is_empty() { Ok(transfer) } else { Err(conflicts) }
    }

    fn add(&mut self, change: &Change, contents: &Contents, deleted: &HashSet<PathBuf>) -> Result<(), &'static str> {
        let path = self.root.join(change.exact_path());
        let side = |state: State| Side {
            state,
            content: state.version().and_then(|version| contents.get(&version.digest).cloned()),
        };
        let (base, wanted) = (side(change.before), side(change.after.into()));
        let current = match files::exactly_at(&self.root, &path).map(|metadata| Version::read(&path, &metadata)) {
            Some((version, content)) => Side { state: State::File(version), content },
            None => Side { state: State::Absent, content: None },
        };
        if current.state == wanted.state {
            return Ok(());
        }
        if [&base, &wanted, &current]
            .iter()
            .any(|side| side.state.version().is_some_and(|version| version.changed_at.is_some()))
        {
            return Err("it is larger than 8 MiB");
        }
        if current.state == State::Absent && !has_room(&self.root, &path, deleted) {
            return Err("a link, a file or a folder is in its way");
        }
        let target = current.with_change(&base, &wanted).ok_or(match (base.state, current.state, wanted.state) {
            (State::Absent, ..) => "both sides have added it",
            (_, State::Absent, _) | (.., State::Absent) => "one side has deleted it, and the other has changed it",
            _ => "both sides have changed it, in ways that do not merge",
        })?;
        if target.state != State::Absent && target.content.is_none() {
            return Err("its content was not kept");
        }
        if target.state == current.state {
            return Ok(());
        }

        self.merged.extend((current.state != base.state).then(|| change.path.clone()));
        for folder in change.exact_path().ancestors().skip(1) {
            let mode = self.root.join(folder).symlink_metadata().ok().filter(|metadata| metadata.is_dir());
            self.evidence.folders.extend(mode.map(|metadata| (files::show(folder), files::mode(&metadata))));
        }
        self.evidence.changes.push(between(change, current.state, target.state));
        for side in [current, target] {
            self.contents.extend(side.state.version().map(|version| version.digest).zip(side.content));
        }
        Ok(())
    }

    /// Writing is an undo of the opposite changes. If one of those fails, the others are undone again.
    pub fn write(&self, home: &Home, saved_in: &Path) -> io::Result<Vec<Conflict>> {
        let opposite = |change: &Change| between(change, change.after.into(), change.before);
        let opposite =
            Evidence { changes: self.evidence.changes.iter().map(opposite).collect(), ..Evidence::default() };
        let revert = |evidence: &Evidence, saved_in: PathBuf| {
            Reverter { root: &self.root, evidence, originals: &self.contents, saved_in }.revert_all(home)
        };
        let failures = revert(&opposite, saved_in.to_owned())?.into_iter().filter(|(_, fate)| !fate.is_as_before());
        let conflicts: Vec<_> = failures.map(|(path, fate)| (path, fate.to_string())).collect();
        if !conflicts.is_empty() {
            revert(&self.evidence, saved_in.with_extension("rolled-back"))?;
        }
        Ok(conflicts)
    }
}

fn between(file: &Change, before: State, after: State) -> Change {
    Change {
        path: file.path.clone(),
        raw_path: file.raw_path.clone(),
        kind: ChangeKind::between(before, after),
        before,
        after: after.version(),
        ..Change::observed()
    }
}

/// Whether a file can be made at this path, once the `deleted` ones are gone.
fn has_room(root: &Path, path: &Path, deleted: &HashSet<PathBuf>) -> bool {
    let above = path.ancestors().skip(1).take_while(|folder| *folder != root);
    let obstacle = above.filter(|folder| folder.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir())).last();
    match obstacle {
        Some(obstacle) => deleted.contains(obstacle),
        None if path.is_dir() => {
            let inside = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
            inside
                .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
                .all(|entry| deleted.contains(entry.path()))
        }
        None => true,
    }
}
