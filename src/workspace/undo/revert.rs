//! Carrying an undo out. Whatever is overwritten or removed is copied first.

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use super::plan::{self, Action, Candidate, Fate, MAY_BE_RENAMED};
use crate::config::Home;
use crate::util::{files, private, secrets};
use crate::workspace::bounds::Bounds;
use crate::workspace::evidence::{Change, Contents, Evidence};
use crate::workspace::journal::{self, Edit, Entry, Journal};
use crate::workspace::version::{CLOCK_TICK, Version};

pub struct Reverter<'a> {
    pub root: &'a Path,
    pub evidence: &'a Evidence,
    pub originals: &'a Contents,
    pub saved_in: PathBuf,
}

impl Reverter<'_> {
    pub fn revert_all(&self, home: &Home) -> io::Result<Vec<(String, Fate)>> {
        self.run(home, &vec![true; self.evidence.changes.len()], true)
    }

    /// Returns what became of each picked file.
    pub fn run(&self, home: &Home, is_picked: &[bool], includes_unattributed: bool) -> io::Result<Vec<(String, Fate)>> {
        let changes = &self.evidence.changes;
        let candidates: Vec<_> =
            changes.iter().zip(is_picked).map(|(change, is_picked)| self.inspect(change, *is_picked)).collect();
        let mut actions = plan::plan(&candidates, includes_unattributed);
        // The journal tells a job that runs beside us that these writes are not its own.
        let journal_id = format!("undo_{}", secrets::random_token());
        let mut journal = Journal::create(&home.journals().join(&journal_id), self.root, Bounds::Open)?;

        let planned = actions.clone();
        // Deleted files come back first, so that a failure cannot leave a renamed one under neither name.
        for (index, change) in changes.iter().enumerate() {
            if change.after.is_none() && self.has_room_for(change) {
                self.carry_out(index, &mut actions, &mut journal);
            }
        }
        let is_refused = |action: &Action| matches!(action, Action::Leave(Fate::Refused(_)));
        for index in plan::last_copies(&candidates, &actions, |index| is_refused(&actions[index])) {
            actions[index] = Action::Leave(Fate::Refused(MAY_BE_RENAMED.to_owned()));
        }
        // An addition may stand where another file or its folder belongs, unless a move has yet to take it from there.
        for index in 0..changes.len() {
            if actions[index] == Action::Remove && !is_source_of_move(index, &actions, &candidates) {
                self.carry_out(index, &mut actions, &mut journal);
            }
        }
        let (moves, others): (Vec<_>, Vec<_>) =
            (0..changes.len()).partition(|index| matches!(actions[*index], Action::MoveBackFrom(_)));
        for index in moves.into_iter().chain(others) {
            self.carry_out(index, &mut actions, &mut journal);
        }
        // Where the new name stood in the old one's way, a failure shows only now.
        for index in plan::last_copies(&candidates, &planned, |index| is_refused(&actions[index])) {
            let path = self.path_of(&changes[index]);
            if planned[index] == Action::Remove
                && !is_refused(&actions[index])
                && announced(&mut journal, &[&path], || self.put_back(&changes[index])).is_ok()
            {
                actions[index] = Action::Leave(Fate::Refused(MAY_BE_RENAMED.to_owned()));
            }
        }
        journal::close(home, &journal_id);

        let fate = |(change, action): (&Change, Action)| match action {
            Action::Leave(fate) => Some((change.path.clone(), fate)),
            _ => None,
        };
        Ok(changes.iter().zip(actions).filter_map(fate).collect())
    }

    fn inspect<'a>(&self, change: &'a Change, is_picked: bool) -> Candidate<'a> {
        let path = self.path_of(change);
        let current = files::exactly_at(self.root, &path).map(|metadata| Version::read(&path, &metadata).0);
        Candidate { change, current, has_original: self.original(change).is_some(), is_picked }
    }

    fn path_of(&self, change: &Change) -> PathBuf {
        self.root.join(change.exact_path())
    }

    fn original(&self, change: &Change) -> Option<(Version, &[u8])> {
        let version = change.before.version()?;
        Some((version, self.originals.get(&version.digest)?))
    }

    /// Whether neither a file nor a link stands at the path or in place of a folder above it.
    fn has_room_for(&self, change: &Change) -> bool {
        let path = self.path_of(change);
        let nearest = path.ancestors().find_map(|above| Some((above, above.symlink_metadata().ok()?)));
        nearest.is_some_and(|(above, metadata)| above != path && metadata.is_dir()) && !files::is_behind_link(&path)
    }

    /// Replaces the action by its result.
    fn carry_out(&self, index: usize, actions: &mut [Action], journal: &mut Journal) {
        let changes = &self.evidence.changes;
        let change = &changes[index];
        let path = self.path_of(change);
        let result = match actions[index] {
            Action::NotPicked | Action::Leave(_) => return,
            _ if files::is_behind_link(&path) => Err(io::Error::other("its folder has become a link")),
            Action::Remove => announced(journal, &[&path], || self.remove(change)),
            Action::Restore => announced(journal, &[&path], || self.restore(change)),
            Action::MoveBackFrom(source) => {
                let moved = announced(journal, &[&path, &self.path_of(&changes[source])], || {
                    self.move_back(&changes[source], change)
                });
                if moved.is_err() {
                    actions[source] = Action::Leave(Fate::Refused(MAY_BE_RENAMED.to_owned()));
                }
                moved
            }
        };
        actions[index] = Action::Leave(match result {
            Ok(()) if change.changed_again => Fate::RevertedWithMore(self.copy_of(change).display().to_string()),
            Ok(()) => Fate::Reverted,
            Err(error) => Fate::Refused(error.to_string()),
        });
    }

    fn remove(&self, change: &Change) -> io::Result<()> {
        // It is gone already if it was moved back.
        if self.save_copy(change)? {
            let path = self.path_of(change);
            files::despite_read_only(&path, || fs::remove_file(&path))?;
        }
        self.remove_emptied_folders(change);
        Ok(())
    }

    /// Writes in one step, and never through a link.
    fn restore(&self, change: &Change) -> io::Result<()> {
        let (version, content) = self.original(change).ok_or(io::ErrorKind::NotFound)?;
        let path = self.path_of(change);
        let replaces = change.after.is_some() && self.save_copy(change)?;
        let folder = self.make_room_for(change)?;
        // Where case is ignored, a file of another name can be in the way.
        if !replaces && path.symlink_metadata().is_ok() {
            return Err(io::Error::other("another file is in its way"));
        }
        let draft = if version.is_link {
            tempfile::Builder::new().make_in(folder, |draft| files::make_link(content, draft))?.into_temp_path()
        } else {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(content)?;
            files::set_mode(draft.path(), version.mode)?;
            draft.into_temp_path()
        };
        files::despite_read_only(&path, || Ok(draft.persist(&path)?))?;
        // On Windows, the draft has lost its mode on the way.
        if version.is_link { Ok(()) } else { files::set_mode(&path, version.mode) }
    }

    fn move_back(&self, source: &Change, target: &Change) -> io::Result<()> {
        let (from, to) = (self.path_of(source), self.path_of(target));
        self.make_room_for(target)?;
        if files::exactly_at(self.root, &to).is_some() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        fs::rename(from, &to)?;
        let version = target.before.version().filter(|version| !version.is_link);
        version.map_or(Ok(()), |version| files::set_mode(&to, version.mode))
    }

    /// Brings back the folders above the file with their modes, and returns the last of them.
    fn make_room_for(&self, change: &Change) -> io::Result<PathBuf> {
        let path = self.path_of(change);
        // This succeeds only for an empty folder that the run put in the file's place.
        fs::remove_dir(&path).ok();
        let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.is_dir()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            if let Some(mode) = self.earlier_mode(folder) {
                files::set_mode(folder, mode)?;
            }
        }
        Ok(path.parent().unwrap_or(self.root).to_owned())
    }

    fn remove_emptied_folders(&self, change: &Change) {
        let path = self.path_of(change);
        let inside =
            path.ancestors().skip(1).take_while(|folder| *folder != self.root && folder.starts_with(self.root));
        for folder in inside.take_while(|folder| self.earlier_mode(folder).is_none()) {
            fs::remove_dir(folder).ok();
        }
    }

    /// Returns `None` for a folder that was not there before the run.
    fn earlier_mode(&self, folder: &Path) -> Option<u32> {
        self.evidence.folders.get(&files::show(folder.strip_prefix(self.root).ok()?)).copied()
    }

    fn copy_of(&self, change: &Change) -> PathBuf {
        let inside = change.exact_path().components().filter(|part| matches!(part, Component::Normal(_)));
        self.saved_in.join(inside.collect::<PathBuf>())
    }

    /// Returns whether there was a file to copy.
    fn save_copy(&self, change: &Change) -> io::Result<bool> {
        let (path, copy) = (self.path_of(change), self.copy_of(change));
        if files::exactly_at(self.root, &path).is_none() {
            return Ok(false);
        }
        private::create_dir(copy.parent().unwrap_or(&copy))?;
        copy_file_or_link(&path, &copy).map(|()| true)
    }

    fn put_back(&self, change: &Change) -> io::Result<()> {
        self.make_room_for(change)?;
        copy_file_or_link(&self.copy_of(change), &self.path_of(change))
    }
}

fn copy_file_or_link(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() { files::make_link(&files::link_target(from)?, to) } else { fs::copy(from, to).map(drop) }
}

fn is_source_of_move(index: usize, actions: &[Action], candidates: &[Candidate]) -> bool {
    // Only a file that was not read, or holds a key, is ever moved back, so nearly always there is none to look for.
    candidates[index].change.lines.is_none() && actions.contains(&Action::MoveBackFrom(index))
}

/// Notes a write in the journal as an edit, before and after it.
fn announced(journal: &mut Journal, paths: &[&Path], write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let (first_number, began_at) = (journal.history.edits.len(), SystemTime::now() - CLOCK_TICK);
    let mut announce = |ended_at| {
        for (number, path) in (first_number..).zip(paths) {
            journal.record(Entry::Edit { number, edit: Edit { path: path.into(), began_at, ended_at } });
        }
    };
    announce(None);
    let result = write();
    announce(Some(SystemTime::now()));
    result
}
