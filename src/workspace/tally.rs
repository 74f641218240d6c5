//! Adding up a turn's changes, with diffs and originals for as long as there is room for them.

use std::time::{Duration, Instant, SystemTime};

use similar::{ChangeTag, TextDiff};

use super::evidence::{Before, Change, ChangeKind, Lines};
use super::snapshot::Digest;

const DIFF_BYTES: usize = 1024 * 1024;
const ORIGINAL_BYTES: usize = 128 * 1024 * 1024;
/// After this the diffs are still right, but no longer the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Findings {
    pub changes: Vec<Change>,
    pub originals: Vec<(Digest, Vec<u8>)>,
    /// When each file was last written, also if that only put it back as it was.
    pub writes: Vec<SystemTime>,
}

pub struct Tally {
    pub findings: Findings,
    diff_bytes: usize,
    original_bytes: usize,
    deadline: Instant,
}

impl Tally {
    pub fn new() -> Self {
        Self {
            findings: Findings::default(),
            diff_bytes: 0,
            original_bytes: 0,
            deadline: Instant::now() + DIFF_TIMEOUT,
        }
    }

    pub fn add(&mut self, mut change: Change, old: Option<Vec<u8>>, new: Option<Vec<u8>>) {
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
