//! Reverting what a delegated run changed, without ever losing anything.

mod plan;
mod revert;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use plan::Fate;

use super::evidence::{Change, Evidence};
use super::off_thread;
use crate::config::Home;
use crate::store::{Level, Part, RunEvent, Store, Transaction};
use crate::types::failure::{Code, Result};
use crate::util::{clock, files, secrets};
use revert::Reverter;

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
    let evidence: Option<Evidence> = store.part(id, Part::Evidence).await?.pop();
    let (Some(root), Some(evidence)) =
        (run.details.cwd().map(PathBuf::from), evidence.filter(|evidence| !evidence.is_unknown))
    else {
        let why =
            if run.status.is_live() { "is still going. Cancel it first" } else { "has no record of changed files" };
        return Err(Code::Conflict.because(format!("`{id}` {why}.")));
    };
    let is_picked = pick(&root, &evidence.changes, &selection)?;
    let originals: HashMap<_, _> = store.originals(id).await?.into_iter().collect();
    let saved_in = home.undone().join(&run.id).join(clock::now().to_string());

    let reverter = Reverter { root, evidence, originals, saved_in: saved_in.clone() };
    let (home, journal_id) = (home.clone(), format!("undo_{}", secrets::random_token()));
    let revert = move || {
        let fates = reverter.run(&home, &journal_id, &is_picked, selection.includes_unattributed);
        fates.map_err(|error| Code::StorageFailed.with_advice(format_args!("Nothing was undone: {error}.")))
    };
    let undone = Undone { files: off_thread(revert).await?, saved_in };
    record(store, id, &undone).await?;
    Ok(undone)
}

/// Returns the paths that have been reverted so far.
pub async fn undone_paths(store: &Store, id: &str) -> Result<Vec<String>> {
    Ok(store.part(id, Part::Undone).await?.pop().unwrap_or_default())
}

/// Returns a flag for each change.
fn pick(root: &Path, changes: &[Change], Selection { paths, here, .. }: &Selection) -> Result<Vec<bool>> {
    let base = here.as_deref().filter(|here| here.starts_with(root)).unwrap_or(root);
    let mut is_picked = vec![paths.is_empty(); changes.len()];
    for given in paths {
        let path = files::resolve_parent(&base.join(given));
        let matching = (0..changes.len()).filter(|index| root.join(changes[*index].exact_path()).starts_with(&path));
        let matching: Vec<_> = matching.collect();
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
