//! Putting a run's evidence on record, whether its own process does that or a later one.

use std::io;
use std::time::SystemTime;

use serde::Serialize;

use super::DelegatedRuns;
use crate::runs::{self, LiveRun};
use crate::store::{Details, JobDetails, Part, PatchState};
use crate::types::backend::Backend;
use crate::types::event::Outcome;
use crate::types::failure::{Code, Failure, Result};
use crate::types::placement::Placement;
use crate::util::clock::{self, Millis};
use crate::workspace::checks::Checks;
use crate::workspace::evidence::Evidence;
use crate::workspace::findings::Findings;
use crate::workspace::tracker::Tracker;
use crate::workspace::{journal, off_thread};

impl DelegatedRuns {
    /// Finishes the runs whose process has died.
    pub async fn recover(&self) -> Result<()> {
        // A cloud job has gone on without its process, and gets a new one instead.
        for orphan in self.runs.orphans().await?.into_iter().filter(|run| run.backend != Backend::Cloud) {
            if let Some(live) = self.runs.take_over(&orphan.id, &orphan.owner, Some).await? {
                self.finish_orphan(live).await;
            }
        }
        // A process can also die between recording its run and closing the journal.
        let open = journal::open_ids(&self.home);
        if !open.is_empty() {
            let unfinished = self.store.unfinished_runs().await?;
            for id in open.iter().filter(|id| unfinished.iter().all(|run| run.id != **id)) {
                self.close_journal(id).await;
            }
        }
        Ok(())
    }

    async fn finish_orphan(&self, mut live: LiveRun<Details>) {
        let (home, redactor, id) = (self.home.clone(), self.redactor.clone(), live.run.id.clone());
        let recover = move || {
            let tracker = Tracker::recover(&home, redactor.clone(), &id).map_err(unreadable)?;
            let died_at = tracker.journal().history.ended_at;
            Ok((Findings::of(&tracker, &redactor), died_at))
        };
        let findings = match off_thread(recover).await {
            Ok((findings, died_at)) => {
                live.run.ended_at = millis(died_at).map(|died_at| died_at.min(clock::now()));
                findings
            }
            // It was still in the queue, so its agent had not started.
            Err(_) if live.run.admitted_at.is_none() => Findings::default(),
            Err(failure) => unknown_findings(failure),
        };
        match &mut live.run.details {
            Details::Job(job) => settle(job, &findings.evidence),
            Details::Session(session) => session.settle(),
            Details::Response(_) => {}
        }
        self.conclude(live, Outcome::Failed(runs::interrupted()), findings, "").await;
    }

    /// A violation that is found only now overrules a completed `outcome`.
    pub(super) async fn conclude(
        &self,
        mut live: LiveRun<impl Serialize>,
        outcome: Outcome,
        findings: Findings,
        answer: &str,
    ) {
        let outcome = match findings.violation {
            Some(violation) if outcome == Outcome::Completed => Outcome::Failed(violation),
            _ => outcome,
        };
        live.transaction.keep_originals(&live.run.id, findings.contents.into_iter().collect());
        live.keep(Part::Evidence, &[findings.evidence]);
        live.finish(outcome, answer).await;
        self.close_journal(&live.run.id).await;
    }

    async fn close_journal(&self, id: &str) {
        let (home, id) = (self.home.clone(), id.to_owned());
        let close = move || {
            if let Some(checks) = Checks::load(&home.journals().join(&id)) {
                checks.remove_folder();
            }
            journal::close(&home, &id);
        };
        tokio::task::spawn_blocking(close).await.ok();
    }
}

/// Notes in a job's details what follows from its evidence.
pub fn settle(job: &mut JobDetails, evidence: &Evidence) {
    job.progress = None;
    job.needs_review = evidence.needs_review();
    if job.placement == Placement::Copy && evidence.in_scope().next().is_some() {
        job.patch = Some(PatchState::Waiting);
    }
}

pub fn unreadable(error: io::Error) -> Failure {
    Code::SnapshotFailed.because(format!("Cannot take a snapshot of the folder: {error}."))
}

pub fn unknown_findings(why: Failure) -> Findings {
    let mut findings = Findings::default();
    findings.evidence.is_unknown = true;
    findings.evidence.notes.push(format!("The changed files are not known, so look at the folder. {why}"));
    Findings { violation: Some(why), ..findings }
}

fn millis(time: SystemTime) -> Option<Millis> {
    Some(jiff::Timestamp::try_from(time).ok()?.as_millisecond())
}
