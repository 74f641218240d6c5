//! Folding a file's history into the one change that is the run's, with what others did to it left out.

use std::path::Path;
use std::time::{Duration, Instant};

use similar::{ChangeTag, TextDiff, TextMerge};

use super::attribution::{Author, FileHistory, Step};
use super::evidence::{self, Change, ChangeKind, Contents, Lines};
use super::version::{State, Version};

const MAX_DIFF_BYTES: usize = 1024 * 1024;
/// This is the room for the contents from before, and again for those from after.
const MAX_CONTENT_BYTES: usize = 128 * 1024 * 1024;
/// After this the diffs are still right, but no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Diffs and originals are kept for as long as there is room, so the files that matter most are added first.
pub struct Changes {
    pub list: Vec<Change>,
    /// Someone else changed these paths.
    pub concurrent: Vec<String>,
    /// Undo needs the contents from before, and a patch those from after too.
    pub contents: Contents,
    diff_bytes: usize,
    original_bytes: usize,
    result_bytes: usize,
    deadline: Instant,
}

/// A file's state, with its content if that was kept.
#[derive(Clone)]
pub struct Side {
    pub state: State,
    pub content: Option<Vec<u8>>,
}

impl Changes {
    pub fn new() -> Self {
        Self {
            list: Vec::new(),
            concurrent: Vec::new(),
            contents: Contents::new(),
            diff_bytes: 0,
            original_bytes: 0,
            result_bytes: 0,
            deadline: Instant::now() + DIFF_TIMEOUT,
        }
    }

    /// `was_listed` says that the snapshot would have had the file, had it been there.
    pub fn add(&mut self, root: &Path, path: &Path, file: &FileHistory, initial: Side, was_listed: bool) {
        let is_ours = |step: &Step| step.author != Author::SomeoneElse;
        // `before` is what the file would hold without the run, so it takes in what others change.
        let (mut before, mut now) = (initial.clone(), initial);
        let (mut is_concurrent, mut is_entangled) = (false, false);
        for last in file.steps.chunk_by(|a, b| is_ours(a) == is_ours(b)).filter_map(<[_]>::last) {
            let next = Side::after(last);
            if !is_ours(last) && next.state != now.state {
                is_concurrent = true;
                match before.with_change(&now, &next) {
                    Some(merged) => before = merged,
                    None => is_entangled = true,
                }
            }
            now = next;
        }
        let shown = evidence::shown(root, path);
        self.concurrent.extend(is_concurrent.then(|| shown.clone()));
        if before.state == now.state {
            return;
        }

        let has_come_into_sight = before.state == State::Unknown && was_listed;
        let kind = ChangeKind::between(if has_come_into_sight { State::Absent } else { before.state }, now.state);
        let relative = path.strip_prefix(root).unwrap_or(path);
        let by_command = |step: &Step| step.author == Author::Agent && step.editor.is_none();
        let (lines, diff) = self.diff(&before, &now).unzip();
        let change = Change {
            path: shown,
            raw_path: relative.to_str().is_none().then(|| relative.into()),
            kind,
            observed: file.has_step_by(Author::Agent),
            changed_again: kind != ChangeKind::Deleted && file.steps.iter().any(by_command),
            is_entangled,
            before: before.state,
            lacks_original: before.state != State::Absent && !before.keep(&mut self.contents, &mut self.original_bytes),
            after: now.state.version(),
            lines,
            diff: diff.filter(|diff| self.diff_bytes + diff.len() <= MAX_DIFF_BYTES),
        };
        self.diff_bytes += change.diff.as_ref().map_or(0, String::len);
        self.list.push(change);
        now.keep(&mut self.contents, &mut self.result_bytes);
    }

    fn diff(&self, before: &Side, after: &Side) -> Option<(Lines, String)> {
        let diff = TextDiff::configure().deadline(self.deadline).diff_lines(before.text()?, after.text()?);
        let count = |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).count();
        let lines = Lines { added: count(ChangeTag::Insert), removed: count(ChangeTag::Delete) };
        Some((lines, diff.unified_diff().to_string()))
    }
}

impl Side {
    /// Returns whether there was content to keep, and room for it.
    fn keep(self, contents: &mut Contents, used_bytes: &mut usize) -> bool {
        let (Some(version), Some(content)) = (self.state.version(), self.content) else { return false };
        let has_room = *used_bytes + content.len() <= MAX_CONTENT_BYTES;
        if has_room {
            *used_bytes += content.len();
            contents.insert(version.digest, content);
        }
        has_room
    }
    fn after(step: &Step) -> Self {
        let (state, place) = (step.observation.state, step.observation.content);
        let content = state.version().and_then(|version| step.source.contents.read(place?, &version.digest));
        Self { state, content }
    }

    fn text(&self) -> Option<&str> {
        if self.state == State::Absent {
            return Some("");
        }
        str::from_utf8(self.content.as_ref()?).ok().filter(|text| !text.contains('\0'))
    }

    /// Returns this side with the change between `from` and `to` made to it as well, unless the two collide.
    pub fn with_change(&self, from: &Self, to: &Self) -> Option<Self> {
        if self.state == from.state || self.state == to.state {
            return Some(to.clone());
        }
        let plain_file = |side: &Self| side.state.version().filter(|version| !version.is_link);
        let (ours, base, theirs) = (plain_file(self)?, plain_file(from)?, plain_file(to)?);
        let content = if theirs.digest == base.digest {
            self.content.clone()?
        } else if ours.digest == base.digest {
            to.content.clone()?
        } else {
            let merge = TextMerge::from_lines(from.text()?, self.text()?, to.text()?);
            let mut merged = Vec::new();
            merge.to_writer(&mut merged).ok().filter(|()| !merge.is_conflicted())?;
            merged
        };
        let mode = if theirs.mode == base.mode { ours.mode } else { theirs.mode };
        let version = Version { digest: blake3::hash(&content).into(), mode, ..ours };
        Some(Self { state: State::File(version), content: Some(content) })
    }
}
