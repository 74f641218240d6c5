//! Working out which files a turn changed, from a snapshot before it and the paths that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::evidence::{self, Before, Change, ChangeKind};
use super::snapshot::{Camera, Movements, Snapshot, Version};
use super::tally::{Findings, Tally};
use crate::types::failure::Result;
use crate::util::files;

pub struct Witness {
    camera: Camera,
    before: Snapshot,
    began: SystemTime,
    /// By absolute path.
    named: BTreeMap<PathBuf, Named>,
}

/// A file that a tool event has named.
struct Named {
    before: Before,
    /// Only for a file that the snapshot lacks.
    content: Option<Vec<u8>>,
    /// As the last tool to name it left it. `None` while that is still at work.
    left: Option<Before>,
}

impl Witness {
    pub fn begin(camera: Camera) -> Result<Self> {
        let before = camera.take()?;
        // Read off the file system's own clock, which runs a tick behind the system's.
        let stamp = tempfile::tempfile_in(camera.home.path()).and_then(|file| file.metadata());
        let began = stamp.map_or_else(|_| SystemTime::now(), |stamp| files::changed_at(&stamp));
        Ok(Self { camera, before, began, named: BTreeMap::new() })
    }

    /// A tool is writing to this absolute path, or has. Returns whether it is known to have changed it.
    pub fn note_write(&mut self, path: &Path, is_deletion: bool, finished: bool) -> bool {
        let now = self.camera.look(path);
        let state = Before::from(now.as_ref().map(|(version, _)| *version));
        let named = self.named.entry(path.to_owned()).or_insert_with(|| {
            let relative = path.strip_prefix(&self.camera.root).ok();
            let is_untouched = path.symlink_metadata().is_ok_and(|metadata| files::changed_at(&metadata) < self.began);
            // If git ignores the file, this is our only chance to see it as it was.
            let (before, content) = match (relative.and_then(|relative| self.before.version(relative)), now) {
                (Some(version), _) => (Before::Was(version), None),
                (None, Some((version, content))) if is_untouched => (Before::Was(version), content),
                _ if relative.is_some_and(|relative| !self.before.hides(relative)) => (Before::Absent, None),
                (None, None) if !is_deletion => (Before::Absent, None),
                (None, _) => (Before::Unknown, None),
            };
            Named { before, content, left: None }
        });
        named.left = finished.then_some(state);
        finished && state != named.before
    }

    /// `is_anothers` picks the paths that a concurrent job answers for.
    pub fn conclude(self, is_anothers: impl Fn(&Path) -> bool) -> Result<Findings> {
        let (root, Movements { touched, vanished }) = (&self.camera.root, self.camera.movements_since(&self.before)?);
        let touched = touched.into_iter().map(|relative| root.join(relative));
        let paths: BTreeSet<PathBuf> =
            touched.filter(|path| !is_anothers(path)).chain(self.named.keys().cloned()).collect();

        let mut tally = Tally::new();
        for path in paths {
            let (relative, named) = (path.strip_prefix(root).unwrap_or(&path), self.named.get(&path));
            // Looked at directly, since a file that is ignored by now is not deleted.
            let (version, content) =
                self.camera.look(&path).map_or((None, None), |(version, content)| (Some(version), content));
            let (is_new, written_at) = self.times_of(&path);
            let before = match (self.before.version(relative), named) {
                (Some(earlier), _) => Before::Was(earlier),
                (None, Some(named)) if named.before != Before::Absent => named.before,
                // A file that has merely come into sight is not new, and undoing its "addition" would destroy it.
                _ if is_new && !self.before.hides(relative)
                    || version.is_none_or(|now| vanished.contains(&now.digest)) =>
                {
                    Before::Absent
                }
                (None, Some(_)) if is_new => Before::Absent,
                _ if self.before.hides(relative) && written_at < self.began => continue,
                _ => Before::Unknown,
            };
            tally.findings.writes.push(written_at);
            if before == version.into() {
                continue;
            }
            // A call that changed nothing, such as one that a rule denied, is no evidence.
            let left = named.map(|named| named.left).filter(|left| *left != Some(before));
            let change = Change {
                path: evidence::shown(root, &path),
                raw_path: relative.to_str().is_none().then(|| relative.into()),
                kind: kind(before, version, is_new || !self.before.hides(relative)),
                observed: left.is_some(),
                changed_again: left.flatten().is_some_and(|left| left != version.into()),
                before,
                after: version,
                lines: None,
                diff: None,
            };
            tally.add(change, self.before.content(relative).or_else(|| named?.content.clone()), content);
        }
        Ok(tally.findings)
    }

    /// Whether it may have been born during the turn, and when it was last written.
    /// For one that is gone, its folder tells.
    fn times_of(&self, path: &Path) -> (bool, SystemTime) {
        let Some(metadata) = path.ancestors().find_map(|nearest| nearest.symlink_metadata().ok()) else {
            return (true, self.began);
        };
        let written_at = files::changed_at(&metadata);
        (metadata.created().unwrap_or(written_at) >= self.began, written_at)
    }
}

fn kind(before: Before, after: Option<Version>, is_new_here: bool) -> ChangeKind {
    match (before, after) {
        (_, None) => ChangeKind::Deleted,
        (Before::Absent, _) => ChangeKind::Added,
        (Before::Unknown, _) if is_new_here => ChangeKind::Added,
        _ => ChangeKind::Modified,
    }
}
