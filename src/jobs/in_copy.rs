//! Getting a job its copy of the project.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::Jobs;
use super::plan::Plan;
use crate::store::{Part, PatchState};
use crate::types::failure::{Code, Failure, Result};
use crate::util::{files, text};
use crate::workspace::copy::{self, Need, ProjectCopy, policy_file};
use crate::workspace::evidence::{Change, Check, Contents, Evidence, shown};
use crate::workspace::off_thread;
use crate::workspace::scope::Scope;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::transfer::Transfer;

/// With any host allowed, Cursor's sandbox on Linux gives each command a loopback of its own, and a proxy for the
/// allowed hosts. This host cannot exist. `localhost` would let the proxy through to the machine's own services.
const POLICY: &str = if cfg!(target_os = "linux") {
    r#"{"type": "workspace_readwrite", "networkPolicy": {"default": "deny", "allow": ["nothing.invalid"]}}"#
} else {
    r#"{"type": "workspace_readwrite"}"#
};
pub const HAS_LOOPBACK: bool = cfg!(target_os = "linux");

/// The changes that a follow-up's copy already has, and that are part of its patch.
#[derive(Default)]
pub struct Inherited {
    pub changes: Vec<Change>,
    pub contents: Contents,
}

impl Jobs {
    pub(super) async fn claim_copy(&self, plan: &Plan, job_id: &str) -> Result<Arc<ProjectCopy>> {
        let needs = self.needs_of_copies(plan.earlier_jobs.last().map(|job| job.id.as_str())).await?;
        let (home, job_id) = (self.settings.home.clone(), job_id.to_owned());
        let top = files::top_of(plan.root());
        off_thread(move || ProjectCopy::claim(&home, &top, &job_id, need_in(&needs)).map(Arc::new).map_err(failed))
            .await
    }

    /// Brings the copy to the job's starting state. Also returns notes for the result.
    pub(super) async fn fill_copy(&self, plan: &Plan, copy: Arc<ProjectCopy>) -> Result<(Inherited, Vec<String>)> {
        let waiting = self.waiting_changes(plan).await?;
        let is_ready = copy.is_continued && plan.continues.as_ref() == plan.earlier_jobs.last().map(|job| &job.id);
        let named = plan.scope.iter().flat_map(Scope::named_paths).collect::<Vec<_>>();
        let (home, root) = (self.settings.home.clone(), copy.relocation.path(plan.root()));
        off_thread(move || {
            let notes = if is_ready { Vec::new() } else { copy.sync(&home, &named).map_err(failed)? };
            if !root.is_dir() {
                return Err(failed(io::Error::other("`cwd` is empty, or its repository ignores it")));
            }
            write_policy(&root).map_err(failed)?;
            let inherited = match waiting {
                Some(waiting) if !is_ready => {
                    let changes: Vec<_> =
                        waiting.changes.iter().filter(|change| change.exact_path().is_relative()).collect();
                    let transfer = Transfer::plan(&root, &changes, &waiting.contents).map_err(outdated)?;
                    let scratch = tempfile::tempdir_in(home.path()).map_err(failed)?;
                    let conflicts = transfer.write(&home, &scratch.path().join("replaced")).map_err(failed)?;
                    if !conflicts.is_empty() {
                        return Err(outdated(conflicts));
                    }
                    Inherited { changes: transfer.evidence.changes, contents: transfer.contents }
                }
                waiting => waiting.unwrap_or_default(),
            };
            Ok((inherited, notes))
        })
        .await
    }

    pub(super) async fn remove_surplus_copies(&self) {
        let home = self.settings.home.clone();
        if let Ok(needs) = self.needs_of_copies(None).await {
            tokio::task::spawn_blocking(move || copy::remove_surplus(&home, need_in(&needs))).await.ok();
        }
    }

    /// A follow-up goes on from the earlier job's changes, unless those have been applied or discarded.
    async fn waiting_changes(&self, plan: &Plan) -> Result<Option<Inherited>> {
        let Some(earlier) = &plan.continues else { return Ok(None) };
        let evidence: Evidence = self.store.part(earlier, Part::Evidence).await?.pop().unwrap_or_default();
        Ok(Some(Inherited { changes: evidence.changes, contents: self.store.originals(earlier).await? }))
    }

    async fn needs_of_copies(&self, continued_job: Option<&str>) -> Result<HashMap<String, Need>> {
        let mut needs = HashMap::new();
        for holder in copy::holders(&self.settings.home) {
            let need = match self.store.run(&holder).await?.map(|found| found.run) {
                _ if continued_job == Some(&holder) => Need::Continued,
                Some(run) if run.status.is_live() => Need::Running,
                Some(run) if run.details.patch() == Some(PatchState::Waiting) => Need::PatchWaiting,
                _ => Need::None,
            };
            needs.insert(holder, need);
        }
        Ok(needs)
    }
}

/// A holder that is not listed has come since the list was made.
fn need_in(needs: &HashMap<String, Need>) -> impl Fn(&str) -> Need {
    |holder| needs.get(holder).copied().unwrap_or(Need::Running)
}

/// A command's change to a dependency, or outside `root`, is in no patch. The checks may have depended on it.
pub fn note_unpatched_changes(copy: &ProjectCopy, root: &Path, snapshot: &Snapshot, evidence: &mut Evidence) {
    let listed: HashSet<_> = evidence.changes.iter().map(|change| root.join(change.exact_path())).collect();
    let changed =
        copy.changed_files(|path| snapshot.file(path).is_none() && !listed.contains(path) && path != policy_file(root));
    if !changed.is_empty() {
        let paths = text::some_of(changed.iter().map(|path| shown(&copy.relocation.copy, path)).collect());
        evidence.notes.push(format!("It changed files that no patch carries, so its checks do not count: {paths}."));
        evidence.checks = std::mem::take(&mut evidence.checks).into_iter().map(Check::withheld).collect();
    }
}

pub fn check_policy(root: &Path) -> Result<()> {
    let file = policy_file(root);
    let is_ours = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == POLICY.len() as u64)
        && fs::read(&file).is_ok_and(|policy| policy == POLICY.as_bytes());
    // Without a policy the sandbox is only narrower.
    if is_ours || file.symlink_metadata().is_err() {
        return Ok(());
    }
    Err(Code::ScopeViolation.because("The job changed its own sandbox policy, and was stopped."))
}

fn write_policy(root: &Path) -> io::Result<()> {
    let (folder, file) = (root.join(".cursor"), policy_file(root));
    // Either may be a link that leads out of the copy.
    if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        fs::remove_file(&folder).ok();
        fs::create_dir(&folder)?;
    }
    fs::remove_file(&file).ok();
    fs::write(file, POLICY)
}

fn failed(error: io::Error) -> Failure {
    Code::CopyFailed.because(format!("Cannot copy the project, so nothing ran: {error}."))
}

fn outdated(conflicts: Vec<(String, String)>) -> Failure {
    let paths = text::some_of(conflicts.into_iter().map(|(path, _)| path).collect());
    Code::Conflict.because(format!(
        "The earlier job's copy is gone, and its changes no longer fit the project in {paths}. Start a new job."
    ))
}
