//! Reverting what a delegated run changed, without ever losing anything.

mod plan;
mod revert;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use plan::Fate;
pub use revert::Reverter;

use super::evidence::{Change, Evidence};
use super::off_thread;
use crate::config::Home;
use crate::store::{Level, Part, PatchState, RunEvent, Store, Transaction};
use crate::types::failure::{Code, Result};
use crate::types::placement::Placement;
use crate::util::{clock, files};

#[derive(Default)]
pub struct Selection {
    /// With no files or folders here, all files are meant.
    pub paths: Vec<PathBuf>,
    /// Paths are relative to this folder if it lies in the run's folder, and else to the run's folder.
    pub here: Option<PathBuf>,
    pub includes_unattributed: bool,
}

pub struct Undone {
    /// This has each selected file, and what became of it.
    pub files: Vec<(String, Fate)>,
    /// A copy of everything that was overwritten or removed is in this folder.
    pub saved_in: PathBuf,
}

impl Undone {
    /// Whether nothing that may be the run's is left of the selection.
    pub fn is_complete(&self) -> bool {
        self.files.iter().all(|(_, fate)| fate.is_as_before())
    }
}

pub async fn undo(store: &Store, home: &Home, id: &str, selection: Selection) -> Result<Undone> {
    let run = store.existing_run(id).await?.run;
    let placement = run.details.job().map(|job| job.placement).unwrap_or_default();
    let evidence = changes_to_users_files(store, id, placement).await?;
    let (Some(root), Some(evidence)) = (run.details.cwd().map(PathBuf::from), evidence) else {
        let why = match placement {
            _ if run.status.is_live() => "is still going. Cancel it first",
            Placement::InPlace => "has no record of changed files",
            Placement::Copy => "worked in a copy and has not been applied, so there is nothing to undo",
            Placement::Cloud => "worked in Cursor's cloud, so its changes are only on its branch",
        };
        return Err(Code::Conflict.because(format!("`{id}` {why}.")));
    };
    let is_picked = pick(&root, &evidence.changes, &selection)?;
    let is_whole = is_picked.iter().all(|is_picked| *is_picked);
    let originals = store.originals(id).await?;
    let home = home.clone();
    let saved_in = home.undone().join(&run.id).join(clock::now().to_string());
    let revert = move || {
        let reverter = Reverter { root: &root, evidence: &evidence, originals: &originals, saved_in };
        let unwritable = |error| Code::StorageFailed.with_advice(format_args!("Nothing was undone: {error}."));
        let files = reverter.run(&home, &is_picked, selection.includes_unattributed).map_err(unwritable)?;
        Ok(Undone { files, saved_in: reverter.saved_in })
    };
    let undone = off_thread(revert).await?;
    record(store, id, &undone).await?;
    if placement == Placement::Copy && is_whole && undone.is_complete() {
        let mut transaction = Transaction::default();
        transaction.change_patch(id, PatchState::Applied, PatchState::Waiting).remove_part(id, Part::Applied);
        store.commit_eventually(&transaction).await?;
    }
    Ok(undone)
}

/// Returns the paths that have been reverted so far.
pub async fn undone_paths(store: &Store, id: &str) -> Result<Vec<String>> {
    Ok(store.part(id, Part::Undone).await?.pop().unwrap_or_default())
}

async fn changes_to_users_files(store: &Store, id: &str, placement: Placement) -> Result<Option<Evidence>> {
    let own = store.part::<Evidence>(id, Part::Evidence).await?.pop().filter(|evidence| !evidence.is_unknown);
    if placement == Placement::InPlace {
        return Ok(own);
    }
    let mut applied: Option<Evidence> = store.part(id, Part::Applied).await?.pop();
    // Without the sandbox, an edit call can reach out of a copy.
    let changes = own.into_iter().filter(|_| placement == Placement::Copy).flat_map(|own| own.changes);
    for stray in changes.filter(|change| change.exact_path().is_absolute()) {
        applied.get_or_insert_default().changes.push(stray);
    }
    Ok(applied)
}

/// Returns a flag for each change.
fn pick(root: &Path, changes: &[Change], Selection { paths, here, .. }: &Selection) -> Result<Vec<bool>> {
    let base = here.as_deref().filter(|here| here.starts_with(root)).unwrap_or(root);
    let mut is_picked = vec![paths.is_empty(); changes.len()];
    for given in paths {
        let path = files::resolve_parent(&base.join(given));
        let path = files::comparable(&path);
        let is_below = |index: &usize| files::comparable(&root.join(changes[*index].exact_path())).starts_with(&path);
        let matching: Vec<_> = (0..changes.len()).filter(is_below).collect();
        if matching.is_empty() {
            let message = format!("{} is not among the changed files, so nothing was undone.", given.display());
            return Err(Code::InvalidArgs.because(message));
        }
        matching.into_iter().for_each(|index| is_picked[index] = true);
    }
    Ok(is_picked)
}

async fn record(store: &Store, id: &str, undone: &Undone) -> Result<()> {
    let reverted: Vec<_> = undone.files.iter().filter(|(_, fate)| fate.is_reverted()).map(|(path, _)| path).collect();
    if reverted.is_empty() {
        return Ok(());
    }
    let message = format!("{} of {} files reverted", reverted.len(), undone.files.len());
    let event = RunEvent { run_id: id.to_owned(), at: clock::now(), level: Level::Warn, kind: "undo".into(), message };
    let mut paths = undone_paths(store, id).await?;
    paths.extend(reverted.into_iter().cloned());
    paths.sort();
    paths.dedup();

    let mut transaction = Transaction::default();
    transaction.add_events(vec![event]).remove_part(id, Part::Undone);
    transaction.add_part(id, Part::Undone, vec![serde_json::Value::from(paths).to_string()]);
    store.commit_eventually(&transaction).await
}
