//! What can be done with a job's changes: show them as a patch, and for a copy, apply or discard them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Jobs;
use super::plan::Plan;
use crate::delegated::{Record, project};
use crate::store::{Kind, Level, Part, PatchState, RunEvent, Transaction};
use crate::types::failure::{Code, Failure, Result};
use crate::types::placement::Placement;
use crate::util::{clock, files, text};
use crate::workspace::evidence::{Change, Evidence};
use crate::workspace::off_thread;
use crate::workspace::patch::Patch;
use crate::workspace::transfer::{Conflict, Transfer};

#[derive(Default)]
pub struct Applied {
    /// If there are any, nothing was written.
    pub conflicts: Vec<Conflict>,
    pub files: Vec<String>,
    pub notes: Vec<String>,
}

impl Applied {
    pub fn refusal(&self) -> Option<Failure> {
        let reasons: Vec<_> = self.conflicts.iter().map(|(path, why)| format!("{path} ({why})")).collect();
        (!reasons.is_empty())
            .then(|| Code::ApplyConflict.because(format!("Nothing was applied: {}.", text::some_of(reasons))))
    }
}

impl Jobs {
    pub async fn patch(&self, job_id: &str) -> Result<Patch> {
        let record = self.ended(job_id).await?;
        let (root, placement) = place_of(&record);
        if placement == Placement::Cloud {
            return Err(
                Code::Conflict.because("A cloud job's changes are on its branch. Fetch that, and use `git diff`.")
            );
        }
        let contents = self.store.originals(job_id).await?;
        off_thread(move || {
            let is_meant = |change: &&Change| change.exact_path().is_relative();
            let changes: Vec<_> = match (&record.evidence, placement) {
                (Some(evidence), Placement::Copy) => evidence.in_scope().collect(),
                (Some(evidence), _) => evidence.changes.iter().filter(is_meant).collect(),
                (None, _) => Vec::new(),
            };
            let top = files::top_of(&root);
            Ok(Patch::of(&changes, &contents, root.strip_prefix(top).unwrap_or(Path::new(""))))
        })
        .await
    }

    /// Brings a copy's changes into the project.
    pub async fn apply(&self, job_id: &str) -> Result<Applied> {
        self.delegated.recover().await?;
        let _lock = self.lock().await?;
        let record = self.with_waiting_patch(job_id).await?;
        let root = project::resolve(&self.settings, &place_of(&record).0)?;
        let evidence = record.evidence.as_ref().ok_or_else(|| Code::Conflict.because("Its changes are not known."))?;
        for (holder, scope) in self.scopes_in_use().await? {
            if let Some(change) = evidence.in_scope().find(|change| scope.contains(&root.join(change.exact_path()))) {
                return Err(Code::ScopeConflict
                    .because(format!("{} belongs to {holder}, so nothing was applied.", change.path)));
            }
        }

        let (contents, planned) = (self.store.originals(job_id).await?, record.clone());
        let plan = move || {
            let changes: Vec<_> = planned.evidence.iter().flat_map(Evidence::in_scope).collect();
            Ok(Transfer::plan(&root, &changes, &contents))
        };
        let transfer = match off_thread(plan).await? {
            Ok(transfer) => Arc::new(transfer),
            Err(conflicts) => return Ok(Applied { conflicts, ..Applied::default() }),
        };
        self.record_transfer(job_id, &transfer).await?;
        let (home, writing) = (self.settings.home.clone(), transfer.clone());
        let saved_in = home.undone().join(job_id).join(clock::now().to_string());
        let unwritable = |error| Code::StorageFailed.with_advice(format_args!("Nothing was applied: {error}."));
        let conflicts = off_thread(move || writing.write(&home, &saved_in).map_err(unwritable)).await?;
        if !conflicts.is_empty() {
            return Ok(Applied { conflicts, ..Applied::default() });
        }
        self.settle(job_id, PatchState::Applied).await?;

        let mut notes = Vec::new();
        if !transfer.merged.is_empty() {
            let merged = text::some_of(transfer.merged.iter().collect());
            notes.push(format!(
                "Merged with changes that were made meanwhile, which the checks have not seen: {merged}."
            ));
        }
        if !evidence.out_of_scope.is_empty() {
            notes.push(format!(
                "Left out, as beyond the scope: {}.",
                text::some_of(evidence.out_of_scope.iter().collect())
            ));
        }
        Ok(Applied {
            conflicts,
            files: transfer.evidence.changes.iter().map(|change| change.path.clone()).collect(),
            notes,
        })
    }

    pub async fn discard(&self, job_id: &str) -> Result<()> {
        let _lock = self.lock().await?;
        self.with_waiting_patch(job_id).await?;
        self.settle(job_id, PatchState::Discarded).await
    }

    /// This goes on record before any file is written, so that undo works even if we die halfway.
    async fn record_transfer(&self, job_id: &str, transfer: &Transfer) -> Result<()> {
        let mut applied = transfer.evidence.clone();
        // A try that was cut short has written some files already, and only its record knows how they were.
        if let Some(earlier) = self.store.part::<Evidence>(job_id, Part::Applied).await?.pop() {
            let again: HashSet<_> = transfer.evidence.changes.iter().map(Change::exact_path).collect();
            applied
                .changes
                .extend(earlier.changes.iter().filter(|change| !again.contains(change.exact_path())).cloned());
        }
        let redactor = self.settings.redactor();
        let storable = transfer.contents.iter().filter(|(_, content)| !redactor.finds_secret_in(content));
        let mut transaction = Transaction::default();
        transaction.keep_originals(job_id, storable.map(|(digest, content)| (*digest, content.clone())).collect());
        let document =
            redactor.to_clean_json(&applied).map_err(|error| Code::StorageFailed.because(error.to_string()))?;
        transaction.remove_part(job_id, Part::Applied).add_part(job_id, Part::Applied, vec![document]);
        self.store.commit(transaction).await
    }

    /// A follow-up's patch includes those of the jobs before it, so they stop waiting too.
    async fn settle(&self, job_id: &str, state: PatchState) -> Result<()> {
        let plan: Option<Plan> = self.store.part(job_id, Part::Plan).await?.pop();
        let mut transaction = Transaction::default();
        for earlier in plan.iter().flat_map(|plan| &plan.earlier_jobs) {
            transaction.change_patch(&earlier.id, PatchState::Waiting, PatchState::Discarded);
        }
        transaction.change_patch(job_id, PatchState::Waiting, state).remove_part(job_id, Part::Undone);
        let (run_id, kind, message) = (job_id.to_owned(), "patch".to_owned(), state.to_string());
        transaction.add_events(vec![RunEvent { run_id, at: clock::now(), level: Level::Info, kind, message }]);
        self.store.commit_eventually(&transaction).await
    }

    async fn with_waiting_patch(&self, job_id: &str) -> Result<Arc<Record>> {
        let record = self.ended(job_id).await?;
        let why_not = match (place_of(&record).1, record.run.details.patch()) {
            (_, Some(PatchState::Waiting)) => return Ok(record),
            (_, Some(state)) => format!("its patch has been {state} already"),
            (Placement::Copy, None) => "it changed nothing in its scope".to_owned(),
            (Placement::InPlace, None) => "it worked in place".to_owned(),
            (Placement::Cloud, None) => "its changes are on its branch".to_owned(),
        };
        Err(Code::Conflict.because(format!("`{job_id}` has no patch waiting: {why_not}.")))
    }

    pub(super) async fn ended(&self, job_id: &str) -> Result<Arc<Record>> {
        let record = self.delegated.record(job_id, Kind::Job).await?;
        if record.run.status.is_live() {
            return Err(Code::Conflict.because(format!("`{job_id}` is still running. Wait for it, or cancel it.")));
        }
        Ok(record)
    }
}

fn place_of(record: &Record) -> (PathBuf, Placement) {
    record.run.details.job().map(|job| (PathBuf::from(&job.cwd), job.placement)).unwrap_or_default()
}
