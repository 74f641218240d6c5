//! Working out which files a turn changed, from a snapshot before it and the paths that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use similar::{ChangeTag, TextDiff};

use super::evidence::{self, Before, Change, ChangeKind, Lines};
use super::snapshot::{self, Camera, Digest, Snapshot, Version};
use crate::failure::Result;
use crate::files;

/// Of one turn. Beyond these a change is still listed, without its diff or its original.
const DIFF_BYTES: usize = 1024 * 1024;
const ORIGINAL_BYTES: usize = 128 * 1024 * 1024;
/// After this the diffs are still right, but no longer the shortest.
const DIFF_PATIENCE: Duration = Duration::from_secs(1);

pub struct Witness {
    camera: Camera,
    before: Snapshot,
    began: SystemTime,
    /// The absolute paths that tool events have named, as we first saw those that the snapshot lacks.
    named: BTreeMap<PathBuf, FirstSight>,
}

#[derive(Clone)]
struct FirstSight {
    before: Before,
    content: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Findings {
    pub changes: Vec<Change>,
    pub originals: Vec<(Digest, Vec<u8>)>,
}

impl Witness {
    pub fn begin(camera: Camera) -> Result<Self> {
        let before = camera.take()?;
        // Read off the file system's own clock, which runs a tick behind the system's.
        let stamp = tempfile::tempfile_in(camera.home.path()).and_then(|file| file.metadata());
        let began = stamp.map_or_else(|_| SystemTime::now(), |stamp| files::changed_at(&stamp));
        Ok(Self { camera, before, began, named: BTreeMap::new() })
    }

    /// A tool is writing to this absolute path. If git ignores it, this is our only chance to see it as it was.
    pub fn hear_of(&mut self, path: &Path) {
        if self.named.contains_key(path) {
            return;
        }
        let mut sight = FirstSight { before: Before::Absent, content: None };
        if self.snapshot_version(path).is_none()
            && let Some((version, content)) = self.camera.look(path)
        {
            let is_untouched = path.symlink_metadata().is_ok_and(|metadata| files::changed_at(&metadata) < self.began);
            sight = if is_untouched {
                FirstSight { before: Before::Was(version), content }
            } else {
                FirstSight { before: Before::Unknown, content: None }
            };
        }
        self.named.insert(path.to_owned(), sight);
    }

    /// For a path that has been named.
    pub fn has_changed(&self, path: &Path) -> bool {
        let before = self.snapshot_version(path).map(Before::Was).or(self.named.get(path).map(|sight| sight.before));
        before.is_some_and(|before| differs(before, self.camera.look(path).map(|(version, _)| version)))
    }

    /// `is_anothers` picks the paths that a concurrent job answers for.
    pub fn conclude(self, is_anothers: impl Fn(&Path) -> bool) -> Result<Findings> {
        let (root, after) = (&self.camera.root, self.camera.take()?);
        let differing: BTreeSet<&Path> =
            self.before.differing_from(&after).chain(after.differing_from(&self.before)).collect();
        // A file that merely came into sight is not new, and undoing its "addition" would destroy it.
        let ignore_files = differing.iter().filter(|path| path.ends_with(".gitignore"));
        let was_ignored =
            snapshot::was_ignored(ignore_files.filter_map(|path| Some((*path, self.before.content(path)?))));
        let came_into_sight = |relative: &Path| self.before.version(relative).is_none() && was_ignored(relative);

        let seen = differing.iter().filter(|relative| !came_into_sight(relative)).map(|relative| root.join(relative));
        let paths: BTreeSet<PathBuf> =
            seen.filter(|path| !is_anothers(path)).chain(self.named.keys().cloned()).collect();
        let mut tally = Tally {
            findings: Findings::default(),
            diff_bytes: 0,
            original_bytes: 0,
            deadline: Instant::now() + DIFF_PATIENCE,
        };
        for path in paths {
            let relative = path.strip_prefix(root).unwrap_or(&path);
            let is_plainly_new = after.version(relative).is_some() && !came_into_sight(relative);
            let earlier = match (self.before.version(relative), self.named.get(&path)) {
                (Some(version), _) => {
                    FirstSight { before: Before::Was(version), content: self.before.content(relative) }
                }
                (None, Some(sight)) if !is_plainly_new => sight.clone(),
                (None, _) => FirstSight { before: Before::Absent, content: None },
            };
            // Looked at directly, since a file that is ignored by now is not deleted.
            let (version, content) =
                self.camera.look(&path).map_or((None, None), |(version, content)| (Some(version), content));
            if differs(earlier.before, version) {
                let change = Change {
                    path: evidence::shown(root, &path),
                    raw_path: relative.to_str().is_none().then(|| relative.into()),
                    kind: self.kind(&path, earlier.before, version),
                    observed: self.named.contains_key(&path),
                    before: earlier.before,
                    after: version,
                    lines: None,
                    diff: None,
                };
                tally.add(change, earlier.content, content);
            }
        }
        Ok(tally.findings)
    }

    fn snapshot_version(&self, path: &Path) -> Option<Version> {
        self.before.version(path.strip_prefix(&self.camera.root).ok()?)
    }

    fn kind(&self, path: &Path, before: Before, after: Option<Version>) -> ChangeKind {
        let is_newborn =
            || path.symlink_metadata().and_then(|metadata| metadata.created()).is_ok_and(|born| born >= self.began);
        match (before, after) {
            (_, None) => ChangeKind::Deleted,
            (Before::Absent, _) => ChangeKind::Added,
            (Before::Unknown, _) if is_newborn() => ChangeKind::Added,
            _ => ChangeKind::Modified,
        }
    }
}

fn differs(before: Before, after: Option<Version>) -> bool {
    before != after.map_or(Before::Absent, Before::Was)
}

struct Tally {
    findings: Findings,
    diff_bytes: usize,
    original_bytes: usize,
    deadline: Instant,
}

impl Tally {
    fn add(&mut self, mut change: Change, old: Option<Vec<u8>>, new: Option<Vec<u8>>) {
        let old_text = if change.kind == ChangeKind::Added { Some("") } else { as_text(&old) };
        let new_text = if change.kind == ChangeKind::Deleted { Some("") } else { as_text(&new) };
        if let (Some(old_text), Some(new_text)) = (old_text, new_text) {
            let diff = TextDiff::configure().deadline(self.deadline).diff_lines(old_text, new_text);
            let count = |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).count();
            change.lines = Some(Lines { added: count(ChangeTag::Insert), removed: count(ChangeTag::Delete) });
            change.diff =
                Some(diff.unified_diff().to_string()).filter(|diff| self.diff_bytes + diff.len() <= DIFF_BYTES);
            self.diff_bytes += change.diff.as_ref().map_or(0, String::len);
        }
        if let (Before::Was(version), Some(old)) =
            (change.before, old.filter(|old| self.original_bytes + old.len() <= ORIGINAL_BYTES))
        {
            self.original_bytes += old.len();
            self.findings.originals.push((version.digest, old));
        }
        self.findings.changes.push(change);
    }
}

fn as_text(content: &Option<Vec<u8>>) -> Option<&str> {
    str::from_utf8(content.as_ref()?).ok().filter(|text| !text.contains('\0'))
}
