//! Jobs: a bounded task goes to an agent on the `local` backend, and evidence comes back.
//!
//! The process that is asked for a job plans and admits it. Then the job runs in a [`process`] of its own.

mod brief;
mod job;
mod plan;
pub mod process;
mod project_rules;
mod shell_environment;
mod task;

use std::path::Path;
use std::sync::Arc;

pub use plan::{Contract, Risk};
pub use process::Started;
pub use task::{FollowUp, Task};

use crate::config::Settings;
use crate::cursor::{Cursor, local};
use crate::delegated::{DelegatedRuns, Record, project};
use crate::runs::{LiveRun, NewRun, Runs, Ticket};
use crate::store::{JobDetails, Kind, Level, Part, Run, Status, Store, WorkerAgent};
use crate::types::failure::{Code, Result};
use crate::types::item::{Item, Role};
use crate::util::private;
use crate::workspace::scope::Scope;
use plan::Plan;
use task::{AgentChoice, Planned};

pub const MAX_BATCH_TASKS: usize = 3;

pub struct Jobs {
    settings: Settings,
    store: Store,
    cursor: Arc<Cursor>,
    runs: Arc<Runs>,
    delegated: Arc<DelegatedRuns>,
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

    pub async fn start(&self, task: Task) -> Result<Started> {
        Ok(self.admit(vec![self.plan(task).await?]).await?.remove(0))
    }

    /// All start, each on a new agent, or none does.
    pub async fn start_batch(&self, tasks: Vec<Task>) -> Result<Vec<Started>> {
        if !(1..=MAX_BATCH_TASKS).contains(&tasks.len()) {
            return Err(Code::InvalidArgs.because(format!("`tasks` takes 1 to {MAX_BATCH_TASKS} tasks.")).at("tasks"));
        }
        let mut jobs = Vec::new();
        for task in tasks {
            let planned = self.plan(Task { reuse_session: Some(false), ..task }).await?;
            let Contract { readonly, allowed_files, .. } = &planned.plan.contract;
            if !readonly && allowed_files.is_none() {
                return Err(Code::InvalidArgs
                    .because("In a batch, each task that writes needs `allowed_files`.")
                    .at("tasks"));
            }
            jobs.push(planned);
        }
        self.admit(jobs).await
    }

    pub async fn follow_up(&self, follow_up: FollowUp) -> Result<Started> {
        Ok(self.admit(vec![self.plan_follow_up(follow_up).await?]).await?.remove(0))
    }

    async fn admit(&self, jobs: Vec<Planned>) -> Result<Vec<Started>> {
        project::refuse_runaway_delegation()?;
        // A dead process's jobs hold nothing.
        self.delegated.recover().await?;
        // While this is held, no other process can take the same files or agent.
        let unlockable = |error| Code::StorageFailed.because(format!("Cannot lock the home folder: {error}."));
        let _lock = private::lock(&self.settings.home.jobs_lock()).await.map_err(unlockable)?;
        refuse_overlap(&jobs, &self.store.unfinished_jobs().await?)?;
        self.runs.check_room_for_delegated(jobs.len()).await?;

        // After an error those that have started are dropped, which cancels them while their bridges are starting.
        let mut started = Vec::new();
        for mut job in jobs {
            job.plan.reused_agent = self.free_agent(&job).await?;
            started.push(self.hand_over(self.record(&job).await?, job.is_background).await?);
        }
        Ok(started)
    }

    /// Once this returns, every process can see that the job has its files and its agent.
    async fn record(&self, Planned { plan, backend, .. }: &Planned) -> Result<LiveRun<JobDetails>> {
        let agent_id = plan.reused_agent.clone().unwrap_or_else(local::Agent::new_id);
        let new = NewRun {
            kind: Kind::Job,
            backend: *backend,
            model: &plan.contract.model,
            conversation: Some(agent_id.clone()),
            prompt: Some(&plan.objective),
            details: JobDetails {
                cwd: plan.contract.cwd.clone(),
                scope: plan.scope.as_ref().map(Scope::entries),
                ..JobDetails::default()
            },
        };
        let mut live = self.runs.begin(Ticket::Delegated, new);
        live.keep(Part::Request, &[&plan.contract]);
        live.keep(Part::Input, &[Item::said(Role::User, &plan.objective)]);
        live.keep(Part::Plan, &[plan]);
        assign_agent(&mut live, plan, &agent_id).await?;
        Ok(live)
    }

    /// Returns the id of an agent that already knows the project or the task, if there is one and it is idle.
    async fn free_agent(&self, job: &Planned) -> Result<Option<String>> {
        let agent = match &job.agent {
            AgentChoice::New => None,
            AgentChoice::LastInWorkspace => {
                self.store.last_agent(job.backend, &job.plan.contract.cwd, &job.plan.profile()).await?
            }
            AgentChoice::OfJob(job_id) => self.store.agent_of(job_id).await?,
        };
        let Some(agent) = agent.filter(|agent| agent.backend == job.backend) else { return Ok(None) };
        let last_status = self.store.run(&agent.latest_job).await?.map(|found| found.run.status);
        let is_usable = match job.agent {
            AgentChoice::OfJob(_) => !last_status.is_some_and(Status::is_live),
            _ => last_status == Some(Status::Completed),
        };
        Ok(is_usable.then_some(agent.id))
    }
}

async fn assign_agent(live: &mut LiveRun<JobDetails>, plan: &Plan, agent_id: &str) -> Result<()> {
    live.transaction.assign_agent(&WorkerAgent {
        id: agent_id.to_owned(),
        backend: live.run.backend,
        workspace: plan.contract.cwd.clone(),
        profile: plan.profile(),
        latest_job: live.run.id.clone(),
    });
    let verb = if plan.reused_agent.is_some() { "continuing" } else { "starting" };
    live.note(Level::Info, "agent", format!("{verb} {agent_id}"));
    live.save().await
}

fn refuse_overlap(jobs: &[Planned], running: &[Run]) -> Result<()> {
    let held_by = |run: &Run| {
        let job = run.details.job()?;
        Some((format!("the running job {}", run.id), Scope::restore(Path::new(&job.cwd), job.scope.as_ref()?)))
    };
    let mut taken: Vec<_> = running.iter().filter_map(held_by).collect();
    for (index, job) in jobs.iter().enumerate() {
        let Some(scope) = &job.plan.scope else { continue };
        let name = if jobs.len() > 1 { format!("tasks[{index}]") } else { "this job".to_owned() };
        if let Some((holder, _)) = taken.iter().find(|(_, theirs)| theirs.could_overlap(scope)) {
            return Err(Code::ScopeConflict
                .because(format!("The files of {name} could overlap those of {holder}, so nothing was started.")));
        }
        taken.push((name, scope.clone()));
    }
    Ok(())
}
