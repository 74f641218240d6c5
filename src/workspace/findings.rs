//! What a run did, worked out from its journal. It is the same whether its own process asks or a later one.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::attribution::{self, Author, FileHistory};
use super::bounds::Bounds;
use super::changes::{Changes, Side};
use super::checks::Checks;
use super::copy;
use super::evidence::{self, Change, Contents, Evidence};
use super::journal::History;
use super::snapshot::Snapshot;
use super::tracker::Tracker;
use super::version::State;
use crate::types::failure::Failure;
use crate::util::redact::Redactor;
use crate::util::{files, text};

#[derive(Default)]
pub struct Findings {
    pub evidence: Evidence,
    pub contents: Contents,
    /// The agent broke its bounds.
    pub violation: Option<Failure>,
}

impl Findings {
    pub fn of(tracker: &Tracker, redactor: &Redactor) -> Self {
        let journal = tracker.journal();
        let (history, snapshot) = (&journal.history, &tracker.snapshot);
        let neighbours = history.neighbours(&tracker.folder);
        let mut files = attribution::attribute(history, &neighbours, |path| initial_state(history, snapshot, path));
        let is_in_copy = matches!(history.bounds, Bounds::WithinCopy(_));
        if is_in_copy {
            files.remove(copy::policy_file(&history.root).as_path());
        }

        let mut by_importance: Vec<_> = files.iter().filter(|(_, file)| !file.steps.is_empty()).collect();
        by_importance.sort_by_cached_key(|(path, file)| {
            let length = snapshot.file(path).map_or(0, |(_, stamp)| stamp.length);
            (!file.has_step_by(Author::Agent), history.bounds.scope_excludes(path), length)
        });
        let mut changes = Changes::new();
        for (path, file) in by_importance {
            let initial = Side { state: file.initial, content: initial_content(history, snapshot, path) };
            changes.add(&history.root, path, file, initial, !snapshot.hides(path));
        }
        changes.list.sort_by(|a, b| a.exact_path().cmp(b.exact_path()));
        changes.concurrent.sort();

        let mut evidence = Evidence {
            out_of_scope: out_of_scope(history, &changes.list),
            folders: folders_above(&changes.list, snapshot),
            changes: changes.list,
            concurrent_changes: changes.concurrent,
            ..Evidence::default()
        };
        evidence.notes = notes_on_changes(&evidence);
        if is_in_copy {
            leave_out_halves_of_renames(&mut evidence);
            evidence.notes.extend(note_on_mentions(&evidence, &history.root));
            evidence.notes.extend(note_on_missing_contents(&evidence, &changes.contents));
        }
        if let Some(checks) = Checks::load(&tracker.folder) {
            checks.judge(history, &files, redactor, &mut evidence);
        }
        Self { violation: violation(history, &files), evidence, contents: changes.contents }
    }
}

fn initial_state(history: &History, snapshot: &Snapshot, path: &Path) -> State {
    match history.initial.get(path) {
        Some((state, _)) => *state,
        None => snapshot.file(path).map(|(version, _)| version).into(),
    }
}

fn initial_content(history: &History, snapshot: &Snapshot, path: &Path) -> Option<Vec<u8>> {
    match history.initial.get(path) {
        Some((state, place)) => history.contents.read((*place)?, &state.version()?.digest),
        None => snapshot.content(path),
    }
}

/// An edit call counts also if it was stopped before it wrote.
fn out_of_scope(history: &History, changes: &[Change]) -> Vec<String> {
    let named = history.edits.values().map(|edit| edit.path.clone().into());
    let paths = changes.iter().map(|change| history.root.join(change.exact_path())).chain(named);
    let outside = paths.filter(|path| history.bounds.scope_excludes(path));
    outside.map(|path| evidence::shown(&history.root, &path)).collect::<BTreeSet<_>>().into_iter().collect()
}

fn violation(history: &History, files: &BTreeMap<&Path, FileHistory>) -> Option<Failure> {
    history.edits.values().map(|edit| Path::new(&edit.path)).find_map(|path| {
        let has_changed_it = files.get(path).is_some_and(|file| file.has_step_by(Author::Agent));
        history.bounds.judge_edit(path, &evidence::shown(&history.root, path), has_changed_it).err()
    })
}

fn folders_above(changes: &[Change], snapshot: &Snapshot) -> BTreeMap<String, u32> {
    let folders = changes.iter().flat_map(|change| change.exact_path().ancestors().skip(1)).map(files::show);
    folders.filter_map(|folder| Some((folder.clone(), *snapshot.folders().get(&folder)?))).collect()
}

/// Applying only the deletion of a file that was moved out of the scope would leave it under neither name.
fn leave_out_halves_of_renames(evidence: &mut Evidence) {
    let changes = &evidence.changes;
    let is_outside = |change: &Change| evidence.out_of_scope.binary_search(&change.path).is_ok();
    let split = evidence::renames(changes.iter())
        .into_iter()
        .filter(|(old, new)| is_outside(&changes[*old]) || is_outside(&changes[*new]));
    let certain = split.flat_map(|(old, new)| [&changes[old], &changes[new]]);
    let added_outside = changes.iter().filter(|change| change.before == State::Absent && is_outside(change));
    let new_names: HashSet<_> = added_outside.flat_map(|change| evidence::name_parts(change.exact_path())).collect();
    let may_be_moved =
        |change: &&Change| evidence::name_parts(change.exact_path()).iter().any(|part| new_names.contains(part));
    let doubtful = changes.iter().filter(|change| change.after.is_none()).filter(may_be_moved);
    let paths: BTreeSet<_> =
        certain.chain(doubtful).map(|change| &change.path).chain(&evidence.out_of_scope).cloned().collect();
    evidence.out_of_scope = paths.into_iter().collect();
}

fn note_on_missing_contents(evidence: &Evidence, contents: &Contents) -> Option<String> {
    let is_missing = |change: &&Change| change.after.is_some_and(|version| !contents.contains_key(&version.digest));
    let paths: Vec<_> = evidence.in_scope().filter(is_missing).map(|change| &change.path).collect();
    (!paths.is_empty()).then(|| {
        let paths = text::some_of(paths);
        format!(
            "The patch cannot be applied, as these files are too large or hold a key. \
             Have a follow-up remove them: {paths}."
        )
    })
}

/// The agent knows only the copy's path, and may have written that down.
fn note_on_mentions(evidence: &Evidence, copy: &Path) -> Option<String> {
    let names_copy =
        |change: &&Change| change.diff.as_ref().is_some_and(|diff| diff.contains(&*copy.to_string_lossy()));
    let paths: Vec<_> = evidence.changes.iter().filter(names_copy).map(|change| &change.path).collect();
    (!paths.is_empty())
        .then(|| format!("These files name the copy's path, and not the project's: {}.", text::some_of(paths)))
}

fn notes_on_changes(evidence: &Evidence) -> Vec<String> {
    let mut notes = Vec::new();
    if evidence.changes.iter().any(|change| !change.observed) {
        notes.push("An unattributed change was made while one of its commands ran, perhaps by the user.".to_owned());
    }
    let listed = evidence.listed();
    let paths_where = |is_meant: fn(&Change) -> bool| {
        let meant = listed.iter().filter(|entry| is_meant(entry.change)).map(|entry| &entry.change.path);
        Some(text::some_of(meant.collect())).filter(|paths| !paths.is_empty())
    };
    if let Some(paths) = paths_where(|change| change.lacks_original) {
        notes.push(format!("The earlier content was not kept, so undo cannot restore: {paths}."));
    }
    if let Some(paths) = paths_where(|change| change.is_entangled) {
        notes.push(format!("Someone else changed the same lines meanwhile, so undo leaves alone: {paths}."));
    }
    notes
}
