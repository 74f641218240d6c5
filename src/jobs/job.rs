//! One job, from its record to its evidence.

use std::path::Path;
use std::sync::Arc;

use super::task::{AgentChoice, Plan};
use super::verification::Checks;
use super::{Jobs, Started, brief};
use crate::cursor::local::{self, AgentOptions};
use crate::cursor::{Agent, Prompt};
use crate::delegated::Watcher;
use crate::runs::{self, AgentUse, LiveRun, NewRun, Slot, Ticket, UpstreamRun, Work};
use crate::store::{JobDetails, Kind, Level, Part, WorkerAgent};
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::Result;
use crate::util::clock::{self, Millis};
use crate::workspace::bounds::Bounds;
use crate::workspace::evidence::CheckOutcome;

const MAX_ANSWER_BYTES: usize = 16 * 1024 * 1024;
/// An agent that has had no job for this long is deleted from the bridge's store.
const AGENTS_KEPT_FOR: Millis = 14 * clock::DAY;

type Live = LiveRun<JobDetails>;

pub struct Job {
    jobs: Arc<Jobs>,
    plan: Plan,
    watcher: Watcher,
    checks: Checks,
    agent_id: String,
    agent_exists: bool,
    /// This is set once the agent has been sent its brief.
    agent: Option<Agent>,
    brief_bytes: usize,
}

impl Job {
    /// Once this returns, every process can see that the job has its files and its agent.
    pub async fn record(
        jobs: &Arc<Jobs>,
        plan: Plan,
        earlier_agent: Option<String>,
        ticket: Ticket,
    ) -> Result<(Self, Live)> {
        let contract = &plan.contract;
        let agent_exists = earlier_agent.is_some();
        let agent_id = earlier_agent.unwrap_or_else(local::Agent::new_id);
        let new = NewRun {
            kind: Kind::Job,
            backend: plan.backend,
            model: &contract.model,
            conversation: Some(agent_id.clone()),
            prompt: Some(&plan.objective),
            details: JobDetails {
                cwd: contract.cwd.clone(),
                scope: plan.scope.as_ref().map(|scope| scope.entries()),
                needs_review: false,
            },
        };
        let mut live = jobs.runs.begin(ticket, new);
        live.keep(Part::Request, &[contract]);
        let bounds = plan.scope.clone().map_or(Bounds::NoWrites, Bounds::within);
        let root = Path::new(&contract.cwd);
        let watcher = Watcher::new(&jobs.delegated, &mut live, root, &plan.objective, bounds, MAX_ANSWER_BYTES);
        let checks = Checks::new(&contract.checks, &contract.cwd);
        let job =
            Self { jobs: jobs.clone(), plan, watcher, checks, agent_id, agent_exists, agent: None, brief_bytes: 0 };
        job.assign_agent(&mut live).await?;
        Ok((job, live))
    }

    pub fn started(&self, live: &Live) -> Started {
        let is_background = self.plan.subagent.as_ref().is_some_and(|subagent| subagent.is_background);
        Started { job_id: live.run.id.clone(), is_background }
    }

    pub async fn run(mut self, mut live: Live) {
        let mut outcome = runs::drive(&mut live, &mut self).await;
        let (mut evidence, written_at) = self.watcher.collect_changes(&mut live, &mut outcome).await;
        evidence.checks = self.checks.judge(&self.watcher.deeds, &written_at);
        evidence.notes.append(&mut self.plan.notes);
        live.run.details.needs_review = evidence.checks.iter().any(|check| check.outcome != CheckOutcome::Passed);
        self.watcher.finish(live, outcome, &evidence).await;
        drop(self.watcher);
        self.jobs.retire_idle_agents().await;
    }

    async fn assign_agent(&self, live: &mut Live) -> Result<()> {
        let agent = WorkerAgent {
            id: self.agent_id.clone(),
            backend: self.plan.backend,
            workspace: self.plan.contract.cwd.clone(),
            profile: self.plan.profile(),
            latest_job: live.run.id.clone(),
        };
        live.transaction.assign_agent(&agent);
        let verb = if self.agent_exists { "continuing" } else { "starting" };
        live.note(Level::Info, "agent", format!("{verb} {}", agent.id));
        live.save().await
    }
}

impl Work for Job {
    type Details = JobDetails;

    async fn start(&mut self, live: &mut Live, slot: &Slot) -> Result<UpstreamRun> {
        if self.agent.take().is_some() {
            self.agent_id = local::Agent::new_id();
            self.agent_exists = false;
            live.transaction.release_agent(&live.run.id);
            self.assign_agent(live).await?;
        } else {
            self.watcher.take_snapshot(&live.stop).await?;
        }
        let Plan { contract, access, backend, objective, .. } = &self.plan;
        let options = AgentOptions { model: contract.model.clone(), rights: access.rights(&contract.cwd) };
        let agent = self.jobs.cursor.named_agent(*backend, self.agent_id.clone(), self.agent_exists, options).await?;
        let brief = brief::write(&self.plan, &self.checks, self.agent_exists);
        self.brief_bytes = brief.len();
        live.send(self.agent.insert(agent), Prompt::new(brief, objective), slot).await
    }

    fn take(&mut self, live: &mut Live, event: Event) -> Result<Option<Outcome>> {
        self.watcher.take(live, event)
    }

    fn estimate(&mut self, live: &mut Live, _: &UpstreamRun) -> Option<Usage> {
        live.has_produced.then(|| Usage::estimate(Usage::tokens_in(self.brief_bytes), self.watcher.answer_bytes()))
    }

    async fn release(&mut self, live: &mut Live, upstream: UpstreamRun, outcome: &Outcome) {
        let has_stopped = self.watcher.stop(live, upstream).await;
        let Some(agent) = &self.agent else { return };
        if has_stopped {
            agent.close().await;
        }
        // Only the end of the bridge stops a run that will not be cancelled, or a command in the background.
        let may_have_left_commands = *outcome != Outcome::Completed && self.watcher.has_used_shell;
        if !has_stopped || agent.is_lost() || may_have_left_commands && self.jobs.delegated.active_count() == 1 {
            agent.kill().await;
        } else if may_have_left_commands {
            self.plan.notes.push("A command that it had moved to the background may still be running.".to_owned());
        }
    }

    fn agent_use(&self) -> AgentUse {
        match self.plan.agent {
            AgentChoice::LeftBy(_) => AgentUse::Irreplaceable,
            _ if self.agent_exists => AgentUse::Reused,
            _ => AgentUse::New,
        }
    }
}

impl Jobs {
    async fn retire_idle_agents(&self) {
        let Ok(local) = self.cursor.local() else { return };
        for agent in self.store.retire_agents(clock::now() - AGENTS_KEPT_FOR).await.unwrap_or_default() {
            local.delete_agent(&agent.id, Path::new(&agent.workspace)).await;
        }
    }
}
