//! One job in its own process, from its plan to its evidence.

use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::plan::{Access, DEFAULT_TIMEOUT_MINUTES, Plan};
use super::{Jobs, assign_agent, brief, project_rules, shell_environment};
use crate::cursor::local::{self, AgentOptions, Purpose};
use crate::cursor::{Agent, Prompt};
use crate::delegated::{Watcher, project};
use crate::runs::{self, AgentUse, LiveRun, Slot, UpstreamRun, Work};
use crate::store::{JobDetails, Level};
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::util::awake::Timer;
use crate::util::clock::{self, Millis};
use crate::workspace::bounds::Bounds;
use crate::workspace::checks::Checks;

const MAX_ANSWER_BYTES: usize = 16 * 1024 * 1024;
/// An agent that has had no job for this long is deleted from the bridge's store.
const AGENTS_KEPT_FOR: Millis = 14 * clock::DAY;
const CHECK_POLL: Duration = Duration::from_millis(100);

type Live = LiveRun<JobDetails>;

pub struct Job<'a> {
    jobs: &'a Jobs,
    plan: Plan,
    watcher: Watcher,
    checks: Checks,
    rules: Option<String>,
    temporary: TempDir,
    agent_id: String,
    /// This is set once the agent has been sent its brief.
    agent: Option<Agent>,
    is_agent_idle: bool,
    brief_bytes: usize,
    /// This starts when the job leaves the queue.
    time_limit: Option<Timer>,
}

impl<'a> Job<'a> {
    pub fn new(jobs: &'a Jobs, plan: Plan, live: &Live) -> io::Result<Self> {
        let temporary = shell_environment::temporary_folder()?;
        let is_sandboxed = plan.access == Access::Sandboxed;
        let bounds = plan.scope.clone().map_or(Bounds::NoWrites, Bounds::Within);
        Ok(Self {
            jobs,
            watcher: Watcher::new(&jobs.delegated, &live.run.id, plan.root(), bounds, MAX_ANSWER_BYTES),
            checks: Checks::prepare(&plan.contract.checks, plan.root(), temporary.path(), is_sandboxed)?,
            rules: None,
            temporary,
            agent_id: live.run.conversation.clone(),
            agent: None,
            is_agent_idle: false,
            brief_bytes: 0,
            time_limit: None,
            plan,
        })
    }

    pub async fn run(mut self, mut live: Live) {
        let mut outcome = runs::drive(&mut live, &mut self).await;
        if outcome == Outcome::Completed {
            outcome = self.wait_for_checks(&mut live).await.map_or_else(Outcome::from, |()| Outcome::Completed);
            self.retire_idle_agents().await;
        }
        if let Some(agent) = self.agent.as_ref().filter(|_| self.is_agent_idle) {
            agent.close().await;
        }
        // The end of the bridge is the end of every command, so nothing changes after the last look.
        self.jobs.cursor.stop().await;
        if let (Outcome::Completed, Err(untrusted)) = (&outcome, self.check_policy()) {
            outcome = Outcome::Failed(untrusted);
        }
        let mut findings = self.watcher.findings().await;
        findings.evidence.notes.append(&mut self.plan.notes);
        live.run.details.needs_review = findings.evidence.needs_review();
        live.run.details.progress = None;
        self.watcher.finish(live, outcome, findings).await;
    }

    /// The bridge starts while the snapshot is taken.
    async fn prepare(&mut self, live: &mut Live) -> Result<()> {
        self.time_limit = Some(Timer::new(Duration::from_secs_f64(self.timeout_minutes() * 60.0)));
        if let Ok(local) = self.jobs.cursor.local() {
            local.wake(Purpose {
                is_job: true,
                // Without the sandbox, a command can start in the bridge's own folder.
                folder: (self.plan.access == Access::Unconfined).then(|| self.plan.root().to_owned()),
                environment: shell_environment::variables(self.plan.access, self.temporary.path()),
            });
        }
        live.save().await?;
        let tracker = self.watcher.take_snapshot(&live.stop).await?;
        let unsaved = |error| Code::StorageFailed.because(format!("Cannot save the job's checks: {error}."));
        self.checks.save(&tracker.folder).map_err(unsaved)?;
        self.rules = project_rules::gather(self.plan.root(), self.plan.scope.as_ref(), tracker.snapshot.paths());
        Ok(())
    }

    /// Cursor moves a long command to the background, and the agent may end its turn without waiting for it.
    async fn wait_for_checks(&mut self, live: &mut Live) -> Result<()> {
        let is_pending = |job: &Self| job.checks.are_running() && job.watcher.has_processes();
        if is_pending(self) {
            live.note(Level::Info, "checks", "waiting for a check in the background");
            live.save().await?;
        }
        while is_pending(self) {
            tokio::select! {
                why = live.stop.requested() => return Err(why),
                why = self.abandoned() => return Err(why),
                () = tokio::time::sleep(CHECK_POLL) => {}
            }
        }
        Ok(())
    }

    /// Cursor reads the folder's policy anew for each command, and outside git a job can write it.
    fn check_policy(&self) -> Result<()> {
        if self.plan.access != Access::Sandboxed {
            return Ok(());
        }
        project::refuse_own_sandbox_policy(&self.jobs.settings, self.plan.root())
    }

    fn timeout_minutes(&self) -> f64 {
        self.plan.contract.timeout_minutes.unwrap_or(DEFAULT_TIMEOUT_MINUTES)
    }

    async fn retire_idle_agents(&self) {
        let Ok(local) = self.jobs.cursor.local() else { return };
        for agent in self.jobs.store.retire_agents(clock::now() - AGENTS_KEPT_FOR).await.unwrap_or_default() {
            local.delete_agent(&agent.id, Path::new(&agent.workspace)).await;
        }
    }
}

impl Work for Job<'_> {
    type Details = JobDetails;

    async fn start(&mut self, live: &mut Live, slot: &Slot) -> Result<UpstreamRun> {
        if self.agent.take().is_some() {
            self.agent_id = local::Agent::new_id();
            self.plan.reused_agent = None;
            live.transaction.release_agent(&live.run.id);
            assign_agent(live, &self.plan, &self.agent_id).await?;
        } else {
            self.prepare(live).await?;
        }
        let options = AgentOptions { model: self.plan.contract.model.clone(), rights: self.plan.rights() };
        let exists = self.plan.reused_agent.is_some();
        let agent = self.jobs.cursor.named_agent(live.run.backend, self.agent_id.clone(), exists, options);
        let agent = live.stop.unless_requested(agent).await?;
        self.check_policy()?;
        if let Some(tag) = agent.process_tag() {
            self.watcher.follow_processes(tag);
        }
        let brief = brief::write(&self.plan, &self.checks, self.rules.as_deref());
        self.brief_bytes = brief.len();
        live.send(self.agent.insert(agent), Prompt::new(brief, &self.plan.objective), slot).await
    }

    fn take(&mut self, live: &mut Live, event: Event) -> Result<Option<Outcome>> {
        let is_activity = matches!(event, Event::Activity(_));
        let outcome = self.watcher.take(live, event)?;
        if is_activity {
            self.check_policy()?;
        }
        Ok(outcome)
    }

    fn estimate(&mut self, live: &mut Live, _: &UpstreamRun) -> Option<Usage> {
        live.has_produced.then(|| Usage::estimate(Usage::tokens_in(self.brief_bytes), self.watcher.answer_bytes()))
    }

    async fn release(&mut self, live: &mut Live, upstream: UpstreamRun, outcome: &Outcome) {
        self.is_agent_idle = self.watcher.stop(live, upstream, outcome).await;
    }

    fn agent_use(&self) -> AgentUse {
        if self.plan.reused_agent.is_some() { AgentUse::Reused } else { AgentUse::New }
    }

    async fn abandoned(&mut self) -> Failure {
        match &mut self.time_limit {
            Some(limit) => limit.elapsed().await,
            None => std::future::pending().await,
        }
        Code::TimedOut.because(format!("The job ran for {} minutes, so it was stopped.", self.timeout_minutes()))
    }

    async fn report_progress(&mut self, live: &mut Live) {
        let progress = Some(self.watcher.progress());
        live.has_news |= live.run.details.progress != progress;
        live.run.details.progress = progress;
        if let Err(untrusted) = self.check_policy() {
            live.stop.request(untrusted);
        }
    }
}
