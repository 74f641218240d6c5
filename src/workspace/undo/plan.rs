//! Deciding what an undo does with each file. Nothing here touches one.

use std::collections::HashSet;

use crate::workspace::evidence::{self, Change};
use crate::workspace::version::{State, Version};

#[derive(Debug, Clone, PartialEq, strum::Display)]
pub enum Fate {
    #[strum(to_string = "reverted")]
    Reverted,
    #[strum(to_string = "reverted, along with what changed in it during a command; its copy is {0}")]
    RevertedWithMore(String),
    #[strum(to_string = "already as it was")]
    AlreadyReverted,
    #[strum(to_string = "left alone, as it may hold your own change (--all reverts it)")]
    Unattributed,
    #[strum(to_string = "left alone, as undoing half of a rename would lose a file (--all reverts both halves)")]
    HalfOfRename,
    #[strum(to_string = "refused: {0}")]
    Refused(String),
}

impl Fate {
    pub fn is_reverted(&self) -> bool {
        matches!(self, Self::Reverted | Self::RevertedWithMore(_))
    }

    pub fn is_as_before(&self) -> bool {
        self.is_reverted() || *self == Self::AlreadyReverted
    }
}

/// What is known about one changed file.
pub struct Candidate<'a> {
    pub change: &'a Change,
    pub current: Option<Version>,
    pub has_original: bool,
    pub is_picked: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    NotPicked,
    Leave(Fate),
    Remove,
    Restore,
    /// The content was not kept, but the file with this index still has it.
    MoveBackFrom(usize),
}

/// Returns an action for each candidate.
pub fn plan(files: &[Candidate], includes_unattributed: bool) -> Vec<Action> {
    let renames = evidence::renames(files.iter().map(|file| file.change));
    let mut is_picked: Vec<_> = files.iter().map(|file| file.is_picked).collect();
    for &(old, new) in &renames {
        let is_either = is_picked[old] || is_picked[new];
        (is_picked[old], is_picked[new]) = (is_either, is_either);
    }
    let decide = |(file, is_picked): (&Candidate, bool)| match own_action(file, includes_unattributed) {
        action if is_picked => action,
        _ => Action::NotPicked,
    };
    let mut actions: Vec<_> = files.iter().zip(is_picked).map(decide).collect();
    for &(old, new) in &renames {
        if actions[old] == refused(NOT_KEPT) && matches!(actions[new], Action::Remove | Action::Restore) {
            actions[old] = Action::MoveBackFrom(new);
        }
    }

    let stays_deleted = |index: usize| {
        let is_left = matches!(actions[index], Action::NotPicked | Action::Leave(_));
        is_left && files[index].change.after.is_none() && !is_as_before(&files[index])
    };
    let is_unattributed = |index: usize| actions[index] == Action::Leave(Fate::Unattributed);
    if !last_copies(files, &actions, is_unattributed).is_empty() {
        let withhold = |action| match action {
            Action::NotPicked | Action::Leave(_) => action,
            _ => Action::Leave(Fate::HalfOfRename),
        };
        return actions.into_iter().map(withhold).collect();
    }
    for index in last_copies(files, &actions, stays_deleted) {
        actions[index] = refused(MAY_BE_RENAMED);
    }
    actions
}

const NOT_KEPT: &str = "its earlier content was not kept";
pub const MAY_BE_RENAMED: &str = "it may be the new name of a deleted file that is not being restored";

fn refused(why: &str) -> Action {
    Action::Leave(Fate::Refused(why.to_owned()))
}

fn own_action(file: &Candidate, includes_unattributed: bool) -> Action {
    let Candidate { change, current, has_original, .. } = *file;
    let is_as_left = match (change.after, current) {
        (Some(after), Some(current)) => after.describes(&current),
        (after, current) => after == current,
    };
    match change.before {
        _ if is_as_before(file) => Action::Leave(Fate::AlreadyReverted),
        _ if !change.observed && !includes_unattributed => Action::Leave(Fate::Unattributed),
        _ if !is_as_left => refused("it has changed again since"),
        _ if change.is_entangled => refused("someone else changed the same lines while the job ran"),
        State::Absent => Action::Remove,
        State::File(_) if has_original => Action::Restore,
        State::File(_) => refused(NOT_KEPT),
        State::Unknown => refused("we did not see what it held before, as git ignored it or it came from elsewhere"),
    }
}

fn is_as_before(file: &Candidate) -> bool {
    match (file.change.before, file.current) {
        // Moving a large file back has given it a new change time.
        (State::File(before), Some(current)) if file.change.after.is_none() => {
            Version { changed_at: None, ..before }.describes(&current)
        }
        (State::File(before), Some(current)) => before.describes(&current),
        (before, current) => before == current.into(),
    }
}

/// Returns the files that are about to lose their content, and may be all that is left of a file that `stays_deleted`.
pub fn last_copies(files: &[Candidate], actions: &[Action], stays_deleted: impl Fn(usize) -> bool) -> Vec<usize> {
    let renames = evidence::renames(files.iter().map(|file| file.change));
    let paired: HashSet<usize> = renames.iter().flat_map(|&(old, new)| [old, new]).collect();
    let unpaired = || (0..files.len()).filter(|index| !paired.contains(index));
    let name_parts = |index: usize| evidence::name_parts(files[index].change.exact_path());
    let lost = unpaired().filter(|index| files[*index].change.after.is_none() && stays_deleted(*index));
    let lost_parts: HashSet<_> = lost.flat_map(name_parts).collect();

    let certain = renames.iter().filter(|(old, _)| stays_deleted(*old)).map(|&(_, new)| new);
    let doubtful = unpaired().filter(|index| {
        actions[*index] == Action::Remove && name_parts(*index).iter().any(|part| lost_parts.contains(part))
    });
    certain.filter(|new| matches!(actions[*new], Action::Remove | Action::Restore)).chain(doubtful).collect()
}

#[cfg(test)]
mod tests {
    use super::Action::{Leave, MoveBackFrom, NotPicked, Remove, Restore};
    use super::*;

    /// Each file is `path before after now flags`, where `-` is no file.
    fn planned(files: &[&str], includes_unattributed: bool) -> Vec<Action> {
        let version = |text: &str| {
            let digest = blake3::hash(text.as_bytes()).into();
            (text != "-").then_some(Version { digest, mode: 0o644, is_link: false, changed_at: None })
        };
        let words: Vec<Vec<&str>> = files.iter().map(|file| file.split(' ').collect()).collect();
        let change = |words: &Vec<&str>| Change {
            path: words[0].to_owned(),

            observed: !words.contains(&"shell"),
            is_entangled: words.contains(&"entangled"),
            before: version(words[1]).into(),
            after: version(words[2]),
            ..Change::observed()
        };
        let changes: Vec<_> = words.iter().map(change).collect();
        let candidates = changes.iter().zip(&words).map(|(change, words)| Candidate {
            change,
            current: version(words[3]),
            has_original: !words.contains(&"large"),
            is_picked: !words.contains(&"unpicked"),
        });
        plan(&candidates.collect::<Vec<_>>(), includes_unattributed)
    }

    #[test]
    fn each_file_gets_its_action() {
        let (unattributed, half) = (Leave(Fate::Unattributed), Leave(Fate::HalfOfRename));
        for (files, all, expected) in [
            (&["a x y y", "b - y y", "c x - -"][..], false, vec![Restore, Remove, Restore]),
            (&["a x y x"], false, vec![Leave(Fate::AlreadyReverted)]),
            (&["a x y z"], true, vec![refused("it has changed again since")]),
            (&["a x y y entangled"], true, vec![refused("someone else changed the same lines while the job ran")]),
            (&["a x y y large"], true, vec![refused(NOT_KEPT)]),
            (&["a x y y shell"], false, vec![unattributed.clone()]),
            (&["a x y y shell"], true, vec![Restore]),
            (&["old.py x - - shell", "new.py - y y", "b v w w"], false, vec![unattributed.clone(), half.clone(), half]),
            (&["old.py x - - shell", "new.py - y y"], true, vec![Restore, Remove]),
            (&["junk.log x - - shell", "new.py - y y"], false, vec![unattributed, Remove]),
            (&["old x - - large", "new.bin - x x"], true, vec![MoveBackFrom(1), Remove]),
            (&["old x - - large", "other y x x"], true, vec![MoveBackFrom(1), Restore]),
            (&["old.bin x - - large", "new.bin - y y"], true, vec![refused(NOT_KEPT), refused(MAY_BE_RENAMED)]),
            (&["old x - z", "new.a - x x"], true, vec![refused("it has changed again since"), refused(MAY_BE_RENAMED)]),
            (&["old x - - unpicked", "new - x x", "b v w w unpicked"], true, vec![Restore, Remove, NotPicked]),
        ] {
            assert_eq!(planned(files, all), expected, "{files:?}");
        }
    }
}
