//! Jobs: a bounded task goes to an agent on the `local` backend, and evidence comes back.

mod brief;
mod job;
mod task;
mod verification;

use std::sync::Arc;

pub use task::{Contract, Risk, Task};

use crate::config::Settings;
use crate::cursor::Cursor;
use crate::delegated::{DelegatedRuns, Record, project};
use crate::runs::Runs;
use crate::store::{Kind, Part, Status, Store, WorkerAgent};
use crate::types::failure::{Code, Failure, Result};
use crate::util::{clock, private};
use crate::workspace::scope::Scope;
use job::Job;
use task::{AgentChoice, Plan};

pub const MAX_BATCH_TASKS: usize = 3;

pub struct Jobs {
    settings: Settings,
    store: Store,
    cursor: Arc<Cursor>,
    runs: Arc<Runs>,
    delegated: Arc<DelegatedRuns>,
}

pub struct Started {
    pub job_id: String,
    /// Its subagent asks not to be waited for.
    pub is_background: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Running,
    Completed,
    NeedsReview,
    ScopeViolation,
    Failed,
    Cancelled,
    Interrupted,
}

impl Record {
    pub fn job_status(&self) -> JobStatus {
        let is_violation = self.run.error.as_ref().is_some_and(|error| error.code == Code::ScopeViolation);
        match self.run.status {
            Status::Queued | Status::Running | Status::Waiting => JobStatus::Running,
            Status::Completed if self.run.details.needs_review() => JobStatus::NeedsReview,
            Status::Completed => JobStatus::Completed,
            Status::Failed if is_violation => JobStatus::ScopeViolation,
            Status::Failed | Status::Incomplete => JobStatus::Failed,
            Status::Cancelled => JobStatus::Cancelled,
            Status::Interrupted => JobStatus::Interrupted,
        }
    }
}

impl Jobs {
    pub fn new(
        settings: Settings,
        store: Store,
        cursor: Arc<Cursor>,
        runs: Arc<Runs>,
        delegated: Arc<DelegatedRuns>,
    ) -> Self {
        Self { settings, store, cursor, runs, delegated }
    }

    pub async fn start(self: &Arc<Self>, task: Task) -> Result<Started> {
        Ok(self.admit(vec![self.plan(task).await?]).await?.remove(0))
    }

    /// All start, each on a new agent, or none does.
    pub async fn start_batch(self: &Arc<Self>, tasks: Vec<Task>) -> Result<Vec<Started>> {
        if !(1..=MAX_BATCH_TASKS).contains(&tasks.len()) || tasks.iter().any(|task| task.allowed_files.is_none()) {
            return Err(Code::InvalidArgs
                .because(format!("`tasks` takes 1 to {MAX_BATCH_TASKS} tasks, each with `allowed_files`."))
                .at("tasks"));
        }
        let mut plans = Vec::new();
        for task in tasks {
            plans.push(self.plan(Task { reuse_session: Some(false), ..task }).await?);
        }
        self.admit(plans).await
    }

    /// Continues a job's agent under the same contract.
    pub async fn follow_up(self: &Arc<Self>, job_id: &str, prompt: String) -> Result<Started> {
        self.delegated.record(job_id, Kind::Job).await?;
        let contract: Option<Contract> = self.store.part(job_id, Part::Request).await?.pop();
        let contract = contract
            .ok_or_else(|| Code::UnknownJob.because(format!("The contract of `{job_id}` is not on record.")))?;
        let plan = self.plan_follow_up(contract, prompt, job_id).await?;
        Ok(self.admit(vec![plan]).await?.remove(0))
    }

    /// Decides and records under one lock, so that no other process can take the same files or agent meanwhile.
    async fn admit(self: &Arc<Self>, plans: Vec<Plan>) -> Result<Vec<Started>> {
        project::refuse_runaway_delegation()?;
        let unlockable = |error| Code::StorageFailed.because(format!("Cannot lock the home folder: {error}."));
        let _lock = private::lock(&self.settings.home.jobs_lock()).await.map_err(unlockable)?;
        // A dead process's jobs hold nothing.
        self.runs.sweep().await?;
        refuse_overlap(&plans, self.delegated.writers(clock::now()).await?)?;

        let mut admitted = Vec::new();
        for plan in plans {
            let earlier_agent = self.earlier_agent(&plan).await?;
            let ticket = self.runs.ticket(plan.backend)?;
            admitted.push((plan, earlier_agent, ticket));
        }
        let mut jobs = Vec::new();
        for (plan, earlier_agent, ticket) in admitted {
            jobs.push(Job::record(self, plan, earlier_agent.map(|agent| agent.id), ticket).await?);
        }
        let started = jobs.iter().map(|(job, live)| job.started(live)).collect();
        for (job, live) in jobs {
            self.runs.spawn(job.run(live));
        }
        Ok(started)
    }

    async fn earlier_agent(&self, plan: &Plan) -> Result<Option<WorkerAgent>> {
        let store = &self.store;
        let status_of = async |job_id: &str| Ok::<_, Failure>(store.run(job_id).await?.map(|found| found.run.status));
        match &plan.agent {
            AgentChoice::New => Ok(None),
            AgentChoice::LastInWorkspace => {
                match store.last_agent(plan.backend, &plan.contract.cwd, &plan.profile()).await? {
                    Some(agent) if status_of(&agent.latest_job).await? == Some(Status::Completed) => Ok(Some(agent)),
                    _ => Ok(None),
                }
            }
            AgentChoice::LeftBy(job_id) => {
                if status_of(job_id).await?.is_some_and(Status::is_live) {
                    return Err(Code::Conflict.because(format!(
                        "`{job_id}` is still running. Wait for it with cursor_status, or cancel it."
                    )));
                }
                let gone = || {
                    Code::Conflict.because(format!(
                        "The agent of `{job_id}` has had a later job, or has been retired. Follow up on its latest \
                         job, or start a new one."
                    ))
                };
                store.agent_left_by(job_id).await?.ok_or_else(gone).map(Some)
            }
        }
    }
}

fn refuse_overlap(plans: &[Plan], running: Vec<(String, Scope)>) -> Result<()> {
    let mut taken: Vec<_> = running.into_iter().map(|(id, scope)| (format!("the running job {id}"), scope)).collect();
    for (index, plan) in plans.iter().enumerate() {
        let Some(scope) = &plan.scope else { continue };
        let name = if plans.len() > 1 { format!("tasks[{index}]") } else { "this job".to_owned() };
        if let Some((holder, _)) = taken.iter().find(|(_, theirs)| theirs.could_overlap(scope)) {
            return Err(Code::ScopeConflict
                .because(format!("The files of {name} could overlap those of {holder}, so nothing was started.")));
        }
        taken.push((name, scope.clone()));
    }
    Ok(())
}
