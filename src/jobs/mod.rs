//! Jobs: a bounded task goes to an agent, and evidence comes back.
//!
//! The process that is asked for a job plans and admits it. Then the job runs in a [`process`] of its own.

mod brief;
mod cleanup;
mod cloud;
mod follow_up;
mod in_copy;
mod job;
mod lookup;
mod patches;
mod plan;
pub mod process;
mod project_rules;
mod sdk_output;
mod shell_environment;
mod task;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use follow_up::FollowUp;
pub use patches::Applied;
pub use plan::{Contract, Risk};
pub use process::Started;
pub use task::Task;

use crate::config::Settings;
use crate::cursor::cloud::Cloud;
use crate::cursor::{Cursor, local};
use crate::delegated::{DelegatedRuns, project};
use crate::runs::{LiveRun, NewRun, Runs, Ticket};
use crate::store::{JobDetails, Kind, Part, Run, Status, Store, WorkerAgent};
use crate::types::backend::Backend;
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::{Item, Role};
use crate::util::awake::Timer;
use crate::util::private;
use crate::workspace::scope::Scope;
use plan::Plan;
use task::{AgentChoice, Planned};

const MAX_BATCH_TASKS: usize = 8;
const MAX_ANSWER_BYTES: usize = 16 * 1024 * 1024;

pub struct Jobs {
    settings: Settings,
    store: Store,
    cursor: Arc<Cursor>,
    runs: Arc<Runs>,
    delegated: Arc<DelegatedRuns>,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobStatus {
    Running,
    Completed,
    NeedsReview,
    ScopeViolation,
    Failed,
    Cancelled,
    Interrupted,
}

impl JobStatus {
    pub fn of(run: &Run) -> Self {
        let is_violation = run.error.as_ref().is_some_and(|error| error.code == Code::ScopeViolation);
        match run.status {
            Status::Queued | Status::Running | Status::Waiting => Self::Running,
            Status::Completed if run.details.needs_review() => Self::NeedsReview,
            Status::Completed => Self::Completed,
            Status::Failed if is_violation => Self::ScopeViolation,
            Status::Failed | Status::Incomplete => Self::Failed,
            Status::Cancelled => Self::Cancelled,
            Status::Interrupted => Self::Interrupted,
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
            let Contract { readonly, allowed_files, placement, .. } = &planned.plan.contract;
            if !readonly && placement.is_in_place() && allowed_files.is_none() {
                return Err(Code::InvalidArgs
                    .because("In a batch, each task that writes in place needs `allowed_files`.")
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
        let _lock = self.lock().await?;
        refuse_overlap(&jobs, self.scopes_in_use().await?)?;
        self.runs.check_room_for_delegated(jobs.len()).await?;

        let mut started: Vec<Started> = Vec::new();
        for job in jobs {
            match self.launch(job).await {
                Ok(job) => started.push(job),
                Err(failure) => {
                    for job in &started {
                        self.runs.cancel(&job.job_id, Duration::ZERO).await.ok();
                    }
                    return Err(failure);
                }
            }
        }
        Ok(started)
    }

    async fn launch(&self, mut job: Planned) -> Result<Started> {
        job.plan.reused_agent = self.free_agent(&job).await?;
        self.hand_over(self.record(&job).await?, job.is_background).await
    }

    /// While this is held, no other process can take the same files or agent, or apply a patch.
    async fn lock(&self) -> Result<File> {
        let unlockable = |error| Code::StorageFailed.because(format!("Cannot lock the home folder: {error}."));
        private::lock(&self.settings.home.jobs_lock()).await.map_err(unlockable)
    }

    /// Returns the scope of each job that is writing in place, after the words that name the job.
    async fn scopes_in_use(&self) -> Result<Vec<(String, Scope)>> {
        let held_by = |run: &Run| {
            let job = run.details.job()?;
            Some((format!("the running job {}", run.id), Scope::restore(Path::new(&job.cwd), job.scope.as_ref()?)))
        };
        Ok(self.store.unfinished_jobs().await?.iter().filter_map(held_by).collect())
    }

    /// Once this returns, every process can see that the job has its files and its agent.
    async fn record(&self, Planned { plan, backend, .. }: &Planned) -> Result<LiveRun<JobDetails>> {
        let new_id = if *backend == Backend::Cloud { Cloud::new_agent_id } else { local::Agent::new_id };
        let agent_id = plan.reused_agent.clone().unwrap_or_else(new_id);
        let new = NewRun {
            origin: Default::default(),
            kind: Kind::Job,
            backend: *backend,
            model: &plan.contract.model,
            conversation: Some(agent_id.clone()),
            prompt: Some(&plan.objective),
            details: JobDetails {
                cwd: plan.contract.cwd.clone(),
                scope: scope_in_place(plan).map(Scope::entries),
                placement: plan.contract.placement,
                ..JobDetails::default()
            },
        };
        let mut live = self.runs.begin(Ticket::Delegated, new);
        live.keep(Part::Request, &[&plan.contract]);
        live.keep(Part::Input, &[Item::said(Role::User, &plan.objective)]);
        live.keep(Part::Plan, &[plan]);
        if *backend != Backend::Cloud {
            assign_agent(&mut live, plan, &agent_id, plan.root());
        }
        live.save().await?;
        Ok(live)
    }

    /// Returns the id of an agent that already knows the project or the task, if there is one and it is idle.
    async fn free_agent(&self, job: &Planned) -> Result<Option<String>> {
        let agent = match &job.agent {
            AgentChoice::New => None,
            AgentChoice::LastInWorkspace => {
                self.store.last_agent(job.backend, &job.plan.contract.cwd, &job.plan.profile()).await?
            }
            AgentChoice::OfJob(job_id) if job.backend == Backend::Cloud => return self.cloud_agent_of(job_id).await,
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

    /// Only that agent has the job's branch checked out, so no other can stand in while it is busy.
    async fn cloud_agent_of(&self, job_id: &str) -> Result<Option<String>> {
        let earlier = self.store.existing_run(job_id).await?.run;
        if let Some(busy) =
            self.store.unfinished_jobs().await?.iter().find(|run| run.conversation == earlier.conversation)
        {
            return Err(
                Code::Conflict.because(format!("Its agent is busy with {}. Wait for that, or cancel it.", busy.id))
            );
        }
        let plan: Option<Plan> = self.store.part(job_id, Part::Plan).await?.pop();
        let has_run =
            earlier.details.job().and_then(|job| job.cloud.as_ref()).is_some_and(|cloud| cloud.run_id.is_some());
        Ok((has_run || plan.is_some_and(|plan| plan.reused_agent.is_some())).then_some(earlier.conversation))
    }
}

/// Returns when the time is up, and so never without a limit.
async fn timed_out(limit: Option<&mut Timer>, minutes: f64) -> Failure {
    match limit {
        Some(limit) => limit.elapsed().await,
        None => std::future::pending().await,
    }
    Code::TimedOut.because(format!("The job ran for {minutes} minutes, so it was stopped."))
}

/// A job elsewhere takes no lock on the user's files.
fn scope_in_place(plan: &Plan) -> Option<&Scope> {
    plan.scope.as_ref().filter(|_| plan.contract.placement.is_in_place())
}

fn assign_agent(live: &mut LiveRun<JobDetails>, plan: &Plan, agent_id: &str, workspace: &Path) {
    live.transaction.assign_agent(&WorkerAgent {
        id: agent_id.to_owned(),
        backend: live.run.backend,
        workspace: workspace.to_string_lossy().into_owned(),
        profile: plan.profile(),
        latest_job: live.run.id.clone(),
    });
}

fn refuse_overlap(jobs: &[Planned], mut taken: Vec<(String, Scope)>) -> Result<()> {
    for (index, job) in jobs.iter().enumerate() {
        let Some(scope) = scope_in_place(&job.plan) else { continue };
        let name = if jobs.len() > 1 { format!("tasks[{index}]") } else { "this job".to_owned() };
        if let Some((holder, _)) = taken.iter().find(|(_, theirs)| theirs.could_overlap(scope)) {
            return Err(Code::ScopeConflict
                .because(format!("The files of {name} could overlap those of {holder}, so nothing was started.")));
        }
        taken.push((name, scope.clone()));
    }
    Ok(())
}
