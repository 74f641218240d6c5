//! One run: what was asked and answered, how it went, and what it cost.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Path, RawQuery, State};
use axum::response::{Html, Redirect};
use serde::Deserialize;

use super::changes::{ChangedFile, changed_files};
use super::curl;
use super::format::{Cents, Count, Params};
use super::page::{Page, render};
use super::timeline::{Phase, phases};
use super::transcript::{Style, Transcript};
use crate::conversation::explain;
use crate::jobs::{Applied, Contract};
use crate::relay::Relay;
use crate::runs::CANCEL_TIMEOUT;
use crate::store::{EventFilter, Kind, Part, PatchState, RecordedRun, Run, RunEvent, Status};
use crate::types::event::Usage;
use crate::types::failure::Result;
use crate::util::{clock, text};
use crate::workspace::evidence::{CheckOutcome, Evidence};
use crate::workspace::undo::{self, Selection, Undone};

const MAX_FILES_UNFOLDED: usize = 3;
const FIGURES_ARRIVE_WITHIN: Duration = Duration::from_secs(60);

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    page: Page,
    run: Run,
    usage: Option<Usage>,
    events: Vec<RunEvent>,
    phases: Vec<Phase>,
    transcript: Transcript,
    curl: Option<String>,
    contract: Option<Contract>,
    evidence: Option<Evidence>,
    /// These paths have been reverted.
    undone: HashSet<String>,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page, Path(id): Path<String>) -> Result<Html<String>> {
    let store = &relay.store;
    let RecordedRun { run, usage, .. } = store.existing_run(&id).await?;
    let transcript = Transcript::read(store, &id).await?;
    let contract = transcript.description.first().filter(|_| run.kind == Kind::Job);
    render(&RunPage {
        usage,
        events: store.events(&EventFilter { run_id: Some(&id), level: None }, u16::MAX).await?,
        phases: phases(&run),
        curl: curl::command(page.port, &run, &transcript),
        contract: contract.and_then(|contract| Contract::deserialize(&**contract).ok()),
        evidence: store.part(&id, Part::Evidence).await?.pop(),
        undone: undo::undone_paths(store, &id).await?.into_iter().collect(),
        transcript,
        page,
        run,
    })
}

pub async fn cancel(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Redirect> {
    Ok(Redirect::to(&format!("/runs/{}", relay.runs.cancel(&id, CANCEL_TIMEOUT).await?.run.id)))
}

pub async fn delete(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Redirect> {
    relay.runs.delete(&id).await?;
    Ok(Redirect::to("/runs"))
}

#[derive(Template)]
#[template(path = "undone.html")]
struct UndonePage {
    page: Page,
    id: String,
    undone: Undone,
}

pub async fn undo(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Html<String>> {
    let selection = Selection { includes_unattributed: query.as_deref() == Some("all"), ..Selection::default() };
    let undone = undo::undo(&relay.store, &relay.settings.home, &id, selection).await?;
    render(&UndonePage { page, id, undone })
}

#[derive(Template)]
#[template(path = "applied.html")]
struct AppliedPage {
    page: Page,
    id: String,
    applied: Applied,
}

pub async fn apply(State(relay): State<Arc<Relay>>, page: Page, Path(id): Path<String>) -> Result<Html<String>> {
    render(&AppliedPage { page, applied: relay.jobs.apply(&id).await?, id })
}

pub async fn discard(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Redirect> {
    relay.jobs.discard(&id).await?;
    Ok(Redirect::to(&format!("/runs/{id}")))
}

impl UndonePage {
    fn reverted_count(&self) -> usize {
        self.undone.files.iter().filter(|(_, fate)| fate.is_as_before()).count()
    }

    /// Returns the files that are still changed first. The words are written for the command line.
    fn fates(&self) -> Vec<(&str, String)> {
        let mut files: Vec<_> = self.undone.files.iter().collect();
        files.sort_by_key(|(_, fate)| fate.is_as_before());
        files.into_iter().map(|(path, fate)| (path.as_str(), fate.to_string().replace("--all", "Undo all"))).collect()
    }
}

impl RunPage {
    /// The page is live until then, as Cursor's figures come after a run's end.
    fn may_change(&self) -> bool {
        self.run.ended_at.is_none_or(|ended_at| clock::since(ended_at) < FIGURES_ARRIVE_WITHIN)
    }

    fn changed_files(&self) -> Vec<ChangedFile<'_>> {
        self.evidence.iter().flat_map(|evidence| changed_files(evidence, &self.undone)).collect()
    }

    /// Says why the evidence needs a look.
    fn concerns(&self) -> Vec<String> {
        let Some(evidence) = &self.evidence else { return Vec::new() };
        let mut concerns = Vec::new();
        if !evidence.out_of_scope.is_empty() {
            let paths = evidence.out_of_scope.iter().map(|path| format!("`{path}`")).collect();
            concerns.push(format!("Outside its scope: {}.", text::some_of(paths)));
        }
        for (outcome, words) in
            [(CheckOutcome::Failed, "failed"), (CheckOutcome::NotRun, "did not run on the final files")]
        {
            let count = evidence.checks.iter().filter(|check| check.outcome == outcome).count();
            if count > 0 && self.run.error.is_none() {
                concerns.push(format!("{count} of {} checks {words}.", evidence.checks.len()));
            }
        }
        concerns
    }

    fn is_patch_waiting(&self) -> bool {
        self.run.details.patch() == Some(PatchState::Waiting)
    }

    fn has_changes_left(&self, observed: bool) -> bool {
        let is_in_place = self.run.details.job().is_none_or(|job| job.placement.is_in_place());
        if !is_in_place && self.run.details.patch() != Some(PatchState::Applied) {
            return false;
        }
        self.evidence
            .iter()
            .flat_map(|evidence| &evidence.changes)
            .any(|change| change.observed == observed && !self.undone.contains(&change.path))
    }
}
